#include "runtime/server/lane.h"

#include "runtime/core/binding.h"
#include "runtime/core/reduction.h"

namespace fleet::runtime {

bool Lane::hasRoom() const {
  // Under a bound, another trainer may be waiting for this message. awaitTurn() limits those.
  return settings_.max_staleness() > 0 || travelling_ < 2;
}

void Lane::transmit(std::string_view tag, const protocol::Stamp &stamp) {
  outgoing_.push_back(protocol::bytesOf(stamp));
  cluster_.send(server_, tag, outgoing_);
  outgoing_.clear();
  ++travelling_;
}

bool Lane::collect(bool wait) {
  const auto isAnswer = [&](int peer, std::size_t /*position*/, const Message &message) {
    return peer == server_ && message.tag == protocol::kApplied;
  };
  if (wait || (fixedOrder_ && travelling_ > 1)) {
    cluster_.await(std::cref(isAnswer), server_, news_);
  } else if (fixedOrder_ || !cluster_.poll(std::cref(isAnswer), news_)) {
    return false;
  }
  --travelling_;
  hasNews_ = true;
  floor_ = protocol::valueOf<std::int64_t>(news_, 0);
  for (; hasRoom() && !queue_.empty(); queue_.pop_front()) {
    const Queued &next = queue_.front();
    outgoing_.assign(next.parts.begin(), next.parts.end());
    transmit(next.tag, next.stamp);
    queuedSteps_ -= next.stamp.steps;
  }
  return true;
}

void Lane::enqueue(std::string_view tag, std::span<const Part> parts, protocol::Stamp stamp) {
  if (queue_.empty() || queue_.back().tag != tag || queue_.back().stamp.steps == settings_.merge())
    queue_.push_back({std::string(tag), std::vector<std::vector<std::byte>>(parts.size())});
  Queued &last = queue_.back();
  for (std::size_t index = 0; index < parts.size(); ++index) {
    const auto &[bytes, merge] = parts[index];
    std::vector<std::byte> &kept = last.parts[index];
    if (last.stamp.steps == 0 || merge == Part::Merge::Join) {
      kept.insert(kept.end(), bytes.begin(), bytes.end());
    } else if (merge == Part::Merge::Sum) {
      combine(plan::SUM, View{kept}.as<float>(), reinterpret_cast<const float *>(bytes.data()));
    }
  }
  last.stamp = {last.stamp.samples + stamp.samples, last.stamp.steps + 1, stamp.clock};
  ++queuedSteps_;
}

void Lane::push(std::string_view tag, std::span<const Part> parts, std::int64_t samples) {
  while (collect(/*wait=*/queuedSteps_ == settings_.queue())) {
  }
  const protocol::Stamp stamp{samples, 1, ++clock_};
  if (!hasRoom()) return enqueue(tag, parts, stamp);
  for (const Part &part : parts) outgoing_.push_back(part.bytes);
  transmit(tag, stamp);
}

void Lane::setClock(std::int64_t clock) {
  awaitIdle();
  clock_ = clock;
  transmit(protocol::kClock, {.clock = clock});
}

void Lane::awaitTurn() {
  const std::int64_t bound = settings_.max_staleness();
  const auto mustWait = [&] {
    return bound > 0 && travelling_ > 0 && (staleness() > bound || travelling_ > settings_.queue());
  };
  while (collect(mustWait())) {
  }
}

void Lane::awaitIdle() {
  while (travelling_ > 0) collect(/*wait=*/true);
}

}  // namespace fleet::runtime
