#include "runtime/server/send_queue.h"

#include <bit>

#include "runtime/core/reduction.h"

namespace fleet::runtime {

bool SendQueue::hasRoom() const {
  // Under a bound, another trainer may be waiting for this message, so awaitTurn() sets the limit.
  return settings_.max_staleness() > 0 || inFlight_ < 2;
}

void SendQueue::transmit(MessageView &message, Stamp stamp) {
  protocol::Stamp &sent = *message.header.mutable_stamp();
  sent.set_samples(stamp.samples);
  sent.set_steps(stamp.steps);
  sent.set_clock(stamp.clock);
  cluster_.send(server_, message);
  ++inFlight_;
}

bool SendQueue::collect(bool wait) {
  const auto isAnswer = [&](int peer, std::size_t /*position*/, const Message &message) {
    return peer == server_ && message.header.has_applied();
  };
  if (wait || (fixedOrder_ && inFlight_ > 1)) {
    cluster_.await(std::cref(isAnswer), server_, answer_);
  } else if (fixedOrder_ || !cluster_.poll(std::cref(isAnswer), answer_)) {
    return false;
  }
  --inFlight_;
  hasNewAnswer_ = true;
  for (; hasRoom() && !queue_.empty(); queue_.pop_front()) {
    const Queued &next = queue_.front();
    MessageView message = operandsMessage(next.tag);
    for (const std::vector<std::byte> &part : next.parts) message.attach(part);
    transmit(message, next.stamp);
    queuedSteps_ -= next.stamp.steps;
  }
  return true;
}

void SendQueue::enqueue(std::string_view tag, std::span<const MessagePart> parts, Stamp stamp) {
  if (queue_.empty() || queue_.back().tag != tag || queue_.back().stamp.steps == settings_.merge())
    queue_.push_back({std::string(tag), std::vector<std::vector<std::byte>>(parts.size())});
  Queued &last = queue_.back();
  for (std::size_t index = 0; index < parts.size(); ++index) {
    const auto &[bytes, merge] = parts[index];
    std::vector<std::byte> &kept = last.parts[index];
    if (last.stamp.steps == 0 || merge == MessagePart::Merge::Join) {
      kept.insert(kept.end(), bytes.begin(), bytes.end());
    } else if (merge == MessagePart::Merge::Sum) {
      combine(plan::SUM, View{kept}.as<float>(), reinterpret_cast<const float *>(bytes.data()));
    }
  }
  last.stamp = {last.stamp.samples + stamp.samples, last.stamp.steps + 1, stamp.clock};
  ++queuedSteps_;
}

void SendQueue::pushGradients(std::string_view tag, std::span<const MessagePart> parts,
                              std::int64_t samples) {
  while (collect(/*wait=*/queuedSteps_ == settings_.queue())) {
  }
  const Stamp stamp{.samples = samples, .steps = 1, .clock = ++clock_};
  if (!hasRoom()) return enqueue(tag, parts, stamp);
  MessageView message = operandsMessage(tag, parts);
  transmit(message, stamp);
}

void SendQueue::pushDeltas(std::string_view tag, std::span<const MessagePart> parts) {
  // A table's delta is two joined parts: its ids, and then its rows.
  std::size_t mostRows = 0;
  for (std::size_t index = 0; index < parts.size(); ++index) {
    if (parts[index].merge == MessagePart::Merge::Join)
      mostRows = std::max(mostRows, parts[index++].bytes.size() / sizeof(std::int64_t));
  }
  awaitIdle();
  MessageView message = operandsMessage(tag, parts);
  // The server binds its function once for each size, so the sizes are powers of two.
  const auto samples = static_cast<std::int64_t>(std::bit_ceil(mostRows));
  transmit(message, {.samples = samples, .steps = 1, .clock = ++clock_});
}

void SendQueue::setClock(std::int64_t clock) {
  awaitIdle();
  clock_ = clock;
  MessageView message;
  message.header.mutable_clock();
  transmit(message, {.clock = clock});
}

void SendQueue::awaitTurn() {
  const std::int64_t bound = settings_.max_staleness();
  const auto mustWait = [&] {
    return bound > 0 && inFlight_ > 0 && (staleness() > bound || inFlight_ > settings_.queue());
  };
  while (collect(mustWait())) {
  }
}

void SendQueue::awaitIdle() {
  while (inFlight_ > 0) collect(/*wait=*/true);
}

}  // namespace fleet::runtime
