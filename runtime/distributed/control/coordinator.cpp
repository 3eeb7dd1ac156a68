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
constexpr std::chrono::seconds kLingerTime{5};

constexpr std::size_t kMaxNamesListed = 8;

/// Shared values go out together until they have this size.
constexpr std::size_t kBatchSize = std::size_t{1} << 20;

/// The least time for which all processes wait before they count as stuck.
constexpr std::chrono::milliseconds kMinStall = std::chrono::seconds(5);

/// How many streams may be open beyond the two that each of the job's processes may have.
constexpr int kMaxStrays = 64;

/// The memory that an entry of `bytes` takes in a map.
constexpr std::size_t costOf(std::size_t bytes) { return bytes + 256; }

/// What `describe` says of the first few clients, and how many more there are.
template <typename Client, typename Describe>
std::string listSome(const std::vector<Client *> &clients, Describe describe) {
  std::vector<std::string> texts;
  for (const Client *client : clients | std::views::take(kMaxNamesListed))
    texts.push_back(describe(*client));
  if (clients.size() > texts.size())
    texts.push_back(fmt::format("and {} more", clients.size() - texts.size()));
  return fmt::to_string(fmt::join(texts, ", "));
}

}  // namespace

Coordinator::Coordinator(wire::Hello host, const ClusterOptions &options, Monitor &monitor,
                         const StreamConnector &connector)
    : host_(std::move(host)),
      monitor_(monitor),
      connector_(connector),
      maxLostTrainers_(options.maxLostTrainers),
      stepTimeout_(options.stepTimeout),
      maxBytes_(options.maxMessageBytes),
      tlsHint_(tlsHint(options)),
      start_(options.startTimeout),
      silence_(options.silenceTimeout),
      linger_(kLingerTime) {}

Stream::Handler Coordinator::accept(ProcessId peer, const std::shared_ptr<Stream> &stream) {
  // Each process may have a restarted successor that connects early.
  if (std::ssize(clients_) >= (2 * processCount()) + kMaxStrays) {
    fail("too many processes that are not in the job are connected to it");
  }
  const auto client =
      clients_.insert(clients_.end(), {.stream = stream, .silence = silence_, .id = peer});
  const auto onClose = [this, client] {
    disconnect(*client);
    if (!client->admitted) clients_.erase(client);
  };
  return {.onFrame = [this, client](Frame &frame) { handle(*client, frame); },
          .onPiece = [this, client](std::size_t size) { handlePiece(*client, size); },
          .onError = [this, client](const std::string &error) { blame(*client, error); },
          .onClose = onClose};
}

void Coordinator::awaitIdle() {
  monitor_.awaitRegardless([&] { return idle_; });
}

void Coordinator::handle(Client &client, Frame &frame) {
  const auto request = unseal<wire::Request>(frame);
  client.silence.restart();
  if (!std::exchange(client.greeted, true)) {
    greet(client, request.hello());
    return;
  }
  if (failure_ || !client.admitted || !client.active()) return;
  switch (request.kind_case()) {
    case wire::Request::kHeartbeat:
      client.tracker.note(request.heartbeat());
      break;
    case wire::Request::kArrive:
      arrive(client);
      break;
    case wire::Request::kPut:
      put(client, request.put());
      break;
    case wire::Request::kGet:
      get(client, request.get());
      break;
    case wire::Request::kLost:
      noteBrokenLink(client.id, fromWire(request.lost()));
      break;
    case wire::Request::kFinish:
      finish(client);
      break;
    case wire::Request::kAbort:
      failJob(fmt::format("{} failed: {}", client.id.str(), request.abort()), /*isPeerError=*/true);
      break;
    case wire::Request::kShare:
      share(client, request.share(), frame);
      break;
    case wire::Request::kTolerateLoss:
      tolerateLoss(client, request.tolerate_loss());
      break;
    case wire::Request::kRetire:
      if (client.id.server || host_.server_count() == 0 || !started_) fail("it cannot retire");
      client.retired = true;
      acknowledge(client);
      break;
    case wire::Request::kInterrupt:
      interrupt();
      break;
    case wire::Request::kHello:
    case wire::Request::KIND_NOT_SET:
      fail("a request is of no known kind, or a second hello");
  }
}

// A piece counts as a sign of life, because heartbeats queue behind a large value.
void Coordinator::handlePiece(Client &client, std::size_t size) {
  if (!client.admitted) fail("a hello is too large");
  requireRoom(client, size);
  client.silence.restart();
  client.tracker.noteProgress();
}

