#pragma once

#include <cstring>
#include <memory>

#include "fleet/role_maker.h"
#include "runtime/distributed/cluster/watchdog.h"
#include "runtime/job/status_file.h"
#include "runtime/job/survivor_group.h"
#include "runtime/plan/plan.pb.h"

namespace fleet::protocol {
class CheckpointOrder;
}

namespace fleet::runtime {

/// A job's checkpoints, as the rest of a process sees them.
class CheckpointHook {
 public:
  CheckpointHook() = default;
  CheckpointHook(const CheckpointHook &) = delete;
  CheckpointHook &operator=(const CheckpointHook &) = delete;
  virtual ~CheckpointHook() = default;

  /// On a server, carries out a trainer's order between two updates.
  virtual void handleOrder(const protocol::CheckpointOrder &order) = 0;
  /// Waits for the save that is being written, which uses the cluster, and throws its error.
  virtual void wait() = 0;
  /// Whether this process finds that it is time to save.
  [[nodiscard]] virtual bool isDue() const = 0;
};

/// One process's place in its job, whatever its role: joining, failing and leaving the job, and
/// agreeing with the other trainers. A TrainerSession or a ServerSession does the job's work.
class JobMembership {
 public:
  /// Throws unless `role` belongs to a job of the size that the program was compiled for. `options`
  /// are usually those of clusterOptionsFromEnvironment().
  JobMembership(RoleMaker role, plan::Job job, ClusterOptions options);
  JobMembership(const JobMembership &) = delete;
  JobMembership &operator=(const JobMembership &) = delete;

  [[nodiscard]] const plan::Job &job() const { return job_; }
  [[nodiscard]] const ClusterOptions &options() const { return options_; }
  [[nodiscard]] ProcessId self() const { return {role_.is_server(), role_.worker_index()}; }
  [[nodiscard]] bool isAlone() const { return job_.trainers() + job_.servers() == 1; }

  // Joining and leaving.

  /// Waits for the job's other processes. The calls that need them do this too.
  void join();
  /// Runs `work`, and fails the job if `work` throws.
  void asMember(const std::function<void()> &work);
  /// Fails the job, even before joining it, unless this process has ended its part.
  void abort(std::string_view reason) noexcept;
  /// Notes that this trainer has ended its steps, and stays at most to save. The watchdog then
  /// leaves the process alone, and finish() does not throw if the others have gone.
  void retire();
  /// Runs `last` as a member, and leaves the job in good order.
  void finish(const std::function<void()> &last = {});
  /// `release` runs before the cluster goes, and must drop whatever uses the cluster.
  void beforeLeaving(std::function<void()> release) { release_ = std::move(release); }

  /// Whether this process has joined the job, and has neither ended its part nor failed.
  [[nodiscard]] bool isActive() const { return cluster_ != nullptr; }
  [[nodiscard]] bool isRetired() const { return isRetired_; }
  /// Throws if this process has ended its part or failed.
  void requireNotLeft() const;
  /// Only while the process is active.
  [[nodiscard]] Cluster &cluster() const { return *cluster_; }

  // Agreeing among the trainers. An asynchronous job may have lost some of them.

  /// The trainers' group or, in an asynchronous job, a group that outlives a lost trainer.
  [[nodiscard]] Group &trainers() { return survivors_ ? *survivors_ : cluster_->group(); }
  /// As asMember(), for work that uses Cluster::group() and so cannot outlive a trainer.
  void withEveryone(const std::function<void()> &work);
  /// Whether no trainer has been lost. All trainers call this.
  [[nodiscard]] bool hasEveryone();
  /// The `value` of each trainer that has not been lost.
  template <typename T>
  std::vector<T> poll(const T &value) {
    std::vector<T> all;
    T each = value;
    for (const Share &share : shareAmongTrainers(*cluster_, std::as_bytes(std::span(&value, 1)))) {
      std::memcpy(&each, share.value.data(), sizeof each);
      all.push_back(each);
    }
    return all;
  }
  /// Gives every trainer the first one's `value`.
  std::uint64_t agreeOn(std::uint64_t value);
  /// Makes the first trainer that has not been lost the leader. All trainers call this.
  void electLeader();
  [[nodiscard]] bool leads() const { return role_.is_worker() && role_.worker_index() == leader_; }
  /// Runs `work` on the first trainer and, should that trainer be lost meanwhile, on the next. All
  /// trainers call this.
  void onOneTrainer(const std::function<void()> &work);

  // Checkpoints.

  /// A job has at most one hook. Null removes it.
  void setCheckpoints(CheckpointHook *checkpoints);
  [[nodiscard]] CheckpointHook *checkpoints() const { return checkpoints_; }
  /// Whether the job has saved a checkpoint after SIGTERM.
  [[nodiscard]] bool hasSavedToStop() const { return hasSavedToStop_; }
  void noteSaveToStop() { hasSavedToStop_ = true; }

 private:
  void leave() noexcept;
  /// Tells the job and the launcher whether this trainer can go on without another.
  void tolerateLoss(bool isAllowed);

  RoleMaker role_;
  plan::Job job_;
  ClusterOptions options_;
  std::unique_ptr<Cluster> cluster_;
  // These two use the cluster, and so are destroyed before it.
  std::optional<StepWatchdog> watchdog_;
  std::optional<SurvivorGroup> survivors_;  ///< On a trainer of an asynchronous job.
  std::optional<StatusFile> dispensable_;
  std::function<void()> release_;
  CheckpointHook *checkpoints_ = nullptr;
  int leader_ = 0;
  bool hasSavedToStop_ = false;
  bool isRetired_ = false;
  bool hasLeft_ = false;
};

}  // namespace fleet::runtime
