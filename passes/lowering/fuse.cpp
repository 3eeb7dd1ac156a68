#include <deque>

#include "passes/lowering/op_kinds.h"

namespace fleet::passes {

#define GEN_PASS_DEF_FUSE
#include "passes/passes.h.inc"

namespace {

/// How many cheap ops in a row may be computed again rather than stored.
constexpr int kMaxRecomputedDepth = 6;

/// The most values that a kernel reads to compute one that it broadcasts.
constexpr size_t kMaxBroadcastInputs = 8;

enum class Access : std::uint8_t {
  Aligned,   ///< Each iteration of the user's loops reads the element at its own index.
  Remapped,  ///< An iteration reads some other element.
  Memory,    ///< The user needs the value in a buffer.
};

Access accessOf(mlir::OpOperand &use) {
  Operation *user = use.getOwner();
  const unsigned number = use.getOperandNumber();
  const bool widens = use.get().getDefiningOp<CastOp>() && isFree(use.get().getDefiningOp());
  if (!isGenerated(user) || user->getBlock() != use.get().getParentBlock() ||
      (isPooling(user) && !widens) || (isa<GatherOp>(user) && number == 0) ||
      (isStore(user) && number == 1)) {
    return Access::Memory;
  }
  const bool aligned = user->hasTrait<Pointwise>()
                           ? shapeOf(use.get()) == loopsOf(user)
                           : number == 0 && (isa<ReduceOp>(user) || isStore(user));
  return aligned ? Access::Aligned : Access::Remapped;
}

/// Ops that will form one kernel, which takes the place of the last.
struct Group {
  Extents loops;
  mlir::DenseI64ArrayAttr reduced;
  SmallVector<Operation *> ops;
  /// Nothing outside has used a result yet, so the kernel can still move down to a later op.
  bool open = true;
};

class BlockFusion {
 public:
  BlockFusion(Block &block, bool enabled, bool gpu) : block_(block), enabled_(enabled), gpu_(gpu) {}

  void run() {
    if (enabled_ && gpu_) findBroadcasts();
    for (Operation &op : llvm::make_early_inc_range(block_)) {
      if (isFree(&op) || broadcast_.contains(&op)) separateStoredCopy(&op);
    }
    for (Operation &op : block_) {
      if (shouldRecompute(&op)) continue;
      if (isGenerated(&op)) {
        place(&op);
        continue;
      }
      for (const Value value : valuesUsedBy(&op)) {
        stored_.insert(value);
        if (Group *group = groupOf_.lookup(value.getDefiningOp())) group->open = false;
      }
    }
    outlineGroups();
  }

 private:
  /// What a kernel that computes an op reads: each value, and whether all its accesses are aligned.
  using Inputs = llvm::MapVector<Value, bool>;

  /// Finds the arithmetic on scalars and vectors whose results are spread over larger tensors.
  void findBroadcasts() {
    for (Operation &op : llvm::reverse(block_)) {
      if (!op.hasTrait<IsCheap>() && !isa<DivOp, SqrtOp>(op)) continue;
      const size_t rank = loopsOf(&op).size();
      const auto spreads = [&](Operation *user) {
        return isa<ExpandOp>(user) || broadcast_.contains(user) ||
               (user->hasTrait<Pointwise>() && loopsOf(user).size() > rank);
      };
      if (rank <= 1 && llvm::any_of(op.getUsers(), spreads)) broadcast_.insert(&op);
    }
  }

  /// Lets kernels compute a free op for themselves even if something else needs it in memory.
  static void separateStoredCopy(Operation *op) {
    const auto needsMemory = [](mlir::OpOperand &use) { return accessOf(use) == Access::Memory; };
    if (llvm::none_of(op->getUses(), needsMemory) || llvm::all_of(op->getUses(), needsMemory))
      return;
    op->getResult(0).replaceUsesWithIf(Builder(op).clone(*op)->getResult(0), needsMemory);
  }

  void addInputs(Operation *op, bool aligned, Inputs &inputs) const {
    for (mlir::OpOperand &operand : op->getOpOperands()) {
      const bool stillAligned = aligned && accessOf(operand) == Access::Aligned;
      if (Operation *producer = operand.get().getDefiningOp(); recomputed_.contains(producer)) {
        addInputs(producer, stillAligned, inputs);
      } else {
        inputs.try_emplace(operand.get(), true).first->second &= stillAligned;
      }
    }
  }

  Inputs inputsOf(Operation *op) const {
    Inputs inputs;
    addInputs(op, true, inputs);
    return inputs;
  }

  /// Decides whether each user computes `op` for itself. That must not make it read more.
  bool shouldRecompute(Operation *op) {
    int depth = 0;
    for (const Value operand : op->getOperands()) {
      // What is broadcast costs little for each element, however long its chain.
      Operation *producer = operand.getDefiningOp();
      if (broadcast_.contains(producer) && !broadcast_.contains(op)) continue;
      depth = std::max(depth, recomputed_.lookup(producer) + 1);
    }
    const auto allUses = [&](Access worst) {
      return llvm::all_of(op->getUses(), [&](auto &use) { return accessOf(use) <= worst; });
    };
    const auto isLarge = [&](const auto &input) {
      return product(shapeOf(input.first)) == product(loopsOf(op));
    };
    if (broadcast_.contains(op) && allUses(Access::Remapped) &&
        inputsOf(op).size() <= kMaxBroadcastInputs && depth <= 2 * kMaxRecomputedDepth) {
      recomputed_[op] = depth;
      return true;
    }
    const bool recompute =
        isFree(op) ? allUses(Access::Remapped)
                   : enabled_ && op->hasTrait<IsCheap>() && depth <= kMaxRecomputedDepth &&
                         allUses(Access::Aligned) && llvm::count_if(inputsOf(op), isLarge) <= 1;
    if (recompute) recomputed_[op] = depth;
    return recompute;
  }

