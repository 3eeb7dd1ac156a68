#include "runtime/job/trainer_session.h"

#include "runtime/job/collect.h"
#include "runtime/job/free_running.h"
#include "runtime/job/lock_step.h"
#include "runtime/tables/steps.h"

namespace fleet::runtime {
namespace {

std::unique_ptr<Pace> makePace(JobMembership &membership, JobVariables &variables) {
  if (membership.job().has_async()) return std::make_unique<FreeRunning>(membership, variables);
  return std::make_unique<LockStep>(membership, variables);
}

}  // namespace

TrainerSession::TrainerSession(JobMembership &membership)
    : membership_(membership), variables_(membership), pace_(makePace(membership, variables_)) {
  membership_.beforeLeaving([this] { pace_->disconnect(); });
}

TrainerSession::~TrainerSession() { membership_.beforeLeaving({}); }

void TrainerSession::requireStarted() const {
  if (!hasStarted_) fail("this trainer has not run the startup program");
}

void TrainerSession::requireNotRetired() const {
  if (membership_.isRetired()) fail("this process has already left its job");
}

void TrainerSession::start(Executable &startup, const plan::AsyncFunctions &async) {
  if (std::exchange(hasStarted_, true)) fail("a job runs its startup program only once");
  membership_.withEveryone([&] { pace_->start(startup, async); });
}

void TrainerSession::startAnother(Executable &startup) {
  membership_.withEveryone([&] { pace_->start(startup, {}); });
}

std::int64_t TrainerSession::step(Replicas &main, std::span<const Tensor *const> feeds) {
  requireNotRetired();
  if (membership_.hasSavedToStop()) {
    drain([&]() -> Replicas & { return main; });
    finish();
    endProcess(kStoppedStatus,
               "exiting, because the job has had SIGTERM and has saved a checkpoint");
  }
  const std::int64_t batch = main.first().check(feeds);
  std::int64_t samples = 0;
  const auto work = [&] {
    requireStarted();
    samples = pace_->step(main, feeds, batch);
  };
  membership_.asMember(std::cref(work));
  return samples;
}

void TrainerSession::stepConcurrently(Replicas &main, std::span<const Tensor *const> feeds) {
  const std::int64_t batch = main.first().check(feeds);
  requireStarted();
  pace_->stepConcurrently(main, feeds, batch);
}

void TrainerSession::prefetch(Replicas &main, std::span<const Tensor *const> feeds) const {
  if (pace_->prefetches(main))
    runtime::prefetch(main.first().function(), main.first().scope(), feeds);
}

void TrainerSession::meet(const MainFunction &main, const std::function<void(Group &)> &together,
                          const StepListener &afterStep) {
  requireNotRetired();
  membership_.asMember([&] {
    pace_->meet(main, afterStep);
    if (together) together(membership_.trainers());
  });
}

bool TrainerSession::meetDirectly(const MainFunction &main,
                                  const std::function<void(Group &)> &together) {
  bool hasEveryone = true;
  meet(main, [&](Group & /*trainers*/) { hasEveryone = membership_.hasEveryone(); });
  if (hasEveryone) membership_.withEveryone([&] { together(membership_.cluster().group()); });
  return hasEveryone;
}

void TrainerSession::closeWindow(const MainFunction &main) {
  meet(main);
  if (!membership_.job().closing_step() || !hasStarted_) return;
  if (pace_->mayHavePending()) membership_.asMember([&] { pace_->takeClosingStep(main); });
  meet(main);
}

void TrainerSession::synchronize() {
  if (membership_.isActive()) membership_.asMember([&] { pace_->synchronize(); });
}

void TrainerSession::pullParameters(Scope scope) {
  if (!membership_.isActive() || membership_.job().servers() == 0) return;
  variables_.readFromServers(std::move(scope));
  synchronize();
  variables_.forgetEdits();
}

void TrainerSession::requestJoin(JobVariables::Contents contents) {
  requireStarted();
  const bool isModel = contents == JobVariables::Contents::Model;
  membership_.asMember(
      [&] { pace_->status().exchange(isModel ? Intent::JoinModel : Intent::JoinModelAndState); });
}

void TrainerSession::offerJoin() {
  if (!hasStarted_ || !membership_.isActive()) return;
  try {
    membership_.asMember([&] { pace_->status().exchange(Intent::OfferParts); });
  } catch (const Error &) {
    if (!membership_.isRetired()) throw;  // The first trainer need not stay.
  }
}

std::vector<profile::Recording> TrainerSession::collectProfiles() {
  std::vector<profile::Recording> all;
  membership_.asMember([&] {
    all = profile::collect(*pace_->profiler(), membership_.job(), membership_.cluster(),
                           variables_.client());
  });
  return all;
}

void TrainerSession::drain(const MainFunction &main) {
  requireNotRetired();
  membership_.asMember([&] {
    requireStarted();
    pace_->drain(main);
  });
}

void TrainerSession::retire() {
  const bool savesForServers = membership_.job().servers() > 0 && membership_.leads();
  membership_.asMember([&] {
    pace_->status().agree(Intent::Stop);
    if (CheckpointHook *checkpoints = membership_.checkpoints()) checkpoints->wait();
    pace_->closeLinks();
    if (savesForServers) membership_.cluster().retire();
  });
  membership_.retire();
  if (!savesForServers && !membership_.job().has_mesh()) finish();
}

void TrainerSession::finish() {
  membership_.finish([&] {
    // Until all have come here, another trainer may still ask for this one's parts of the model.
    if (membership_.isRetired() && membership_.job().has_mesh())
      pace_->status().agree(Intent::Stop);
    pace_->closeLinks();
  });
}

}  // namespace fleet::runtime
