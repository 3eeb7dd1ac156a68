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
Expr sumOverClasses(const Expr &x, int64_t dim) {
  return x.builder().spread(x.builder().sum(x, dim), x.shape(), dim);
}

/// Whether the last dimension of `positions` counts down from `size` - 1 to 0.
bool reverses(Value positions, const Extent &size) {
  if (shapeOf(positions).back() != size || !size.isStatic()) return false;
  if (auto expand = positions.getDefiningOp<ExpandOp>()) {
    return llvm::is_contained(expand.getDims(), typeOf(positions).getRank() - 1) &&
           reverses(expand.getInput(), size);
  }
  auto sub = positions.getDefiningOp<SubOp>();
  if (!sub) return false;
  auto last = sub.getLhs().getDefiningOp<ConstantOp>();
  auto steps = sub.getRhs().getDefiningOp<IotaOp>();
  return last && last.getValue() == static_cast<double>(size.constant() - 1) && steps &&
         steps.getType().getRank() == 1;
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
  p.add(getInput(), p.of(*this) * -p.b.apply<SinOp>(getInput()));
}

void SinOp::differentiate(Pullback &p) {
  p.add(getInput(), p.of(*this) * p.b.apply<CosOp>(getInput()));
}

void AtanOp::differentiate(Pullback &p) {
  p.add(getInput(), p.of(*this) / (1.0 + p.b(getInput()) * p.b(getInput())));
}

void Expm1Op::differentiate(Pullback &p) { p.add(getInput(), p.of(*this) * p.b.exp(getInput())); }

void Log1pOp::differentiate(Pullback &p) {
  p.add(getInput(), p.of(*this) / (1.0 + p.b(getInput())));
}

void RecallOp::differentiate(Pullback &p) { p.add(getInput(), p.of(*this)); }

void ReluOp::differentiate(Pullback &p) {
  p.add(getInput(), p.b.select(compare(p.b(*this), Predicate::Gt, 0.0), p.of(*this), 0.0));
}

void SigmoidOp::differentiate(Pullback &p) {
  p.add(getInput(), p.of(*this) * p.b(*this) * (1.0 - p.b(*this)));
}

// Gradients flow between floats only, and that of a half float is kept in f32.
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

void AssumeOp::differentiate(Pullback &p) {
  p.add(getInput(), p.b.assume(p.of(*this), shapeOf(getInput())));
}

void AllSamplesOp::differentiate(Pullback &p) {
  p.add(getInput(), p.b.apply<OwnSamplesOp>(p.of(*this)));
}

void OwnSamplesOp::differentiate(Pullback &p) {
  p.add(getInput(), p.b.apply<AllSamplesOp>(p.of(*this)));
}

void TransposeOp::differentiate(Pullback &p) {
  p.add(getInput(), p.b.transpose(p.of(*this), mlir::invertPermutationVector(getOrder())));
}

void SliceOp::differentiate(Pullback &p) {
  const Value zeros = p.b.constant(0, getInput().getType());
  p.add(getInput(), p.b.apply<InsertOp>(p.of(*this), zeros, getDim(), getBegin()));
}

void InsertOp::differentiate(Pullback &p) {
  const Extent begin = Extent::of(getBegin());
  p.add(getPart(), p.b.slice(p.of(*this), getDim(), begin, begin + shapeOf(getPart())[getDim()]));
  const Value zeros = p.b.constant(0, getPart().getType());
  p.add(getTarget(), p.b.apply<InsertOp>(zeros, p.of(*this), getDim(), getBegin()));
}

void ConcatOp::differentiate(Pullback &p) {
  Extent begin;
  for (const Value input : getInputs()) {
    const Extent end = begin + shapeOf(input)[getDim()];
    p.add(input, p.b.slice(p.of(*this), getDim(), begin, end));
    begin = end;
  }
}

