#include "runtime/distributed/coordinator.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "runtime/distributed/handshake.h"
#include "runtime/fail.h"

namespace fleet::runtime {
namespace {

/// How long the service outlives its job for processes that are slow to hear, or still starting.
constexpr std::chrono::seconds kFarewell{5};

constexpr std::size_t kMaxNamesListed = 8;

wire::Notice failureNotice(const std::string &reason) {
  wire::Notice notice;
  notice.set_failure(reason);
  return notice;
}

}  // namespace

Coordinator::Coordinator(wire::Hello host, const ClusterOptions &options, Monitor &monitor)
    : host_(std::move(host)),
      monitor_(monitor),
      start_(options.startTimeout),
      silence_(options.silenceTimeout),
      farewell_(kFarewell) {}

StreamHandler Coordinator::accept(const std::shared_ptr<Stream> &stream) {
  const auto session = sessions_.insert(sessions_.end(), {.stream = stream, .silence = silence_});
  const auto onFrame = [this, session](Stream &, Frame &frame) {
    wire::Request request;
    if (!request.ParseFromString(frame.take())) fail("malformed request");
    handle(*session, request);
  };
  const auto onClose = [this, session] {
    disconnect(*session);
    if (!session->id) sessions_.erase(session);
  };
  return {.onFrame = onFrame, .onClose = onClose};
}

void Coordinator::awaitIdle() {
  monitor_.awaitRegardless([&] { return idle_; });
}

void Coordinator::handle(Session &session, const wire::Request &request) {
  session.silence.restart();
  if (!session.id) {
    if (request.has_hello()) greet(session, request.hello());
    return;
  }
  if (failure_ || session.finished) return;
  const ProcessId id = *session.id;
  switch (request.kind_case()) {
    case wire::Request::kArrive:
      arrive();
      break;
    case wire::Request::kPut:
      put(request.put());
      break;
    case wire::Request::kGet:
      get(session, request.get());
      break;
    case wire::Request::kLost:
      breaches_.push_back({.reporter = id, .peer = fromWire(request.lost()), .patience = silence_});
      checkBreaches();
      break;
    case wire::Request::kFinish:
      finish(session);
      break;
    case wire::Request::kAbort:
      failJob(fmt::format("{} failed: {}", id.str(), request.abort()));
      break;
    case wire::Request::kHello:
    case wire::Request::kHeartbeat:
    case wire::Request::KIND_NOT_SET:
      break;
  }
}

void Coordinator::greet(Session &session, const wire::Hello &hello) {
  ++greeted_;
  const ProcessId id = fromWire(hello.process());
  std::optional<std::string> refusal = failure_ ? failure_ : findMismatch(host_, hello);
  if (!refusal && members_.contains(id)) {
    refusal = fmt::format("two processes claim to be {}: {} and {}", id.str(),
                          members_.at(id)->origin, hello.origin());
  }
  if (refusal) {
    session.stream->write(failureNotice(*refusal).SerializeAsString());
    // A stray process must not bring down a job that is complete without it.
    if (!started_) failJob(*refusal);
    return;
  }
  session.id = id;
  session.origin = hello.origin();
  members_.emplace(id, &session);
  arrive();
}

void Coordinator::arrive() {
  if (++arrived_ < processCount()) return;
  arrived_ = 0;
  started_ = true;
  wire::Notice notice;
  notice.mutable_release();
  broadcast(notice);
}

void Coordinator::put(const wire::Entry &entry) {
  entries_[entry.key()] = entry.value();
  while (const auto reader = readers_.extract(entry.key())) get(*reader.mapped(), entry.key());
}

void Coordinator::get(Session &session, const std::string &key) {
  const auto found = entries_.find(key);
  if (found == entries_.end()) {
    readers_.emplace(key, &session);
    return;
  }
  wire::Notice notice;
  notice.mutable_entry()->set_key(key);
  notice.mutable_entry()->set_value(found->second);
  session.stream->write(notice.SerializeAsString());
}

void Coordinator::finish(Session &session) {
  session.finished = true;
  ++finished_;
  wire::Notice notice;
  notice.mutable_dismissal();
  session.stream->write(notice.SerializeAsString());
}

void Coordinator::disconnect(Session &session) {
  session.listening = false;
  if (session.id && !session.finished) {
    failJob(fmt::format("{} ({}) died or was cut off: its connection closed", session.id->str(),
                        session.origin));
  }
  checkIdle();
}

void Coordinator::tick() {
  start_.tick();
  if (over()) {
    farewell_.tick();
    checkIdle();
    return;
  }
  wire::Notice notice;
  notice.set_heartbeat(started_ ? "" : describeAbsent());
  broadcast(notice);

  if (!started_ && start_.expired()) {
    failJob(fmt::format("{} did not start within {}", describeAbsent(), start_.str()));
  }
  checkSilence();
  for (Breach &breach : breaches_) breach.patience.tick();
  checkBreaches();
}

void Coordinator::checkSilence() {
  for (const auto &[id, session] : members_) {
    if (session->finished) continue;
    session->silence.tick();
    if (!session->silence.expired()) continue;
    failJob(fmt::format("{} ({}) is stopped, dead or cut off: it has been silent for {}", id.str(),
                        session->origin, silence_.str()));
    session->listening = false;
  }
}

// A connection mostly breaks because a process died, and that is the better report. So a breach is
// itself the cause only once the peer has had the time to be found dead.
void Coordinator::checkBreaches() {
  for (const Breach &breach : breaches_) {
    const auto peer = members_.find(breach.peer);
    if (peer != members_.end() && peer->second->finished) {
      failJob(fmt::format("{} has finished, but {} still waits for it", breach.peer.str(),
                          breach.reporter.str()));
    } else if (breach.patience.expired()) {
      failJob(fmt::format("{} has no connection to {}, though both are alive",
                          breach.reporter.str(), breach.peer.str()));
    }
  }
}

void Coordinator::checkIdle() {
  if (!over()) return;
  const bool allCame = greeted_ >= processCount() || start_.expired();
  const bool allLeft = std::ranges::none_of(sessions_, &Session::listening);
  if ((allCame && allLeft) || farewell_.expired()) monitor_.update([&] { idle_ = true; });
}

void Coordinator::failJob(const std::string &reason) {
  if (failure_) return;
  failure_ = reason;
  broadcast(failureNotice(reason));
  // The host may have finished, and closed its own stream.
  monitor_.fail(reason);
}

void Coordinator::broadcast(const wire::Notice &notice) {
  const std::string frame = notice.SerializeAsString();
  for (const auto &[id, session] : members_) {
    if (!session->finished) session->stream->write(frame);
  }
}

int Coordinator::processCount() const { return host_.trainer_count() + host_.server_count(); }

bool Coordinator::over() const { return failure_ || finished_ == processCount(); }

std::string Coordinator::describeAbsent() const {
  std::vector<std::string> names;
  for (const bool server : {true, false}) {
    const int count = server ? host_.server_count() : host_.trainer_count();
    const bool hasEndpoints = server == hostOf(host_).server;
    for (int index = 0; index < count && names.size() < kMaxNamesListed; ++index) {
      const ProcessId id{.server = server, .index = index};
      if (members_.contains(id)) continue;
      names.push_back(hasEndpoints ? fmt::format("{} at {}", id.str(), host_.endpoints(index))
                                   : id.str());
    }
  }
  const auto unnamed = processCount() - std::ssize(members_) - std::ssize(names);
  return fmt::format("{}{}", fmt::join(names, ", "),
                     unnamed > 0 ? fmt::format(" and {} more", unnamed) : "");
}

}  // namespace fleet::runtime
