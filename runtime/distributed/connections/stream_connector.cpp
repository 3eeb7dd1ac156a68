#include "runtime/distributed/connections/stream_connector.h"

#include <algorithm>
#include <utility>

#include "runtime/base/fail.h"
#include "runtime/distributed/cluster/access.h"
#include "runtime/distributed/connections/channel.h"
#include "runtime/distributed/connections/handshake.h"
#include "runtime/distributed/roles/say.h"

namespace fleet::runtime {
namespace {

constexpr int kMaxWarnings = 5;

template <typename Message>
Message parse(const std::string &bytes) {
  Message message;
  if (!message.ParseFromString(bytes)) fail("malformed opening");
  return message;
}

/// Passes a connection's events to `end` for as long as `end` exists.
template <typename End>
Connection::Handler handlerFor(const std::weak_ptr<End> &end) {
  const auto onFrame = [end](Frame &frame) {
    if (const auto alive = end.lock()) alive->onFrame(frame);
  };
  const auto onClose = [end] {
    if (const auto alive = end.lock()) alive->onClose();
  };
  return {.onFrame = onFrame, .onClose = onClose};
}

}  // namespace

/// The end that opens a stream, and opens a new connection whenever one drops.
class StreamConnector::Caller : public std::enable_shared_from_this<Caller> {
 public:
  Caller(StreamConnector &connector, ProcessId peer, Endpoint endpoint, Service service)
      : channel(std::make_shared<Channel>(peer, connector.options_.grace, std::nullopt)),
        connector_(connector),
        endpoint_(std::move(endpoint)),
        service_(service) {}

  ~Caller() {
    if (connection_) connection_->close();
  }

  Caller(const Caller &) = delete;
  Caller &operator=(const Caller &) = delete;

  void dial() {
    if (connection_ || channel->hasEnded()) return;
    wire::Request request;
    wire::Hello &hello = *request.mutable_hello();
    hello.set_version(kWireVersion);
    *hello.mutable_process() = toWire(connector_.options_.self);
    hello.set_nonce(makeNonce());
    transcript_ = {.service = service_, .hello = request.SerializeAsString()};
    connection_ = connector_.dial_(endpoint_, service_, handlerFor(weak_from_this()));
    connection_->write(transcript_.hello);
  }

  void onFrame(Frame &frame) {
    if (channel->isAttached()) return channel->receive(frame);
    const auto notice = parse<wire::Notice>(frame.take(kMaxHandshakeSize));
    if (notice.has_failure()) {
      giveUp(notice.failure());
    } else if (notice.has_challenge() && transcript_.claim.empty()) {
      prove(notice.challenge());
    } else if (notice.has_welcome() && !transcript_.claim.empty()) {
      enter(notice.welcome());
    } else {
      fail("unexpected notice");
    }
  }

  void onClose() {
    const bool wasOpen = channel->isAttached();
    connection_.reset();
    // The start timeout limits the wait for the control service.
    if (resumes_ || service_ != Service::Control) channel->detach();
    if (wasOpen) dial();
  }

  const std::shared_ptr<Channel> channel;

 private:
  void prove(const std::string &challenge) {
    wire::Claim claim;
    claim.set_stream(name_);
    claim.set_resumes(resumes_);
    claim.set_received(channel->received());
    *claim.mutable_callee() = toWire(channel->peer());
    transcript_.challenge = challenge;
    transcript_.claim = claim.SerializeAsString();
    wire::Proof proof;
    proof.set_claim(transcript_.claim);
    proof.set_signature(sign(connector_.options_.token, transcript_.ofCaller()));
    connection_->write(proof.SerializeAsString());
  }

  void enter(const wire::Welcome &welcome) {
    if (!isSigned(connector_.options_.token, transcript_.ofListener(welcome.received()),
                  welcome.signature())) {
      giveUp(fmt::format("the process at {} is not {}: it does not know FLEET_JOB_TOKEN",
                         endpoint_.str(), channel->peer().str()));
      return;
    }
    resumes_ = true;
    channel->attach(connection_, welcome.received());
  }

