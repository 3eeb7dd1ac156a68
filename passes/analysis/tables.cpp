#include "passes/analysis/tables.h"

namespace fleet::passes {

llvm::StringSet<> lookedUpIn(Operation *program) {
  const auto looksUp = [](Operation *user) {
    auto gather = dyn_cast<GatherOp>(user);
    return gather && gather.getSparse();
  };
  llvm::StringMap<bool> onlyLookups;
  program->walk([&](ReadOp read) {
    const Tags tags = Tags::of(read);
    if (tags.isUpdate() || tags.role == OpRole::Rpc) return;
    const bool inMain = read->getParentOfType<FuncOp>().getName() == kMain;
    onlyLookups.try_emplace(read.getVar(), true).first->second &=
        inMain && llvm::all_of(read->getUsers(), looksUp);
  });
  llvm::StringSet<> names;
  for (VarOp var : program->getRegion(0).getOps<VarOp>()) {
    if (var.getKind() == VarKind::Parameter && var.getType().getRank() == 2 &&
        onlyLookups.lookup(var.getName())) {
      names.insert(var.getName());
    }
  }
  return names;
}

SmallVector<VarOp> columnsOf(VarOp parameter) {
  SmallVector<VarOp> columns;
  bool byRow = true;
  findFunc(parameter->getParentOp(), kMain).walk([&](WriteOp write) {
    const mlir::FlatSymbolRefAttr serves = Tags::of(write).serves;
    if (!serves || serves.getValue() != parameter.getName() ||
        write.getValue().getType() != parameter.getType()) {
      return;
    }
    columns.push_back(findVar(write, write.getVar()));
    byRow = byRow && write.getValue().getDefiningOp<ScatterOp>();
  });
  return byRow ? columns : SmallVector<VarOp>();
}

void makeRemote(VarOp var, VarOp parameter) {
  double first = 0;
  FuncOp startup = findFunc(var->getParentOp(), kStartup);
  for (WriteOp write : llvm::make_early_inc_range(startup.getOps<WriteOp>())) {
    if (write.getVar() != var.getName()) continue;
    if (auto constant = write.getValue().getDefiningOp<ConstantOp>()) first = constant.getValue();
    write.erase();
  }
  const TableAttr table =
      var.getTable().value_or(TableAttr::filled(var.getContext(), parameter.getName(), first));
  var.setTableAttr(table.with(table.getMaxBytes(), /*remote=*/true));
}

}  // namespace fleet::passes
