#include "passes/passes.h"

namespace fleet::passes {

#define GEN_PASS_DEF_LOWERTABLES
#include "passes/passes.h.inc"

namespace {

/// The column of a table that `value` is read from. Null for any other value.
VarOp columnOf(Value value) {
  auto read = value.getDefiningOp<ReadOp>();
  VarOp var = read ? findVar(read, read.getVar()) : nullptr;
  return var && var.getTable() ? var : nullptr;
}

/// Makes `ids` known before `place`, if that takes moving only a little arithmetic on them.
bool hoist(Value ids, Operation *place) {
  Operation *op = ids.getDefiningOp();
  if (op == nullptr || op->getBlock() != place->getBlock() || op->isBeforeInBlock(place))
    return true;
  if (!isa<ReshapeOp, SliceOp, SelectOp, CompareOp, ConstantOp, CheckIndicesOp>(op) ||
      !llvm::all_of(op->getOperands(), [&](Value operand) { return hoist(operand, place); })) {
    return false;
  }
  op->moveBefore(place);
  return true;
}

/// Lowers the gathers and scatters of one block, each run of them on a table to one op.
class BlockLowering {
 public:
  void run(Block &block) {
    for (Operation &op : llvm::make_early_inc_range(block)) {
      if (auto gather = dyn_cast<GatherOp>(op)) visit(gather);
      if (auto write = dyn_cast<WriteOp>(op)) visit(write);
      if (op.getNumRegions() > 0) finishAll();
    }
    finishAll();
  }

 private:
  struct Run {
    SmallVector<GatherOp> gathers;
    SmallVector<WriteOp> writes;
  };

  static ScatterOp scatterOf(WriteOp write) { return write.getValue().getDefiningOp<ScatterOp>(); }

  void visit(GatherOp gather) {
    VarOp column = columnOf(gather.getTable());
    if (!column) return;
    Run &run = runs_[column.getTableAttr().getOf()];
    const bool joins = !run.gathers.empty() && run.writes.empty() &&
                       run.gathers.front().getSparse() == gather.getSparse() &&
                       hoist(gather.getRows(), run.gathers.front());
    if (!joins) finish(run);
    run.gathers.push_back(gather);
  }

  void visit(WriteOp write) {
    ScatterOp scatter = scatterOf(write);
    VarOp column = scatter ? columnOf(scatter.getTarget()) : nullptr;
    if (!column || column.getName() != write.getVar()) return;
    Run &run = runs_[column.getTableAttr().getOf()];
    if (!run.writes.empty() && scatterOf(run.writes.front()).getRows() != scatter.getRows())
      finish(run);
    run.writes.push_back(write);
  }

  static void finish(Run &run) {
    if (!run.gathers.empty()) lookUp(std::exchange(run.gathers, {}));
    if (!run.writes.empty()) store(std::exchange(run.writes, {}));
  }

  void finishAll() {
    for (auto &[table, run] : runs_) finish(run);
  }

  static void lookUp(SmallVector<GatherOp> gathers) {
    SmallVector<Attribute> columns;
    SmallVector<Value> ids;
    SmallVector<Type> types;
    for (GatherOp gather : gathers) {
      columns.push_back(gather.getTable().getDefiningOp<ReadOp>().getVarAttr());
      ids.push_back(gather.getRows());
      types.push_back(gather.getType());
    }
    Builder b(gathers.front());
    auto lookup =
        b.make<LookupOp>(types, b.getArrayAttr(columns), ids, !gathers.front().getSparse());
    for (auto [gather, rows] : llvm::zip_equal(gathers, lookup.getRows())) {
      gather.replaceAllUsesWith(rows);
      gather.erase();
    }
  }

  static void store(SmallVector<WriteOp> writes) {
    SmallVector<Attribute> columns;
    SmallVector<Value> rows;
    for (WriteOp write : writes) {
      columns.push_back(write.getVarAttr());
      rows.push_back(scatterOf(write).getPart());
    }
    Builder b(writes.back());
    b.make<StoreOp>(b.getArrayAttr(columns), scatterOf(writes.back()).getRows(), rows);
    for (WriteOp write : writes) write.erase();
  }

  llvm::MapVector<StringRef, Run> runs_;
};

/// A table's first column is its parameter.
void makeTables(FuncOp startup) {
  llvm::MapVector<StringRef, SmallVector<Attribute>> tables;
  for (VarOp var : startup->getBlock()->getOps<VarOp>()) {
    if (!var.getTable()) continue;
    SmallVector<Attribute> &columns = tables[var.getTableAttr().getOf()];
    columns.insert(var.getKind() == VarKind::State ? columns.end() : columns.begin(),
                   mlir::FlatSymbolRefAttr::get(var.getSymNameAttr()));
  }
  Builder b(startup.getBody(), startup.getLoc());
  b.setInsertionPointToStart(startup.getBody());
  for (const auto &[name, columns] : tables) b.make<MakeTableOp>(b.getArrayAttr(columns));
}

struct LowerTables : impl::LowerTablesBase<LowerTables> {
  using LowerTablesBase::LowerTablesBase;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    module.walk([&](VarOp var) {
      if (!var.getTable() && llvm::is_contained(tables, var.getName()))
        var.setTableAttr(TableAttr::filled(&getContext(), var.getName(), 0));
    });
    SmallVector<Block *> blocks;
    module.walk([&](Block *block) { blocks.push_back(block); });
    for (Block *block : blocks) BlockLowering().run(*block);
    eraseDeadOps(module);
    VarIndex vars;
    const auto check = [&](Operation *op) -> mlir::WalkResult {
      const StringRef name = accessedVar(op);
      if (name.empty() || !vars.find(op, name).getTable()) return success();
      Operation *user = op->use_empty() ? op : *op->user_begin();
      return user->emitOpError("needs all of @") << name << ", a table that has only some rows";
    };
    if (module.walk(check).wasInterrupted()) return signalPassFailure();
    module.walk([](FuncOp function) {
      if (function.getName() == kStartup) makeTables(function);
    });
  }
};

}  // namespace
}  // namespace fleet::passes