  void giveUp(const std::string &reason) {
    connection_->close();
    // A process that refuses to resume is not the original peer, so the stream ends as if that peer
    // had closed it.
    channel->end(resumes_ ? std::nullopt : std::optional(reason));
  }

  StreamConnector &connector_;
  Endpoint endpoint_;
  Service service_;
  std::string name_ = makeNonce();
  std::shared_ptr<Connection> connection_;
  Transcript transcript_;
  bool resumes_ = false;
};

/// The listening end of one connection.
class StreamConnector::Incoming : public std::enable_shared_from_this<Incoming> {
 public:
  Incoming(StreamConnector &connector, Service service, std::shared_ptr<Connection> opened)
      : connection(std::move(opened)),
        connector_(connector),
        number_(++connector.answered_),
        transcript_{.service = service} {}

  void onFrame(Frame &frame) {
    if (channel) return channel->receive(frame);
    if (refused_ || frame.size() > kMaxHandshakeSize) fail("unexpected frame");
    if (transcript_.challenge.empty()) {
      challenge(frame.take());
    } else {
      examine(parse<wire::Proof>(frame.take()));
    }
  }

  void onClose() {
    if (channel) {
      channel->detach();
    } else {
      connector_.unauthenticated_.remove(shared_from_this());
    }
  }

  const std::shared_ptr<Connection> connection;
  std::shared_ptr<Channel> channel;  ///< Null until the caller has authenticated.
  Timeout patience{kHandshakeTime};

 private:
  void challenge(std::string bytes) {
    const auto request = parse<wire::Request>(bytes);
    if (!request.has_hello()) fail("no hello");
    peer_ = fromWire(request.hello().process());
    if (request.hello().version() != kWireVersion) {
      return refuse(
          fmt::format("the processes speak different wire versions: {} has {}, but {} has {}",
                      peer_.str(), request.hello().version(), self().str(), kWireVersion));
    }
    transcript_.hello = std::move(bytes);
    transcript_.challenge = makeNonce();
    wire::Notice notice;
    notice.set_challenge(transcript_.challenge);
    connection->write(notice.SerializeAsString());
  }

  void examine(const wire::Proof &proof) {
    transcript_.claim = proof.claim();
    const std::string &token = connector_.options_.token;
    const std::string text = transcript_.ofCaller();
    if (!isSigned(token, text, proof.signature())) {
      const bool hasNone = isSigned("", text, proof.signature());
      return refuse(
          fmt::format("the processes disagree on FLEET_JOB_TOKEN: {} has {}, but {} has {}",
                      peer_.str(), hasNone ? "none" : "one", self().str(),
                      token.empty() ? "none" : (hasNone ? "one" : "another")));
    }
    const auto claim = parse<wire::Claim>(proof.claim());
    try {
      channel = channelFor(claim);
    } catch (const Error &error) {
      return refuse(error.what());
    }
    if (!channel) {
      refused_ = true;
      return connection->write(failureNotice("unknown stream").SerializeAsString());
    }

    connector_.incoming_[claim.stream()] = shared_from_this();
    connector_.unauthenticated_.remove(shared_from_this());
    wire::Notice notice;
    notice.mutable_welcome()->set_received(channel->received());
    notice.mutable_welcome()->set_signature(
        sign(token, transcript_.ofListener(channel->received())));
    connection->write(notice.SerializeAsString());
    channel->attach(connection, claim.received());
  }

