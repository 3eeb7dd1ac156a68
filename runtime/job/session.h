#pragma once

#include <atomic>
#include <cstring>
#include <memory>

#include "fleet/role_maker.h"
#include "runtime/distributed/cluster/exchange.h"
#include "runtime/executor/replicas.h"
#include "runtime/job/edits.h"
#include "runtime/job/launcher.h"
#include "runtime/job/relay_group.h"
#include "runtime/profile/profiler.h"
#include "runtime/saving/whole_state.h"

namespace fleet::runtime {

class Communicator;
class Server;

/// One process's part in a job.
///
/// In a synchronous job, the trainers tell each other before each step how many samples they have,
/// and the first tells the servers. An error during a step fails the whole job, with its message.
/// One in the feeds is found before the step, and does not.
class Session {
 public:
  /// Gives the function that a trainer without data takes its steps with.
  using Main = std::function<Replicas &()>;

  /// Which of the variables that a mesh divides are to be joined.
  enum class Contents : std::uint8_t { Model, ModelAndState };
  /// A trainer's part in joining them, for itself if it is to `keep` them.
  using Joiner = std::function<void(Group &trainers, Contents, bool keep)>;

  /// Of all the trainers of an asynchronous job, once they have stopped.
  struct Totals {
    std::int64_t samples = 0;
    double meanStaleness = 0;
    std::int64_t maxStaleness = 0;
  };

  /// Work beside the steps, which uses the cluster.
  class Sideline {
   public:
    Sideline() = default;
    Sideline(const Sideline &) = delete;
    Sideline &operator=(const Sideline &) = delete;
    virtual ~Sideline() = default;

    /// On a server, follows a trainer's order between two updates.
    virtual void obey(const Message &order) = 0;
    /// Waits for the work, and throws its error.
    virtual void wait() = 0;
    /// Whether this process finds that it is time to save.
    [[nodiscard]] virtual bool isDue() const = 0;
  };

  /// Throws unless `role` belongs to a job of the size that the program was compiled for.
  Session(RoleMaker role, plan::Job job);
  ~Session();
  Session(const Session &) = delete;
  Session &operator=(const Session &) = delete;

  [[nodiscard]] const plan::Job &job() const { return job_; }
  [[nodiscard]] ProcessId self() const { return {role_.is_server(), role_.worker_index()}; }
  [[nodiscard]] bool isAlone() const { return role_.worker_num() + role_.server_num() == 1; }
  /// Whether this is the first of the trainers that were left when they last met.
  [[nodiscard]] bool leads() const { return role_.is_worker() && role_.worker_index() == leader_; }
  /// Only while the session is active.
  [[nodiscard]] Cluster &cluster() const { return *cluster_; }
  /// There is at most one.
  void setSideline(Sideline *sideline);
  /// Has it record the waits between the ops too.
  void setProfiler(profile::Profiler *profiler) { profiler_ = profiler; }
  /// As profile::collect(), between drain() and finish().
  [[nodiscard]] std::vector<profile::Recording> collectProfiles();

  /// Waits for the job's other processes. The calls below do that too, if need be.
  void join();
  /// Runs `work`, and fails the job if that throws.
  void asMember(const std::function<void()> &work);

  /// The same for work that uses the trainers' own group, and so cannot outlive one of them.
  void withEveryone(const std::function<void()> &work);

  /// The `value` of each trainer that has not been lost.
  template <typename T>
  std::vector<T> poll(const T &value) {
    std::vector<T> all;
    T each = value;
    for (const Share &share : relay(*cluster_, std::as_bytes(std::span(&value, 1)))) {
      std::memcpy(&each, share.value.data(), sizeof each);
      all.push_back(each);
    }
    return all;
  }
  /// Runs `work` on the first trainer and, should that be lost meanwhile, on the next. All call it.
  void onOneTrainer(const std::function<void()> &work);

  /// Gives every trainer the first one's `value`.
  std::uint64_t agreeOn(std::uint64_t value);

