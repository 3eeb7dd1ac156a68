#include "ir/payload.h"
#include "passes/passes.h"

namespace fleet::passes {

#define GEN_PASS_DEF_ASSIGNRINGS
#include "passes/passes.h.inc"

namespace {

constexpr int kMostRings = 16;

bool carriesGradient(AllReduceOp op) {
  return op.getRing() == 0 && op.getGroup() == kTrainers &&
         llvm::any_of(op.getPayloads(), isGradient);
}

/// Whether some of the backward pass runs before anything needs a result of `op`.
bool canOverlap(AllReduceOp op) {
  const auto needs = [&](Value value) { return value.getDefiningOp() == op; };
  for (Operation *next = op->getNextNode(); next != nullptr; next = next->getNextNode()) {
    if (isa<NameOp>(next) || next->hasTrait<Communicates>()) continue;
    if (llvm::any_of(valuesUsedBy(next), needs)) return false;
    if (Tags::of(next).role == OpRole::Backward) return true;
  }
  return false;
}

struct AssignRings : impl::AssignRingsBase<AssignRings> {
  using AssignRingsBase::AssignRingsBase;

  void runOnOperation() override {
    if (rings < 1 || rings > kMostRings) {
      mlir::emitError(getOperation().getLoc(), "nccl_comm_num must be from 1 to ") << kMostRings;
      return signalPassFailure();
    }
    for (RoleOp role : getOperation().getOps<RoleOp>()) {
      // Asynchronous trainers sum only among their own devices.
      if (role.getGroup() == kTrainers && !getOperation()->hasAttr(kAsyncAttr)) assign(role);
    }
  }

  void assign(RoleOp role) {
    uint64_t first = 1;
    role.walk([&](OpenRingOp open) { first = std::max(first, open.getRing() + 1); });
    int buckets = 0;
    findFunc(role, kMain).walk([&](AllReduceOp op) {
      if (carriesGradient(op) && (rings > 1 || canOverlap(op)))
        op.setRing(first + buckets++ % rings);
    });
    Builder b(findFunc(role, kStartup).getBody(), role.getLoc(), {.role = OpRole::Rpc});
    for (int ring = 0; ring < std::min<int>(buckets, rings); ++ring) {
      b.make<OpenRingOp>(first + ring, kTrainers, nullptr);
    }
  }
};

}  // namespace
}  // namespace fleet::passes
