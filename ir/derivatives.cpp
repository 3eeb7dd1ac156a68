// The reverse-mode derivative of each op. A rule need not ask whether an operand wants its
// gradient: what nobody uses is erased afterwards.

#include <numbers>

#include "ir/gelu.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace fleet::ir {
namespace {

/// Gives the gradient to `lhs` where `chooseLhs` holds, and to `rhs` elsewhere.
void route(Pullback &p, Value result, Value chooseLhs, Value lhs, Value rhs) {
  p.add(lhs, p.b.select(chooseLhs, p.of(result), 0.0));
  p.add(rhs, p.b.select(chooseLhs, 0.0, p.of(result)));
}

/// Zero where `x` is, and `slope` elsewhere. An infinite slope would turn every weight into NaN.
Expr flatAtZero(const Expr &x, const Expr &slope) {
  return x.builder().select(compare(x, Predicate::Eq, 0.0), 0.0, slope);
}

/// Each sample's sum over the classes, repeated for every class.
Expr sumOverClasses(const Expr &x) {
  const int64_t last = typeOf(x).getRank() - 1;
  return x.builder().spread(x.builder().sum(x, last), x.shape(), last);
}

}  // namespace

//===-- Pointwise ---------------------------------------------------------------------------===//

void AddOp::differentiate(Pullback &p) {
  p.add(getLhs(), p.of(*this));
  p.add(getRhs(), p.of(*this));
}

void SubOp::differentiate(Pullback &p) {
  p.add(getLhs(), p.of(*this));
  p.add(getRhs(), -p.of(*this));
}

void MulOp::differentiate(Pullback &p) {
  p.add(getLhs(), p.of(*this) * p.b(getRhs()));
  p.add(getRhs(), p.of(*this) * p.b(getLhs()));
}

void DivOp::differentiate(Pullback &p) {
  const Expr quotient = p.of(*this) / p.b(getRhs());
  p.add(getLhs(), quotient);
  p.add(getRhs(), -(quotient * p.b(*this)));
}

void PowOp::differentiate(Pullback &p) {
  // x⁰ and 0ʸ are flat, where the formulas would give 0 × ∞.
  const auto oneForZero = [&](Value x) {
    return p.b.select(compare(p.b(x), Predicate::Eq, 0.0), 1.0, p.b(x));
  };
  const Expr lowered = power(p.b(getLhs()), oneForZero(getRhs()) - 1.0);
  const Expr slope = p.b(getRhs()) * lowered;
  // Every root counts as flat at 0, as the square root does.
  const Expr isRoot = compare(p.b(getRhs()), Predicate::Lt, 1.0);
  p.add(getLhs(), p.of(*this) * p.b.select(isRoot, flatAtZero(p.b(getLhs()), slope), slope));
  p.add(getRhs(), p.of(*this) * p.b(*this) * p.b.log(oneForZero(getLhs())));
}

// In a tie `rhs` gets the gradient, as in Paddle, so a clipped value has none at its bounds.
void MaxOp::differentiate(Pullback &p) {
  route(p, *this, compare(p.b(getLhs()), Predicate::Gt, p.b(getRhs())), getLhs(), getRhs());
}

void MinOp::differentiate(Pullback &p) {
  route(p, *this, compare(p.b(getLhs()), Predicate::Lt, p.b(getRhs())), getLhs(), getRhs());
}

void SelectOp::differentiate(Pullback &p) { route(p, *this, getCondition(), getLhs(), getRhs()); }

void ExpOp::differentiate(Pullback &p) { p.add(getInput(), p.of(*this) * p.b(*this)); }

void LogOp::differentiate(Pullback &p) { p.add(getInput(), p.of(*this) / p.b(getInput())); }

// Being flat at 0 gives the norm of a zero vector its subgradient, 0.
void SqrtOp::differentiate(Pullback &p) {
  p.add(getInput(), p.of(*this) * flatAtZero(p.b(*this), 0.5 / p.b(*this)));
}

void TanhOp::differentiate(Pullback &p) {
  p.add(getInput(), p.of(*this) * (1.0 - p.b(*this) * p.b(*this)));
}

void ErfOp::differentiate(Pullback &p) {
  const Expr x = p.b(getInput());
  p.add(x, p.of(*this) * (2 * std::numbers::inv_sqrtpi * p.b.exp(-(x * x))));
}

void GeluOp::differentiate(Pullback &p) {
  const Expr dy = p.of(*this);
  // From a copy, so that the forward pass does not store its terms for this.
  auto again = p.b.make<GeluOp>(p.b.apply<RecallOp>(getInput()), getApproximate());
  const Gaussian normal(p.b, again);
  p.add(getInput(), dy * (p.b(normal.below) + p.b(again.getInput()) * p.b(normal.density)));
}

void CosOp::differentiate(Pullback &p) {
  p.add(getInput(), p.of(*this) * p.b.apply<CosOp>(p.b(getInput()) + std::numbers::pi / 2));
}