  /// Runs a startup that has been loaded, or what is left of it.
  void start(Executable &startup);

  /// From now on, what the program sets in the scope reaches the whole job at its next step.
  void watchEdits(plan::Holdings holdings, Scope scope);
  /// For values that every process has loaded by itself.
  void forgetEdits();
  /// When the program last set a parameter or a buffer by hand, on the clock of
  /// Storage::editTime().
  [[nodiscard]] std::uint64_t lastEdit() const { return edits_ ? edits_->lastOfModel() : 0; }

  void setJoiner(Joiner joiner) { joiner_ = std::move(joiner); }
  /// Has all trainers run their joiners. The others do so when they next take a step, wait or
  /// leave, and then go on as if nothing had happened.
  void requestJoin(Contents contents);
  /// Takes part at once if another trainer is requesting that.
  void offerJoin();

  /// All steps so far, with those without samples.
  [[nodiscard]] std::int64_t steps() const { return steps_; }
  /// After a checkpoint has been restored, makes errors count steps from here.
  void resumeAt(std::int64_t step);
  /// How many of those steps may have changed the model.
  [[nodiscard]] std::int64_t changes() const { return changes_; }
  /// Takes a step as a trainer. Returns the number of samples of all who took it. If the job has
  /// saved in order to stop, this leaves it instead and ends the process.
  std::int64_t step(Replicas &main, std::span<const Tensor *const> feeds);
  /// Whether several threads may take steps at once, each on one device.
  [[nodiscard]] bool allowsHogwild() const;
  /// Whether the order of messages is fixed, recorded or replayed, which leaves no room for those.
  [[nodiscard]] bool keepsOrder() const {
    return options_.fixedOrder || !(options_.recordOrder + options_.replayOrder).empty();
  }
  /// A step of an asynchronous job, for threads that take theirs at once inside asMember().
  void stepFreely(Replicas &main, std::span<const Tensor *const> feeds, std::int64_t batch);
  /// Whether the mode lets rows be fetched a step ahead.
  [[nodiscard]] bool prefetches(const Replicas &main) const;
  /// If so, starts fetching those for the step after the coming one.
  void prefetch(Replicas &main, std::span<const Tensor *const> feeds) const;

  /// Waits until all trainers have come here, taking empty steps if others still take steps with
  /// it. All then have the same parameters, and run `together`.
  void meet(const Main &main, const std::function<void(Group &)> &together = {});
  /// The same for `together` with much to send. Returns false instead if a trainer has been lost.
  bool meetDirectly(const Main &main, const std::function<void(Group &)> &together);
  /// Whether the job is to save and stop. Trainers that step together learn it at the same step.
  [[nodiscard]] bool isInterrupted() const;
  /// Whether it has done so.
  [[nodiscard]] bool hasSavedToStop() const { return hasSavedToStop_; }
  void noteSaveToStop() { hasSavedToStop_ = true; }
  /// Whether a sideline is due. Those trainers learn this at the same step too.
  [[nodiscard]] bool isSaveDue() const;
  /// Meets the others, and then takes a closing step if the program has one.
  void closeWindow(const Main &main);

  /// Without `reachesServers`, or any, it has only what this process holds.
  [[nodiscard]] WholeState wholeState(const plan::Holdings &holdings, Scope scope,
                                      bool reachesServers);
  /// Gives the trainer's copies of the servers' parameters their values.
  void takeServersValues(Scope scope);
  /// Makes the servers have all of this trainer's steps, and the trainer their values.
  void settle();
  /// This trainer's scope with the servers' present values. It changes nothing in the training.
  [[nodiscard]] Scope withServersValues(Scope scope);

  /// Ends a trainer's steps, as meet() does. It takes one more if the program has a closing step.
  void drain(const Main &main);
  /// Then waits for the other trainers, and leaves the job unless a save may still need this one.
  /// If it stays, nothing that happens to the process fails the job, and finish() leaves.
  void retire();
  /// After drain(), leaves the job in good order.
  void finish();