void Coordinator::blame(const Client &client, const std::string &error) {
  if (client.admitted ? client.active() : !started_) {
    failJob(fmt::format("{} failed: {}", hostOf(host_).str(), error));
  }
}

void Coordinator::requireRoom(const Client &client, std::size_t bytes) const {
  if (client.held + bytes <= maxBytes_) return;
  fail("what the control service holds for it exceeds FLEET_MAX_MESSAGE_MB={}", maxBytes_ >> 20);
}

void Coordinator::greet(Client &client, const wire::Hello &hello) {
  if (!hello.has_process() || fromWire(hello.process()) != client.id) {
    fail("the first request is not its hello");
  }
  // A restarted process can be quicker than the end of the last attempt's coordinator.
  if ((started_ && (failure_ || hello.restart_count() > 0)) ||
      (failure_ && hello.restart_count() > host_.restart_count())) {
    wire::Notice notice;
    notice.set_later(findRefusal(hello).value_or(""));
    client.stream->write(notice.SerializeAsString());
    client.listening = false;
    return;
  }
  ++greeted_;
  if (const std::optional<std::string> refusal = findRefusal(hello)) {
    client.stream->write(failureNotice(*refusal).SerializeAsString());
    // A stray process must not bring down a job that is complete without it.
    if (!started_) failJob(*refusal);
    return;
  }
  client.admitted = true;
  client.origin = hello.origin();
  members_.emplace(client.id, &client);
  if (std::exchange(interrupted_, false)) interrupt();
  arrive(client);
}

std::optional<std::string> Coordinator::findRefusal(const wire::Hello &hello) const {
  if (failure_) return failure_;
  if (std::optional<std::string> mismatch = findMismatch(host_, hello)) return mismatch;
  const auto found = members_.find(fromWire(hello.process()));
  if (found == members_.end()) return std::nullopt;
  const Client &first = *found->second;
  if (first.loss) return fmt::format("{} cannot rejoin the job: {}", first.id.str(), *first.loss);
  return fmt::format("two processes claim to be {}: {} and {}", first.id.str(), first.origin,
                     hello.origin());
}

void Coordinator::arrive(Client &client) {
  if (std::exchange(client.arrived, true)) fail("it comes to one barrier twice");
  if (++arrived_ < processCount()) return;
  arrived_ = 0;
  for (const auto &[id, member] : members_) member->arrived = false;
  started_ = true;
  wire::Notice notice;
  notice.mutable_release();
  broadcast(notice);
}

void Coordinator::put(Client &client, const wire::Entry &entry) {
  const std::size_t cost = costOf(entry.key().size() + entry.value().size());
  requireRoom(client, cost);
  client.held += cost;
  entries_[entry.key()] = entry.value();
  while (const auto reader = readers_.extract(entry.key())) {
    reader.mapped()->held -= costOf(entry.key().size());
    get(*reader.mapped(), entry.key());
  }
}

void Coordinator::get(Client &client, const std::string &key) {
  const auto found = entries_.find(key);
  if (found == entries_.end()) {
    // A repeated request is dropped, since each one would be answered with a copy of the value.
    const auto [first, last] = readers_.equal_range(key);
    if (std::any_of(first, last, [&](const auto &entry) { return entry.second == &client; }))
      return;
    requireRoom(client, costOf(key.size()));
    client.held += costOf(key.size());
    readers_.emplace(key, &client);
    return;
  }
  wire::Notice notice;
  notice.mutable_entry()->set_key(key);
  notice.mutable_entry()->set_value(found->second);
  client.stream->write(notice.SerializeAsString());
}

void Coordinator::noteBrokenLink(ProcessId reporter, ProcessId peer) {
  if (!members_.contains(peer)) fail("it has lost {}, which is not in the job", peer.str());
  brokenLinks_.try_emplace({reporter, peer}, silence_);
  checkBrokenLinks();
}

void Coordinator::share(Client &client, const wire::Topic &topic, Frame &value) {
  if (!started_ || (client.id.server && !topic.everyone())) fail("it has no part in this share");
  const std::size_t cost = costOf(topic.name().size() + value.size());
  requireRoom(client, cost);
  const auto round = rounds_.try_emplace({topic.everyone(), topic.name()}).first;
  if (!round->second.emplace(client.id, value.take()).second) fail("it shares a topic twice");
  client.held += cost;
  if (completeShare(round->first, round->second)) rounds_.erase(round);
}

