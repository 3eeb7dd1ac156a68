#pragma once

#include "runtime/core/step_counter.h"
#include "runtime/executor/replicas.h"
#include "runtime/job/status_exchange.h"
#include "runtime/profile/profiler.h"
#include "runtime/server/staleness.h"

namespace fleet::runtime {

/// Gives the function with which a trainer that has no data takes its steps.
using MainFunction = std::function<Replicas &()>;

/// Hears of a step that a waiting trainer has taken without data, and of the others' samples in it.
using StepListener = std::function<void(std::int64_t samples)>;

/// The steps of all the trainers of an asynchronous job.
struct AsyncTotals {
  std::int64_t samples = 0;
  Staleness staleness;
};

/// How a trainer's steps relate to those of the other trainers: LockStep or FreeRunning.
///
/// Only a TrainerSession calls the functions that are not const, as a member of its job.
class Pace {
 public:
  virtual ~Pace() = default;
  Pace(const Pace &) = delete;
  Pace &operator=(const Pace &) = delete;

  /// All steps so far, including those without samples.
  [[nodiscard]] std::int64_t steps() const { return steps_.count(); }
  /// How many of the steps may have changed the model.
  [[nodiscard]] std::int64_t changes() const { return changes_; }
  /// Whether several threads may take steps at once, each on one device.
  [[nodiscard]] virtual bool allowsHogwild() const { return false; }
  /// Whether the rows of tables may be fetched a step ahead.
  [[nodiscard]] virtual bool prefetches(const Replicas & /*main*/) const { return false; }
  /// Whether the job is to save and stop. Trainers in lock step learn this at the same step.
  [[nodiscard]] virtual bool isInterrupted() const = 0;
  /// Whether a save by time is due. Trainers in lock step learn this at the same step too.
  [[nodiscard]] virtual bool isSaveDue() const = 0;
  /// The staleness of this trainer's steps or, once all trainers have stopped, of all steps.
  [[nodiscard]] virtual Staleness staleness() const { return {}; }
  /// Empty unless the job is asynchronous and all trainers have stopped.
  [[nodiscard]] virtual std::optional<AsyncTotals> totals() const { return {}; }
  /// The payload that this process has handed to collectives so far.
  [[nodiscard]] virtual std::int64_t collectiveBytes() const {
    return membership_.cluster().collectiveBytes();
  }

  /// Connects to the servers, if there are any, and runs the startup function.
  virtual void start(Executable &startup, const plan::AsyncFunctions &async) = 0;
  /// Takes a step on `batch` samples. Returns the samples of all the trainers that took the step.
  virtual std::int64_t step(Replicas &main, std::span<const Tensor *const> feeds,
                            std::int64_t batch) = 0;
  /// Takes a step for one of several threads.
  virtual void stepConcurrently(Replicas &main, std::span<const Tensor *const> feeds,
                                std::int64_t batch) = 0;
  /// Takes a step without samples, in which all trainers apply what they have pending.
  virtual void takeClosingStep(const MainFunction &main) = 0;
  /// Returns once all trainers have come to meet, and have the same parameters.
  virtual void meet(const MainFunction &main, const StepListener &afterStep) = 0;
  /// The same for trainers that stop. They take the program's closing step, if it has one.
  virtual void drain(const MainFunction &main) = 0;
  /// Gives the servers all of this trainer's steps, and the trainer the servers' values.
  virtual void synchronize() {}
  /// `scope`, or a copy of it, with the servers' present values. Training is not affected.
  [[nodiscard]] virtual Scope withServerValues(Scope scope) { return scope; }
  /// Closes the links between the trainers' devices in good order. All trainers call this.
  virtual void closeLinks() {}
  /// Drops whatever uses the cluster.
  virtual void disconnect() = 0;

  [[nodiscard]] StatusExchange &status() { return status_; }
  void setProfiler(profile::Profiler *profiler) { profiler_ = profiler; }
  [[nodiscard]] profile::Profiler *profiler() const { return profiler_; }
  void resumeAt(std::int64_t step);
  /// Whether a closing step may have anything to do.
  [[nodiscard]] bool mayHavePending() const { return mayHavePending_; }

 protected:
  Pace(JobMembership &membership, JobVariables &variables, bool sharesEdits);

  /// Throws unless the function can run without feeds.
  [[nodiscard]] static Replicas &withoutData(const MainFunction &main);
  [[nodiscard]] Peers peersWith(Messenger *messenger) const;
  void noteStepWithSamples();
  /// Runs a step in which no trainer has samples. What the program has edited keeps its value.
  void runClosingStep(const std::function<void()> &step);
  /// Returns true once, if the program ends with a closing step.
  [[nodiscard]] bool takeFinalStep() { return std::exchange(hasFinalStep_, false); }

  JobMembership &membership_;
  JobVariables &variables_;
  StatusExchange status_;
  StepCounter steps_;
  profile::Profiler *profiler_ = nullptr;

 private:
  std::int64_t changes_ = 0;
  bool mayHavePending_ = false;
  bool hasFinalStep_;
};

}  // namespace fleet::runtime
