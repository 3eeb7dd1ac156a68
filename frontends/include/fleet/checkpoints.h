#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace fleet {

namespace frontend {
class JobCheckpoints;
}  // namespace frontend

struct CheckpointOptions {
  int keep = 3;
  /// While the folder holds no checkpoint, take the weights of this one, or of the newest in this
  /// folder.
  std::string warm_start;
  /// Prefixes of the variables that it need not fit, and that start fresh.
  std::vector<std::string> fresh;
};

/// All the state of the job of the last distributed `minimize`, in a folder or on HDFS. Every
/// process makes one: a server before run_server(), after which it needs no calls. All trainers
/// make the same calls. docs/reference/checkpoints.md has the rules.
///
///   Checkpoints checkpoints("checkpoints");
///   for (std::int64_t step = checkpoints.restore(); step < steps;) {
///     executor.run(main_program(), feedOf(loader.batch(step++)));
///     const bool isDue = step % 1000 == 0 || checkpoints.interrupted();
///     if (isDue && !checkpoints.save(step)) break;
///   }
class Checkpoints {
 public:
  explicit Checkpoints(std::string folder, const CheckpointOptions &options = {});
  /// Lets a save come to its end.
  ~Checkpoints();
  Checkpoints(const Checkpoints &) = delete;
  Checkpoints &operator=(const Checkpoints &) = delete;

  /// After the startup program, loads the newest checkpoint, and returns its step or else 0.
  /// That is an earlier step if an open window of gradient merge must be taken again.
  std::int64_t restore();
  /// Copies the state, and writes it in the background. `step` is any number that rises, such as
  /// that of the pass. Returns false if the job is to stop, because a process has had SIGTERM.
  bool save(std::int64_t step);
  /// Waits until the last save is complete, and throws if it has failed.
  void wait();
  /// Whether a process of the job has had SIGTERM since the first restore() or save().
  [[nodiscard]] bool interrupted() const;

 private:
  std::unique_ptr<frontend::JobCheckpoints> job_;
};

}  // namespace fleet
