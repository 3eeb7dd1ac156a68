#include "runtime/server/trainer_blocks.h"

#include "runtime/server/block_values.h"
#include "runtime/server/geo.h"

namespace fleet::runtime {

std::shared_ptr<RowStore> TrainerBlocks::addGeoTable(std::shared_ptr<ServerClient> client,
                                                     const plan::MakeTable &spec) {
  return geoTables_[spec.name()] = std::make_shared<GeoTable>(std::move(client), job_, spec);
}

void TrainerBlocks::start(const Scope &scope) {
  scopes_ = {scope};
  if (!isGeo()) return;
  for (const plan::Block &block : job_.blocks()) {
    std::vector<float> &old = old_.emplace_back();
    if (block.kind() != plan::Block::DENSE) continue;
    const std::span<float> values = partOf(variableIn(scopes_[0], block.variable()), block);
    old.assign(values.begin(), values.end());
  }
}

void TrainerBlocks::countSteps(int change) {
  for (const auto &[name, table] : geoTables_) table->countSteps(change);
}

std::vector<TrainerBlocks::Deltas> TrainerBlocks::takeDeltas() {
  std::map<std::string, std::vector<GeoTable::Deltas>> rows;
  for (const auto &[name, table] : geoTables_) rows[name] = table->takeDeltas();
  std::vector<Deltas> all(job_.servers());
  for (Deltas &deltas : all) deltas.message.header.mutable_deltas();
  for (int index = 0; index < job_.blocks_size(); ++index) {
    const plan::Block &block = job_.blocks(index);
    auto &[message, values, ids] = all[block.server()];
    protocol::BlockValues &entry = *message.header.mutable_deltas()->add_blocks();
    entry.set_block(index);
    if (block.kind() == plan::Block::DENSE) {
      geo::takeDelta(partOf(variableIn(scopes_[0], block.variable()), block), old_[index],
                     job_.trainers(), values.emplace_back(old_[index].size()));
    } else {
      GeoTable::Deltas &changed = rows.at(block.variable())[block.server()];
      entry.set_ids_part(message.attach(ids.emplace_back(std::move(changed.ids))));
      values.push_back(std::move(changed.rows));
    }
    entry.set_values_part(message.attach(values.back()));
  }
  return all;
}

void TrainerBlocks::applyAnswer(int server, const Message &answer, Unsent unsent) {
  for (const protocol::BlockValues &entry : answer.header.applied().blocks()) {
    const plan::Block &block = blockOf(entry, job_, server);
    if (block.kind() != plan::Block::DENSE)
      fail("server {} has sent '{}' as a dense block", server, block.name());
    const std::span<float> own = partOf(variableIn(scopes_[0], block.variable()), block);
    const std::span served = arrayOf<float>(answer, entry.values_part(), "values", own.size());
    if (isGeo() && unsent == Unsent::Keep) {
      geo::rebase(own, old_[entry.block()], served, own);
    } else {
      std::ranges::copy(served, own.begin());
    }
    if (isGeo()) std::ranges::copy(served, old_[entry.block()].begin());
    for (Scope &scope : std::span(scopes_).subspan(1)) {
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
