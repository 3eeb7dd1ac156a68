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
      .knowsOfSigterm = checkpoints != nullptr && membership_.cluster().isInterrupted(),
      .findsSaveDue = checkpoints != nullptr && checkpoints->isDue(),
      .hasEdits = sharesEdits_ && !membership_.isRetired() && variables_.hasEdits()};
  membership_.trainers().allGather(std::as_bytes(std::span(&own, 1)), sizes_,
                                   std::as_writable_bytes(std::span(statuses_)));
  std::ranges::transform(statuses_, samples_.begin(), &Status::samples);
  isInterrupted_ = isInterrupted_ || std::ranges::any_of(statuses_, &Status::knowsOfSigterm);
  isSaveDue_ = std::ranges::any_of(statuses_, &Status::findsSaveDue);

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

bool StatusExchange::agree(Intent intent, std::int64_t samples) {
  while (exchange(intent, samples)) noteProgress();
  const std::optional<int> waiting = firstWith(Intent::Meet);
  const std::optional<int> stopped = firstWith(Intent::Stop);
  // Asynchronous trainers never step after an exchange, but a lost one's status is all zeros.
  const bool steps = !membership_.job().has_async() && firstWith(Intent::Step).has_value();
  if (waiting && stopped && !steps)
    fail("trainer {} waits for all trainers, but trainer {} has stopped", *waiting, *stopped);
  return steps;
}

}  // namespace fleet::runtime