void CumulateOp::differentiate(Pullback &p) {
  Builder &b = p.b;
  const Expr x = b(getInput());
  const Expr y = b(*this);
  const Expr dy = p.of(*this);
  const auto along = [&](Cumulation kind, Value v) {
    return b.cumulate(kind, v, getDim(), getReverse());
  };
  const auto against = [&](Cumulation kind, Value v) {
    return b.cumulate(kind, v, getDim(), !getReverse());
  };
  if (getKind() == Cumulation::Sum) return p.add(x, against(Cumulation::Sum, dy));
  if (getKind() == Cumulation::Product) {
    // The first zero gets the products that leave it out, and what follows it gets nothing.
    const Expr isZero = compare(x, Predicate::Eq, 0.0);
    const Expr zeros = along(Cumulation::Sum, b.toFloats(isZero));
    const Expr isFirstZero = b.select(isZero, compare(zeros, Predicate::Eq, 1.0), 0.0);
    const Expr without = along(Cumulation::Product, b.select(isFirstZero, 1.0, x));
    const Expr ofFirst = against(Cumulation::Sum, dy * without);
    const Expr ofOthers = against(Cumulation::Sum, dy * y) / b.select(isZero, 1.0, x);
    return p.add(x, b.select(isFirstZero, ofFirst, ofOthers));
  }
  if (getKind() == Cumulation::LogSumExp) {
    // Each sign's terms are summed as logarithms, where they cannot overflow.
    const Expr finite = maximum(y, std::numeric_limits<float>::lowest());
    const auto sumOf = [&](const Expr &terms) {
      return b.exp(against(Cumulation::LogSumExp, b.log(maximum(terms, 0.0)) - finite) + x);
    };
    const Expr positive = sumOf(dy);
    return p.add(x, positive - sumOf(-dy));
  }
  // Each maximum comes from the latest element that reached it.
  const auto dim = static_cast<int64_t>(getDim());
  const double sign = getReverse() ? -1 : 1;
  const Expr steps = b.iota(x.shape(), dim) * sign;
  const Expr sources =
      along(Cumulation::Max, b.select(compare(x, Predicate::Lt, y), -0x1p62, steps)) * sign;
  SmallVector<int64_t> order = otherDims({}, x.shape().size());
  std::swap(order[dim], order.back());
  const Expr values = b.transpose(dy, order);
  const Expr sums = b.segment(Reduction::Sum, values, b.transpose(sources, order), x.shape()[dim]);
  p.add(x, b.transpose(sums, order));
}

void ReduceOp::differentiate(Pullback &p) {
  const auto spread = [&](Value x) { return p.b.spread(x, shapeOf(getInput()), getDims()); };
  if (getKind() == Reduction::Sum) return p.add(getInput(), spread(p.of(*this)));
  const Expr isMax = compare(p.b(getInput()), Predicate::Eq, spread(*this));
  if (getWholeToTies()) return p.add(getInput(), p.b.select(isMax, spread(p.of(*this)), 0.0));
  // Equal maxima share the gradient.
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
  const Extent size = shapeOf(getInput())[getPositions().getType().getRank() - 1];
  if (reverses(getPositions(), size))
    return p.add(getInput(), p.b.take(p.of(*this), getPositions()));
  p.add(getInput(), p.b.segment(Reduction::Sum, p.of(*this), getPositions(), size));
}

void SegmentOp::differentiate(Pullback &p) {
  const auto take = [&](Value x) { return p.b.take(x, getPositions()); };
  if (getKind() == Reduction::Sum) return p.add(getValues(), take(p.of(*this)));
  // Equal maxima share the gradient.
  const Expr isMax = compare(p.b(getValues()), Predicate::Eq, take(*this));
  const Expr ties =
      p.b.apply<SegmentOp>(getType(), Reduction::Sum, p.b.toFloats(isMax), getPositions());
  p.add(getValues(), p.b.select(isMax, take(p.of(*this) / maximum(ties, 1.0)), 0.0));
}

//===-- Layers ------------------------------------------------------------------------------===//

void Conv2dOp::differentiate(Pullback &p) {
  const Value dy = p.of(*this);
  p.add(getFilter(),
        p.b.apply<Conv2dGradFilterOp>(getFilter().getType(), getInput(), dy, getWindow()));
  p.add(getInput(),
        p.b.apply<Conv2dGradInputOp>(getInput().getType(), dy, getFilter(), getWindow()));
}

void Conv2dGradInputOp::differentiate(Pullback &p) {
  const Value dy = p.of(*this);
  p.add(getFilter(),
        p.b.apply<Conv2dGradFilterOp>(getFilter().getType(), dy, getGradient(), getWindow()));
  p.add(getGradient(), p.b.apply<Conv2dOp>(dy, getFilter(), getWindow()));
}

void Conv2dGradFilterOp::differentiate(Pullback &p) {
  const Value dy = p.of(*this);
  p.add(getInput(),
        p.b.apply<Conv2dGradInputOp>(getInput().getType(), getGradient(), dy, getWindow()));
  p.add(getGradient(), p.b.apply<Conv2dOp>(getInput(), dy, getWindow()));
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
  const Expr shift = sumOverClasses(scaled, last);
  const Expr slope = sumOverClasses(scaled * rows, last);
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

void ByModeOp::differentiate(Pullback &p) {
  const Value zeros = p.b.constant(0, getType());
  p.add(getTraining(), p.b.apply<ByModeOp>(p.of(*this), zeros, getIsTest()));
  p.add(getTesting(), p.b.apply<ByModeOp>(zeros, p.of(*this), getIsTest()));
}

void DropoutOp::differentiate(Pullback &p) {
  p.add(getInput(),
        p.b.apply<DropoutOp>(p.of(*this), getKey(), getRate(), getUpscale(), getIsTest()));
}

void SoftmaxOp::differentiate(Pullback &p) {
  const Expr y = p.b(*this);
  p.add(getInput(), y * (p.of(*this) - sumOverClasses(p.of(*this) * y, getClassDim())));
}

void LogSoftmaxOp::differentiate(Pullback &p) {
  p.add(getInput(), p.of(*this) - p.b.exp(*this) * sumOverClasses(p.of(*this), getClassDim()));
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
