#include "passes/plan/tables.h"

#include "ir/payload.h"
#include "llvm/Support/xxhash.h"

namespace fleet::passes {
namespace {

SmallVector<VarOp> varsOf(Operation *op, mlir::ArrayAttr columns) {
  return llvm::map_to_vector(columns.getAsValueRange<mlir::FlatSymbolRefAttr>(),
                             [&](StringRef name) { return findVar(op, name); });
}

template <typename Message, typename Op>
Message describeAccess(Op op) {
  Message message;
  for (VarOp column : varsOf(op, op.getColumns())) {
    message.set_table(column.getTableAttr().getOf().str());
    message.add_columns(column.getName().str());
  }
  return message;
}

/// The number of the feed whose elements `ids` are, but for those that a check has set to -1.
std::optional<unsigned> feedOf(Value ids) {
  Operation *op = ids.getDefiningOp();
  while (isa<ReshapeOp, CheckIndicesOp>(op)) op = op->getOperand(0).getDefiningOp();
  if (!isa<FeedOp>(op)) return std::nullopt;
  return std::count_if(op->getBlock()->begin(), op->getIterator(), llvm::IsaPred<FeedOp>);
}

/// Whether a function updates a table, or sends its gradient to the servers that do.
bool trains(Operation *function, StringRef table) {
  const auto changesTable = [&](Operation *op) {
    if (auto store = dyn_cast<StoreOp>(op))
      return describeAccess<plan::Store>(store).table() == table;
    return isa<SendOp>(op) && llvm::any_of(payloadsOf(op), [&](Attribute entry) {
             const auto payload = dyn_cast<PayloadAttr>(entry);
             return payload && payload.getKind() != PayloadKind::Value &&
                    payload.getVariable() == table;
           });
  };
  return function->walk([&](Operation *op) { return mlir::WalkResult(failure(changesTable(op))); })
      .wasInterrupted();
}

}  // namespace

uint64_t keyOf(Operation *op, const llvm::Twine &stream) {
  const auto seed = op->getParentOfType<ModuleOp>()->getAttrOfType<mlir::IntegerAttr>(kSeedAttr);
  return llvm::xxh3_64bits(std::to_string(seed ? seed.getInt() : 0) + "/" + stream.str());
}

plan::MakeTable toPlan(MakeTableOp op) {
  const SmallVector<VarOp> columns = varsOf(op, op.getColumns());
  VarOp first = columns.front();
  const TableAttr table = first.getTableAttr();
  plan::MakeTable make;
  make.set_name(table.getOf().str());
  make.set_width(first.getType().getDimSize(1));
  make.set_key(keyOf(op, table.getOf()));
  make.set_angle_key(keyOf(op, table.getOf() + "/angle"));
  make.set_admit(table.getAdmit());
  make.set_max_bytes(table.getMaxBytes());
  make.set_remote(table.getRemote());
  for (VarOp var : columns) {
    plan::MakeTable::Column &column = *make.add_columns();
    column.set_name(var.getName().str());
    column.set_mean(var.getTableAttr().getMean());
    column.set_deviation(var.getTableAttr().getDeviation());
    column.set_normal(var.getTableAttr().getNormal());
    column.set_last_served(var.getPurpose() == Purpose::LastServed);
  }
  return make;
}

plan::Lookup toPlan(LookupOp op) {
  auto lookup = describeAccess<plan::Lookup>(op);
  lookup.set_for_update(op.getForUpdate());
  lookup.set_trains(trains(op->getParentOfType<FuncOp>(), lookup.table()));
  for (const Value ids : op.getIds()) {
    if (const std::optional<unsigned> feed = feedOf(ids)) lookup.add_feeds(*feed);
  }
  if (lookup.feeds_size() < lookup.columns_size()) lookup.clear_feeds();
  return lookup;
}

plan::Store toPlan(StoreOp op) { return describeAccess<plan::Store>(op); }

void describeSparse(Operation *op, plan::Exchange &exchange) {
  for (const auto [index, entry] : llvm::enumerate(payloadsOf(op))) {
    const auto payload = dyn_cast<PayloadAttr>(entry);
    if (!payload || payload.getKind() != PayloadKind::GradientRows) continue;
    const StringRef parameter = payload.getVariable();
    plan::Sparse &sparse = *exchange.add_sparse();
    sparse.set_rows(index);
    VarOp var = findVar(op, parameter);
    if (var && var.getTable() && var.getTableAttr().getRemote()) sparse.set_table(parameter.str());
  }
}

}  // namespace fleet::passes