  void place(Operation *op) {
    Group &group =
        groups_.emplace_back(Group{.loops = loopsOf(op), .open = enabled_ && !isStore(op)});
    if (auto reduce = dyn_cast<ReduceOp>(op)) group.reduced = reduce.getDimsAttr();

    const Inputs inputs = inputsOf(op);
    for (const auto &[input, aligned] : inputs) {
      Group *producer = groupOf_.lookup(input.getDefiningOp());
      if (producer && (!aligned || input.getDefiningOp<ReduceOp>())) producer->open = false;
    }
    for (const auto &[input, aligned] : inputs) {
      Group *producer = groupOf_.lookup(input.getDefiningOp());
      if (producer && producer != &group && !absorb(group, *producer)) producer->open = false;
    }
    for (const auto &[input, aligned] : inputs) {
      if (!aligned || group.loops.empty()) continue;
      Group *sibling = groupOf_.lookup(std::exchange(lastReader_[input], op));
      if (sibling && sibling != &group) absorb(group, *sibling);
    }
    group.ops.push_back(op);
    groupOf_[op] = &group;
  }

  bool absorb(Group &group, Group &other) {
    if (!group.open || !other.open || group.loops != other.loops ||
        (group.reduced && other.reduced && group.reduced != other.reduced)) {
      return false;
    }
    if (other.reduced) group.reduced = other.reduced;
    for (Operation *op : other.ops) groupOf_[op] = &group;
    llvm::append_range(group.ops, std::exchange(other.ops, {}));
    return true;
  }

  void copyInto(Builder &b, Operation *op, mlir::IRMapping &copies) const {
    for (const Value operand : op->getOperands()) {
      Operation *producer = operand.getDefiningOp();
      if (recomputed_.contains(producer) && !copies.contains(operand))
        copyInto(b, producer, copies);
    }
    b.clone(*op, copies);
  }

  void outlineGroups() {
    for (Group &group : groups_) {
      llvm::sort(group.ops,
                 [](Operation *lhs, Operation *rhs) { return lhs->isBeforeInBlock(rhs); });
      for (Operation *op : group.ops) {
        for (const auto &[input, aligned] : inputsOf(op)) {
          if (groupOf_.lookup(input.getDefiningOp()) != &group) stored_.insert(input);
        }
      }
    }
    SmallVector<std::pair<Value, Value>> replacements;
    for (const Group &group : groups_) {
      SmallVector<Value> outputs;
      for (Operation *op : group.ops) {
        llvm::copy_if(op->getResults(), std::back_inserter(outputs),
                      [&](Value result) { return stored_.contains(result); });
      }
      if (outputs.empty()) continue;
      Builder b(group.ops.back());
      auto kernel = b.make<KernelOp>(ValueRange(outputs).getTypes());
      b.createBlock(&kernel.getRegion());
      mlir::IRMapping copies;
      for (Operation *op : group.ops) copyInto(b, op, copies);
      b.make<YieldOp>(
          llvm::map_to_vector(outputs, [&](Value value) { return copies.lookup(value); }));
      for (auto [value, result] : llvm::zip_equal(outputs, kernel.getOutputs())) {
        replacements.emplace_back(value, result);
      }
    }
    for (auto [original, result] : replacements) original.replaceAllUsesWith(result);
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block_))) {
      if (isGenerated(&op)) op.erase();
    }
  }

  Block &block_;
  bool enabled_, gpu_;
  DenseSet<Operation *> broadcast_;
  std::deque<Group> groups_;
  DenseMap<Operation *, Group *> groupOf_;
  DenseMap<Operation *, int> recomputed_;  ///< With the length of the chain that each op ends.
  DenseMap<Value, Operation *> lastReader_;
  DenseSet<Value> stored_;
};

/// What a kernel can make up or repeat for itself need not reach it through memory.
void copyMadeUpOperands(Operation *user) {
  for (mlir::OpOperand &operand : user->getOpOperands()) {
    Operation *op = operand.get().getDefiningOp();
    if (!llvm::isa_and_present<ConstantOp, ExtentOp, IotaOp, ExpandOp>(op) ||
        op->getBlock() == user->getBlock() || !isGenerated(user)) {
      continue;
    }
    Operation *copy = Builder(user).clone(*op);
    operand.set(copy->getResult(0));
    copyMadeUpOperands(copy);
  }
}

struct Fuse : impl::FuseBase<Fuse> {
  using FuseBase::FuseBase;

  void runOnOperation() override {
    getOperation().walk([](Operation *loop) {
      if (!isa<ScanOp, WhileOp, MicroBatchesOp>(loop)) return;
      for (Operation &op : loop->getRegion(0).front()) copyMadeUpOperands(&op);
    });
    getOperation().walk([](FuncOp function) { eraseDeadOps(function); });
    SmallVector<Block *> blocks;
    getOperation().walk([&](Block *block) {
      if (isa<FuncOp, IfOp, ScanOp, WhileOp, MicroBatchesOp>(block->getParentOp()))
        blocks.push_back(block);
    });
    for (Block *block : blocks) BlockFusion(*block, enabled, gpu).run();
  }
};

}  // namespace
}  // namespace fleet::passes
