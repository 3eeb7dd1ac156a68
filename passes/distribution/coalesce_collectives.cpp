#include "passes/analysis/sums.h"
#include "passes/distribution/collectives.h"

namespace fleet::passes {

#define GEN_PASS_DEF_COALESCECOLLECTIVES
#include "passes/passes.h.inc"

namespace {

bool isMergeable(Operation *op, StringRef group) {
  return isa<AllReduceOp, BroadcastOp>(op) &&
         op->getAttrOfType<mlir::FlatSymbolRefAttr>("group").getValue() == group;
}

/// Replaces collectives of one kind with a single one at `b`.
void merge(Builder &b, ArrayRef<Operation *> ops) {
  SmallVector<Value> inputs;
  SmallVector<Attribute> payloads;
  for (Operation *op : ops) {
    llvm::append_range(inputs, op->getOperands());
    llvm::append_range(payloads, payloadsOf(op));
  }
  Operation *last = ops.back();
  mlir::OperationState state(last->getLoc(), last->getName(), inputs, ValueRange(inputs).getTypes(),
                             last->getAttrs());
  state.attributes.set(kPayloadsAttr, b.getArrayAttr(payloads));
  Operation *merged = b.create(state);
  if (ops.size() > 1) Tags{.role = Tags::of(last).role}.applyTo(merged);

  ValueRange results = merged->getResults();
  for (Operation *op : ops) {
    op->replaceAllUsesWith(results.take_front(op->getNumResults()));
    results = results.drop_front(op->getNumResults());
    op->erase();
  }
}

/// Collectives that have been passed over, and the names of their results.
struct Delayed {
  llvm::SetVector<Operation *> collectives;
  SmallVector<Operation *> names;
  int64_t bytes = 0;

  void add(Operation *op) {
    collectives.insert(op);
    for (const Value input : op->getOperands()) {
      bytes += product(shapeOf(input)).constant() * typeOf(input).getElementTypeBitWidth() / 8;
    }
  }

  bool feeds(Operation *op) const {
    return llvm::any_of(valuesUsedBy(op),
                        [&](Value value) { return collectives.contains(value.getDefiningOp()); });
  }

  void flush(Block &block, Block::iterator position) {
    // The update's collectives stay apart from the others, since gradient merge defers only them.
    using Kind = std::tuple<mlir::OperationName, Attribute, int>;
    llvm::MapVector<Kind, SmallVector<Operation *>> kinds;
    for (Operation *op : collectives)
      kinds[{op->getName(), settingsOf(op), Tags::of(op).isUpdate() ? 1 : 0}].push_back(op);
    for (const auto &[kind, ops] : kinds) {
      Builder b(ops.back());
      b.setInsertionPoint(&block, position);
      merge(b, ops);
    }
    for (Operation *name : names) name->moveBefore(&block, position);
    *this = {};
  }
};

struct CoalesceCollectives : impl::CoalesceCollectivesBase<CoalesceCollectives> {
  using CoalesceCollectivesBase::CoalesceCollectivesBase;

  void runOnOperation() override {
    if (bucketMegabytes < 1) {
      mlir::emitError(getOperation().getLoc(), "fuse_grad_size_in_MB must be 1 or more");
      return signalPassFailure();
    }
    lowerSumsToCollectives(getOperation());
    getOperation().walk([&](Block *block) {
      // Collectives over @stages must be the same in all roles, and so were merged before the
      // split.
      for (const StringRef group :
           {kTrainers, kReplicasAxis, kDataAxis, kShardingAxis, kTensorAxis})
        coalesceCollectives(*block, group, int64_t{bucketMegabytes} << 20);
    });
  }
};

}  // namespace

void coalesceCollectives(Block &block, StringRef group, int64_t bucketBytes) {
  Delayed delayed;
  for (Operation &op : block) {
    if (isa<NameOp>(op) && delayed.feeds(&op)) {
      delayed.names.push_back(&op);
    } else if (isa<YieldOp, TurnOp>(op) || delayed.feeds(&op) || delayed.bytes >= bucketBytes) {
      delayed.flush(block, op.getIterator());
    }
    if (isMergeable(&op, group)) delayed.add(&op);
  }
  delayed.flush(block, block.end());
}

}  // namespace fleet::passes
