#pragma once

#include "runtime/job/pace.h"

namespace fleet::runtime {

/// A trainer's work in its job: start(), any number of step() and meet(), drain(), and finish() or
/// retire().
///
/// An error during a step fails the whole job, with its message. An error in the feeds is found
/// before the step, and fails only the call.
class TrainerSession {
 public:
  /// `membership` must outlive the session.
  explicit TrainerSession(JobMembership &membership);
  ~TrainerSession();
  TrainerSession(const TrainerSession &) = delete;
  TrainerSession &operator=(const TrainerSession &) = delete;

  [[nodiscard]] JobMembership &membership() const { return membership_; }
  [[nodiscard]] JobVariables &variables() { return variables_; }
  /// The counts of the steps, and what the job's mode allows.
  [[nodiscard]] const Pace &pace() const { return *pace_; }

  /// Joins the job, and runs a startup function that has been loaded, or the rest of it. `async`
  /// has the role's further functions, which are none in a synchronous job.
  void start(Executable &startup, const plan::AsyncFunctions &async);
  /// After start(), runs the startup function of a further program, as start() does. The job must
  /// be synchronous, and have no mesh.
  void startAnother(Executable &startup);
  /// Says which of the job's programs the coming steps run, and which a step without data must run.
  [[nodiscard]] StatusExchange &status() { return pace_->status(); }
  /// After a checkpoint has been restored, makes the steps count from here.
  void resumeAt(std::int64_t step) { pace_->resumeAt(step); }

  /// Takes a step, and returns the number of samples of all the trainers that took it. If the job
  /// has saved in order to stop, this leaves the job instead and ends the process.
  std::int64_t step(Replicas &main, std::span<const Tensor *const> feeds);
  /// A step of an asynchronous job, for threads that take theirs at once. The caller runs all the
  /// threads inside JobMembership::asMember().
  void stepConcurrently(Replicas &main, std::span<const Tensor *const> feeds);
  /// Starts fetching the rows for the step after the coming one, if the pace allows that.
  void prefetch(Replicas &main, std::span<const Tensor *const> feeds) const;

  /// Waits until all trainers have come here, taking empty steps while others still need this one
  /// for theirs. All trainers then have the same parameters, and run `together`.
  void meet(const MainFunction &main, const std::function<void(Group &)> &together = {},
            const StepListener &afterStep = {});
  /// The same for a `together` with much to send. Returns false instead if a trainer has been lost.
  bool meetDirectly(const MainFunction &main, const std::function<void(Group &)> &together);
  /// Meets the other trainers, and then takes a closing step if the program has one.
  void closeWindow(const MainFunction &main);

  /// Gives the servers all of this trainer's steps, and the trainer the servers' values.
  void synchronize();
  /// The same after something other than a step has changed the servers' values, such as a load.
  void pullParameters(Scope scope);
  /// `scope`, or a copy of it, with the servers' present values. Training is not affected.
  [[nodiscard]] Scope withServerValues(Scope scope) {
    return pace_->withServerValues(std::move(scope));
  }

  /// Has all trainers run their JobVariables::Joiner. The other trainers do so when they next take
  /// a step, wait or leave, and then go on as if nothing had happened.
  void requestJoin(JobVariables::Contents contents);
  /// Takes part in a join at once, if another trainer is requesting one.
  void offerJoin();

  /// Has the profiler record the waits between the ops too.
  void setProfiler(profile::Profiler *profiler) { pace_->setProfiler(profiler); }
  /// As profile::collect(), between drain() and finish().
  [[nodiscard]] std::vector<profile::Recording> collectProfiles();

  /// Ends the trainer's steps, as meet() does. It takes one more if the program has a closing step.
  void drain(const MainFunction &main);
  /// After drain(), waits for the other trainers, and leaves the job unless a save may still need
  /// this trainer. If the trainer stays, finish() leaves.
  void retire();
  /// After drain(), leaves the job in good order.
  void finish();

 private:
  void requireStarted() const;
  void requireNotRetired() const;

  JobMembership &membership_;
  JobVariables variables_;
  std::unique_ptr<Pace> pace_;
  bool hasStarted_ = false;
};

}  // namespace fleet::runtime
