// What each composite op means, in terms of simpler ones.

#include <numbers>

#include "ir/gelu.h"

namespace fleet::ir {
namespace {

using Values = SmallVector<Value>;

/// Paddle's stand-in for an infinite cross-entropy.
constexpr double kLargestLoss = 1e20;

/// The parts of a softmax along `dim`.
struct Softmax {
  Softmax(Builder &b, Value x, int64_t dim)
      : dim(dim),
        shifted(b(x) - b.spread(b.reduce(Reduction::Max, x, dim), shapeOf(x), dim)),
        powers(b.exp(shifted)),
        total(b.sum(powers, dim)) {}

  int64_t dim;
  Expr shifted, powers, total;
};

/// The element of each sample's labelled class, without the last dimension.
Expr pick(Builder &b, Value x, Value label) {
  return b.sum(b.select(b.oneHot(label, shapeOf(x)), b(x), 0.0), typeOf(x).getRank() - 1);
}

/// `values` in the shape of `label`, and zero for ignored samples.
Value whereLabelled(Builder &b, const Expr &values, Value label) {
  const Expr labelled = compare(b.reshape(label, values.shape()), Predicate::Ge, 0.0);
  return b.reshape(b.select(labelled, values, 0.0), shapeOf(label));
}

/// The polynomial with these coefficients, from the constant one up.
Expr polynomial(const Expr &x, ArrayRef<double> coefficients) {
  Expr sum = x * coefficients.back();
  for (const double next : llvm::reverse(coefficients.drop_front().drop_back()))
    sum = (sum + next) * x;
  return sum + coefficients.front();
}

/// The op that made a sparse gradient. Producers are decomposed before their users.
SparseOp partsOf(Value sparse) { return cast<SparseOp>(sparse.getDefiningOp()); }

}  // namespace

//===-- Pointwise and tensors ---------------------------------------------------------------===//

Values SignOp::decompose(Builder &b) {
  const Expr negative = b.select(compare(b(getInput()), Predicate::Lt, 0.0), -1.0, 0.0);
  return {b.select(compare(b(getInput()), Predicate::Gt, 0.0), 1.0, negative)};
}

Values ReluOp::decompose(Builder &b) { return {maximum(b(getInput()), 0.0)}; }

Values SigmoidOp::decompose(Builder &b) { return {1.0 / (1.0 + b.exp(-b(getInput())))}; }

Values GeluOp::decompose(Builder &b) { return {b(getInput()) * b(Gaussian(b, *this).below)}; }

Values MishOp::decompose(Builder &b) {
  const Expr x = b(getInput());
  const Expr isLarge = compare(x, Predicate::Gt, getThreshold());
  return {x * b.tanh(b.select(isLarge, x, softplus(x)))};
}

// Beyond tan(π/8) the angle is taken from π/4 or π/2, so that the series is short.
Values AtanOp::decompose(Builder &b) {
  constexpr double kEighth = std::numbers::sqrt2 - 1;
  const Expr x = b(getInput());
  const Expr size = maximum(x, -x);
  const Expr isSteep = compare(size, Predicate::Gt, 1 / kEighth);
  const Expr isMiddling = compare(size, Predicate::Gt, kEighth);
  const Expr above = b.select(isSteep, -1.0, b.select(isMiddling, size - 1.0, size));
  const Expr rest = above / b.select(isSteep, size, b.select(isMiddling, size + 1.0, 1.0));
  const Expr base =
      b.select(isSteep, std::numbers::pi / 2, b.select(isMiddling, std::numbers::pi / 4, 0.0));
  const Expr angle =
      base + rest * polynomial(rest * rest, {1, -1.0 / 3, 1.0 / 5, -1.0 / 7, 1.0 / 9, -1.0 / 11,
                                             1.0 / 13, -1.0 / 15, 1.0 / 17});
  return {b.select(compare(x, Predicate::Lt, 0.0), -angle, angle)};
}

Values Expm1Op::decompose(Builder &b) {
  const Expr x = b(getInput());
  const Expr series = x * polynomial(x, {1, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720,
                                         1.0 / 5040, 1.0 / 40320});
  return {b.select(compare(x * x, Predicate::Lt, 0.25), series, b.exp(x) - 1.0)};
}

// Near 0, log(1 + x) = 2 atanh(x / (2 + x)).
Values Log1pOp::decompose(Builder &b) {
  const Expr x = b(getInput());
  const Expr s = x / (x + 2.0);
  const Expr series =
      s * polynomial(s * s, {2, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9, 2.0 / 11, 2.0 / 13});
  return {b.select(compare(x * x, Predicate::Lt, 0.25), series, b.log(x + 1.0))};
}

// One process has all the samples.
Values AllSamplesOp::decompose(Builder &b) { return {b.assume(getInput(), shapeOf(*this))}; }

Values OwnSamplesOp::decompose(Builder &b) {
  return {b.slice(getInput(), 0, Dim::BatchOffset, Extent(Dim::BatchOffset) + Dim::Batch)};
}

Values ConcatOp::decompose(Builder &b) {
  Value whole = b.apply<EmptyOp>(getType());
  Extent begin;
  for (const Value input : getInputs()) {
    whole = b.apply<InsertOp>(input, whole, getDim(), begin.str());
    begin = begin + shapeOf(input)[getDim()];
  }
  return {whole};
}

//===-- Layers ------------------------------------------------------------------------------===//

Values ByModeOp::decompose(Builder & /*b*/) { return {getIsTest() ? getTesting() : getTraining()}; }

Values LayerNormOp::decompose(Builder &b) {
  const Expr rows = b(Standardized(b, getInput(), getEpsilon()).rows);
  const int64_t last = getType().getRank() - 1;
  const Expr scaled = rows * b.expand(getScale(), rows.shape(), last);
  return {scaled + b.expand(getBias(), rows.shape(), last)};
}

Values DropoutOp::decompose(Builder &b) {
  const Expr x = b(getInput());
  if (getIsTest()) return {getUpscale() ? x : x * (1 - getRate())};
  const Expr draws = b.random(getKey(), x.shape());
  const Expr kept = getUpscale() && getRate() < 1 ? x * (1 / (1 - getRate())) : x;
  return {b.select(compare(draws, Predicate::Ge, getRate()), kept, 0.0)};
}

Values SoftmaxOp::decompose(Builder &b) {
  const Softmax parts(b, getInput(), getClassDim());
  return {parts.powers / b.spread(parts.total, parts.powers.shape(), parts.dim)};
}

Values LogSoftmaxOp::decompose(Builder &b) {
  const Softmax parts(b, getInput(), getClassDim());
  return {parts.shifted - b.spread(b.log(parts.total), parts.powers.shape(), parts.dim)};
}

Values CrossEntropyOp::decompose(Builder &b) {
  const Expr loss = minimum(-b.log(pick(b, getInput(), getLabel())), kLargestLoss);
  return {whereLabelled(b, loss, getLabel())};
}

Values SoftmaxCrossEntropyOp::decompose(Builder &b) {
  const Softmax parts(b, getInput(), getInput().getType().getRank() - 1);
  const Expr picked = pick(b, parts.shifted, getLabel());
  return {whereLabelled(b, b.log(parts.total) - picked, getLabel())};
}

Values InTopKOp::decompose(Builder &b) {
  const Expr x = b(getInput());
  const int64_t last = typeOf(x).getRank() - 1;
  const Expr score = b.spread(pick(b, x, getLabel()), x.shape(), last);
  const Expr classes = b.iota(x.shape(), last);
  const Expr earlier = compare(classes, Predicate::Lt, b.perClass(getLabel(), x.shape()));
  // Counting the classes that lose makes a sample with NaN scores a miss.
  const Expr loses =
      b.select(earlier, compare(x, Predicate::Lt, score), compare(x, Predicate::Le, score));
  const Expr ahead = b.sum(b.select(loses, 0.0, 1.0), last);
  const Expr hit = b.select(compare(ahead, Predicate::Lt, static_cast<double>(getK())), 1.0, 0.0);
  return {whereLabelled(b, hit, getLabel())};
}

//===-- Sparse gradients --------------------------------------------------------------------===//

Values SparseRowsOp::decompose(Builder & /*b*/) { return {partsOf(getInput()).getRows()}; }

Values SparseValuesOp::decompose(Builder & /*b*/) { return {partsOf(getInput()).getValues()}; }

Values SparseReplaceOp::decompose(Builder &b) {
  return {b.apply<SparseOp>(getType(), partsOf(getInput()).getRows(), getValues())};
}

Values DensifyOp::decompose(Builder &b) {
  SparseOp input = partsOf(getInput());
  auto merged = b.make<MergeRowsOp>(input->getOperandTypes(), input.getRows(), input.getValues());
  return {b.apply<ScatterOp>(merged.getMergedValues(), b.constant(0, getType()),
                             merged.getMergedRows())};
}

Values SparseMergeOp::decompose(Builder &b) {
  SparseOp input = partsOf(getInput());
  auto merged = b.make<MergeRowsOp>(getType().getRowsType(), getType().getValuesType(),
                                    input.getRows(), input.getValues());
  return {b.apply<SparseOp>(getType(), merged.getMergedRows(), merged.getMergedValues())};
}

Values SparseAddOp::decompose(Builder &b) {
  Values rows;
  Values values;
  for (const Value term : getTerms()) {
    rows.push_back(partsOf(term).getRows());
    values.push_back(partsOf(term).getValues());
  }
  const Value allRows = b.apply<ConcatOp>(rows, uint64_t{0});
  return {b.apply<SparseOp>(getType(), allRows, b.apply<ConcatOp>(values, uint64_t{0}))};
}

Values SparseSliceOp::decompose(Builder &b) {
  SparseOp input = partsOf(getInput());
  const Expr rows = b(input.getRows());
  const Expr shifted = maximum(rows - static_cast<double>(getBegin()), -1.0);
  const Expr own =
      b.select(compare(rows, Predicate::Lt, static_cast<double>(getEnd())), shifted, -1.0);
  return {b.apply<SparseOp>(getType(), own, input.getValues())};
}

}  // namespace fleet::ir
