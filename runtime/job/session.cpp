#include "runtime/job/session.h"

#include <xxhash.h>

#include <array>
#include <numeric>

#include "runtime/base/fail.h"
#include "runtime/base/progress.h"
#include "runtime/communication/axes.h"
#include "runtime/distributed/join.h"
#include "runtime/job/collect.h"
#include "runtime/plan/mesh.h"
#include "runtime/server/communicator.h"
#include "runtime/server/server.h"
#include "runtime/tables/steps.h"

namespace fleet::runtime {
namespace {

// In place of a trainer's number of samples: it has stopped, it waits for the others, or it offers
// its parts of a divided model, or asks for the others'.
using protocol::kStopped;
constexpr std::int64_t kMeeting = -2;
constexpr std::int64_t kOffering = -3;
constexpr std::int64_t kJoinModel = -4;
constexpr std::int64_t kJoinState = -5;

// The flags that go with that number.
constexpr std::int64_t kKnowsOfSigterm = 1;
constexpr std::int64_t kFindsSaveDue = 2;
constexpr std::int64_t kHasEdits = 4;
constexpr int kFlagBits = 3;

Replicas &withoutData(Replicas &main) {
  for (const plan::Port &feed : main.first().function().feeds()) {
    if (feed.unused() || uses(feed.operand(), plan::BATCH)) continue;
    fail(
        "this trainer has stopped, and cannot take the job's remaining steps "
        "without a value for input '{}', which has no batch dimension",
        feed.name());
  }
  return main;
}

}  // namespace

Session::Session(RoleMaker role, plan::Job job)
    : role_(std::move(role)),
      job_(std::move(job)),
      options_(clusterOptionsFromEnvironment()),
      closes_(job_.closing_step()),
      batches_(role_.worker_num()),
      batchBytes_(role_.worker_num(), sizeof(std::int64_t)) {
  if (job_.trainers() != role_.worker_num() || job_.servers() != role_.server_num()) {
    fail("the program was compiled for {} trainer(s) and {} server(s), but this job has {} and {}",
         job_.trainers(), job_.servers(), role_.worker_num(), role_.server_num());
  }
  options_.hierarchical = job_.hierarchical();
  options_.fingerprint = job_.fingerprint();
  if (options_.maxLostTrainers > 0 && !job_.has_async() && !isAlone())
    fail("{} is set, but only an asynchronous job can go on without a trainer", kMaxLostTrainers);
  options_.interrupt = &SavesOnSigterm::flag();
}

Session::~Session() = default;

void Session::setSideline(Sideline *sideline) {
  if (sideline_ != nullptr && sideline != nullptr) fail("this job already has checkpoints");
  sideline_ = sideline;
}

std::vector<profile::Recording> Session::collectProfiles() {
  std::vector<profile::Recording> all;
  asMember([&] {
    all = profile::collect(*profiler_, job_, *cluster_,
                           communicator_ ? communicator_->client().get() : nullptr);
  });
  return all;
}

void Session::join() {
  if (ended_) fail("this process has already left its job");
  if (cluster_) return;
  ended_ = true;  // A failure to join is the end of the job.
  cluster_ = joinCluster(role_, options_);
  if (!isAlone()) watchdog_.emplace(*cluster_, options_.stepTimeout);
  if (role_.is_server()) {
    server_ = std::make_unique<Server>(*cluster_, job_, role_.server_index(),
                                       options_.maxMessageBytes, options_.fixedOrder);
  } else if (role_.server_num() > 0) {
    communicator_ = std::make_unique<Communicator>(*cluster_, job_, options_.fixedOrder);
    if (job_.has_async()) relay_.emplace(*cluster_);
  }
  ended_ = false;
}

void Session::asMember(const std::function<void()> &work) {
  join();
  try {
    work();
  } catch (const std::exception &error) {
    abort(error.what());
    throw;
  }
}

void Session::withEveryone(const std::function<void()> &work) {
  asMember([&] {
    dispense(false);
    work();
    // Nobody may be lost while another still has the group in use.
    if (relay_) poll(true);
    dispense(true);
  });
}

void Session::dispense(bool isAllowed) {
  if (!relay_) return;
  cluster_->dispense(isAllowed);
  dispensable_.reset();
  if (isAllowed && options_.maxLostTrainers > 0 && role_.worker_num() > 1)
    dispensable_.emplace("dispensable");
}

void Session::onOneTrainer(const std::function<void()> &work) {
  if (!relay_) return role_.is_first_worker() ? work() : void();
  asMember([&] {
    for (int chosen = -1, first = 0; (first = poll(role_.worker_index())[0]) != chosen;
         chosen = first) {
      if (first == role_.worker_index()) work();
    }
  });
}

void Session::abort(std::string_view reason) noexcept {
  // A process that is alone has nobody to fail, and can go on after an error.
  if (ended_ || isAlone()) return;
  noteProgress();  // The watchdog must leave a process alone that has only been waiting.
  if (cluster_) {
    cluster_->abort(reason);
  } else {
    declineCluster(role_, reason);
  }
  leave();
}

void Session::leave() noexcept {
  try {
    if (sideline_ != nullptr) sideline_->wait();
  } catch (const std::exception &) {  // NOLINT(bugprone-empty-catch): the job has failed already.
  }
  dispensable_.reset();
  relay_.reset();
  links_.clear();
  communicator_.reset();
  server_.reset();
  watchdog_.reset();
  cluster_.reset();
  ended_ = true;
}

void Session::closeLinks() {
  if (sideline_ != nullptr) sideline_->wait();
  if (links_.empty() || !links_.front()) return;
  // A link that closes drops what it has not yet delivered.
  for (const std::unique_ptr<DeviceLink> &link : links_) link->drain();
  trainers().allReduce({}, Reduction::Sum);
  links_.clear();
}

void Session::retire() {
  const bool stays = job_.has_mesh() || (role_.server_num() > 0 && leads());
  asMember([&] {
    shareBatches(kStopped);
    closeLinks();
    if (stays && role_.server_num() > 0) cluster_->retire();
  });
  watchdog_.reset();
  isRetired_ = true;
  if (!stays) finish();
}

void Session::finish() {
  try {
    asMember([&] {
      if (isRetired_ && job_.has_mesh()) shareBatches(kStopped);
      closeLinks();
      cluster_->finish();
    });
  } catch (const Error &) {
    // The others may have gone without a word, or given up waiting.
    if (!isRetired_) throw;
  }
  leave();
}

std::int64_t Session::collectiveBytes() const {
  const bool isLinked = !links_.empty() && links_.front() && role_.worker_num() > 1;
  return cluster_->collectiveBytes() + (isLinked ? links_.front()->bytesSent() : 0);
}

std::uint64_t Session::agreeOn(std::uint64_t value) {
  asMember([&] { cluster_->group().broadcast(std::as_writable_bytes(std::span(&value, 1))); });
  return value;
}

Peers Session::peers() const {
  return {.cluster = cluster_.get(),
          .group = &cluster_->group(),
          .post = server_ ? static_cast<Post *>(server_.get()) : communicator_.get()};
}

void Session::start(Executable &startup) {
  if (std::exchange(started_, true)) fail("a job runs its startup program only once");
  withEveryone([&] {
    openMesh(*cluster_, job_);
    startup.run(peers());
    if (communicator_) communicator_->start(startup.scope());
  });
}

bool Session::announce(std::int64_t batch) {
  std::int64_t word = batch * (1 << kFlagBits);
  if (sideline_ != nullptr && cluster_->isInterrupted()) word |= kKnowsOfSigterm;
  if (sideline_ != nullptr && sideline_->isDue()) word |= kFindsSaveDue;
  if (!relay_ && !isRetired_ && !isAlone() && hasEdits()) word |= kHasEdits;
  trainers().allGather(protocol::bytesOf(word), batchBytes_,
                       std::as_writable_bytes(std::span(batches_)));
  std::int64_t flags = 0;
  for (std::int64_t &each : batches_) {
    flags |= each;
    each >>= kFlagBits;
  }
  isInterrupted_ = isInterrupted_ || (flags & kKnowsOfSigterm) != 0;
  isSaveDue_ = (flags & kFindsSaveDue) != 0;
  const std::int64_t least = std::ranges::min(batches_);
  if (least <= kJoinModel) {
    joiner_(trainers(), least == kJoinState ? Contents::ModelAndState : Contents::Model,
            batch <= kJoinModel);
  }
  if (least <= kOffering) return true;
  if ((flags & kHasEdits) != 0 && edits_) {
    const std::vector<std::string> names = edits_->share(trainers());
    if (role_.is_first_worker()) sendToServers(names);
    // The servers must have the values before any trainer looks up a row or sends a gradient.
    if (communicator_) trainers().allReduce({}, Reduction::Sum);
  }
  return false;
}

void Session::requestJoin(Contents contents) {
  if (!started_) fail("this trainer has not run the startup program");
  asMember([&] { announce(contents == Contents::Model ? kJoinModel : kJoinState); });
}

void Session::offerJoin() {
  try {
    if (started_ && isActive()) asMember([&] { announce(kOffering); });
  } catch (const Error &) {
    if (!isRetired_) throw;  // The first trainer need not stay.
  }
}

bool Session::shareBatches(std::int64_t batch) {
  while (announce(batch)) noteProgress();
  const auto least = std::ranges::find(batches_, kMeeting);
  const auto most = std::ranges::find(batches_, kStopped);
  const bool hasSamples = std::ranges::max(batches_) >= 0;
  if (least != batches_.end() && most != batches_.end() && (!hasSamples || relay_)) {
    fail("trainer {} waits for all trainers, but trainer {} has stopped", least - batches_.begin(),
         most - batches_.begin());
  }
  for (std::int64_t &samples : batches_) samples = std::max<std::int64_t>(samples, 0);
  return hasSamples;
}

bool Session::agreeOnStep(std::int64_t batch) {
  const profile::Track::Span span(isAlone() ? nullptr : profile::Profiler::trackOf(profiler_),
                                  "meet", profile::PEERS);
  if (!started_ && batch != kMeeting) fail("this trainer has not run the startup program");
  const bool goesOn = shareBatches(batch) || (batch == kStopped && std::exchange(closes_, false));
  if (!goesOn && batch == kMeeting) return false;
  const std::int64_t announced = goesOn ? std::reduce(batches_.begin(), batches_.end()) : kStopped;
  for (int server = 0; role_.is_first_worker() && server < role_.server_num(); ++server)
    cluster_->send(server, protocol::kStep, std::array{protocol::bytesOf(announced)});
  return goesOn;
}

void Session::runStep(Replicas &main, std::span<const Tensor *const> feeds) {
  const bool onGpu = main.first().function().has_gpu();
  if (devices_ == 0) {
    devices_ = static_cast<int>(agreeOn(main.count()));
    onGpu_ = agreeOn(onGpu ? 1 : 0) != 0;
  }
  if (onGpu != onGpu_ && role_.worker_num() > 1) {
    fail("this step is on the {}, but trainer 0 began on the {}", onGpu ? "GPU" : "CPU",
         onGpu_ ? "GPU" : "CPU");
  }
  if (main.count() != devices_) {
    fail("this step is on {} device(s), but trainer 0 began on {}", main.count(), devices_);
  }
  if (job_.has_mesh() && devices_ > 1)
    fail("a model that trainers divide takes one device in each; start a process for each device");
  const auto work = [&] {
    const plan::Place place(job_, role_.worker_index());
    if (place.replicas < job_.trainers()) keepBatchOfEachReplica(feeds);
    main.run(feeds, std::span(batches_).first(place.replicas), place.replica, peers(), links_);
    awaitHandOvers(*cluster_, job_);
  };
  countStep(std::cref(work));
}

void Session::keepBatchOfEachReplica(std::span<const Tensor *const> feeds) {
  std::uint64_t own = batches_[role_.worker_index()];
  for (const Tensor *feed : own == 0 ? feeds.first(0) : feeds) {
    if (feed != nullptr)
      own = XXH3_64bits_withSeed(feed->bytes().data(), feed->bytes().size(), own);
  }
  const std::vector<std::uint64_t> hashes = gatherAll(trainers(), own);
  const int tensor = plan::sizeOfAxis(job_.mesh(), plan::kTensorAxis);
  for (int rank = 0; rank < job_.trainers(); ++rank) {
    const int replica = plan::Place(job_, rank).replica;
    if (hashes[rank] == hashes[replica * tensor]) continue;
    fail(
        "trainers {} and {} make one copy of the model, but are fed different samples; give each "
        "all the inputs, and choose its samples by replica_index()",
        replica * tensor, rank);
  }
  const int replicas = plan::Place(job_, 0).replicas;
  for (int replica = 0; replica < replicas; ++replica)
    batches_[replica] = batches_[replica * tensor];
  std::fill(batches_.begin() + replicas, batches_.end(), 0);
}

void Session::countStep(const std::function<void()> &work) {
  const std::int64_t number = ++steps_;
  noteStep();
  processProgress.halfSteps.store((2 * number) - 1, std::memory_order_relaxed);
  try {
    work();
    processProgress.halfSteps.store(2 * number, std::memory_order_relaxed);
  } catch (const Error &error) {
    const std::string step = fmt::format("step {}: ", number);
    // A peer that failed in this step has named it.
    if (std::string_view(error.what()).find(step) != std::string_view::npos) throw;
    fail("{}{}", step, error.what());
  }
}

void Session::stopAndExit(Replicas &main) {
  drain([&]() -> Replicas & { return main; });
  finish();
  endProcess(kStoppedStatus, "exiting, because the job has had SIGTERM and has saved a checkpoint");
}

void Session::requireSteps() const {
  if (isRetired_) fail("this process has already left its job");
}

std::int64_t Session::step(Replicas &main, std::span<const Tensor *const> feeds) {
  requireSteps();
  if (hasSavedToStop_) stopAndExit(main);
  const std::int64_t batch = main.first().check(feeds);
  const auto work = [&] {
    if (job_.has_async()) {
      sendEditsFreely();
      return stepFreely(main, feeds, batch);
    }
    agreeOnStep(batch);
    runStep(main, feeds);
  };
  asMember(std::cref(work));
  noteStepWithSamples();
  return job_.has_async() ? batch : std::reduce(batches_.begin(), batches_.end());
}

bool Session::allowsHogwild() const {
  const plan::Async &mode = job_.async();
  return job_.has_async() && !job_.closing_step() && mode.max_staleness() == 0 &&
         (mode.geo_steps() > 0 || !mode.waits());
}

void Session::stepFreely(Replicas &main, std::span<const Tensor *const> feeds, std::int64_t batch) {
  if (!started_) fail("this trainer has not run the startup program");
  freeSamples_ += batch;
  profile::Track *track = profile::Profiler::trackOf(profiler_);
  const profile::Track::Span waits(track, "servers", profile::PEERS);
  const auto compute = [&] {
    const profile::Track::Span own(track, "run", profile::COMPUTE);
    main.run(feeds, {&batch, 1}, 0, {.post = communicator_.get()}, main.devices().links());
  };
  const auto work = [&] { communicator_->step(main.devices().scopes(), std::cref(compute)); };
  countStep(std::cref(work));
}

bool Session::prefetches(const Replicas &main) const {
  const plan::Async &mode = job_.async();
  return job_.has_async() && !mode.waits() && mode.max_staleness() == 0 && main.count() == 1;
}

void Session::prefetch(Replicas &main, std::span<const Tensor *const> feeds) const {
  if (prefetches(main)) runtime::prefetch(main.first().function(), main.first().scope(), feeds);
}

void Session::resumeAt(std::int64_t step) {
  steps_ = step;
  noteStepWithSamples();
}

void Session::noteStepWithSamples() {
  mayBeOpen_ = true;
  ++changes_;
  if (edits_) edits_->noteStep();
}

void Session::stepIdly(const Main &main) {
  const auto take = [&] {
    if (!job_.has_async()) return runStep(withoutData(main()), {});
    stepFreely(withoutData(main()), {}, 0);
    settle();
  };
  if (!job_.has_async() && std::ranges::max(batches_) > 0) {
    take();
    return noteStepWithSamples();
  }
  edits_ ? edits_->keepThrough(take) : take();
  changes_ += std::exchange(mayBeOpen_, false) ? 1 : 0;
}

void Session::awaitOthers(const Main &main, std::int64_t why) {
  if (!job_.has_async()) {
    while (agreeOnStep(why)) stepIdly(main);
    return;
  }
  if (why == kStopped && std::exchange(closes_, false)) stepIdly(main);
  sendEditsFreely();
  if (started_) communicator_->rest();
  shareBatches(why);
  settle();
}

void Session::meet(const Main &main, const std::function<void(Group &)> &together) {
  requireSteps();
  asMember([&] {
    awaitOthers(main, kMeeting);
    // Nobody changes the servers' values before all have them.
    if (relay_) leader_ = poll(role_.worker_index())[0];
    if (together) together(trainers());
  });
}

bool Session::meetDirectly(const Main &main, const std::function<void(Group &)> &together) {
  bool isWhole = true;
  meet(main, [&](Group & /*trainers*/) {
    isWhole = !relay_ || std::ssize(poll(true)) == role_.worker_num();
  });
  if (isWhole) withEveryone([&] { together(cluster_->group()); });
  return isWhole;
}

bool Session::isInterrupted() const {
  return cluster_ && (job_.has_async() || isAlone()) ? cluster_->isInterrupted() : isInterrupted_;
}

bool Session::isSaveDue() const {
  // A save at a time of its own choosing would change an order that is to repeat.
  return job_.has_async() ? sideline_->isDue() && !keepsOrder() : isSaveDue_;
}

void Session::closeWindow(const Main &main) {
  meet(main);
  if (!job_.closing_step() || !started_) return;
  asMember([&] {
    if (!mayBeOpen_) return;
    if (!job_.has_async()) agreeOnStep(0);
    stepIdly(main);
  });
  meet(main);
}

void Session::settle() {
  if (job_.has_async() && started_ && !ended_) asMember([&] { communicator_->settle(); });
}

void Session::drain(const Main &main) {
  requireSteps();
  asMember([&] {
    if (!started_) fail("this trainer has not run the startup program");
    awaitOthers(main, kStopped);
    if (!job_.has_async()) return;
    addUpTotals();
    leader_ = poll(role_.worker_index())[0];
  });
}

void Session::addUpTotals() {
  Totals &totals = totals_.emplace();
  Group &group = trainers();
  for (const std::int64_t samples : gatherAll(group, freeSamples_.load()))
    totals.samples += samples;
  Staleness all;
  for (const Staleness &own : gatherAll(group, communicator_->staleness()))
    all = {all.steps + own.steps, all.sum + own.sum, std::max(all.most, own.most)};
  totals.meanStaleness = all.mean();
  totals.maxStaleness = all.most;
}

std::pair<double, std::int64_t> Session::staleness() const {
  if (totals_) return {totals_->meanStaleness, totals_->maxStaleness};
  const Staleness own = communicator_ ? communicator_->staleness() : Staleness();
  return {own.mean(), own.most};
}

void Session::serve(Executable &main) {
  asMember([&] {
    const auto obey = [&](const Message &order) {
      if (sideline_ == nullptr)
        fail("the trainers use checkpoints, but this server was given no folder for them");
      sideline_->obey(order);
    };
    const auto update = [&](std::int64_t samples, std::span<const Tensor *const> feeds) {
      main.check(feeds);
      countStep([&] {
        main.load(feeds, {.globalBatch = samples}, 0);
        main.run(peers());
      });
    };
    server_->serve(main.function(), main.scope(), update, obey, profiler_);
  });
  finish();
}

}  // namespace fleet::runtime
