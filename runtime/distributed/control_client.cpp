#include "runtime/distributed/control_client.h"

#include <cstdio>
#include <utility>

#include "runtime/distributed/handshake.h"
#include "runtime/fail.h"

namespace fleet::runtime {
namespace {

/// How long a process waits for the others before it says so.
constexpr std::chrono::seconds kQuietWait{3};

/// How long an aborting process tries to get its reason to the coordinator.
constexpr std::chrono::seconds kAbortPatience{2};

}  // namespace

ControlClient::ControlClient(Network &network, const wire::Hello &hello,
                             const ClusterOptions &options)
    : self_(fromWire(hello.process())),
      hostName_(fmt::format("{} at {}", hostOf(hello).str(), hello.endpoints(0))),
      interrupt_(options.interrupt),
      start_(options.startTimeout),
      quietWait_(kQuietWait),
      silence_(options.silenceTimeout),
      abortPatience_(kAbortPatience),
      absent_(hostName_),
      announced_(hello.has_failure()) {
  const auto onClose = [this] {
    if (closed_) return;
    failAndClose(fmt::format("{} died or was cut off: its connection closed", hostName_));
  };
  stream_ = network.connect(
      Endpoint::parse(hello.endpoints(0)), Service::Control,
      {.onFrame = [this](Stream &, Frame &frame) { handle(frame); }, .onClose = onClose});
  wire::Request request;
  *request.mutable_hello() = hello;
  send(request);
}

void ControlClient::awaitStart() {
  monitor_.await([&] { return releases_ > 0; });
}

void ControlClient::barrier() {
  const int before = monitor_.locked([&] { return releases_; });
  wire::Request request;
  request.mutable_arrive();
  send(request);
  monitor_.await([&] { return releases_ > before; });
}

void ControlClient::put(const std::string &key, const std::string &value) {
  wire::Request request;
  request.mutable_put()->set_key(key);
  request.mutable_put()->set_value(value);
  send(request);
}

std::string ControlClient::get(const std::string &key) {
  wire::Request request;
  request.set_get(key);
  send(request);
  monitor_.await([&] { return entries_.contains(key); });
  return monitor_.locked([&] { return entries_.at(key); });
}

std::vector<Share> ControlClient::share(std::string_view topic, Audience audience,
                                        std::string value, bool /*inBackground*/) {
  monitor_.check();
  if (self_.server && audience == Audience::Trainers) {
    fail("{} cannot share '{}', which is for trainers", self_.str(), topic);
  }
  const auto [gathering, isNew] =
      monitor_.locked([&] { return gatherings_.try_emplace(Topic(audience, topic)); });
  if (!isNew) fail("two threads of {} share '{}' at once", self_.str(), topic);

  wire::Request request;
  request.mutable_share()->set_topic(std::string(topic));
  request.mutable_share()->set_everyone(audience == Audience::Everyone);
  request.mutable_share()->add_shares()->set_value(std::move(value));
  send(std::exchange(request, {}));
  monitor_.await([&] { return gathering->second.complete; });
  return monitor_.locked([&] { return std::move(gatherings_.extract(gathering).mapped().shares); });
}

void ControlClient::dispense(bool isAllowed) {
  const int before = monitor_.locked([&] { return noted_; });
  wire::Request request;
  request.set_dispense(isAllowed);
  send(request);
  monitor_.await([&] { return noted_ != before; });
}

bool ControlClient::isInterrupted() {
  if (interrupt_ != nullptr && *interrupt_ && !interrupted_.exchange(true)) {
    wire::Request request;
    request.mutable_interrupt();
    send(request);
  }
  return interrupted_;
}

void ControlClient::reportLost(ProcessId peer) {
  wire::Request request;
  *request.mutable_lost() = toWire(peer);
  send(request);
}

void ControlClient::finish() {
  wire::Request request;
  request.mutable_finish();
  send(request);
  monitor_.await([&] { return dismissed_; });
}

void ControlClient::abort(std::string_view reason) {
  wire::Request request;
  request.set_abort(std::string(reason.substr(0, kMaxReasonSize)));
  send(request);
  monitor_.fail(fmt::format("{} failed: {}", self_.str(), reason));
  monitor_.update([&] { aborting_ = true; });
  monitor_.awaitRegardless([&] { return closed_; });
}

void ControlClient::send(const wire::Request &request) {
  stream_->write(request.SerializeAsString());
}

void ControlClient::handle(Frame &frame) {
  wire::Notice notice;
  if (!notice.ParseFromString(frame.take())) fail("malformed notice");
  connected_ = true;
  silence_.restart();
  switch (notice.kind_case()) {
    case wire::Notice::kFailure:
      failAndClose(notice.failure());
      break;
    case wire::Notice::kHeartbeat:
      absent_ = notice.heartbeat();
      break;
    case wire::Notice::kRelease:
      monitor_.update([&] { ++releases_; });
      break;
    case wire::Notice::kEntry:
      monitor_.update([&] { entries_[notice.entry().key()] = notice.entry().value(); });
      break;
    case wire::Notice::kDismissal:
      close();
      monitor_.update([&] { dismissed_ = true; });
      break;
    case wire::Notice::kShares:
      gather(*notice.mutable_shares());
      break;
    case wire::Notice::kNoted:
      monitor_.update([&] { ++noted_; });
      break;
    case wire::Notice::kInterrupt:
      interrupted_ = true;
      break;
    case wire::Notice::kLoss:
      std::fputs(fmt::format("fleet: {}\n", notice.loss().reason()).c_str(), stderr);
      if (onLoss_) onLoss_(notice.loss().trainer());
      break;
    case wire::Notice::KIND_NOT_SET:
      break;
  }
}

void ControlClient::gather(wire::Shares &shares) {
  const Topic topic(shares.everyone() ? Audience::Everyone : Audience::Trainers, shares.topic());
  monitor_.update([&] {
    const auto found = gatherings_.find(topic);
    if (found == gatherings_.end()) fail("nobody here shares '{}'", topic.second);
    for (wire::Shares::Share &share : *shares.mutable_shares()) {
      found->second.shares.push_back(
          {.from = fromWire(share.from()), .value = std::move(*share.mutable_value())});
    }
    found->second.complete = !shares.more();
  });
}

void ControlClient::tick() {
  if (closed_) return;
  if (releases_ == 0) tickBeforeStart();
  isInterrupted();
  if (connected_) {
    wire::Request request;
    request.mutable_heartbeat();
    send(request);
    silence_.tick();
    if (silence_.expired()) {
      failAndClose(fmt::format("{} is stopped, dead or cut off: it has been silent for {}",
                               hostName_, silence_.str()));
    }
  }
  if (monitor_.locked([&] { return aborting_; })) {
    abortPatience_.tick();
    if (abortPatience_.expired()) close();
  }
}

void ControlClient::tickBeforeStart() {
  start_.tick();
  quietWait_.tick();
  // Once connected, this process leaves the limit to the coordinator, which knows who is missing.
  if (!connected_ && start_.expired()) {
    failAndClose(fmt::format("{} did not start within {}", hostName_, start_.str()));
  } else if (quietWait_.expired() && !std::exchange(announced_, true)) {
    std::fputs(fmt::format("fleet: {} is waiting for {}\n", self_.str(), absent_).c_str(), stderr);
  }
}

void ControlClient::failAndClose(std::string reason) {
  monitor_.fail(std::move(reason));
  close();
}

void ControlClient::close() {
  stream_->close();
  monitor_.update([&] { closed_ = true; });
}

}  // namespace fleet::runtime
