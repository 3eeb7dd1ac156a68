#include "runtime/server/server_blocks.h"

#include "runtime/core/reduction.h"
#include "runtime/plan/names.h"
#include "runtime/server/block_values.h"
#include "runtime/tables/range.h"
#include "runtime/tables/steps.h"

namespace fleet::runtime {

RowStore &ServerBlocks::rowsOf(std::string_view table) {
  for (const plan::Block &block : job_.blocks()) {
    if (block.server() == server_ && block.variable() == table) return rowsOf(block);
  }
  fail("this server has no part of '{}'", table);
}

RowStore &ServerBlocks::rowsOf(const plan::Block &block) {
  if (block.kind() == plan::Block::HASHED) return tableIn(scope_, block.variable());
  std::unique_ptr<RowStore> &range = ranges_[block.name()];
  if (!range) range = std::make_unique<Range>(scope_, block);
  return *range;
}

void ServerBlocks::addDeltas(const Message &message) {
  for (const protocol::BlockValues &delta : message.header.deltas().blocks()) {
    const plan::Block &block = blockOf(delta, job_, server_);
    const auto valuesOf = [&](std::size_t count) {
      return arrayOf<float>(message, delta.values_part(), "values", count).data();
    };
    if (block.kind() == plan::Block::DENSE) {
      const std::span<float> values = variableIn(scope_, block.name()).values<float>();
      combine(plan::SUM, values, valuesOf(values.size()));
      continue;
    }
    RowStore &table = rowsOf(block);
    const Ids ids = arrayOf<std::int64_t>(message, delta.ids_part(), "ids");
    const float *terms = valuesOf(ids.size() * table.width());
    rows_.resize(ids.size() * table.width());
    table.read(std::array{RowStore::Read{{}, ids, rows_}}, RowStore::Use::Update);
    combine(plan::SUM, rows_, terms);
    table.write(ids, std::array{RowStore::Write{{}, rows_}}, /*counts=*/true);
  }
}

void ServerBlocks::backUp(int trainer) {
  for (const plan::Block &block : job_.blocks()) {
    if (!isOwnDense(block)) continue;
    const Tensor *backups = scope_.find_var(block.name() + std::string(plan::kBackupSuffix));
    if (backups == nullptr) continue;
    const std::span<float> values = variableIn(scope_, block.name()).values<float>();
    std::ranges::copy(values, &backups->values<float>()[trainer * values.size()]);
  }
}

void ServerBlocks::attachDense(MessageView &applied) {
  for (int index = 0; index < job_.blocks_size(); ++index) {
    if (!isOwnDense(job_.blocks(index))) continue;
    protocol::BlockValues &values = *applied.header.mutable_applied()->add_blocks();
    values.set_block(index);
    values.set_values_part(applied.attach(variableIn(scope_, job_.blocks(index).name()).bytes()));
  }
}

}  // namespace fleet::runtime