  /// Serves until the trainers have left.
  void serve(Executable &main);

  /// Fails the job, even before joining it, unless this process has ended its part.
  void abort(std::string_view reason) noexcept;

  /// The payload that this process has handed to collectives so far.
  [[nodiscard]] std::int64_t collectiveBytes() const;
  /// The mean and the maximum: of this trainer's steps, or of all once they have stopped.
  [[nodiscard]] std::pair<double, std::int64_t> staleness() const;
  [[nodiscard]] const std::optional<Totals> &totals() const { return totals_; }

  /// Whether this process has joined the job, and has neither ended its part nor failed.
  [[nodiscard]] bool isActive() const { return cluster_ != nullptr; }
  /// Whether this trainer has called retire().
  [[nodiscard]] bool isRetired() const { return isRetired_; }

 private:
  void leave() noexcept;
  [[noreturn]] void stopAndExit(Replicas &main);
  [[nodiscard]] Peers peers() const;
  /// Tells the trainers each other's samples, or why they have none. Returns whether any has some.
  bool shareBatches(std::int64_t batch);
  /// One round of that. Returns whether it has been about joining variables instead.
  bool announce(std::int64_t batch);
  [[nodiscard]] bool hasEdits() const { return edits_ && edits_->any(); }
  void requireSteps() const;
  void closeLinks();
  /// Gives the servers those of these variables that they hold.
  void sendToServers(std::span<const std::string> names);
  void sendEditsFreely();
  [[nodiscard]] WholeState serversBlocks(Scope scope);
  /// Returns false if there is no step to take.
  bool agreeOnStep(std::int64_t batch);
  /// A step for which this trainer has no data. The trainers have agreed on it, if they must.
  void stepIdly(const Main &main);
  void noteStepWithSamples();
  void awaitOthers(const Main &main, std::int64_t why);
  void runStep(Replicas &main, std::span<const Tensor *const> feeds);
  /// Leaves those first in `batches_`. Throws unless the trainers of each have the same samples.
  void keepBatchOfEachReplica(std::span<const Tensor *const> feeds);
  /// Runs `work`, and puts the number of the step before its error.
  void countStep(const std::function<void()> &work);
  void addUpTotals();
  /// Their group, or in an asynchronous job one that outlives a member.
  [[nodiscard]] Group &trainers() { return relay_ ? *relay_ : cluster_->group(); }
  void dispense(bool isAllowed);

  RoleMaker role_;
  plan::Job job_;
  ClusterOptions options_;
  bool closes_;  ///< The closing step is still to come.
  std::unique_ptr<Cluster> cluster_;
  // These use the cluster, and so must go first.
  std::optional<StepWatchdog> watchdog_;
  DeviceLinks links_;
  std::unique_ptr<Communicator> communicator_;
  std::unique_ptr<Server> server_;
  std::optional<RelayGroup> relay_;
  Sideline *sideline_ = nullptr;
  profile::Profiler *profiler_ = nullptr;
  std::optional<Note> dispensable_;
  Shelf shelf_;
  int leader_ = 0;
  std::optional<Edits> edits_;
  Joiner joiner_;
  bool isInterrupted_ = false;
  bool isSaveDue_ = false;
  bool hasSavedToStop_ = false;
  bool mayBeOpen_ = false;  ///< Whether a closing step would have anything to do.
  std::int64_t changes_ = 0;
  bool isRetired_ = false;
  bool started_ = false;
  bool ended_ = false;
  std::atomic<std::int64_t> steps_ = 0;
  std::atomic<std::int64_t> freeSamples_ = 0;
  std::optional<Totals> totals_;
  int devices_ = 0;  ///< Of each trainer, once they have agreed on that.
  bool onGpu_ = false;
  std::vector<std::int64_t> batches_;
  std::vector<std::size_t> batchBytes_;
};

}  // namespace fleet::runtime
