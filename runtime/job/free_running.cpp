#include "runtime/job/free_running.h"

#include "runtime/cpu/executable.h"
#include "runtime/distributed/cluster/exchange.h"

namespace fleet::runtime {

bool FreeRunning::allowsHogwild() const {
  return !membership_.job().closing_step() && mode_.max_staleness() == 0 &&
         (mode_.geo_steps() > 0 || !mode_.waits());
}

bool FreeRunning::prefetches(const Replicas &main) const {
  return !mode_.waits() && mode_.max_staleness() == 0 && main.count() == 1;
}

bool FreeRunning::isInterrupted() const {
  return membership_.isActive() ? membership_.cluster().isInterrupted() : status_.isInterrupted();
}

bool FreeRunning::isSaveDue() const {
  // A save at a time of the trainer's own choosing would change an order that is to repeat.
  const CheckpointHook *checkpoints = membership_.checkpoints();
  return checkpoints != nullptr && checkpoints->isDue() && !membership_.options().keepsOrder();
}

Staleness FreeRunning::staleness() const {
  if (totals_) return totals_->staleness;
  return communicator_ ? communicator_->staleness() : Staleness();
}

void FreeRunning::start(Executable &startup, const plan::AsyncFunctions &async) {
  communicator_ = std::make_unique<AsyncCommunicator>(membership_.cluster(), membership_.job(),
                                                      membership_.options().fixedOrder);
  variables_.connect(communicator_->client());
  startup.run(peersWith(communicator_.get()));
  const auto load = [&](const plan::Function &function) {
    return std::make_unique<CpuExecutable>(function, startup.scope(), /*threads=*/1);
  };
  TrainerBlocks::Functions functions{.exchange = load(async.exchange())};
  for (const plan::Function &onReply : async.on_reply()) functions.onReply.push_back(load(onReply));
  communicator_->start(std::move(functions));
}

std::int64_t FreeRunning::step(Replicas &main, std::span<const Tensor *const> feeds,
                               std::int64_t batch) {
  sendEdits();
  stepConcurrently(main, feeds, batch);
  noteStepWithSamples();
  return batch;
}

void FreeRunning::stepConcurrently(Replicas &main, std::span<const Tensor *const> feeds,
                                   std::int64_t batch) {
  samples_ += batch;
  profile::Track *track = profile::Profiler::trackOf(profiler_);
  const profile::Track::Span waits(track, "servers", profile::PEERS);
  const auto compute = [&] {
    const profile::Track::Span own(track, "run", profile::COMPUTE);
    main.run(feeds, {&batch, 1}, 0, {.messenger = communicator_.get()}, main.devices().links());
  };
  steps_.run([&] { communicator_->step(main.devices().scopes(), std::cref(compute)); });
}

void FreeRunning::takeClosingStep(const MainFunction &main) {
  runClosingStep([&] {
    stepConcurrently(withoutData(main), {}, 0);
    synchronize();
  });
}

void FreeRunning::awaitOthers(Intent intent) {
  sendEdits();
  if (communicator_) communicator_->pause();
  status_.agree(intent);
  synchronize();
}

void FreeRunning::meet(const MainFunction & /*main*/, const StepListener & /*afterStep*/) {
  awaitOthers(Intent::Meet);
  // The election also keeps a trainer from changing the servers' values before all have them.
  membership_.electLeader();
}

void FreeRunning::drain(const MainFunction &main) {
  if (takeFinalStep()) takeClosingStep(main);
  awaitOthers(Intent::Stop);
  AsyncTotals all;
  for (const AsyncTotals &each :
       gatherAll(membership_.trainers(), AsyncTotals{samples_, communicator_->staleness()})) {
    all.samples += each.samples;
    all.staleness.add(each.staleness);
  }
  totals_ = all;
  membership_.electLeader();
}

void FreeRunning::synchronize() {
  if (communicator_) communicator_->synchronize();
}

Scope FreeRunning::withServerValues(Scope scope) {
  if (!membership_.isActive() || membership_.isRetired()) return scope;
  sendEdits();
  if (communicator_) communicator_->flush();
  return variables_.copyWithServerValues(std::move(scope));
}

void FreeRunning::sendEdits() {
  if (!variables_.hasEdits()) return;
  JobVariables::Values values = variables_.servedAmong(variables_.edits()->take());
  if (values.empty()) return;
  membership_.asMember([&] {
    // Synchronizing overwrites the trainer's copies.
    for (auto &[name, value] : values) value = value.clone();
    synchronize();
    variables_.assignOnServers(values);
    synchronize();
  });
}

}  // namespace fleet::runtime
