#include "runtime/profile/track.h"

#include <chrono>

#include "runtime/plan/algorithm.h"
#include "runtime/profile/steps.h"

namespace fleet::profile {
namespace {

constexpr std::size_t kKeptCalls = 1 << 15;

}  // namespace

std::int64_t now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Track::Span::Span(Track *track, const Item &item)
    : track_(track != nullptr && !track->isStopped_ ? track : nullptr), item_(item) {
  if (track_ == nullptr) return;
  outerNanos_ = std::exchange(track_->innerNanos_, 0);
  begin_ = now();
}

Track::Span::~Span() {
  if (track_ == nullptr || track_->isStopped_) return;
  const std::int64_t nanos = now() - begin_;
  Row &row = track_->rows_[item_.row];
  row.set_calls(row.calls() + 1);
  row.set_nanos(row.nanos() + nanos - std::exchange(track_->innerNanos_, outerNanos_ + nanos));
  row.set_flops(row.flops() + item_.flops);
  row.set_bytes(row.bytes() + item_.bytes);
  if (track_->calls_.size() == kKeptCalls) track_->calls_.pop_front();
  track_->calls_.push_back({item_.row, begin_, nanos});
}

std::uint32_t Track::rowOf(std::string_view name, std::string_view shape, std::string_view source,
                           Kind kind, std::string_view algorithm) {
  const auto [entry, isNew] = numbers_.try_emplace(
      {std::string(name), std::string(shape), std::string(source), std::string(algorithm)},
      rows_.size());
  if (isNew) {
    Row &row = rows_.emplace_back();
    row.set_name(entry->first[0]);
    row.set_shape(entry->first[1]);
    row.set_source(entry->first[2]);
    row.set_algorithm(entry->first[3]);
    row.set_kind(kind);
  }
  return entry->second;
}

Track::Item Track::itemOf(const plan::Step &step, const plan::Function &function,
                          const runtime::Sizes &sizes) {
  const bool waits = (runtime::communicates(step) && !runtime::directsSteps(step)) ||
                     step.has_await() || (step.has_lookup() && hasRemoteTables_);
  return {rowOf(nameOf(step, function), shapeOf(step), step.source(), waits ? PEERS : COMPUTE,
                plan::nameOf(step.algorithm())),
          flopsOf(step, sizes), bytesOf(step, sizes)};
}

void Track::restart() {
  steps_ = 0;
  calls_.clear();
  for (Row &row : rows_) {
    row.clear_calls();
    row.clear_nanos();
    row.clear_flops();
    row.clear_bytes();
  }
}

Timeline Track::timeline(std::size_t mostCalls) const {
  Timeline timeline;
  timeline.set_steps(steps_);
  timeline.mutable_rows()->Add(rows_.begin(), rows_.end());
  for (std::size_t at = calls_.size() - std::min(mostCalls, calls_.size()); at < calls_.size();
       ++at) {
    timeline.add_call_rows(calls_[at].row);
    timeline.add_call_begins(calls_[at].begin);
    timeline.add_call_nanos(calls_[at].nanos);
  }
  return timeline;
}

}  // namespace fleet::profile
