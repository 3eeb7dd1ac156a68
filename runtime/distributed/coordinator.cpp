#include "runtime/distributed/coordinator.h"

#include <algorithm>
#include <cstdio>
#include <iterator>
#include <utility>

#include "runtime/distributed/handshake.h"
#include "runtime/fail.h"

namespace fleet::runtime {
namespace {

/// How long the service outlives its job for processes that are slow to hear, or still starting.
constexpr std::chrono::seconds kFarewell{5};

constexpr std::size_t kMaxNamesListed = 8;

/// Shared values go out together until they have this size.
constexpr std::size_t kBatchSize = std::size_t{1} << 20;

wire::Notice failureNotice(const std::string &reason) {
  wire::Notice notice;
  notice.set_failure(reason);
  return notice;
}

}  // namespace

Coordinator::Coordinator(wire::Hello host, const ClusterOptions &options, Monitor &monitor)
    : host_(std::move(host)),
      monitor_(monitor),
      outlivesTrainers_(options.outlivesTrainers),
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

void Coordinator::handle(Session &session, wire::Request &request) {
  session.silence.restart();
  if (!session.id) {
    if (request.has_hello()) greet(session, request.hello());
    return;
  }
  if (failure_ || !session.active()) return;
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
    case wire::Request::kShare:
      share(id, *request.mutable_share());
      break;
    case wire::Request::kDispense:
      dispense(session, request.dispense());
      break;
    case wire::Request::kInterrupt:
      interrupt();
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
    const Session &first = *members_.at(id);
    refusal = first.loss ? fmt::format("{} cannot rejoin the job: {}", id.str(), *first.loss)
                         : fmt::format("two processes claim to be {}: {} and {}", id.str(),
                                       first.origin, hello.origin());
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
  if (std::exchange(interrupted_, false)) interrupt();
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

void Coordinator::share(ProcessId id, wire::Shares &share) {
  if (share.shares_size() != 1 || (id.server && !share.everyone())) fail("malformed share");
  const auto round = rounds_.try_emplace({share.everyone(), share.topic()}).first;
  round->second[id] = std::move(*share.mutable_shares(0)->mutable_value());
  if (settle(round->first, round->second)) rounds_.erase(round);
}

bool Coordinator::settle(const Topic &topic, Round &round) {
  std::erase_if(round,
                [&](const auto &entry) { return members_.at(entry.first)->loss.has_value(); });
  if (round.empty()) return true;
  bool complete = true;
  for (const auto &[id, session] : members_) {
    if ((id.server && !topic.first) || session->loss || round.contains(id)) continue;
    complete = false;
    if (!session->finished) continue;
    failJob(fmt::format("{} has finished, but {} still waits for it", id.str(),
                        round.begin()->first.str()));
  }
  if (!complete) return false;

  for (auto next = round.begin(); next != round.end();) {
    wire::Notice notice;
    wire::Shares &batch = *notice.mutable_shares();
    batch.set_everyone(topic.first);
    batch.set_topic(topic.second);
    for (std::size_t size = 0; next != round.end() && size < kBatchSize; ++next) {
      size += next->second.size();
      wire::Shares::Share &share = *batch.add_shares();
      *share.mutable_from() = toWire(next->first);
      share.set_value(std::move(next->second));
    }
    batch.set_more(next != round.end());
    const std::string frame = notice.SerializeAsString();
    for (const auto &[id, value] : round) members_.at(id)->stream->write(frame);
  }
  return true;
}

void Coordinator::settleAll() {
  for (auto round = rounds_.begin(); round != rounds_.end();) {
    round = settle(round->first, round->second) ? rounds_.erase(round) : std::next(round);
  }
}

void Coordinator::dispense(Session &session, bool isAllowed) {
  session.dispenses = isAllowed;
  for (const auto &[id, peer] : members_) {
    if (!isAllowed && peer->loss) failJob(*peer->loss);
  }
  wire::Notice notice;
  notice.mutable_noted();
  session.stream->write(notice.SerializeAsString());
}

void Coordinator::interrupt() {
  if (std::exchange(interrupted_, true)) return;
  wire::Notice notice;
  notice.mutable_interrupt();
  broadcast(notice);
}

void Coordinator::lose(Session &session, const std::string &reason) {
  // No trainer dispenses with the others before all have joined.
  const auto isNeeded = [&](const auto &member) {
    const auto &[id, peer] = member;
    return peer != &session && !id.server && peer->active() && !peer->dispenses;
  };
  if (failure_ || !outlivesTrainers_ || !started_ || session.id->server ||
      lost_ + 1 == host_.trainer_count() || std::ranges::any_of(members_, isNeeded)) {
    failJob(reason);
    return;
  }
  session.loss = reason;
  ++lost_;
  const std::string news = reason + "; the job goes on without it";
  session.stream->write(failureNotice(news).SerializeAsString());
  wire::Notice notice;
  notice.mutable_loss()->set_trainer(session.id->index);
  notice.mutable_loss()->set_reason(news);
  broadcast(notice);
  if (members_.at(hostOf(host_))->finished) {
    std::fputs(fmt::format("fleet: {}\n", news).c_str(), stderr);
  }
  settleAll();
}

void Coordinator::finish(Session &session) {
  session.finished = true;
  ++finished_;
  wire::Notice notice;
  notice.mutable_dismissal();
  session.stream->write(notice.SerializeAsString());
  settleAll();
}

void Coordinator::disconnect(Session &session) {
  session.listening = false;
  if (session.id && session.active()) {
    lose(session, fmt::format("{} ({}) died or was cut off: its connection closed",
                              session.id->str(), session.origin));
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
    if (!session->active()) continue;
    session->silence.tick();
    if (!session->silence.expired()) continue;
    lose(*session, fmt::format("{} ({}) is stopped, dead or cut off: it has been silent for {}",
                               id.str(), session->origin, silence_.str()));
    session->listening = false;
  }
}

// A connection mostly breaks because a process died, and that is the better report. So a breach is
// itself the cause only once the peer has had the time to be found dead.
void Coordinator::checkBreaches() {
  const auto isLost = [&](ProcessId id) { return members_.contains(id) && members_.at(id)->loss; };
  std::erase_if(breaches_, [&](const Breach &breach) {
    return isLost(breach.reporter) || (breach.reporter.server && isLost(breach.peer));
  });
  for (const Breach &breach : breaches_) {
    const auto peer = members_.find(breach.peer);
    if (isLost(breach.peer)) {
      failJob(*peer->second->loss);
    } else if (peer != members_.end() && peer->second->finished) {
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
    if (session->active()) session->stream->write(frame);
  }
}

int Coordinator::processCount() const { return host_.trainer_count() + host_.server_count(); }

bool Coordinator::over() const { return failure_ || finished_ + lost_ == processCount(); }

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