void ReluOp::differentiate(Pullback &p) {
  p.add(getInput(), p.b.select(compare(p.b(*this), Predicate::Gt, 0.0), p.of(*this), 0.0));
}

void SigmoidOp::differentiate(Pullback &p) {
  p.add(getInput(), p.of(*this) * p.b(*this) * (1.0 - p.b(*this)));
}

// Gradients flow between floats only, and a cast between those changes nothing.
void CastOp::differentiate(Pullback &p) { p.add(getInput(), p.of(*this)); }

// These are flat wherever they have a derivative.
void FloorOp::differentiate(Pullback & /*p*/) {}
void SignOp::differentiate(Pullback & /*p*/) {}
void InTopKOp::differentiate(Pullback & /*p*/) {}

//===-- Tensors -----------------------------------------------------------------------------===//

void ExpandOp::differentiate(Pullback &p) {
  p.add(getInput(), p.b.sum(p.of(*this), otherDims(getDims(), getType().getRank())));
}

void ReshapeOp::differentiate(Pullback &p) {
  p.add(getInput(), p.b.reshape(p.of(*this), shapeOf(getInput())));
}

void TransposeOp::differentiate(Pullback &p) {
  p.add(getInput(), p.b.transpose(p.of(*this), mlir::invertPermutationVector(getOrder())));
}

void SliceOp::differentiate(Pullback &p) {
  const Value zeros = p.b.constant(0, getInput().getType());
  p.add(getInput(), p.b.apply<InsertOp>(p.of(*this), zeros, getDim(), std::to_string(getBegin())));
}

void ConcatOp::differentiate(Pullback &p) {
  if (getType().isDynamicDim(getDim())) {
    emitOpError("has no derivative along the batch");
    return p.refuse();
  }
  uint64_t begin = 0;
  for (const Value input : getInputs()) {
    const uint64_t end = begin + typeOf(input).getDimSize(getDim());
    p.add(input, p.b.apply<SliceOp>(p.of(*this), getDim(), begin, end));
    begin = end;
  }
}

void ReduceOp::differentiate(Pullback &p) {
  const auto spread = [&](Value x) { return p.b.spread(x, shapeOf(getInput()), getDims()); };
  if (getKind() == Reduction::Sum) return p.add(getInput(), spread(p.of(*this)));
  // Equal maxima share the gradient.
  const Expr isMax = compare(p.b(getInput()), Predicate::Eq, spread(*this));
  const Expr ties = p.b.sum(p.b.select(isMax, 1.0, 0.0), getDims());
  p.add(getInput(), p.b.select(isMax, spread(p.of(*this) / ties), 0.0));
}

void MatmulOp::differentiate(Pullback &p) {
  const Value dy = p.of(*this);
  const bool flipL = getTransposeLhs();
  const bool flipR = getTransposeRhs();
  p.add(getRhs(), flipR ? p.b.apply<MatmulOp>(dy, getLhs(), true, flipL)
                        : p.b.apply<MatmulOp>(getLhs(), dy, !flipL, false));
  p.add(getLhs(), flipL ? p.b.apply<MatmulOp>(getRhs(), dy, flipR, true)
                        : p.b.apply<MatmulOp>(dy, getRhs(), false, !flipR));
}

void GatherOp::differentiate(Pullback &p) {
  const auto type = SparseType::get(getTable().getType(), shapeOf(getRows())[0]);
  const Value gradient = p.b.apply<SparseOp>(type, getRows(), p.of(*this));
  p.add(getTable(), getSparse() ? gradient : p.b.dense(gradient));
}

void TakeOp::differentiate(Pullback &p) {
  // [sample, position of the input, position of the result, ...]
  Extents pairs = shapeOf(getResult());
  pairs.insert(pairs.begin() + 1, shapeOf(getInput())[1]);
  const Expr taken =
      compare(p.b.iota(pairs, 1), Predicate::Eq, p.b.expand(getPositions(), pairs, {0, 2}));
  p.add(getInput(), p.b.sum(p.b.select(taken, p.b.spread(p.of(*this), pairs, 1), 0.0), 2));
}

//===-- Layers ------------------------------------------------------------------------------===//

void Conv2dOp::differentiate(Pullback &p) {
  const Value dy = p.of(*this);
  p.add(getFilter(),
        p.b.apply<Conv2dGradFilterOp>(getFilter().getType(), getInput(), dy, getWindow()));
  p.add(getInput(),
        p.b.apply<Conv2dGradInputOp>(getInput().getType(), dy, getFilter(), getWindow()));
}

void MaxPoolOp::differentiate(Pullback &p) {
  p.add(getInput(), p.b.apply<MaxPoolGradOp>(getInput().getType(), p.of(getOutput()),
                                             getPositions(), getWindow()));
}

