#include "runtime/job/status_exchange.h"

#include "runtime/base/progress.h"

namespace fleet::runtime {

StatusExchange::StatusExchange(JobMembership &membership, JobVariables &variables, bool sharesEdits)
    : membership_(membership),
      variables_(variables),
      sharesEdits_(sharesEdits),
      statuses_(membership.job().trainers()),
      sizes_(statuses_.size(), sizeof(Status)),
      samples_(statuses_.size()) {}

std::optional<int> StatusExchange::firstWith(Intent intent) const {
  const auto found = std::ranges::find(statuses_, intent, &Status::intent);
  if (found == statuses_.end()) return std::nullopt;
  return found - statuses_.begin();
}

bool StatusExchange::exchange(Intent intent, std::int64_t samples) {
  if (!std::in_range<std::uint32_t>(samples)) fail("a trainer cannot step on {} samples", samples);
  const CheckpointHook *checkpoints = membership_.checkpoints();
  const Status own{
      .samples = static_cast<std::uint32_t>(samples),
      .intent = intent,
      .program = static_cast<std::uint8_t>(program_),
      .knowsOfSigterm = checkpoints != nullptr && membership_.cluster().isInterrupted(),
      .findsSaveDue = checkpoints != nullptr && checkpoints->isDue(),
      .hasEdits = sharesEdits_ && !membership_.isRetired() && variables_.hasEdits()};
  membership_.trainers().allGather(std::as_bytes(std::span(&own, 1)), sizes_,
                                   std::as_writable_bytes(std::span(statuses_)));
  std::ranges::transform(statuses_, samples_.begin(), &Status::samples);
  isSaveDue_ = false;
  for (const Status &status : statuses_) {
    isInterrupted_ = isInterrupted_ || status.knowsOfSigterm != 0;
    isSaveDue_ = isSaveDue_ || status.findsSaveDue != 0;
  }

  if (const bool withState = firstWith(Intent::JoinModelAndState).has_value();
      withState || firstWith(Intent::JoinModel)) {
    using Contents = JobVariables::Contents;
    variables_.joiner()(
        membership_.trainers(), withState ? Contents::ModelAndState : Contents::Model,
        /*keep=*/intent == Intent::JoinModel || intent == Intent::JoinModelAndState);
    return true;
  }
  if (firstWith(Intent::OfferParts)) return true;
  if (std::ranges::any_of(statuses_, &Status::hasEdits) && variables_.edits() != nullptr)
    shareEdits();
  return false;
}

void StatusExchange::shareEdits() {
  const std::vector<std::string> names = variables_.edits()->share(membership_.trainers());
  if (membership_.job().servers() == 0) return;
  if (membership_.self().index == 0) variables_.assignOnServers(variables_.servedAmong(names));
  // The servers must have the values before any trainer looks up a row or sends a gradient.
  membership_.trainers().allReduce({}, Reduction::Sum);
}

void StatusExchange::agreeOnProgram(int first) {
  program_ = statuses_[first].program;
  for (int rank = first; rank < std::ssize(statuses_); ++rank) {
    const Status &status = statuses_[rank];
    if (status.intent != Intent::Step || status.program == program_) continue;
    fail(
        "in one step, trainer {} runs the program that was minimized at {}, but trainer {} runs "
        "that of {}; all trainers must run the job's programs in the same order",
        first, places_.at(program_), rank, places_.at(status.program));
  }
}

bool StatusExchange::agree(Intent intent, std::int64_t samples) {
  while (exchange(intent, samples)) noteProgress();
  const std::optional<int> waiting = firstWith(Intent::Meet);
  const std::optional<int> stopped = firstWith(Intent::Stop);
  // Asynchronous trainers never step after an exchange, but a lost one's status is all zeros.
  const std::optional<int> stepping = firstWith(Intent::Step);
  const bool steps = !membership_.job().has_async() && stepping;
  if (steps) agreeOnProgram(*stepping);
  if (waiting && stopped && !steps)
    fail("trainer {} waits for all trainers, but trainer {} has stopped", *waiting, *stopped);
  return steps;
}

}  // namespace fleet::runtime