  /// The channel that a caller claims. It is null if the stream has ended, or was opened with
  /// another process on this port.
  std::shared_ptr<Channel> channelFor(const wire::Claim &claim) {
    // A caller that missed the welcome does not know that it resumes.
    if (const auto known = connector_.incoming_.find(claim.stream());
        known != connector_.incoming_.end()) {
      const Incoming &last = *known->second;
      const bool isSame = last.peer_ == peer_ && last.transcript_.service == transcript_.service;
      // The proof on a connection that the caller has given up can arrive after the proof on its
      // next connection.
      return isSame && last.number_ < number_ && !last.channel->hasEnded() ? last.channel : nullptr;
    }
    if (claim.resumes()) return nullptr;

    // If a caller mistakes the coordinator for another process, the coordinator reports that better
    // than this check.
    const ProcessId callee = fromWire(claim.callee());
    if (transcript_.service == Service::Control ? self().index != 0 : callee != self()) {
      fail("the processes disagree on the endpoints: {} looks for {} where {} listens", peer_.str(),
           callee.str(), self().str());
    }
    auto opened =
        std::make_shared<Channel>(peer_, connector_.options_.grace, connector_.options_.maxBacklog);
    opened->setHandler(connector_.accept_(transcript_.service, peer_, opened));
    return opened;
  }

  // Tells the caller why it is refused. The connection stays open, because closing it would drop
  // the answer.
  void refuse(const std::string &reason) {
    refused_ = true;
    connection->write(failureNotice(reason).SerializeAsString());
    connector_.warn(reason);
  }

  [[nodiscard]] ProcessId self() const { return connector_.options_.self; }

  StreamConnector &connector_;
  std::uint64_t number_;
  Transcript transcript_;
  ProcessId peer_;
  bool refused_ = false;
};

StreamConnector::StreamConnector(Options options, Dialer dial)
    : options_(std::move(options)), dial_(std::move(dial)) {}

std::shared_ptr<Stream> StreamConnector::call(ProcessId peer, const Endpoint &endpoint,
                                              Service service, Stream::Handler handler) {
  Caller &caller = *callers_.emplace_back(std::make_shared<Caller>(*this, peer, endpoint, service));
  caller.channel->setHandler(std::move(handler));
  caller.dial();
  return caller.channel;
}

Connection::Handler StreamConnector::answer(Service service,
                                            std::shared_ptr<Connection> connection) {
  if (!accept_) {
    connection->close();
    return handlerFor(std::weak_ptr<Incoming>());
  }
  if (unauthenticated_.size() == kMaxUnauthenticated) {
    unauthenticated_.front()->connection->close();
    unauthenticated_.pop_front();
  }
  unauthenticated_.push_back(std::make_shared<Incoming>(*this, service, std::move(connection)));
  return handlerFor(std::weak_ptr(unauthenticated_.back()));
}

void StreamConnector::tick() {
  for (const auto &caller : callers_) {
    caller->channel->tick();
    caller->dial();
  }
  for (const auto &[name, incoming] : incoming_) incoming->channel->tick();
  for (const auto &pending : unauthenticated_) {
    pending->patience.tick();
    if (pending->patience.expired()) pending->connection->close();
  }
  std::erase_if(callers_, [](const auto &caller) { return caller->channel->hasEnded(); });
  std::erase_if(incoming_, [](const auto &entry) { return entry.second->channel->hasEnded(); });
  std::erase_if(unauthenticated_, [](const auto &pending) { return pending->patience.expired(); });
}

void StreamConnector::closeAll() {
  accept_ = nullptr;
  for (const auto &pending : std::exchange(unauthenticated_, {})) pending->connection->close();
  const auto close = [](Channel &channel) {
    channel.setHandler({});
    channel.close();
    if (!channel.isAttached()) channel.end();
  };
  for (const auto &caller : callers_) close(*caller->channel);
  for (const auto &[name, incoming] : incoming_) close(*incoming->channel);
}

bool StreamConnector::allClosed() const {
  return std::ranges::all_of(callers_, [](const auto &end) { return end->channel->hasEnded(); }) &&
         std::ranges::all_of(incoming_,
                             [](const auto &end) { return end.second->channel->hasEnded(); });
}

void StreamConnector::warn(const std::string &reason) {
  refusal_ = fmt::format("{} refused a process: {}", options_.self.str(), reason);
  if (warnings_ == kMaxWarnings) return;
  say("{}{}", *refusal_, ++warnings_ == kMaxWarnings ? "; further refusals go unreported" : "");
}

}  // namespace fleet::runtime
