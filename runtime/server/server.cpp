#include "runtime/server/server.h"

#include "runtime/core/arena.h"
#include "runtime/core/reduction.h"
#include "runtime/plan/names.h"
#include "runtime/tables/range.h"
#include "runtime/tables/steps.h"

namespace fleet::runtime {
namespace {

using protocol::bytesOf;

constexpr std::int64_t kMostSamples = std::int64_t{1} << 36;

/// The clock of a lost trainer, for whom nobody waits.
constexpr std::int64_t kNever = std::numeric_limits<std::int64_t>::max() / 2;

protocol::Stamp stampOf(const Message &message) {
  const auto stamp = protocol::valueOf<protocol::Stamp>(message, message.parts.size() - 1);
  if (stamp.clock < 0 || stamp.clock >= kNever)
    fail("'{}' has the clock {}", message.tag, stamp.clock);
  return stamp;
}

}  // namespace

Server::Server(Cluster &cluster, const plan::Job &job, int rank, std::size_t mostBytes,
               bool fixedOrder)
    : cluster_(cluster),
      job_(job),
      mostBytes_(mostBytes),
      fixedOrder_(fixedOrder),
      isHeld_(job.trainers()) {
  std::ranges::copy_if(job.blocks(), std::back_inserter(blocks_),
                       [&](const plan::Block &block) { return block.server() == rank; });
}

void Server::send(int peer, std::string_view tag, std::span<const Part> parts,
                  std::int64_t /*samples*/) {
  std::vector<std::span<const std::byte>> bytes(parts.size());
  std::ranges::transform(parts, bytes.begin(), &Part::bytes);
  cluster_.send(peer, tag, bytes);
}

void Server::receive(const plan::Exchange &from, const std::function<void(int, Message &)> &take) {
  if (sender_) return take(*sender_, message_);
  for (int trainer = from.begin(); trainer < from.end(); ++trainer) {
    awaitFrom(trainer);
    isHeld_[trainer] = true;
    take(trainer, message_);
  }
}

std::shared_ptr<RowStore> Server::openTable(const plan::MakeTable &spec) {
  fail("a server cannot use the remote table '{}'", spec.name());
}

void Server::awaitFrom(int trainer) {
  const auto isDue = [&](int peer, std::size_t position, const Message &message) {
    return position == 0 &&
           (peer == trainer || (protocol::isRequest(message.tag) && !isHeld_[peer]));
  };
  while (true) {
    const int peer = cluster_.await(std::cref(isDue), trainer, message_).value_or(trainer);
    if (!protocol::isRequest(message_.tag)) return;
    answer(peer);
  }
}

RowStore &Server::rowsOf(const plan::Block &block) {
  if (block.kind() == plan::Block::HASHED) return tableIn(scope_, block.variable());
  std::unique_ptr<RowStore> &range = ranges_[block.name()];
  if (!range) range = std::make_unique<Range>(scope_, block);
  return *range;
}

void Server::answer(int trainer) {
  profile::Track *track = profile::Profiler::trackOf(profiler_);
  if (message_.tag == protocol::kOrder) {
    const profile::Track::Span span(track, "checkpoint", profile::ASIDE);
    return obey_(message_);
  }
  const Ids ids = protocol::partOf<std::int64_t>(message_, 2);
  const auto reply = [&](const auto &answer) {
    cluster_.send(trainer, protocol::kReply,
                  std::array{bytesOf(message_.parts[0]), bytesOf(answer)});
  };
  if (message_.tag == protocol::kProfile) return reply(profile::answer(profiler_, ids));
  const profile::Track::Span span(track, "answer", profile::COMPUTE);
  if (message_.tag == protocol::kShelf) {
    const std::span data = protocol::partOf<std::byte>(message_, 5);
    return reply(shelf_.serve(scope_,
                              {protocol::valueOf<Shelf::Verb>(message_, 3), message_.parts[1],
                               message_.parts[4], ids, data},
                              mostBytes_));
  }
  const auto block = std::ranges::find(blocks_, message_.parts[1], &plan::Block::variable);
  if (block == blocks_.end()) fail("this server has no part of '{}'", message_.parts[1]);
  RowStore &table = rowsOf(*block);
  if (message_.tag == protocol::kIds) return reply(table.ids());
  if (message_.tag == protocol::kSize) return reply(table.size());
  protocol::requireRoom(ids.size() * table.width() * sizeof(float), mostBytes_);
  rows_.resize(ids.size() * table.width());
  const auto use = std::ranges::find(protocol::kRows, message_.tag) - protocol::kRows.begin();
  table.read(std::array{RowStore::Read{{}, ids, rows_}}, static_cast<RowStore::Use>(use));
  reply(rows_);
}

void Server::serve(const plan::Function &main, Scope scope, const Update &run, Obey obey,
                   profile::Profiler *profiler) {
  profiler_ = profiler;
  scope_ = std::move(scope);
  obey_ = std::move(obey);
  const std::size_t leastBytes = layOutArena(main, {}).bytes;
  std::int64_t mostSamples = 0;
  const Update update = [&](std::int64_t samples, std::span<const Tensor *const> feeds) {
    if (samples < 0 || samples > kMostSamples) fail("a step cannot have {} samples", samples);
    if (samples > mostSamples) {
      const std::size_t bytes = layOutArena(main, {.globalBatch = mostSamples = samples}).bytes;
      protocol::requireRoom(bytes - std::min(bytes, leastBytes), mostBytes_);
    }
    const profile::Track::Span step = profile::Profiler::beginStep(profiler_);
    run(samples, feeds);
  };
  if (job_.has_async()) return serveAsTheyCome(main, update);
  serveInStep(update);
  const auto isNext = [](int, std::size_t position, const Message &) { return position == 0; };
  while (const std::optional<int> trainer = cluster_.await(isNext, std::nullopt, message_)) {
    if (message_.tag == kLostTag) continue;
    if (!protocol::isRequest(message_.tag))
      fail("trainer {} sent '{}' after the last step", *trainer, message_.tag);
    answer(*trainer);
  }
}

void Server::serveInStep(const Update &update) {
  while (true) {
    isHeld_.assign(isHeld_.size(), false);
    awaitFrom(0);
    if (message_.tag != protocol::kStep)
      fail("expected the start of a step from the first trainer, but it sent '{}'", message_.tag);
    const auto samples = protocol::valueOf<std::int64_t>(message_, 0);
    if (samples == protocol::kStopped) return;
    update(samples, {});
  }
}

void Server::serveAsTheyCome(const plan::Function &main, const Update &update) {
  const Tensor steps(DType::Int64, {});
  const Tensor sender(DType::Int64, {1});
  std::vector<const Tensor *> feeds;
  for (const plan::Port &feed : main.feeds())
    feeds.push_back(feed.name() == plan::kStepsFeed ? &steps : &sender);
  for (int trainer = 0; trainer < job_.trainers(); ++trainer) {
    for (const plan::Block &block : blocks_) backUp(block, trainer);
  }

  std::vector<std::int64_t> clocks(job_.trainers());
  std::int64_t floor = 0;
  const std::int64_t bound = job_.async().max_staleness();
  // The trainer that is furthest behind is always due, so some trainer can always go on.
  const auto isDue = [&](int peer, std::size_t position, const Message &message) {
    return position == 0 && !isHeld_[peer] &&
           (bound == 0 || protocol::isRequest(message.tag) || message.tag == protocol::kClock ||
            message.tag == kLostTag || stampOf(message).clock <= floor + bound);
  };
  const auto apply = [&](int trainer) {
    const protocol::Stamp stamp = stampOf(message_);
    message_.parts.pop_back();
    if (message_.tag == protocol::kDeltas) {
      addDeltas();
    } else if (message_.tag != protocol::kClock) {
      steps.values<std::int64_t>()[0] = stamp.steps;
      sender.values<std::int64_t>()[0] = trainer;
      sender_ = trainer;
      update(stamp.samples, feeds);
    }
    clocks[trainer] = stamp.clock;
    floor = std::ranges::min(clocks);
    sendApplied(trainer, floor);
  };
  std::map<int, Message> round;  // The updates that wait for their turn in a fixed order.
  const auto isRoundComplete = [&] {
    for (int trainer = 0; trainer < job_.trainers(); ++trainer) {
      if (clocks[trainer] == floor && !isHeld_[trainer]) return false;
    }
    return true;
  };

  while (const std::optional<int> trainer =
             cluster_.await(std::cref(isDue), std::nullopt, message_)) {
    if (protocol::isRequest(message_.tag)) {
      answer(*trainer);
    } else if (message_.tag == kLostTag) {
      clocks[*trainer] = kNever;
      floor = std::ranges::min(clocks);
    } else if (fixedOrder_ && message_.tag != protocol::kClock) {
      std::swap(round[*trainer], message_);
      isHeld_[*trainer] = true;
    } else {
      apply(*trainer);
    }
    if (round.empty() || !isRoundComplete()) continue;
    for (auto &[held, message] : std::exchange(round, {})) {
      message_ = std::move(message);
      isHeld_[held] = false;
      apply(held);
    }
  }
}

void Server::addDeltas() {
  const profile::Track::Span step = profile::Profiler::beginStep(profiler_);
  std::size_t part = 0;
  for (const plan::Block &block : blocks_) {
    if (block.kind() == plan::Block::DENSE) {
      const std::span<float> values = variableIn(scope_, block.name()).values<float>();
      combine(plan::SUM, values, protocol::partOf<float>(message_, part++, values.size()).data());
      continue;
    }
    RowStore &table = rowsOf(block);
    const Ids ids = protocol::partOf<std::int64_t>(message_, part++);
    const std::span deltas = protocol::partOf<float>(message_, part++, ids.size() * table.width());
    rows_.resize(deltas.size());
    table.read(std::array{RowStore::Read{{}, ids, rows_}}, RowStore::Use::Update);
    combine(plan::SUM, rows_, deltas.data());
    table.write(ids, std::array{RowStore::Write{{}, rows_}}, /*counts=*/true);
  }
}

void Server::backUp(const plan::Block &block, int trainer) {
  const Tensor *backups = scope_.find_var(block.name() + std::string(plan::kBackupSuffix));
  if (backups == nullptr) return;
  const std::span<float> values = variableIn(scope_, block.name()).values<float>();
  std::ranges::copy(values, &backups->values<float>()[trainer * values.size()]);
}

void Server::sendApplied(int trainer, std::int64_t floor) {
  std::vector parts = {bytesOf(floor)};
  for (const plan::Block &block : blocks_) {
    if (block.kind() != plan::Block::DENSE) continue;
    parts.emplace_back(variableIn(scope_, block.name()).bytes());
    backUp(block, trainer);
  }
  cluster_.send(trainer, protocol::kApplied, parts);
}

}  // namespace fleet::runtime
