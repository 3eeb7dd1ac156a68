#include "ir/sources.h"
#include "llvm/ADT/StringSet.h"
#include "mlir/IR/Iterators.h"
#include "passes/analysis/optimizers.h"
#include "passes/analysis/sums.h"
#include "passes/training/parameter_marks.h"

namespace fleet::passes {

#define GEN_PASS_DEF_PRUNE
#include "passes/passes.h.inc"

namespace {

/// Makes the trainers' program the module's own, and drops the other roles.
void dissolveRoles(ModuleOp module) {
  for (Operation &op : llvm::make_early_inc_range(*module.getBody())) {
    auto role = dyn_cast<RoleOp>(op);
    if (role && role.getGroup() == kTrainers && !findFunc(module, kMain)) {
      module.getBody()->getOperations().splice(op.getIterator(), role.getBody()->getOperations());
    }
    if (isa<RoleOp, GroupOp>(op)) op.erase();
  }
}

bool isCount(WriteOp write) {
  Operation *var = mlir::SymbolTable::lookupNearestSymbolFrom(write, write.getVarAttr());
  return var != nullptr && var->hasAttr(kCountsAttr);
}

/// Erases the writes that a test has kept, except to counts from which a named value is computed.
void dropUnusedCounts(ModuleOp module) {
  SmallVector<Value> named;
  module.walk([&](NameOp name) { named.push_back(name.getValue()); });
  llvm::StringSet<> read;
  for (const Value source : sourcesOf(named)) {
    if (auto variable = source.getDefiningOp<ReadOp>()) read.insert(variable.getVar());
  }
  module.walk([&](WriteOp write) {
    if (!read.contains(write.getVar())) write.erase();
  });
}

void keepForward(ModuleOp module) {
  dissolveRoles(module);
  dropCustomGradients(module);
  for (FuncOp function : llvm::make_early_inc_range(module.getOps<FuncOp>())) {
    if (function.getName() != kStartup && function.getName() != kMain) function.erase();
  }
  if (FuncOp startup = findFunc(module, kStartup)) startup.getBody()->clear();
  module.walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>([](Operation *op) {
    if (!op->getParentOfType<FuncOp>()) return;
    if (isa<SumTermsOp, AllReduceOp, AllGatherOp>(op) &&
        llvm::none_of(op->getResultTypes(), llvm::IsaPred<SparseType>))
      bypass(op);
    if (auto layer = dyn_cast<HasTestMode>(op)) layer.setIsTest(true);
    if (auto write = dyn_cast<WriteOp>(op); write && isCount(write)) return;
    const bool isTraining = Tags::of(op).role != OpRole::Forward || op->hasTrait<Communicates>() ||
                            isa<WriteOp, MinimizeOp, GradOp>(op);
    if (isTraining && op->use_empty() && !isa<YieldOp>(op)) op->erase();
  });
}

void eraseUnreadVars(ModuleOp module) {
  llvm::StringSet<> read;
  module.walk([&](ReadOp op) { read.insert(op.getVar()); });
  for (VarOp var : llvm::make_early_inc_range(module.getOps<VarOp>())) {
    if (!read.contains(var.getName())) var.erase();
  }
}

struct Prune : impl::PruneBase<Prune> {
  using PruneBase::PruneBase;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (test) keepForward(module);

    bool awaitsTraining = false;
    module.walk([&](MinimizeOp) { awaitsTraining = true; });
    llvm::StringSet<> found;
    module.walk([&](NameOp name) {
      const bool wanted = llvm::is_contained(fetch, name.getLabel()) &&
                          isa<FuncOp>(name->getParentOp()) &&
                          isa<RankedTensorType>(name.getValue().getType());
      if (wanted) found.insert(name.getLabel());
      const bool guidesGradient = awaitsTraining && (name.getStopGradient() ||
                                                     name.getClipError() || isUsedByMinimize(name));
      if (!wanted && !keepNames && !guidesGradient) name.erase();
    });
    for (const std::string &name : fetch) {
      if (found.contains(name)) continue;
      bool isVariable = false;
      module.walk([&](VarOp var) { isVariable |= var.getName() == name; });
      if (isVariable) {
        mlir::emitError(module.getLoc()) << "cannot fetch '" << name << "': find it in the scope";
        return signalPassFailure();
      }
      mlir::emitError(module.getLoc()) << "cannot fetch '" << name << "': the program computes no "
                                       << "tensor of that name outside a conditional";
      return signalPassFailure();
    }

    if (test) dropUnusedCounts(module);
    eraseDeadOps(module);
    module.walk([&](FeedOp feed) {
      if (!keepFeeds && feed.use_empty()) feed.erase();
    });
    if (test) eraseUnreadVars(module);
  }
};

}  // namespace
}  // namespace fleet::passes
