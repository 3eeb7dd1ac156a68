#include "runtime/server/server.h"

#include <numeric>

#include "runtime/cpu/steps.h"
#include "runtime/plan/names.h"
#include "runtime/server/shards.h"
#include "runtime/tables/steps.h"

namespace fleet::runtime {
namespace {

using protocol::bytesOf;

/// A block of rows that is an ordinary variable, under the ids of the whole.
class Range final : public RowStore {
 public:
  Range(Scope scope, const plan::Block &block) : scope_(std::move(scope)), block_(block) {}

  [[nodiscard]] std::int64_t width() const override { return block_.width(); }
  [[nodiscard]] std::int64_t size() override { return block_.end() - block_.begin(); }
  [[nodiscard]] bool isHashed() const override { return false; }

  [[nodiscard]] std::vector<std::int64_t> ids() override {
    std::vector<std::int64_t> all(size());
    std::iota(all.begin(), all.end(), block_.begin());
    return all;
  }

  void read(std::span<const Read> reads, bool /*forUpdate*/) override {
    const auto &[column, ids, rows] = reads.front();
    forEachRow(ids, [&](float *row, std::size_t at) { std::copy_n(row, width(), &rows[at]); });
  }

  void write(Ids ids, std::span<const Write> writes, bool /*counts*/) override {
    const std::span<const float> rows = writes.front().rows;
    forEachRow(ids, [&](float *row, std::size_t at) { std::copy_n(&rows[at], width(), row); });
  }

 private:
  void forEachRow(Ids ids, const auto &visit) {
    constexpr std::size_t kAhead = 16;
    float *values =
        scope_.var(block_.name(), DType::Float32, {size(), width()}).values<float>().data();
    const auto rowOf = [&](std::int64_t id) {
      if (id < block_.begin() || id >= block_.end()) fail("'{}' has no row {}", block_.name(), id);
      return values + (id - block_.begin()) * width();
    };
    for (std::size_t i = 0; i < ids.size(); ++i) {
      if (i + kAhead < ids.size()) __builtin_prefetch(rowOf(ids[i + kAhead]));
      visit(rowOf(ids[i]), i * width());
    }
  }

  Scope scope_;
  const plan::Block &block_;
};

protocol::Stamp stampOf(const Message &message) {
  return protocol::valueOf<protocol::Stamp>(message, message.parts.size() - 1);
}

}  // namespace

Server::Server(Cluster &cluster, const plan::Job &job, int rank)
    : cluster_(cluster), job_(job), isHeld_(job.trainers()) {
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
  const Ids ids = protocol::partOf<std::int64_t>(message_, 2);
  const auto block = std::ranges::find(blocks_, message_.parts[1], &plan::Block::variable);
  if (block == blocks_.end()) fail("this server has no part of '{}'", message_.parts[1]);
  RowStore &table = rowsOf(*block);
  const auto reply = [&](const auto &answer) {
    cluster_.send(trainer, protocol::kReply,
                  std::array{bytesOf(message_.parts[0]), bytesOf(answer)});
  };
  if (message_.tag == protocol::kIds) return reply(table.ids());
  if (message_.tag == protocol::kSize) return reply(table.size());
  rows_.resize(ids.size() * table.width());
  table.read(std::array{RowStore::Read{{}, ids, rows_}}, message_.tag == protocol::kFirstRows);
  reply(rows_);
}

void Server::serve(Executable &main, const Update &update) {
  scope_ = main.scope();
  if (job_.has_async()) return serveAsTheyCome(main.function(), update);
  serveInStep(update);
  const auto isNext = [](int, std::size_t position, const Message &) { return position == 0; };
  while (const std::optional<int> trainer = cluster_.await(isNext, std::nullopt, message_)) {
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
  const auto isDue = [&](int, std::size_t position, const Message &message) {
    return position == 0 &&
           (bound == 0 || protocol::isRequest(message.tag) || message.tag == protocol::kClock ||
            stampOf(message).clock - bound <= floor);
  };
  while (const std::optional<int> trainer =
             cluster_.await(std::cref(isDue), std::nullopt, message_)) {
    if (protocol::isRequest(message_.tag)) {
      answer(*trainer);
      continue;
    }
    const protocol::Stamp stamp = stampOf(message_);
    message_.parts.pop_back();
    if (message_.tag == protocol::kDeltas) {
      addDeltas();
    } else if (message_.tag != protocol::kClock) {
      steps.values<std::int64_t>()[0] = stamp.steps;
      sender.values<std::int64_t>()[0] = *trainer;
      sender_ = trainer;
      update(stamp.samples, feeds);
    }
    clocks[*trainer] = stamp.clock;
    floor = std::ranges::min(clocks);
    sendApplied(*trainer, floor);
  }
}

void Server::addDeltas() {
  std::size_t part = 0;
  for (const plan::Block &block : blocks_) {
    if (block.kind() == plan::Block::DENSE) {
      const std::span<float> values = variableIn(scope_, block.name()).values<float>();
      combine(plan::SUM, values, protocol::partOf<float>(message_, part++, values.size()).data());
      continue;
    }
    RowStore &table = rowsOf(block);
    const Ids ids = protocol::partOf<std::int64_t>(message_, part++);
    rows_.resize(ids.size() * table.width());
    table.read(std::array{RowStore::Read{{}, ids, rows_}}, /*forUpdate=*/true);
    combine(plan::SUM, rows_, protocol::partOf<float>(message_, part++, rows_.size()).data());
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
