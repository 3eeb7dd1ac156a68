#include "runtime/train/loop.h"

#include <cmath>
#include <numeric>

#include "runtime/base/fail.h"
#include "runtime/train/options.h"

namespace fleet::training {

Loop::Loop(LoopOptions options, bool isFirstTrainer)
    : options_(std::move(options)), report_(options_, isFirstTrainer) {}

void Loop::resumeFrom(const checkpoint::Position &saved) {
  resumed_ = saved;
  step_ = saved.step();
  samples_ = saved.samples();
  lastEpochSteps_ = saved.last_epoch_batches();
  report_.resumeAt(saved.step());
}

bool Loop::seek(const checkpoint::Position &saved) {
  // A script that saves by hand gives only a step.
  const bool hasPlace = saved.has_epoch() || saved.batches_per_pass() > 0;
  if (!hasPlace && !perEpoch_)
    fail("the checkpoint has only a step, so the loop cannot find its place in these data");
  const std::int64_t length = hasPlace ? saved.batches_per_pass() : *perEpoch_;
  const std::int64_t read = hasPlace ? saved.batches() : saved.step();
  const std::int64_t epoch = length > 0 ? read / length : saved.epoch();
  const std::int64_t batch = length > 0 ? read % length : read;
  std::vector<int> arePast = {lastEpoch_ && (epoch + (batch > 0 ? 1 : 0) > *lastEpoch_) ? 1 : 0};
  // Asynchronous trainers each have a position of their own, but leave out the same runs.
  if (runtime::TrainerSession &session = trainer_->session; session.membership().job().has_async())
    session.membership().asMember([&] { arePast = session.membership().poll(arePast[0]); });
  if (std::ranges::max(arePast) != 0) {
    epoch_ = lastEpoch_.value_or(epoch);
    return false;
  }
  epoch_ = epoch;
  batch_ = batch;
  const std::int64_t size = batches_->globalSize();
  if (!hasPlace || (length == perEpoch_.value_or(0) && saved.batch_size() == size)) return true;

  // Some samples of this epoch come twice, rather than not at all.
  if (length == 0 || !perEpoch_) {
    if (std::exchange(batch_, 0) > 0)
      report_.say(fmt::format("the batches have changed: epoch {} starts again", epoch + 1));
    return true;
  }
  const double samples = static_cast<double>(batch) * static_cast<double>(saved.batch_size());
  batch_ = static_cast<std::int64_t>(std::min<double>(samples / size, *perEpoch_));
  report_.say(fmt::format(
      "an epoch had {} batches of {}, and now has {} of {}: epoch {} goes on after batch {}",
      length, saved.batch_size(), *perEpoch_, size, epoch + 1, batch_));
  if (batch_ == perEpoch_) std::tie(epoch_, batch_) = std::pair(epoch + 1, 0);
  return true;
}

void Loop::requireCommonOptions() const {
  runtime::TrainerSession &session = trainer_->session;
  if (session.membership().isAlone()) return;
  const double seconds = checkpointInterval(options_).count();
  if (session.membership().job().has_async() && session.membership().options().keepsOrder() &&
      seconds > 0 && (options_.checkpoint_minutes || !options_.checkpoint_steps))
    fail(
        "saves by time would change the order of this job; give --checkpoint_steps, or "
        "--checkpoint_minutes 0");
  const auto requireEqual = [&](std::string_view what, std::int64_t mine) {
    const std::int64_t first = session.membership().poll(mine).front();
    if (mine != first) fail("{} is {} here, but {} on trainer 0", what, mine, first);
  };
  if (checkpoints_ == nullptr && perEpoch_) return;
  // A script's trainers may come from different numbers of steps of their own.
  session.meet(trainer_->idle, [&](runtime::Group & /*trainers*/) {
    requireEqual("--checkpoint_steps", options_.checkpoint_steps.value_or(0));
    requireEqual("--checkpoint_minutes", std::llround(seconds));
    if (!perEpoch_) requireEqual("eval_steps", options_.eval_steps.value_or(0));
  });
}

bool Loop::begin(Trainer &trainer, Batches &batches, const Length &length,
                 std::optional<std::int64_t> untimedSteps) {
  trainer_ = &trainer;
  batches_ = &batches;
  perEpoch_ = batches.perEpoch();
  if (options_.checkpoint_dir.empty()) checkpoints_ = nullptr;
  requireCommonOptions();
  // An error may have ended the last run in the middle of an epoch.
  if (std::exchange(batch_, 0) > 0) ++epoch_;
  lastEpoch_ = length.steps ? std::nullopt : std::optional(epoch_ + length.epochs);
  const bool isReached = !resumed_ || seek(*resumed_);
  isEpochUnreported_ = resumed_ && isReached && batch_ == 0 && step_ > 0;
  isTestDue_ = resumed_ && options_.eval_steps && step_ > 0 && step_ % *options_.eval_steps == 0;
  if (isReached) resumed_.reset();
  lastStep_ = length.steps;
  if (!lastStep_ && perEpoch_) lastStep_ = step_ + (*lastEpoch_ - epoch_) * *perEpoch_ - batch_;

  threads_.clear();
  for (runtime::Replicas *main : trainer.threads) threads_.push_back({main});
  isInEpoch_ = isSaveDue_ = false;
  unread_.reset();
  tested_.reset();
  runtime::TrainerSession &session = trainer.session;
  std::vector samples = {samples_};
  if (checkpoints_ != nullptr && session.membership().job().has_async())
    session.membership().asMember([&] { samples = session.membership().poll(samples_); });
  report_.begin(step_, std::reduce(samples.begin(), samples.end()),
                options_.skip_batch_num.value_or(untimedSteps.value_or(kUntimedSteps)));
  expectEnd();
  bytesAtStart_ = session.membership().isActive() ? session.pace().collectiveBytes() : 0;
  return isReached;
}

void Loop::expectEnd() {
  std::optional<std::int64_t> last = lastStep_;
  if (!last && lastEpoch_ && lastEpochSteps_ > 0)
    last = step_ + (*lastEpoch_ - epoch_) * lastEpochSteps_ - batch_;
  report_.expect(last);
}

bool Loop::isDone() const { return lastStep_ ? step_ >= *lastStep_ : epoch_ >= lastEpoch_; }

void Loop::beginEpoch() {
  batches_->beginEpoch(epoch_, batch_);
  for (Thread &thread : threads_) thread.hasRunOut = false;
  isInEpoch_ = true;
}

bool Loop::run() {
  for (;;) {
    if (!isDone()) {
      // These wait for the next step, so that the last ones follow the caller's closing step.
      if (std::exchange(isEpochUnreported_, false)) reportEpoch();
      if (std::exchange(isTestDue_, false)) {
        if (const std::optional<TestResult> result = test()) report_.addTest(*result);
      }
      if (!isInEpoch_) beginEpoch();
      takeSteps();
    }
    const Agenda agenda = agreeOnAgenda();
    if (isInEpoch_ && !agenda.hasData) {
      if (!agenda.hadData && !batches_->mayBeEmpty())
        fail("epoch {}: the loader has no batch{}", epoch_ + 1,
             lastEpochSteps_ > 0
                 ? "; an iterator can be read only once, so give a list or an iterable"
                 : "");
      ++epoch_;
      lastEpochSteps_ = std::exchange(batch_, 0);
      if (!lastStep_) expectEnd();
      isInEpoch_ = false;
      isEpochUnreported_ = true;
    }
    if (checkpoints_ == nullptr && isDone()) return true;
    // An asynchronous trainer that is done goes on saving with the others.
    if (!agenda.saves && !isDone()) continue;
    if (const Next next = save(); next != Next::GoOn) return next == Next::End;
  }
}

void Loop::takeSteps() {
  pauses_ = false;
  const auto work = [&](int index) {
    try {
      while (!pauses_ && !threads_[index].hasRunOut) threads_[index].hasRunOut = !takeStep(index);
    } catch (...) {
      pauses_ = true;
      report_.clearBar();
      throw;
    }
  };
  report_.restartClock();
  runtime::DeviceThreads(static_cast<int>(threads_.size())).forEach(std::cref(work));
  readLoss();
}

std::optional<Feeds> Loop::nextBatch(int index) {
  const profile::Track::Span span(track(), "data", profile::DATA);
  Thread &thread = threads_[index];
  const std::optional<Feeds> feeds =
      thread.ahead ? std::exchange(thread.ahead, std::nullopt) : batches_->next(index);
  if (!feeds || !trainer_->session.pace().prefetches(*thread.main)) return feeds;
  if (lastStep_ && step_ + 1 >= *lastStep_) return feeds;

  // Reading the next batch overwrites this one.
  thread.copies.resize(feeds->size());
  thread.copied.assign(feeds->size(), nullptr);
  for (std::size_t slot = 0; slot < feeds->size(); ++slot) {
    const Tensor *feed = (*feeds)[slot];
    if (feed == nullptr) continue;
    Tensor &copy = thread.copies[slot];
    if (copy.shape() == feed->shape() && copy.bytes().size() == feed->bytes().size()) {
      std::ranges::copy(feed->bytes(), copy.bytes().begin());
    } else {
      copy = feed->clone();
    }
    thread.copied[slot] = &copy;
  }
  thread.ahead = batches_->next(index);
  if (thread.ahead) {
    thread.main->first().check(*thread.ahead);
    trainer_->session.prefetch(*thread.main, *thread.ahead);
  }
  return thread.copied;
}

bool Loop::takeStep(int index) {
  Thread &thread = threads_[index];
  const Clock::time_point start = Clock::now();
  // A step begins before its batch is read only if there is sure to be one.
  std::optional<Feeds> feeds = perEpoch_ ? std::nullopt : nextBatch(index);
  if (!perEpoch_ && !feeds) return false;
  const profile::Track::Span span =
      profile::Profiler::beginStep(index == 0 ? trainer_->profiler : nullptr);
  if (perEpoch_) feeds = nextBatch(index);
  if (!feeds) return false;
  const Clock::time_point read = Clock::now();
  thread.times.reading += read - start;
  // Only trainers that step together need a step for an empty part of a batch.
  std::optional<std::int64_t> samples;
  if (!trainer_->session.membership().job().has_async() || thread.main->first().check(*feeds) > 0)
    samples = trainer_->step(*thread.main, *feeds);
  const std::scoped_lock lock(mutex_);
  countStep(*thread.main, samples);
  if (samples && trainer_->afterStep) trainer_->afterStep(*thread.main, step_);
  ++thread.times.steps;
  thread.times.computing += Clock::now() - read;
  return true;
}

void Loop::countStep(runtime::Replicas &main, std::optional<std::int64_t> samples) {
  ++step_;
  ++batch_;
  if (samples) {
    samples_ += *samples;
    readLoss();
    if (trainer_->lossFetch)
      unread_ = {step_, *samples, main.first().fetchLater(*trainer_->lossFetch)};
    if (!main.first().function().has_gpu()) readLoss();
  }
  const auto isEvery = [&](std::optional<std::int64_t> steps) {
    return steps && step_ % *steps == 0;
  };
  isTestDue_ = isTestDue_ || (trainer_->test && isEvery(options_.eval_steps));
  if (checkpoints_ != nullptr) {
    checkpoints_->check();
    const runtime::TrainerSession &session = trainer_->session;
    const bool isTime =
        session.membership().isAlone() ? checkpoints_->isDue() : session.pace().isSaveDue();
    isSaveDue_ = isSaveDue_ || isEvery(options_.checkpoint_steps) || isTime ||
                 session.pace().isInterrupted();
  }
  if (isTestDue_ || isSaveDue_ || step_.load() == lastStep_ || batch_ == perEpoch_) pauses_ = true;
}

void Loop::readLoss() {
  if (!unread_) return;
  const Unread unread = *std::exchange(unread_, std::nullopt);
  const float loss = unread.loss().item();
  if (std::isfinite(loss) || unread.samples == 0)
    return report_.addStep(unread.step, loss, unread.samples);
  // All trainers get this loss, but only one of them can name the op.
  runtime::TrainerSession &session = trainer_->session;
  if (threads_[0].main->first().function().has_nan_check() &&
      !session.membership().job().has_async() && !session.membership().isAlone())
    session.meet(trainer_->idle);
  fail("step {}: the loss is {}; check_nan_inf names the op that this comes from", unread.step,
       std::isnan(loss) ? "NaN" : "infinite");
}

Loop::Agenda Loop::agreeOnAgenda() {
  const bool hasData =
      perEpoch_ ? batch_ < *perEpoch_ : !std::ranges::all_of(threads_, &Thread::hasRunOut);
  Agenda all{.saves = isSaveDue_, .hasData = hasData, .hadData = batch_ > 0};
  runtime::JobMembership &job = trainer_->session.membership();
  // Trainers whose epochs are equally long reach every point together. Others must meet, because
  // one that has run out of data waits for the rest. In an asynchronous job, a test needs no other.
  const bool onlyTests = hasData && !all.saves && job.job().has_async();
  if (!perEpoch_ && !job.isAlone() && !onlyTests) {
    runtime::Replicas &main = *threads_[0].main;
    trainer_->session.meet([&]() -> runtime::Replicas & { return main; },
                           [&](runtime::Group & /*trainers*/) {
                             for (const Agenda &each : job.poll(all))
                               all = {all.saves || each.saves, all.hasData || each.hasData,
                                      all.hadData || each.hadData};
                           },
                           [&](std::int64_t samples) { countStep(main, samples); });
    readLoss();
  }
  isSaveDue_ = false;
  return all;
}

std::optional<TestResult> Loop::test() {
  if (!trainer_->test) return std::nullopt;
  const profile::Track::Span span(track(), "test", profile::ASIDE);
  if (!tested_ || tested_->first != step_) tested_.emplace(step_.load(), trainer_->test());
  return tested_->second;
}

void Loop::reportEpoch() { report_.endEpoch(epoch_ + (batch_ > 0 ? 1 : 0), test()); }

Loop::Next Loop::save() {
  const profile::Track::Span span(track(), "checkpoint", profile::ASIDE);
  checkpoint::Position position;
  position.set_step(step_);
  position.set_samples(samples_);
  position.set_batch_size(batches_->globalSize());
  position.set_batches(epoch_ * perEpoch_.value_or(0) + batch_);
  if (perEpoch_) {
    position.set_batches_per_pass(*perEpoch_);
  } else {
    position.set_epoch(epoch_);
    position.set_last_epoch_batches(lastEpochSteps_);
  }
  return checkpoints_->save(position, isDone());
}

RunResult Loop::finish(Report::Extras extras) {
  tested_.reset();  // The closing step may have changed the model.
  reportEpoch();
  runtime::TrainerSession &session = trainer_->session;
  if (session.membership().isActive())
    extras.collectiveBytes = session.pace().collectiveBytes() - bytesAtStart_;
  extras.totals = session.pace().totals();
  return report_.finish(extras);
}

std::vector<Loop::ThreadTimes> Loop::threadTimes() const {
  std::vector<ThreadTimes> all;
  all.reserve(threads_.size());
  for (const Thread &thread : threads_) all.push_back(thread.times);
  return all;
}

}  // namespace fleet::training
