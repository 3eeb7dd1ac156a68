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
  /// A checkpoint, or a folder whose newest checkpoint is used. The job starts from its weights
  /// while the job's own folder holds no checkpoint.
  std::string warm_start;
  /// Prefixes of the variables that start fresh, and so need not fit the `warm_start` checkpoint.
  std::vector<std::string> fresh;
};

/// Saves and restores all the state of the job of the last distributed `minimize`, in a folder or
/// on HDFS. Every process makes a Checkpoints object. A server makes it before run_server(), and
/// needs no further calls. All trainers make the same calls. docs/reference/checkpoints.md has the
/// rules.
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
  /// Waits for the save that is being written, if there is one.
  ~Checkpoints();
  Checkpoints(const Checkpoints &) = delete;
  Checkpoints &operator=(const Checkpoints &) = delete;

  /// After the startup program, loads the newest checkpoint, and returns its step or else 0. The
  /// returned step is earlier than the saved one if an open window of gradient merge must be taken
  /// again.
  std::int64_t restore();
  /// Copies the state, and writes it in the background. `step` is any number that rises, such as
  /// the number of the epoch. Returns false if the job is to stop, because a process has had
  /// SIGTERM.
  bool save(std::int64_t step);
  /// Waits until the last save is complete, and throws if it has failed.
  void wait();
  /// Whether a process of the job has had SIGTERM since the first restore() or save().
  [[nodiscard]] bool interrupted() const;

 private:
  std::unique_ptr<frontend::JobCheckpoints> job_;
};

}  // namespace fleet