bool Coordinator::completeShare(const Topic &topic, Round &round) {
  std::erase_if(round,
                [&](const auto &entry) { return members_.at(entry.first)->loss.has_value(); });
  if (round.empty()) return true;
  bool complete = true;
  for (const auto &[id, client] : members_) {
    if ((id.server && !topic.first) || client->loss || round.contains(id)) continue;
    complete = false;
    if (!client->finished) continue;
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

void Coordinator::completeShares() {
  for (auto round = rounds_.begin(); round != rounds_.end();) {
    round = completeShare(round->first, round->second) ? rounds_.erase(round) : std::next(round);
  }
}

void Coordinator::tolerateLoss(Client &client, bool isAllowed) {
  client.toleratesLoss = isAllowed;
  for (const auto &[id, peer] : members_) {
    if (!isAllowed && peer->loss) failJob(*peer->loss);
  }
  acknowledge(client);
}

void Coordinator::acknowledge(const Client &client) {
  wire::Notice notice;
  notice.mutable_noted();
  client.stream->write(notice.SerializeAsString());
}

void Coordinator::interrupt() {
  if (std::exchange(interrupted_, true)) return;
  wire::Notice notice;
  notice.mutable_interrupt();
  broadcast(notice);
}

bool Coordinator::canSpare(const Client &client) const {
  if (client.retired) return !failure_;
  // Before all trainers have joined, none of them can go on without the others.
  const auto isNeeded = [&](const auto &member) {
    const auto &[id, peer] = member;
    return peer != &client && !id.server && peer->active() && !peer->toleratesLoss;
  };
  return !failure_ && started_ && !client.id.server &&
         lost_ < std::min(maxLostTrainers_, host_.trainer_count() - 1) &&
         std::ranges::none_of(members_, isNeeded);
}

void Coordinator::lose(Client &client, const std::string &reason) {
  if (!canSpare(client)) return failJob(reason);
  client.loss = reason;
  ++lost_;
  const std::string news =
      reason + (client.retired ? "; it had called stop_worker(), so the servers end"
                               : "; the job goes on without it");
  client.stream->write(failureNotice(news).SerializeAsString());
  wire::Notice notice;
  notice.mutable_loss()->set_trainer(client.id.index);
  notice.mutable_loss()->set_reason(news);
  broadcast(notice);
  if (members_.at(hostOf(host_))->finished) say("{}", news);
  completeShares();
}

void Coordinator::finish(Client &client) {
  client.finished = true;
  ++finished_;
  wire::Notice notice;
  notice.mutable_dismissal();
  client.stream->write(notice.SerializeAsString());
  completeShares();
}

void Coordinator::disconnect(Client &client) {
  client.listening = false;
  if (client.admitted && client.active()) {
    lose(client, fmt::format("{} ({}) died or was cut off: its connection closed", client.id.str(),
                             client.origin));
  }
  checkIdle();
}

void Coordinator::tick() {
  start_.tick();
  if (over()) {
    linger_.tick();
    checkIdle();
    return;
  }
  wire::Notice notice;
  notice.set_heartbeat(started_ ? "" : describeAbsent());
  broadcast(notice);

  if (!started_ && start_.expired()) {
    const std::optional<std::string> &refusal = connector_.refusal();
    failJob(fmt::format("{} did not start within {}{}{}", describeAbsent(), start_.str(),
                        refusal ? "; " + *refusal : "", tlsHint_));
  }
  checkSilence();
  for (auto &[ends, patience] : brokenLinks_) patience.tick();
  checkBrokenLinks();
  if (!started_ || failure_) return;
  checkSaves();
  checkProgress();
}

void Coordinator::checkSilence() {
  for (Client &client : clients_) {
    if (client.admitted) continue;
    client.silence.tick();
    if (client.silence.expired()) client.stream->close();
  }
  for (const auto &[id, client] : members_) {
    if (!client->active()) continue;
    client->silence.tick();
    if (!client->silence.expired()) continue;
    lose(*client, fmt::format("{} ({}) is stopped, dead or cut off: it has been silent for {}",
                              id.str(), client->origin, silence_.str()));
    client->listening = false;
  }
}

// A connection mostly breaks because a process died, and the death is the better report. So a
// broken link is named as the cause only once the peer has had the time to be found dead.
void Coordinator::checkBrokenLinks() {
  std::erase_if(brokenLinks_, [&](const auto &link) {
    const auto [reporter, peer] = link.first;
    return members_.at(reporter)->loss || (reporter.server && members_.at(peer)->loss);
  });
  for (const auto &[ends, patience] : brokenLinks_) {
    const Client &peer = *members_.at(ends.second);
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

// A process that has written its shard waits for the other shards without reporting a wait. So the
// progress of any saving process counts for all of them.
void Coordinator::checkSaves() {
  std::vector<HeartbeatTracker *> saving;
  for (const auto &[id, client] : members_) {
    if (client->active() && client->tracker.saves()) saving.push_back(&client->tracker);
  }
  if (saving.empty()) return;
  const std::chrono::milliseconds stalledFor =
      std::ranges::min(saving, {}, &HeartbeatTracker::stalledFor)->stalledFor();
  for (HeartbeatTracker *tracker : saving) tracker->noteProgress(stalledFor);
  if (!interrupted_) return;
  wire::Notice notice;
  notice.mutable_saving();
  broadcast(notice);
}

void Coordinator::checkStepTimeout(const std::vector<Client *> &waiting,
                                   std::vector<Client *> busy) {
  const bool isAwaited = std::ranges::any_of(waiting, [&](const Client *waiter) {
    return !waiter->id.server && waiter->tracker.stalledFor() >= stepTimeout_;
  });
  const auto limitOf = [&](const Client *client) {
    return stepTimeout_ * (isAwaited || client->tracker.halfSteps() > 0 ? 1 : kStartUpTimeouts);
  };
  const auto overdue = std::ranges::find_if(
      busy, [&](const Client *client) { return client->tracker.stalledFor() >= limitOf(client); });
  if (overdue == busy.end()) return;
  Client &first = **overdue;

  // Processes that wait for a stuck process inside NCCL look stuck too, but have mostly got
  // further.
  std::erase_if(busy, [&](const Client *client) {
    return client != &first &&
           (canSpare(first) || 2 * client->tracker.stalledFor() < limitOf(client));
  });
  std::ranges::stable_sort(busy, {}, [](const Client *each) { return each->tracker.halfSteps(); });
  const std::string stuck = listSome(busy, [](const Client &client) {
    return fmt::format("{} ({}) is stuck {}", client.id.str(), client.origin,
                       client.tracker.describePlace());
  });
  lose(first, fmt::format("{}: there has been no progress for {}; raise {} if that is too short",
                          stuck, describeTime(limitOf(&first)), kStepTimeout.variable));
}

void Coordinator::checkProgress() {
  std::vector<Client *> waiting;
  std::vector<Client *> busy;
  for (const auto &[id, client] : members_) {
    if (client->active()) (client->tracker.awaited() ? waiting : busy).push_back(client);
  }
  checkStepTimeout(waiting, busy);
  if (waiting.empty() || failure_) return;
  for (Client *slow : busy) {
    if (!slow->tracker.isDueForReport(silence_.limit())) continue;
    for (const Client *waiter : waiting) {
      wire::Notice notice;
      notice.set_remark(fmt::format("{} is waiting for {}, which is alive but has been busy for {}",
                                    waiter->id.str(), slow->id.str(),
                                    describeTime(slow->tracker.stalledFor())));
      waiter->stream->write(notice.SerializeAsString());
    }
  }

  const std::chrono::milliseconds limit = std::max(silence_.limit(), kMinStall);
  const auto isStuck = [&](const Client *client) { return client->tracker.stalledFor() >= limit; };
  // If a link is broken, checkBrokenLinks() will give the better report.
  if (!busy.empty() || !brokenLinks_.empty() || !std::ranges::all_of(waiting, isStuck)) return;
  const std::string waits = listSome(waiting, [](const Client &client) {
    return fmt::format("{} waits for {}", client.id.str(), *client.tracker.awaited());
  });
  failJob(
      fmt::format("the job is stuck: every process has waited for {} and nothing has arrived, "
                  "so a connection is cut or the processes are out of step: {}",
                  describeTime(limit), waits));
}

void Coordinator::checkIdle() {
  if (!over()) return;
  const bool allCame = greeted_ >= processCount() || start_.expired();
  const bool allLeft = std::ranges::none_of(clients_, &Client::listening);
  if ((allCame && allLeft) || linger_.expired()) monitor_.update([&] { idle_ = true; });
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
  for (const auto &[id, client] : members_) {
    if (client->active()) client->stream->write(frame);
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
