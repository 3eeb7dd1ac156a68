#include "runtime/tables/steps.h"

#include "runtime/core/device_group.h"
#include "runtime/core/messenger.h"
#include "runtime/tables/hash_table.h"

namespace fleet::runtime {
namespace {

RowStore::Use useOf(const plan::Lookup &lookup) {
  if (!lookup.trains()) return RowStore::Use::Prediction;
  return lookup.for_update() ? RowStore::Use::Update : RowStore::Use::Gradient;
}

}  // namespace

RowStore &tableIn(Scope &scope, std::string_view name) {
  auto *table = dynamic_cast<RowStore *>(scope.find_table(name));
  if (table == nullptr) fail("table '{}' is not in the scope; run the startup program first", name);
  return *table;
}

HashTable &ownRowsIn(Scope &scope, std::string_view name) {
  HashTable *own = tableIn(scope, name).ownRows();
  if (own == nullptr) fail("table '{}' is on the servers", name);
  return *own;
}

Action bindMakeTable(const BoundStep &bound) {
  return [&spec = bound.step.make_table(), &scope = *bound.scope](const Peers &peers) {
    scope.set_table(spec.name(), spec.remote() ? require(peers.messenger).openTable(spec)
                                               : std::make_shared<HashTable>(spec));
  };
}

Action bindLookup(const BoundStep &bound) {
  const plan::Lookup &lookup = bound.step.lookup();
  std::vector<RowStore::Read> reads;
  reads.reserve(lookup.columns_size());
  for (int i = 0; i < lookup.columns_size(); ++i) {
    reads.push_back(
        {lookup.columns(i), bound.inputs[i].as<std::int64_t>(), bound.outputs[i].as<float>()});
  }
  return [&lookup, reads, &scope = *bound.scope](const Peers &) {
    RowStore &table = tableIn(scope, lookup.table());
    if (std::cmp_not_equal(reads[0].rows.size(), reads[0].ids.size() * table.width()))
      fail("table '{}' has rows of another width in the scope; use a new Scope", lookup.table());
    table.read(reads, useOf(lookup));
  };
}

Action bindStore(const BoundStep &bound) {
  const plan::Store &store = bound.step.store();
  std::vector<RowStore::Write> writes;
  writes.reserve(store.columns_size());
  for (int i = 0; i < store.columns_size(); ++i)
    writes.push_back({store.columns(i), bound.inputs[i + 1].as<float>()});
  return [&store, writes, ids = bound.inputs[0].as<std::int64_t>(),
          &scope = *bound.scope](const Peers &peers) {
    const auto write = [&] { tableIn(scope, store.table()).write(ids, writes, /*counts=*/true); };
    if (peers.devices == nullptr) return write();
    // The devices share the table, and have all computed the same rows.
    peers.devices->threads().meet(peers.devices->rank(), {}, [&](auto /*brought*/) { write(); });
  };
}

void prefetch(const plan::Function &function, Scope &scope, std::span<const Tensor *const> feeds) {
  for (const plan::Step &step : function.steps()) {
    if (step.lookup().feeds().empty()) continue;
    std::vector<Ids> lists;
    for (const std::uint32_t feed : step.lookup().feeds())
      lists.emplace_back(feeds[feed]->values<std::int64_t>());
    RowStore &table = tableIn(scope, step.lookup().table());
    if (!lists[0].empty() && (step.lookup().trains() || !table.isHashed())) table.prefetch(lists);
  }
}

}  // namespace fleet::runtime
