#include "runtime/distributed/control/control_client.h"

#include <utility>

#include "runtime/base/fail.h"
#include "runtime/base/progress.h"
#include "runtime/distributed/connections/envelope.h"
#include "runtime/distributed/connections/handshake.h"
#include "runtime/distributed/roles/say.h"

namespace fleet::runtime {
namespace {

/// How long a process waits for the others before it says so.
constexpr std::chrono::seconds kQuietWait{3};

/// How long an aborting process tries to get its reason to the coordinator.
constexpr std::chrono::seconds kAbortPatience{2};

constexpr std::size_t kMaxShareSize = std::size_t{1} << 30;

std::string theOthers() { return "the other processes"; }
std::string theCoordinator() { return "the control service"; }

}  // namespace

ControlClient::ControlClient(StreamConnector &connector, const wire::Hello &hello,
                             const ClusterOptions &options)
    : self_(fromWire(hello.process())),
      hostId_(hostOf(hello)),
      hostName_(fmt::format("{} at {}", hostOf(hello).str(), hello.endpoints(0))),
      connector_(connector),
      host_(routeTo(hello.endpoints(0), options)),
      token_(options.access.token),
      isRestart_(options.restartCount > 0),
      tlsHint_(tlsHint(options)),
      interrupt_(options.interrupt),
      start_(options.startTimeout),
      quietWait_(kQuietWait),
      silence_(options.silenceTimeout),
      abortPatience_(kAbortPatience),
      absent_(hostName_),
      announced_(hello.has_failure()) {
  wire::Request request;
  *request.mutable_hello() = hello;
  hello_ = seal(request);
  call();
}

void ControlClient::awaitStart() {
  monitor_.await([&] { return releases_ > 0; }, theOthers);
}

void ControlClient::barrier() {
  const int before = monitor_.locked([&] { return releases_; });
  wire::Request request;
  request.mutable_arrive();
  send(request);
  monitor_.await([&] { return releases_ > before; }, theOthers);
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
  monitor_.await([&] { return entries_.contains(key); },
                 [&] { return fmt::format("the entry '{}'", key); });
  return monitor_.locked([&] { return entries_.at(key); });
}

std::vector<Share> ControlClient::share(std::string_view topic, Audience audience,
                                        std::string value, bool inBackground) {
  monitor_.check();
  if (self_.server && audience == Audience::Trainers) {
    fail("{} cannot share '{}', which is for trainers", self_.str(), topic);
  }
  if (value.size() > kMaxShareSize)
    fail("{} cannot share more than 1 GiB as '{}'", self_.str(), topic);
  const auto [gathering, isNew] =
      monitor_.locked([&] { return gatherings_.try_emplace(Topic(audience, topic)); });
  if (!isNew) fail("two threads of {} share '{}' at once", self_.str(), topic);

  wire::Request request;
  request.mutable_share()->set_name(std::string(topic));
  request.mutable_share()->set_everyone(audience == Audience::Everyone);
  send(request, std::exchange(value, {}));
  const Awaited others = [&] { return fmt::format("the others to share '{}'", topic); };
  monitor_.await([&] { return gathering->second.complete; }, inBackground ? Awaited() : others);
  return monitor_.locked([&] { return std::move(gatherings_.extract(gathering).mapped().shares); });
}

void ControlClient::sendAndAwaitNote(const wire::Request &request) {
  const int before = monitor_.locked([&] { return noted_; });
  send(request);
  monitor_.await([&] { return noted_ != before; }, theCoordinator);
}

void ControlClient::tolerateLoss(bool isAllowed) {
  wire::Request request;
  request.set_tolerate_loss(isAllowed);
  sendAndAwaitNote(request);
}

void ControlClient::retire() {
  wire::Request request;
  request.mutable_retire();
  sendAndAwaitNote(request);
}

bool ControlClient::isInterrupted() {
  if (interrupt_ != nullptr && *interrupt_ && !interrupted_.exchange(true)) sendInterrupt();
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
  monitor_.await([&] { return dismissed_; }, theCoordinator);
}

void ControlClient::reportFailure(std::string_view reason) {
  wire::Request request;
  request.set_abort(std::string(reason.substr(0, kMaxReasonSize)));
  send(request);
  monitor_.fail(fmt::format("{} failed: {}", self_.str(), reason));
  monitor_.update([&] { aborting_ = true; });
}

void ControlClient::abort(std::string_view reason) {
  reportFailure(reason);
  monitor_.awaitRegardless([&] { return closed_; });
}

void ControlClient::call() {
  const auto onPiece = [this](std::size_t /*size*/) {
    silence_.restart();
    monitor_.advance();
  };
  const std::shared_ptr<Stream> stream =
      connector_.call(hostId_, host_, Service::Control,
                      {.onFrame = [this](Frame &frame) { handle(frame); },
                       .onPiece = onPiece,
                       .onError = [this](const std::string &error) { failAndClose(error); },
                       .onClose = [this] { onClose(); }});
  calling_ = true;
  stream->write(hello_);
  monitor_.locked([&] { stream_ = stream; });
  if (interrupted_) sendInterrupt();
}

void ControlClient::send(const wire::Request &request, std::string_view payload) {
  std::string frame = seal(request, payload.size());
  frame.append(payload);
  monitor_.locked([&] { return stream_; })->write(std::move(frame));
}

void ControlClient::sendInterrupt() {
  wire::Request request;
  request.mutable_interrupt();
  send(request);
}

void ControlClient::handle(Frame &frame) {
  wire::Notice notice;
  if (!notice.ParseFromString(frame.take())) fail("a notice is malformed");
  connected_ = true;
  silence_.restart();
  if (!notice.has_heartbeat() && !notice.has_remark() && !notice.has_saving()) monitor_.advance();
  switch (notice.kind_case()) {
    case wire::Notice::kFailure:
      monitor_.fail(notice.failure(), notice.is_peer_error());
      close();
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
    case wire::Notice::kSaving:
      ++processProgress.jobSaveReports;
      break;
    case wire::Notice::kLoss:
      say("{}", notice.loss().reason());
      if (onLoss_) onLoss_(notice.loss().trainer());
      break;
    case wire::Notice::kRemark:
      say("{}", notice.remark());
      break;
    case wire::Notice::kLater:
      callAgain(notice.later());
      break;
    case wire::Notice::kChallenge:
    case wire::Notice::kWelcome:
    case wire::Notice::KIND_NOT_SET:
      fail("a notice is of no known kind");
  }
}

void ControlClient::gather(wire::Shares &shares) {
  const Topic topic(shares.topic().everyone() ? Audience::Everyone : Audience::Trainers,
                    shares.topic().name());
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

void ControlClient::onClose() {
  calling_ = false;
  if (closed_) return;
  // The coordinator of the last attempt may end before it has answered.
  if (!connected_ && (isRestart_ || !earlierRefusal_.empty())) return;
  failAndClose(fmt::format("{} died or was cut off: its connection closed", hostName_));
}

void ControlClient::callAgain(std::string_view reason) {
  if (releases_ > 0) fail("it turns away a process that it has admitted");
  earlierRefusal_ = fmt::format("; an earlier job was still there, and said: {}", reason);
  connected_ = false;
  stream_->close();
}

void ControlClient::tick() {
  if (closed_) return;
  if (releases_ == 0) tickBeforeStart();
  isInterrupted();
  if (connected_) {
    wire::Request request;
    wire::Heartbeat &heartbeat = *request.mutable_heartbeat();
    if (const auto awaited = monitor_.awaited()) heartbeat.set_awaited(*awaited);
    heartbeat.set_progress(monitor_.progress() + processProgress.events);
    heartbeat.set_half_steps(processProgress.halfSteps);
    heartbeat.set_saves(processProgress.saves > 0);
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
    failAndClose(fmt::format("{} did not start within {}{}", hostName_, start_.str(),
                             earlierRefusal_.empty() ? tlsHint_ : earlierRefusal_));
    return;
  }
  if (quietWait_.expired() && !std::exchange(announced_, true)) {
    say("{} is waiting for {}", self_.str(), absent_);
  }
  if (!calling_) call();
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
