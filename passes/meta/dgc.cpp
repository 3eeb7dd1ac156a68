// Deep gradient compression (Lin et al., 2018).

#include "ir/payload.h"
#include "passes/analysis/gradients.h"
#include "passes/training/update.h"

namespace fleet::passes {

#define GEN_PASS_DEF_DGC
#include "passes/passes.h.inc"

namespace {

using Values = SmallVector<Value>;

constexpr int64_t kFewestElements = 16384;
constexpr double kDefaultSparsity = 0.999;

/// From update `begin` on, this share of the elements is left out.
struct Phase {
  int64_t begin;
  double sparsity;
};

/// Builds one parameter's new value, velocity and unsent residue, for each phase.
class Compressor {
 public:
  Compressor(Builder &b, MomentumOp op, Value residue)
      : b_(b),
        op_(op),
        residue_(residue),
        gradient_(gradientPayload(b.getContext(), b.tags.serves.getValue())),
        trainers_(static_cast<int64_t>(findGroup(op, kTrainers).getSize())) {}

  Values build(const Expr &step, ArrayRef<Phase> phases) {
    if (phases.empty()) return plain();
    const Phase &last = phases.back();
    if (last.begin == 0) return compressed(last.sparsity);
    return b_
        .branch(
            compare(step, Predicate::Lt, static_cast<double>(last.begin)),
            [&] { return build(step, phases.drop_back()); },
            [&] { return compressed(last.sparsity); })
        .getOutputs();
  }

 private:
  Values plain() {
    const Expr sum =
        b_.apply<AllReduceOp>(Reduction::Sum, kTrainers, b_.getArrayAttr(gradient_), op_.getGrad());
    const Value mean = sum / static_cast<double>(trainers_);
    auto copy = cast<MomentumOp>(b_.clone(*op_));
    copy.getGradMutable().set(mean);
    return {copy.getResult(0), copy.getResult(1), residue_};
  }

  Values compressed(double sparsity) {
    const Extents shape = shapeOf(op_.getParam());
    const int64_t elements = product(shape).constant();
    const auto count =
        std::max<int64_t>(1, std::llround(std::floor(elements * (1 - sparsity) + 1e-6)));
    const Expr g = b_(op_.getGrad());
    const Expr velocity = op_.getMomentum() * b_(op_.getVelocity()) + g;
    const Expr direction = op_.getNesterov() ? g + op_.getMomentum() * velocity : velocity;
    const Expr residue = b_.reshape(b_(residue_) + direction, Extent(elements));

    auto largest = b_.make<TopKOp>(residue, count);
    const Values own = {b_.convert(largest.getIndices(), b_.getI32Type()), largest.getValues()};
    const auto stacked = [&](Value part) {
      return tensorType({trainers_, count}, typeOf(part).getElementType());
    };
    const std::string name = gradient_.getName().str();
    auto all = b_.make<AllStackOp>(mlir::TypeRange{stacked(own[0]), stacked(own[1])}, kTrainers,
                                   b_.getStrArrayAttr({name + ".indices", name + ".values"}), own);
    const Extent entries = trainers_ * count;
    const Expr rows = b_.convert(b_.reshape(all.getResult(0), entries), b_.getI64Type());
    const Expr sum = b_.dense(b_.apply<SparseOp>(SparseType::get(typeOf(residue), entries), rows,
                                                 b_.reshape(all.getResult(1), entries)));
    const Expr rate = b_(op_.getRate()) / static_cast<double>(trainers_);
    const Value parameter = b_(op_.getParam()) - rate * b_.reshape(sum, shape);

    const auto clearSent = [&](Value x) -> Value {
      const Value zeros = b_.constant(0, largest.getValues().getType());
      return b_.reshape(
          b_.apply<ScatterOp>(zeros, b_.reshape(x, Extent(elements)), largest.getIndices()), shape);
    };
    return {parameter, clearSent(velocity), clearSent(residue)};
  }

