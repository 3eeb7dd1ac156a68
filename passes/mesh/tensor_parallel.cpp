#include "passes/analysis/gradients.h"
#include "passes/mesh/factors.h"

namespace fleet::passes {

#define GEN_PASS_DEF_TENSORPARALLEL
#include "passes/passes.h.inc"

namespace {

/// An embedding that is only looked up costs an all-reduce, which a smaller one does not repay.
constexpr int64_t kSmallestCutTable = 1 << 20;
/// The score of a class that is only padding.
constexpr double kNoScore = -1e30;

/// How a value is cut.
struct Part {
  unsigned dim = 0;
  int64_t extent = 0;  ///< Of the factor. Zero if the value is whole.
  int64_t chunk = 0;

  explicit operator bool() const { return extent > 0; }
};

/// Changes each op to work on this trainer's parts of its values.
class PartRewriter {
 public:
  explicit PartRewriter(int64_t ranks) : ranks_(ranks) {}

  /// Returns false, and does nothing, if a value would be cut along two dimensions.
  bool add(const Factor &factor) {
    DenseSet<Value> seen;
    for (const auto &[value, dim] : factor.members) {
      if (parts_.contains(value) || !seen.insert(value).second) return false;
    }
    const int64_t chunk = llvm::divideCeilSigned(factor.extent / factor.unit, ranks_) * factor.unit;
    for (const auto &[value, dim] : factor.members) parts_[value] = {dim, factor.extent, chunk};
    return true;
  }

  void run(Block &main, const DenseSet<Operation *> &needed) {
    SmallVector<Value> cut;
    for (Operation &op : main) {
      llvm::copy_if(op.getResults(), std::back_inserter(cut),
                    [&](Value result) { return parts_.contains(result); });
    }
    // What is only there to be fetched goes, if it would need a whole value.
    const auto isSpare = [&](Operation *user) {
      return !isa<NameOp>(user) && !needed.contains(main.findAncestorOpInBlock(*user));
    };
    for (const Value value : cut) {
      while (llvm::any_of(value.getUsers(), isSpare))
        eraseWithUsers(main.findAncestorOpInBlock(**llvm::find_if(value.getUsers(), isSpare)));
    }
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(main))) rewrite(op);
  }

 private:
  void rewrite(Operation *op) {
    Builder b(op);
    if (auto name = dyn_cast<NameOp>(op); name && parts_.contains(name.getValue())) {
      name.setPartOfAttr(name.getLabelAttr());
      name.setLabel((name.getLabel() + "@PART").str());
    }
    if (op->getNumResults() == 0) return;
    const Part first = op->getNumOperands() > 0 ? parts_.lookup(op->getOperand(0)) : Part();
    if (first && isa<SoftmaxOp, SoftmaxCrossEntropyOp, InTopKOp>(op)) {
      const Value result = overClasses(b, op, first);
      if (isa<SoftmaxOp>(op)) parts_[result] = first;
      op->getResult(0).replaceAllUsesWith(result);
    } else if (first && isa<GatherOp>(op)) {
      const Expr row = b(op->getOperand(1)) - firstPosition(b, first);
      const Expr below = compare(row, Predicate::Lt, static_cast<double>(first.chunk));
      op->setOperand(1, b.select(below, maximum(row, -1.0), -1.0));
      combineResult(b, op);
    } else if (first && isa<MatmulOp>(op)) {
      op->setOperand(0, masked(b, op->getOperand(0), first, 0));
      combineResult(b, op);
    } else if (const Part part = parts_.lookup(op->getResult(0))) {
      narrow(b, op, part);
    }
  }

  void narrow(Builder &b, Operation *op, const Part &part) {
    const auto shortened = [&](int64_t size) { return size / part.extent * part.chunk; };
    Value result = op->getResult(0);
    const ArrayRef<int64_t> whole = typeOf(result).getShape();
    Extents shape = shapeOf(result);
    shape[part.dim] = shortened(whole[part.dim]);
    result.setType(tensorType(shape, typeOf(result).getElementType()));
    for (mlir::OpOperand &operand : op->getOpOperands()) operand.set(fannedOut(b, operand.get()));

    if (auto read = dyn_cast<ReadOp>(op); read && cutVariables_.insert(read.getVar()).second) {
      const auto count = [](ArrayRef<int64_t> sizes) {
        return mlir::ShapedType::getNumElements(sizes);
      };
      const auto cut = CutAttr::get(b.getContext(), kTensorAxis,
                                    count(whole.take_front(part.dim + 1)) / part.extent,
                                    part.extent, count(whole.drop_front(part.dim + 1)), part.chunk);
      cutVariable(findVar(op, read.getVar()), cut, shape);
    } else if (auto slice = dyn_cast<SliceOp>(op); slice && slice.getDim() == part.dim) {
      slice.setBegin(shortened(slice.getBeginAttr().getInt()));
      slice.setEnd(shortened(slice.getEndAttr().getInt()));
    } else if (auto attention = dyn_cast<AttentionOp>(op)) {
      const int64_t heads = attention.getHeadsAttr().getInt();
      op->setAttr(kHeadsAttr, b.getDenseI64ArrayAttr({heads, ranks_}));
      attention.setHeads(heads * part.chunk / part.extent);
      std::ignore = reinferTypes(op);
    }
  }

  /// `value` as an operand of an op on parts.
  Value fannedOut(Builder &b, Value value) {
    if (parts_.contains(value) || !typeOf(value).getElementType().isF32() ||
        value.getDefiningOp<ConstantOp>())
      return value;
    // The products that share an input each reshape it, but can share the sum of its gradient.
    if (auto reshape = value.getDefiningOp<ReshapeOp>(); reshape && !findName(value))
      return b.apply<ReshapeOp>(value.getType(), fannedOut(b, reshape.getInput()));
    Value &copy = fannedOut_[value];
    if (!copy) copy = b.apply<FanOutOp>(value);
    return copy;
  }

