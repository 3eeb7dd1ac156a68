#include "passes/mesh/gathers.h"

namespace fleet::passes {
namespace {

/// Whether the result of `op` is its operand in another shape or type.
bool isOtherForm(Operation *op) {
  return isa<CastOp>(op) || (op->hasTrait<Rearranges>() && product(shapeOf(op->getOperand(0))) ==
                                                               product(shapeOf(op->getResult(0))));
}

/// The gathers of the forward pass, or of the backward pass.
class Gathers {
 public:
  /// `origins` has the read behind each value that is only another form of a parameter.
  explicit Gathers(const DenseMap<Value, ReadOp> &origins) : origins_(origins) {}

  void addUser(Operation *op) {
    for (const Value value : valuesUsedBy(op)) {
      if (ReadOp read = origins_.lookup(value)) {
        users_.insert(op);
        firstUses_.try_emplace(vars_.find(op, read.getVar()), op, read);
      }
    }
  }

  void emit(int64_t segmentBytes) {
    int64_t bytes = segmentBytes;
    for (auto [var, use] : firstUses_) {
      const bool isOfOtherStage = !segments_.empty() && segments_.back().back()->getAttr(
                                                            kStageAttr) != var->getAttr(kStageAttr);
      const int64_t own = use.second.getType().getNumElements() *
                          llvm::divideCeilSigned(use.second.getType().getElementTypeBitWidth(), 8);
      if (bytes + own > segmentBytes || isOfOtherStage) {
        segments_.emplace_back();
        bytes = 0;
      }
      segments_.back().push_back(var);
      bytes += own;
    }
    size_t next = 0;
    for (Operation *user : users_) {
      Builder b(user);
      b.tags.serves = nullptr;
      for (; next < segments_.size() && firstUses_[segments_[next].front()].first == user; ++next) {
        if (next == 0) begin(b, segments_[0]);
        // A gather is awaited at the first use of a result, which thus precedes the next gather.
        remake(b, firstUses_[segments_[next].front()].second);
        if (next + 1 < segments_.size()) begin(b, segments_[next + 1]);
      }
      user->walk([&](Operation *inner) {
        for (mlir::OpOperand &use : inner->getOpOperands()) {
          if (origins_.contains(use.get())) use.set(remake(b, use.get()));
        }
      });
    }
  }

 private:
  void begin(Builder &b, ArrayRef<VarOp> segment) {
    SmallVector<StringRef> names;
    SmallVector<Value> parts;
    for (VarOp var : segment) {
      names.push_back(var.getName());
      parts.push_back(b.read(var));
    }
    for (auto [name, stacked] : llvm::zip_equal(names, stackShards(b, names, parts).getOutputs()))
      stacked_[name] = stacked;
  }

  Value remake(Builder &b, Value value) {
    if (copies_.contains(value)) return copies_.lookup(value);
    Operation *op = value.getDefiningOp();
    if (auto read = dyn_cast<ReadOp>(op)) {
      copies_.map(value, joinShards(b, stacked_.at(read.getVar()), shapeOf(value)));
    } else {
      remake(b, op->getOperand(0));
      b.tags.applyTo(b.clone(*op, copies_));
    }
    return copies_.lookup(value);
  }

  const DenseMap<Value, ReadOp> &origins_;
  VarIndex vars_;
  llvm::SetVector<Operation *> users_;
  llvm::MapVector<VarOp, std::pair<Operation *, ReadOp>> firstUses_;
  SmallVector<SmallVector<VarOp>> segments_;
  DenseMap<StringRef, Value> stacked_;
  mlir::IRMapping copies_;
};

}  // namespace

Expr joinShards(Builder &b, Value stacked, ArrayRef<Extent> shape) {
  const int64_t padded = typeOf(stacked).getNumElements();
  const int64_t elements = product(shape).constant();
  const Expr flat = b.reshape(stacked, Extent(padded));
  return b.reshape(padded == elements ? flat : b.slice(flat, 0, 0, elements), shape);
}

AllStackOp stackShards(Builder &b, ArrayRef<StringRef> names, ValueRange parts) {
  const int64_t ranks = sizeOfAxis(b.getBlock()->getParentOp(), kShardingAxis);
  SmallVector<Type> types;
  for (const Type type : parts.getTypes()) types.push_back(stackedType(type, ranks));
  return b.make<AllStackOp>(types, kShardingAxis, b.getStrArrayAttr(names), parts);
}

void gatherParameters(Block &main, ArrayRef<ReadOp> reads, int64_t segmentBytes, bool twice) {
  DenseMap<Value, ReadOp> origins;
  for (ReadOp read : reads) origins[read] = read;
  Gathers forward(origins);
  Gathers backward(origins);
  for (Operation &op : main) {
    if (isOtherForm(&op) && origins.contains(op.getOperand(0))) {
      const ReadOp read = origins.lookup(op.getOperand(0));
      origins[op.getResult(0)] = read;
    } else if (!isa<NameOp>(op)) {
      (twice && Tags::of(&op).role == OpRole::Backward ? backward : forward).addUser(&op);
    }
  }
  forward.emit(segmentBytes);
  backward.emit(segmentBytes);
  for (const ReadOp read : reads) eraseWithUsers(read);
}

}  // namespace fleet::passes
