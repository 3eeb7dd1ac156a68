#include "runtime/job/job_membership.h"

#include "runtime/base/fail.h"
#include "runtime/base/progress.h"
#include "runtime/distributed/join.h"
#include "runtime/job/saves_on_sigterm.h"

namespace fleet::runtime {

JobMembership::JobMembership(RoleMaker role, plan::Job job, ClusterOptions options)
    : role_(std::move(role)), job_(std::move(job)), options_(std::move(options)) {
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

void JobMembership::requireNotLeft() const {
  if (hasLeft_) fail("this process has already left its job");
}

void JobMembership::join() {
  requireNotLeft();
  if (cluster_) return;
  hasLeft_ = true;  // A failure to join is the end of the job.
  cluster_ = joinCluster(role_, options_);
  if (!isAlone()) watchdog_.emplace(*cluster_, options_.stepTimeout);
  if (role_.is_worker() && job_.has_async()) survivors_.emplace(*cluster_);
  hasLeft_ = false;
}

void JobMembership::asMember(const std::function<void()> &work) {
  join();
  try {
    work();
  } catch (const std::exception &error) {
    abort(error.what());
    throw;
  }
}

void JobMembership::abort(std::string_view reason) noexcept {
  // A process that is alone has nobody to fail, and can go on after an error.
  if (hasLeft_ || isAlone()) return;
  noteProgress();  // The watchdog must leave a process alone that has only been waiting.
  if (cluster_) {
    cluster_->abort(reason);
  } else {
    declineCluster(role_, reason);
  }
  leave();
}

void JobMembership::retire() {
  watchdog_.reset();
  isRetired_ = true;
}

void JobMembership::finish(const std::function<void()> &last) {
  try {
    asMember([&] {
      if (checkpoints_ != nullptr) checkpoints_->wait();
      if (last) last();
      cluster_->finish();
    });
  } catch (const Error &) {
    // The others may have gone without a word, or given up waiting.
    if (!isRetired_) throw;
  }
  leave();
}

void JobMembership::leave() noexcept {
  try {
    if (checkpoints_ != nullptr) checkpoints_->wait();
  } catch (const std::exception &) {  // NOLINT(bugprone-empty-catch): the job has failed already.
  }
  dispensable_.reset();
  survivors_.reset();
  if (release_) release_();
  watchdog_.reset();
  cluster_.reset();
  hasLeft_ = true;
}

void JobMembership::withEveryone(const std::function<void()> &work) {
  asMember([&] {
    if (!survivors_) return work();
    tolerateLoss(false);
    work();
    // Nobody may be lost while another trainer still has the group in use.
    poll(true);
    tolerateLoss(true);
  });
}

void JobMembership::tolerateLoss(bool isAllowed) {
  cluster_->tolerateLoss(isAllowed);
  dispensable_.reset();
  if (isAllowed && options_.maxLostTrainers > 0 && job_.trainers() > 1)
    dispensable_.emplace(options_.statusFilePrefix, "dispensable");
}

bool JobMembership::hasEveryone() {
  return !survivors_ || std::ssize(poll(true)) == job_.trainers();
}

std::uint64_t JobMembership::agreeOn(std::uint64_t value) {
  asMember([&] { cluster_->group().broadcast(std::as_writable_bytes(std::span(&value, 1))); });
  return value;
}

void JobMembership::electLeader() {
  if (survivors_) leader_ = poll(role_.worker_index())[0];
}

void JobMembership::onOneTrainer(const std::function<void()> &work) {
  if (!survivors_) return role_.is_first_worker() ? work() : void();
  asMember([&] {
    for (int chosen = -1, first = 0; (first = poll(role_.worker_index())[0]) != chosen;
         chosen = first) {
      if (first == role_.worker_index()) work();
    }
  });
}

void JobMembership::setCheckpoints(CheckpointHook *checkpoints) {
  if (checkpoints_ != nullptr && checkpoints != nullptr) fail("this job already has checkpoints");
  checkpoints_ = checkpoints;
}

}  // namespace fleet::runtime
