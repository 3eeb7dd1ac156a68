#include "runtime/server/trainer_blocks.h"

#include <bit>

namespace fleet::runtime {

std::shared_ptr<RowStore> TrainerBlocks::addGeoTable(std::shared_ptr<ServerClient> client,
                                                     const plan::MakeTable &spec) {
  return geoTables_[spec.name()] = std::make_shared<GeoTable>(std::move(client), job_, spec);
}

void TrainerBlocks::start(Functions functions) {
  functions_ = std::move(functions);
  if (std::ssize(functions_.onReply) != job_.servers())
    fail("the trainer's plan lacks the functions that take the servers' replies");
  for (const std::unique_ptr<Executable> &onReply : functions_.onReply)
    onReply->check(onReplyFeeds_.emplace_back(onReply->function().feeds_size(), &keepsUnsent_));
}

void TrainerBlocks::countSteps(int change) {
  for (const auto &[name, table] : geoTables_) table->countSteps(change);
}

void TrainerBlocks::exchange(DirectMessenger::Send send) {
  std::map<std::string, std::vector<std::int64_t>> updated;
  std::size_t most = 0;
  for (const auto &[name, table] : geoTables_)
    most = std::max(most, (updated[name] = table->beginExchange()).size());
  // The function is bound once for each size, so the sizes are powers of two.
  const auto batch = static_cast<std::int64_t>(std::bit_ceil(most));
  std::map<std::string, Tensor> named;
  for (auto &[name, ids] : updated) {
    ids.resize(batch, kNoId);
    named.emplace(name, Tensor({batch}, ids));
  }
  Executable &function = *functions_.exchange;
  const std::vector<const Tensor *> feeds = function.order(named);
  function.check(feeds);
  function.load(feeds, {.batch = batch, .globalBatch = batch}, 0);
  DirectMessenger messenger(job_, std::move(send));
  function.run({.messenger = &messenger});
  for (const auto &[name, table] : geoTables_) table->endExchange();
}

void TrainerBlocks::applyAnswer(int server, Message &answer, Unsent unsent) {
  if (!answer.header.has_operands()) return;
  keepsUnsent_.bytes()[0] = unsent == Unsent::Keep ? std::byte{1} : std::byte{0};
  Executable &function = *functions_.onReply[server];
  function.load(onReplyFeeds_[server], {}, 0);
  DirectMessenger messenger(job_, answer);
  function.run({.messenger = &messenger});
  copyToOtherDevices(server, function.scope());
}

void TrainerBlocks::copyToOtherDevices(int server, Scope &first) {
  for (Scope &scope : scopes_) {
    if (scope == first) continue;
    for (const plan::Block &block : job_.blocks()) {
      if (block.server() != server || block.kind() != plan::Block::DENSE) continue;
      const std::span<float> own = partOf(variableIn(first, block.variable()), block);
      const Tensor *copy = scope.find_var(block.variable());
      if (copy != nullptr && partOf(*copy, block).data() != own.data())
        std::ranges::copy(own, partOf(*copy, block).begin());
    }
  }
}

void TrainerBlocks::dropUnsentRows() {
  for (const auto &[name, table] : geoTables_) table->dropUnsent();
}

}  // namespace fleet::runtime
