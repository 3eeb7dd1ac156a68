#include "ir/async_functions.h"
#include "ir/payload.h"
#include "passes/distribution/server.h"
#include "passes/training/update.h"
#include "runtime/plan/names.h"

namespace fleet::passes {

#define GEN_PASS_DEF_DESYNCHRONIZE
#include "passes/passes.h.inc"

namespace {

/// Rewrites one server's update for messages that come from one trainer at a time.
class AsyncServer {
 public:
  explicit AsyncServer(RoleOp role) : role_(role), main_(*findFunc(role, kMain).getBody()) {}

  /// A merged message stands for several steps.
  void countSteps() {
    for (ReadOp read : llvm::to_vector(main_.getOps<ReadOp>())) {
      if (findVar(read, read.getVar()).getPurpose() != Purpose::StepCounter) continue;
      for (Operation *user : read->getUsers()) {
        if (auto next = dyn_cast<AddOp>(user)) next.getRhsMutable().set(feed(plan::kStepsFeed, {}));
      }
    }
  }

  /// Zheng et al., "Asynchronous stochastic gradient descent with delay compensation", 2017.
  void compensateDelay(int64_t trainers) {
    Value sender;
    for (RecvOp recv : llvm::to_vector(main_.getOps<RecvOp>())) {
      for (auto [payload, gradient] : llvm::zip_equal(recv.getPayloads(), recv.getOutputs())) {
        VarOp parameter = isGradient(payload) ? findParameter(cast<PayloadAttr>(payload)) : nullptr;
        if (!parameter || gradient.getType() != parameter.getType() ||
            isRemote(parameter.getWholeName()))
          continue;
        if (!sender) sender = feed(plan::kSenderFeed, Extent(1));
        compensate(gradient, parameter, sender, trainers);
      }
    }
  }

 private:
  /// This server's copy of the parameter, or of the block, whose gradient the payload is.
  VarOp findParameter(PayloadAttr gradient) {
    for (VarOp var : role_.getOps<VarOp>()) {
      if (var.getWholeName() == gradient.getVariable() &&
          var.getBlockNumber() == gradient.getBlock())
        return var;
    }
    return nullptr;
  }

  bool isRemote(StringRef parameter) {
    auto trainer = role_->getParentOfType<ModuleOp>().lookupSymbol<RoleOp>(kTrainerRole);
    VarOp var = findVar(trainer, parameter);
    return !var || var.getTable();
  }

  Value feed(std::string_view name, ArrayRef<Extent> shape) {
    Builder b(&main_.front());
    b.tags = {.role = OpRole::Rpc};
    return b.apply<FeedOp>(tensorType(shape, b.getI64Type()), name);
  }

  static void compensate(Value gradient, VarOp parameter, Value sender, int64_t trainers) {
    const SmallVector<mlir::OpOperand *> uses(llvm::make_pointer_range(gradient.getUses()));
    Builder b(gradient.getDefiningOp());
    b.setInsertionPointAfterValue(gradient);
    Gradient{parameter}.select(b);
    const Type rows = tensorType({trainers, product(shapeOf(gradient))}, b.getF32Type());
    const VarOp backups = declareState(b, parameter.getName() + ".trainer_bak", rows, 0);
    keepBackups(parameter, backups);
    const Expr pulled = b.reshape(b.apply<GatherOp>(b.read(backups), sender), shapeOf(gradient));
    const Expr g = b(gradient);
    const Expr moved = b.read(parameter) - pulled;
    const Expr compensated = g + g * g * moved;
    for (mlir::OpOperand *use : uses) use->set(compensated);
  }

  RoleOp role_;
  Block &main_;
};

struct Desynchronize : impl::DesynchronizeBase<Desynchronize> {
  using DesynchronizeBase::DesynchronizeBase;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto trainer = module.lookupSymbol<RoleOp>(kTrainerRole);
    const auto lacksReply = [](RoleOp role) {
      return role.getGroup() == kServers && !findFunc(role, kReply);
    };
    if (!trainer || !findGroup(module, kServers) ||
        llvm::any_of(module.getOps<RoleOp>(), lacksReply)) {
      mlir::emitError(
          module.getLoc(),
          "expected the result of fleet-split-roles, with servers and an asynchronous mode");
      return signalPassFailure();
    }
    if (static_cast<bool>(findFunc(trainer, kExchange)) != (geoSteps > 0)) {
      mlir::emitError(module.getLoc(),
                      "geo-steps must be positive after a split in the mode geo, and otherwise 0");
      return signalPassFailure();
    }
    GroupOp group = findGroup(module, kTrainers);
    const auto trainers = static_cast<int64_t>(group.getSize() / group.getLockstepSize());
    for (RoleOp role : module.getOps<RoleOp>()) {
      if (role.getGroup() != kServers) continue;
      AsyncServer server(role);
      server.countSteps();
      if (dcAsgd) server.compensateDelay(trainers);
    }
    eraseDeadOps(module);

    mlir::Builder b(&getContext());
    const auto entry = [&](StringRef key, int64_t value) {
      return b.getNamedAttr(key, b.getI64IntegerAttr(value));
    };
    module->setAttr(
        kAsyncAttr,
        b.getDictionaryAttr({entry("geo_steps", geoSteps), entry("max_staleness", maxStaleness),
                             entry("queue", queue), entry("merge", merge),
                             entry("waits", waits || dcAsgd || geoSteps > 0 ? 1 : 0)}));
  }
};

}  // namespace
}  // namespace fleet::passes