  static void combineResult(Builder &b, Operation *op) {
    b.setInsertionPointAfter(op);
    auto total = b.make<CombineOp>(Reduction::Sum, op->getResult(0));
    op->getResult(0).replaceAllUsesExcept(total, total);
  }

  static Expr firstPosition(Builder &b, const Part &part) {
    return coordinateOn(b, kTensorAxis) * static_cast<double>(part.chunk);
  }

  /// `x` with `filler` in its padding.
  Expr masked(Builder &b, Value x, const Part &part, double filler) const {
    if (part.chunk * ranks_ == part.extent) return b(x);
    const Expr position = b.iota(shapeOf(x), part.dim) + firstPosition(b, part);
    return b.select(compare(position, Predicate::Lt, static_cast<double>(part.extent)), b(x),
                    filler);
  }

  /// The result of an op along the classes, of which each trainer has some.
  Value overClasses(Builder &b, Operation *op, const Part &part) const {
    const Expr x = masked(b, op->getOperand(0), part, kNoScore);
    const Extents shape = x.shape();
    const int64_t last = part.dim;
    const auto overAll = [&](Reduction kind, Value terms) {
      return b.apply<CombineOp>(kind, b.reduce(kind, terms, last));
    };
    const Expr shifted = x - b.spread(overAll(Reduction::Max, x), shape, last);
    const Expr powers = b.exp(shifted);
    const Expr total = overAll(Reduction::Sum, powers);
    if (isa<SoftmaxOp>(op)) return powers / b.spread(b.apply<FanOutOp>(total), shape, last);

    const Value label = op->getOperand(1);
    const Expr own = b(label) - firstPosition(b, part);
    const auto pick = [&](const Expr &values) {
      return overAll(Reduction::Sum, b.select(b.oneHot(own, shape), values, 0.0));
    };
    Expr result = b.log(total) - pick(shifted);
    if (auto ranking = dyn_cast<InTopKOp>(op)) {
      const Expr score = b.spread(pick(x), shape, last);
      const Expr earlier = compare(b.iota(shape, last), Predicate::Lt, b.perClass(own, shape));
      const Expr loses =
          b.select(earlier, compare(x, Predicate::Lt, score), compare(x, Predicate::Le, score));
      const Expr ahead = overAll(Reduction::Sum, b.select(loses, 0.0, 1.0));
      result =
          b.select(compare(ahead, Predicate::Lt, static_cast<double>(ranking.getK())), 1.0, 0.0);
    }
    const Expr isLabelled = compare(b.reshape(label, result.shape()), Predicate::Ge, 0.0);
    return b.reshape(b.select(isLabelled, result, 0.0), shapeOf(label));
  }

  int64_t ranks_;
  DenseMap<Value, Part> parts_;
  DenseMap<Value, Value> fannedOut_;
  DenseSet<StringRef> cutVariables_;
};

struct TensorParallel : impl::TensorParallelBase<TensorParallel> {
  using TensorParallelBase::TensorParallelBase;

  void runOnOperation() override {
    if (failed(divide())) signalPassFailure();
  }

  LogicalResult divide() {
    const auto found = meshAndMainAt(getOperation(), Stage::Forward, getArgument());
    if (failed(found)) return failure();
    auto [mesh, main] = *found;
    if (mesh.tensor == 1) return success();
    const DenseSet<Operation *> needed = findNeeded(*main.getBody());
    std::vector<Factor> factors = findFactors(*main.getBody(), needed);
    llvm::stable_sort(factors, [](const Factor &one, const Factor &other) {
      return one.elements() > other.elements();
    });

    PartRewriter rewriter(mesh.tensor);
    llvm::SetVector<StringRef> cut;
    for (const Factor &factor : factors) {
      if (factor.obstacle != nullptr || factor.extent < 2 * factor.unit || !isWanted(factor) ||
          !rewriter.add(factor))
        continue;
      for (VarOp var : factor.variables) cut.insert(var.getName());
    }
    for (const std::string &name : parameters) {
      if (!cut.contains(name)) return refuse(main, name, factors);
    }
    if (cut.empty()) {
      return mlir::emitError(main.getLoc(),
                             "tensor_parallel finds no product or embedding to divide; sharding "
                             "divides any parameter");
    }
    rewriter.run(*main.getBody(), needed);
    eraseDeadOps(getOperation());
    return success();
  }

  [[nodiscard]] bool isWanted(const Factor &factor) const {
    if (parameters.empty()) return factor.isMultiplied || factor.elements() >= kSmallestCutTable;
    return llvm::any_of(factor.variables,
                        [&](VarOp var) { return llvm::is_contained(parameters, var.getName()); });
  }

  static LogicalResult refuse(FuncOp main, StringRef name, ArrayRef<Factor> factors) {
    VarOp var = findVar(main, name);
    auto error = mlir::emitError(var ? var.getLoc() : main.getLoc())
                 << "tensor_parallel cannot divide '" << name << "'"
                 << (var ? "" : ", which is not a variable");
    for (const Factor &factor : factors) {
      if (factor.obstacle == nullptr || !factor.variables.contains(var)) continue;
      error.attachNote(factor.obstacle->getLoc())
          << "'" << factor.obstacle->getName() << "' needs all " << factor.extent
          << " positions of one of its dimensions";
    }
    return error;
  }
};

}  // namespace
}  // namespace fleet::passes