void AvgPoolOp::differentiate(Pullback &p) {
  p.add(getInput(),
        p.b.apply<AvgPoolGradOp>(getInput().getType(), p.of(*this), getWindow(), getInclusive()));
}

void BatchNormOp::differentiate(Pullback &p) {
  const Expr dy = p.of(getOutput());
  if (!getIsTest()) {
    auto gradients = p.b.make<BatchNormGradOp>(getInput(), getScale(), dy, getEpsilonAttr());
    p.add(getInput(), gradients.getInputGrad());
    p.add(getScale(), gradients.getScaleGrad());
    p.add(getBias(), gradients.getBiasGrad());
    return;
  }
  const auto perChannel = [&](Value x) { return p.b.expand(x, dy.shape(), 1); };
  const SmallVector<int64_t> samples = otherDims(1, dy.shape().size());
  const Expr deviation = p.b.sqrt(p.b(getVariance()) + getEpsilon());
  p.add(getInput(), dy * perChannel(p.b(getScale()) / deviation));
  p.add(getScale(), p.b.sum(dy * (p.b(getInput()) - perChannel(getMean())), samples) / deviation);
  p.add(getBias(), p.b.sum(dy, samples));
}

void LayerNormOp::differentiate(Pullback &p) {
  const Expr dy = p.of(*this);
  const int64_t last = getType().getRank() - 1;
  const SmallVector<int64_t> samples = otherDims(last, last + 1);
  const Standardized standard(p.b, getInput(), getEpsilon());
  const Expr rows = p.b(standard.rows);
  p.add(getScale(), p.b.sum(dy * rows, samples));
  p.add(getBias(), p.b.sum(dy, samples));

  const Expr scaled = dy * p.b.expand(getScale(), dy.shape(), last);
  const Expr shift = sumOverClasses(scaled);
  const Expr slope = sumOverClasses(scaled * rows);
  const double share = 1.0 / static_cast<double>(getType().getDimSize(last));
  p.add(getInput(), (scaled - (shift + rows * slope) * share) * p.b(standard.inverseDeviation));
}

void AttentionOp::differentiate(Pullback &p) {
  auto gradients = p.b.make<AttentionGradOp>(
      getQueries(), getKeys(), getValues(), getMask(), getRandomKey(), getOutput(), getTotals(),
      p.of(getOutput()), getHeadsAttr(), getCausalAttr(), getDropoutAttr());
  if (const Attribute heads = (*this)->getAttr(kHeadsAttr)) gradients->setAttr(kHeadsAttr, heads);
  p.add(getQueries(), gradients.getQueriesGrad());
  p.add(getKeys(), gradients.getKeysGrad());
  p.add(getValues(), gradients.getValuesGrad());
}

void DropoutOp::differentiate(Pullback &p) {
  p.add(getInput(),
        p.b.apply<DropoutOp>(p.of(*this), getKey(), getRate(), getUpscale(), getIsTest()));
}

void SoftmaxOp::differentiate(Pullback &p) {
  const Expr y = p.b(*this);
  p.add(getInput(), y * (p.of(*this) - sumOverClasses(p.of(*this) * y)));
}

void LogSoftmaxOp::differentiate(Pullback &p) {
  p.add(getInput(), p.of(*this) - p.b.exp(*this) * sumOverClasses(p.of(*this)));
}

void CrossEntropyOp::differentiate(Pullback &p) {
  const Extents shape = shapeOf(getInput());
  // The loss of a probability of 0 is a constant.
  const Expr x = p.b(getInput());
  const Expr slope = flatAtZero(x, -p.b.perClass(p.of(*this), shape) / x);
  p.add(getInput(), p.b.select(p.b.oneHot(getLabel(), shape), slope, 0.0));
}

void SoftmaxCrossEntropyOp::differentiate(Pullback &p) {
  const Extents shape = shapeOf(getInput());
  const Expr weight = p.b.select(compare(p.b(getLabel()), Predicate::Ge, 0.0), p.of(*this), 0.0);
  const Expr target = p.b.select(p.b.oneHot(getLabel(), shape), 1.0, 0.0);
  p.add(getInput(), (p.b.apply<SoftmaxOp>(getInput()) - target) * p.b.perClass(weight, shape));
}

//===-- The ops whose gradients other ops compute -------------------------------------------===//

StringRef AttentionGradOp::getForwardName() { return AttentionOp::getOperationName(); }
StringRef AvgPoolGradOp::getForwardName() { return AvgPoolOp::getOperationName(); }
StringRef BatchNormGradOp::getForwardName() { return BatchNormOp::getOperationName(); }
StringRef Conv2dGradFilterOp::getForwardName() { return Conv2dOp::getOperationName(); }
StringRef Conv2dGradInputOp::getForwardName() { return Conv2dOp::getOperationName(); }
StringRef MaxPoolGradOp::getForwardName() { return MaxPoolOp::getOperationName(); }

}  // namespace fleet::ir
