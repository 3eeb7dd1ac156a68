#pragma once

#include <memory>

#include "fleet/role_maker.h"
#include "runtime/distributed/cluster.h"
#include "runtime/executor/replicas.h"

namespace fleet::runtime {

/// One process's part in a synchronous job: it keeps the steps of all processes together.
///
/// Before each step the trainers tell each other how many samples they have, and the first tells
/// the servers. An error during a step fails the whole job, with its message. One in the feeds is
/// found before the step, and does not.
class Session {
 public:
  /// Throws unless `role` belongs to a job of the size that the program was compiled for.
  Session(RoleMaker role, const plan::Job &job);

  /// Waits for the job's other processes. The calls below do that too, if need be.
  void join();

  /// Gives every trainer the first one's `value`.
  std::uint64_t agreeOn(std::uint64_t value);

  /// Runs a startup that has been loaded, or what is left of it.
  void start(Executable &startup);

  /// Takes a step as a trainer. Returns the number of samples of all trainers.
  std::int64_t step(Replicas &main, std::span<const Tensor *const> feeds);

  /// Ends a trainer's steps. While others have data, it takes steps of `main()` with none. So it
  /// does once more if the program has a closing step.
  void drain(const std::function<Replicas &()> &main);
  /// Then leaves the job in good order.
  void finish();

  /// Takes steps as a server until the trainers stop.
  void serve(Executable &main);

  /// Fails the job, even before joining it, unless this process has ended its part.
  void abort(std::string_view reason) noexcept;

  /// The payload that this process has handed to collectives so far.
  [[nodiscard]] std::int64_t collectiveBytes() const;

  /// Whether this process has joined the job, and has neither ended its part nor failed.
  [[nodiscard]] bool isActive() const { return cluster_ != nullptr; }

 private:
  void leave() noexcept;
  void asMember(const std::function<void()> &work);
  /// Returns false if the job has no step left.
  bool agreeOnStep(std::int64_t batch);
  void runStep(Replicas &main, std::span<const Tensor *const> feeds);
  /// Runs `work`, and puts the number of the step before its error.
  void countStep(const std::function<void()> &work);

  RoleMaker role_;
  ClusterOptions options_;
  bool closes_;  ///< The closing step is still to come.
  std::unique_ptr<Cluster> cluster_;
  DeviceLinks links_;  ///< They watch the cluster, and so must go first.
  bool started_ = false;
  bool ended_ = false;
  std::int64_t steps_ = 0;
  int devices_ = 0;  ///< Of each trainer, once they have agreed on that.
  bool onGpu_ = false;
  std::vector<std::int64_t> batches_;
  std::vector<std::size_t> batchBytes_;
};

}  // namespace fleet::runtime
