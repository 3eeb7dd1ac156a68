#include "runtime/distributed/control/coordinator.h"

#include <algorithm>
#include <iterator>
#include <ranges>
#include <utility>
#include <vector>

#include "runtime/base/fail.h"
#include "runtime/distributed/connections/envelope.h"
#include "runtime/distributed/connections/handshake.h"
#include "runtime/distributed/roles/say.h"

namespace fleet::runtime {
namespace {

/// How long the service outlives its job for processes that are slow to hear, or still starting.
constexpr std::chrono::seconds kFarewell{5};

constexpr std::size_t kMaxNamesListed = 8;

/// Shared values go out together until they have this size.
constexpr std::size_t kBatchSize = std::size_t{1} << 20;

/// The least time for which all processes wait before they count as stuck.
constexpr std::chrono::milliseconds kMinStall = std::chrono::seconds(5);

/// How many streams may be open beyond those of the job's processes.
constexpr int kMaxStrays = 64;

/// What keeping `bytes` in a map costs.
constexpr std::size_t costOf(std::size_t bytes) { return bytes + 256; }

/// What `describe` says of the first few sessions, and how many more there are.
template <typename Session, typename Describe>
std::string listSome(const std::vector<Session *> &sessions, Describe describe) {
  std::vector<std::string> texts;
  for (const Session *session : sessions | std::views::take(kMaxNamesListed))
    texts.push_back(describe(*session));
  if (sessions.size() > texts.size())
    texts.push_back(fmt::format("and {} more", sessions.size() - texts.size()));
  return fmt::to_string(fmt::join(texts, ", "));
}

}  // namespace

Coordinator::Coordinator(wire::Hello host, const ClusterOptions &options, Monitor &monitor,
                         const Switchboard &switchboard)
    : host_(std::move(host)),
      monitor_(monitor),
      switchboard_(switchboard),
      maxLostTrainers_(options.maxLostTrainers),
      stepTimeout_(options.stepTimeout),
      maxBytes_(options.maxMessageBytes),
      tlsHint_(tlsHint(options)),
      start_(options.startTimeout),
      silence_(options.silenceTimeout),
      farewell_(kFarewell) {}

Stream::Handler Coordinator::accept(ProcessId peer, const std::shared_ptr<Stream> &stream) {
  // Each process may have a successor that is early.
  if (std::ssize(sessions_) >= (2 * processCount()) + kMaxStrays) {
    fail("too many processes that are not in the job are connected to it");
  }
  const auto session =
      sessions_.insert(sessions_.end(), {.stream = stream, .silence = silence_, .id = peer});
  const auto onClose = [this, session] {
    disconnect(*session);
    if (!session->admitted) sessions_.erase(session);
  };
  return {.onFrame = [this, session](Frame &frame) { handle(*session, frame); },
          .onPiece = [this, session](std::size_t size) { handlePiece(*session, size); },
          .onError = [this, session](const std::string &error) { blame(*session, error); },
          .onClose = onClose};
}

void Coordinator::awaitIdle() {
  monitor_.awaitRegardless([&] { return idle_; });
}

void Coordinator::handle(Session &session, Frame &frame) {
  const auto request = unseal<wire::Request>(frame);
  session.silence.restart();
  if (!std::exchange(session.greeted, true)) {
    greet(session, request.hello());
    return;
  }
  if (failure_ || !session.admitted || !session.active()) return;
  switch (request.kind_case()) {
    case wire::Request::kHeartbeat:
      session.activity.note(request.heartbeat());
      break;
    case wire::Request::kArrive:
      arrive(session);
      break;
    case wire::Request::kPut:
      put(session, request.put());
      break;
    case wire::Request::kGet:
      get(session, request.get());
      break;
    case wire::Request::kLost:
      noteBreach(session.id, fromWire(request.lost()));
      break;
    case wire::Request::kFinish:
      finish(session);
      break;
    case wire::Request::kAbort:
      failJob(fmt::format("{} failed: {}", session.id.str(), request.abort()),
              /*isPeerError=*/true);
      break;
    case wire::Request::kShare:
      share(session, request.share(), frame);
      break;
    case wire::Request::kDispense:
      dispense(session, request.dispense());
      break;
    case wire::Request::kRetire:
      if (session.id.server || host_.server_count() == 0 || !started_) fail("it cannot retire");
      session.retired = true;
      acknowledge(session);
      break;
    case wire::Request::kInterrupt:
      interrupt();
      break;
    case wire::Request::kHello:
    case wire::Request::KIND_NOT_SET:
      fail("a request is of no known kind, or a second hello");
  }
}

// Heartbeats queue behind a large value.
void Coordinator::handlePiece(Session &session, std::size_t size) {
  if (!session.admitted) fail("a hello is too large");
  requireRoom(session, size);
  session.silence.restart();
  session.activity.stir();
}

void Coordinator::blame(const Session &session, const std::string &error) {
  if (session.admitted ? session.active() : !started_) {
    failJob(fmt::format("{} failed: {}", hostOf(host_).str(), error));
  }
}

void Coordinator::requireRoom(const Session &session, std::size_t bytes) const {
  if (session.held + bytes <= maxBytes_) return;
  fail("what the control service holds for it exceeds FLEET_MAX_MESSAGE_MB={}", maxBytes_ >> 20);
}

void Coordinator::greet(Session &session, const wire::Hello &hello) {
  if (!hello.has_process() || fromWire(hello.process()) != session.id) {
    fail("the first request is not its hello");
  }
  // A restarted process can be quicker than the end of the last attempt's coordinator.
  if ((started_ && (failure_ || hello.restart_count() > 0)) ||
      (failure_ && hello.restart_count() > host_.restart_count())) {
    wire::Notice notice;
    notice.set_later(findRefusal(hello).value_or(""));
    session.stream->write(notice.SerializeAsString());
    session.listening = false;
    return;
  }
  ++greeted_;
  if (const std::optional<std::string> refusal = findRefusal(hello)) {
    session.stream->write(failureNotice(*refusal).SerializeAsString());
    // A stray process must not bring down a job that is complete without it.
    if (!started_) failJob(*refusal);
    return;
  }
  session.admitted = true;
  session.origin = hello.origin();
  members_.emplace(session.id, &session);
  if (std::exchange(interrupted_, false)) interrupt();
  arrive(session);
}

std::optional<std::string> Coordinator::findRefusal(const wire::Hello &hello) const {
  if (failure_) return failure_;
  if (std::optional<std::string> mismatch = findMismatch(host_, hello)) return mismatch;
  const auto found = members_.find(fromWire(hello.process()));
  if (found == members_.end()) return std::nullopt;
  const Session &first = *found->second;
  if (first.loss) return fmt::format("{} cannot rejoin the job: {}", first.id.str(), *first.loss);
  return fmt::format("two processes claim to be {}: {} and {}", first.id.str(), first.origin,
                     hello.origin());
}

void Coordinator::arrive(Session &session) {
  if (std::exchange(session.arrived, true)) fail("it comes to one barrier twice");
  if (++arrived_ < processCount()) return;
  arrived_ = 0;
  for (const auto &[id, member] : members_) member->arrived = false;
  started_ = true;
  wire::Notice notice;
  notice.mutable_release();
  broadcast(notice);
}

void Coordinator::put(Session &session, const wire::Entry &entry) {
  const std::size_t cost = costOf(entry.key().size() + entry.value().size());
  requireRoom(session, cost);
  session.held += cost;
  entries_[entry.key()] = entry.value();
  while (const auto reader = readers_.extract(entry.key())) {
    reader.mapped()->held -= costOf(entry.key().size());
    get(*reader.mapped(), entry.key());
  }
}

void Coordinator::get(Session &session, const std::string &key) {
  const auto found = entries_.find(key);
  if (found == entries_.end()) {
    // Each would be answered with a copy of the value.
    const auto [first, last] = readers_.equal_range(key);
    if (std::any_of(first, last, [&](const auto &entry) { return entry.second == &session; }))
      return;
    requireRoom(session, costOf(key.size()));
    session.held += costOf(key.size());
    readers_.emplace(key, &session);
    return;
  }
  wire::Notice notice;
  notice.mutable_entry()->set_key(key);
  notice.mutable_entry()->set_value(found->second);
  session.stream->write(notice.SerializeAsString());
}

void Coordinator::noteBreach(ProcessId reporter, ProcessId peer) {
  if (!members_.contains(peer)) fail("it has lost {}, which is not in the job", peer.str());
  breaches_.try_emplace({reporter, peer}, silence_);
  checkBreaches();
}

void Coordinator::share(Session &session, const wire::Topic &topic, Frame &value) {
  if (!started_ || (session.id.server && !topic.everyone())) fail("it has no part in this share");
  const std::size_t cost = costOf(topic.name().size() + value.size());
  requireRoom(session, cost);
  const auto round = rounds_.try_emplace({topic.everyone(), topic.name()}).first;
  if (!round->second.emplace(session.id, value.take()).second) fail("it shares a topic twice");
  session.held += cost;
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
    batch.mutable_topic()->set_everyone(topic.first);
    batch.mutable_topic()->set_name(topic.second);
    for (std::size_t size = 0; next != round.end() && size < kBatchSize; ++next) {
      size += next->second.size();
      members_.at(next->first)->held -= costOf(topic.second.size() + next->second.size());
      wire::Shares::Share &share = *batch.add_shares();
      *share.mutable_from() = toWire(next->first);
      share.set_value(std::move(next->second));
    }
    batch.set_more(next != round.end());
    const auto frame = std::make_shared<const std::string>(notice.SerializeAsString());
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
  acknowledge(session);
}

void Coordinator::acknowledge(const Session &session) {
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

bool Coordinator::canSpare(const Session &session) const {
  if (session.retired) return !failure_;
  // No trainer dispenses with the others before all have joined.
  const auto isNeeded = [&](const auto &member) {
    const auto &[id, peer] = member;
    return peer != &session && !id.server && peer->active() && !peer->dispenses;
  };
  return !failure_ && started_ && !session.id.server &&
         lost_ < std::min(maxLostTrainers_, host_.trainer_count() - 1) &&
         std::ranges::none_of(members_, isNeeded);
}

void Coordinator::lose(Session &session, const std::string &reason) {
  if (!canSpare(session)) return failJob(reason);
  session.loss = reason;
  ++lost_;
  const std::string news =
      reason + (session.retired ? "; it had called stop_worker(), so the servers end"
                                : "; the job goes on without it");
  session.stream->write(failureNotice(news).SerializeAsString());
  wire::Notice notice;
  notice.mutable_loss()->set_trainer(session.id.index);
  notice.mutable_loss()->set_reason(news);
  broadcast(notice);
  if (members_.at(hostOf(host_))->finished) say("{}", news);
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
  if (session.admitted && session.active()) {
    lose(session, fmt::format("{} ({}) died or was cut off: its connection closed",
                              session.id.str(), session.origin));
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
    const std::optional<std::string> &refusal = switchboard_.refusal();
    failJob(fmt::format("{} did not start within {}{}{}", describeAbsent(), start_.str(),
                        refusal ? "; " + *refusal : "", tlsHint_));
  }
  checkSilence();
  for (auto &[ends, patience] : breaches_) patience.tick();
  checkBreaches();
  if (!started_ || failure_) return;
  checkSaves();
  checkActivity();
}

void Coordinator::checkSilence() {
  for (Session &session : sessions_) {
    if (session.admitted) continue;
    session.silence.tick();
    if (session.silence.expired()) session.stream->close();
  }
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
  std::erase_if(breaches_, [&](const auto &breach) {
    const auto [reporter, peer] = breach.first;
    return members_.at(reporter)->loss || (reporter.server && members_.at(peer)->loss);
  });
  for (const auto &[ends, patience] : breaches_) {
    const Session &peer = *members_.at(ends.second);
    if (peer.loss) {
      failJob(*peer.loss);
    } else if (peer.finished) {
      failJob(fmt::format("{} has finished, but {} still waits for it", peer.id.str(),
                          ends.first.str()));
    } else if (patience.expired()) {
      failJob(fmt::format("{} has no connection to {}, though both are alive", ends.first.str(),
                          peer.id.str()));
    }
  }
}

// A process that has written its shard waits for the other shards without seeming to wait.
void Coordinator::checkSaves() {
  std::vector<Activity *> saving;
  for (const auto &[id, session] : members_) {
    if (session->active() && session->activity.saves()) saving.push_back(&session->activity);
  }
  if (saving.empty()) return;
  const std::chrono::milliseconds still = std::ranges::min(saving, {}, &Activity::still)->still();
  for (Activity *activity : saving) activity->stir(still);
  if (!interrupted_) return;
  wire::Notice notice;
  notice.mutable_saving();
  broadcast(notice);
}

void Coordinator::checkStepTimeout(const std::vector<Session *> &waiting,
                                   std::vector<Session *> busy) {
  const bool isAwaited = std::ranges::any_of(waiting, [&](const Session *waiter) {
    return !waiter->id.server && waiter->activity.still() >= stepTimeout_;
  });
  const auto limitOf = [&](const Session *session) {
    return stepTimeout_ * (isAwaited || session->activity.halfSteps() > 0 ? 1 : kStartUpTimeouts);
  };
  const auto overdue = std::ranges::find_if(
      busy, [&](const Session *session) { return session->activity.still() >= limitOf(session); });
  if (overdue == busy.end()) return;
  Session &first = **overdue;

  // Those that wait for a stuck process inside NCCL look stuck too, but have mostly got further.
  std::erase_if(busy, [&](const Session *session) {
    return session != &first &&
           (canSpare(first) || 2 * session->activity.still() < limitOf(session));
  });
  std::ranges::stable_sort(busy, {},
                           [](const Session *each) { return each->activity.halfSteps(); });
  const std::string stuck = listSome(busy, [](const Session &session) {
    return fmt::format("{} ({}) is stuck {}", session.id.str(), session.origin,
                       session.activity.describePlace());
  });
  lose(first, fmt::format("{}: there has been no progress for {}; raise {} if that is too short",
                          stuck, describeTime(limitOf(&first)), kStepTimeout.variable));
}

void Coordinator::checkActivity() {
  std::vector<Session *> waiting;
  std::vector<Session *> busy;
  for (const auto &[id, session] : members_) {
    if (session->active()) (session->activity.awaited() ? waiting : busy).push_back(session);
  }
  checkStepTimeout(waiting, busy);
  if (waiting.empty() || failure_) return;
  for (Session *slow : busy) {
    if (!slow->activity.isDueForReport(silence_.limit())) continue;
    for (const Session *waiter : waiting) {
      wire::Notice notice;
      notice.set_remark(fmt::format("{} is waiting for {}, which is alive but has been busy for {}",
                                    waiter->id.str(), slow->id.str(),
                                    describeTime(slow->activity.still())));
      waiter->stream->write(notice.SerializeAsString());
    }
  }

  const std::chrono::milliseconds limit = std::max(silence_.limit(), kMinStall);
  const auto isStuck = [&](const Session *session) { return session->activity.still() >= limit; };
  // A breach will give the better report.
  if (!busy.empty() || !breaches_.empty() || !std::ranges::all_of(waiting, isStuck)) return;
  const std::string waits = listSome(waiting, [](const Session &session) {
    return fmt::format("{} waits for {}", session.id.str(), *session.activity.awaited());
  });
  failJob(
      fmt::format("the job is stuck: every process has waited for {} and nothing has arrived, "
                  "so a connection is cut or the processes are out of step: {}",
                  describeTime(limit), waits));
}

void Coordinator::checkIdle() {
  if (!over()) return;
  const bool allCame = greeted_ >= processCount() || start_.expired();
  const bool allLeft = std::ranges::none_of(sessions_, &Session::listening);
  if ((allCame && allLeft) || farewell_.expired()) monitor_.update([&] { idle_ = true; });
}

void Coordinator::failJob(const std::string &reason, bool isPeerError) {
  if (failure_) return;
  failure_ = reason;
  wire::Notice notice = failureNotice(reason);
  notice.set_is_peer_error(isPeerError);
  broadcast(notice);
  // The host may have finished, and closed its own stream.
  monitor_.fail(reason, isPeerError);
}

void Coordinator::broadcast(const wire::Notice &notice) {
  const auto frame = std::make_shared<const std::string>(notice.SerializeAsString());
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