  Builder &b_;
  MomentumOp op_;
  Value residue_;
  PayloadAttr gradient_;
  int64_t trainers_;
};

struct Dgc : impl::DgcBase<Dgc> {
  using DgcBase::DgcBase;

  void runOnOperation() override {
    if (failed(apply())) signalPassFailure();
  }

  FailureOr<SmallVector<Phase>> phases() {
    const auto isShare = [](double share) { return share >= 0 && share < 1; };
    if (rampupBegin < 0 || rampupSteps < 1 || !llvm::all_of(sparsity, isShare)) {
      return mlir::emitError(
          getOperation().getLoc(),
          "dgc needs a rampup_begin_step of 0 or more, a rampup_step of 1 or more, "
          "and each sparsity from 0 up to, but not including, 1");
    }
    if (sparsity.empty()) return SmallVector<Phase>{{rampupBegin, kDefaultSparsity}};
    SmallVector<Phase> all;
    const auto count = static_cast<int64_t>(sparsity.size());
    for (int64_t index = 0; index < count; ++index) {
      all.push_back(
          {rampupBegin + llvm::divideCeilSigned(index * rampupSteps, count), sparsity[index]});
    }
    return all;
  }

  /// Whether an op that serves no one parameter, such as a global norm, uses the gradients.
  static Operation *findJointUse(Block &main) {
    for (Operation &op : main) {
      const auto servesOne = [](Value value) {
        return static_cast<bool>(Tags::of(value.getDefiningOp()).serves);
      };
      if (Tags::of(&op).isUpdate() && !Tags::of(&op).serves &&
          llvm::any_of(op.getOperands(), servesOne))
        return &op;
    }
    return nullptr;
  }

  LogicalResult apply() {
    ModuleOp module = getOperation();
    FuncOp function = mainAt(module, Stage::Replicated, getArgument()).value_or(nullptr);
    if (!function) return failure();
    const FailureOr<SmallVector<Phase>> schedule = phases();
    if (failed(schedule)) return failure();
    Block &main = *function.getBody();
    const auto updates = llvm::to_vector(main.getOps<MomentumOp>());
    if (updates.empty()) {
      return mlir::emitError(function.getLoc(),
                             "dgc cannot be combined with this optimizer: it replaces momentum");
    }
    if (Operation *joint = findJointUse(main)) {
      return mlir::emitError(
          joint->getLoc(),
          "dgc cannot be combined with clipping by global norm: no trainer has the whole gradient");
    }

    Builder b(updates.front());
    b.tags = {.role = OpRole::Optimize};
    const VarOp counter = declareState(b, "@DGC_STEP@", tensorType({}, b.getI64Type()), 0);
    const Expr step = b.read(counter);
    b.write(counter, step + 1.0);
    for (MomentumOp op : updates) {
      if (Tags::of(op).serves && typeOf(op.getParam()).getNumElements() >= kFewestElements) {
        compress(main, op, step, *schedule);
      }
    }
    return success();
  }

  static void compress(Block &main, MomentumOp op, Value step, ArrayRef<Phase> phases) {
    const StringRef parameter = Tags::of(op).serves.getValue();
    const auto isSparse = [](Value gradient) { return isa<SparseType>(gradient.getType()); };
    if (llvm::any_of(gradientsOf(main, parameter), isSparse)) return;
    const auto trainers = static_cast<double>(findGroup(op, kTrainers).getSize());
    useLocalGradients(main, parameter, [&](const Expr &term) { return term * trainers; });
    Builder b(op);
    const VarOp residue = declareState(b, parameter + "_dgc_v_0", op.getParam().getType(), 0);
    const Values results = Compressor(b, op, b.read(residue)).build(b(step), phases);
    b.write(residue, results.back());
    op.replaceAllUsesWith(ArrayRef(results).drop_back());
    op.erase();
  }
};

}  // namespace
}  // namespace fleet::passes
