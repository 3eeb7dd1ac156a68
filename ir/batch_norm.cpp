#include "ir/batch_norm.h"

namespace fleet::ir {
namespace {

using Values = SmallVector<Value>;

Expr sumOverSamples(Builder &b, Value x) { return b.sum(x, otherDims(1, typeOf(x).getRank())); }

Expr normalize(Builder &b, BatchNormOp op, Value centered, Value inverseDeviation) {
  const Expr scaled =
      b(centered) * b.expand(b(op.getScale()) * b(inverseDeviation), shapeOf(centered), 1);
  return scaled + b.expand(op.getBias(), scaled.shape(), 1);
}

}  // namespace

Moments::Moments(Builder &b, Value x, double epsilon, Dim batch) {
  const Extents shape = shapeOf(x);
  count = b.extent(product(shape).divide(shape[1]).value_or(0).replace(Dim::Batch, batch));
  divisor = maximum(b(count), 1.0);
  mean = sumOverSamples(b, x) / b(divisor);
  centered = b(x) - b.expand(mean, shape, 1);
  variance = sumOverSamples(b, b(centered) * b(centered)) / b(divisor);
  inverseDeviation = 1.0 / b.sqrt(b(variance) + epsilon);
}

Values normalizeBatch(Builder &b, BatchNormOp op, const Moments &batch) {
  const Expr share =
      b.select(compare(b(batch.count), Predicate::Gt, 0.0), 1 - op.getMomentum(), 0.0);
  const auto blend = [&](Value running, Value now) {
    return b(running) + share * (b(now) - b(running));
  };
  const Value mean = blend(op.getMean(), batch.mean);
  const Value variance = blend(op.getVariance(), batch.variance);
  return {normalize(b, op, batch.centered, batch.inverseDeviation), mean, variance};
}

Values differentiateBatch(Builder &b, BatchNormGradOp op, const Moments &batch) {
  const Expr dy = b(op.getGradient());
  const Expr centered = b(batch.centered);
  const Expr inverseDeviation = b(batch.inverseDeviation);
  const Expr biasGrad = sumOverSamples(b, dy);
  const Expr scaleGrad = sumOverSamples(b, dy * centered) * inverseDeviation;
  // Both come before their first use, so that trainers can exchange them in one round.
  const Expr meanGrad = biasGrad / b(batch.divisor);
  const Expr varianceGrad = scaleGrad * inverseDeviation / b(batch.divisor);
  const Expr shift = b.expand(meanGrad, dy.shape(), 1);
  const Expr slope = b.expand(varianceGrad, dy.shape(), 1);
  const Expr gain = b.expand(b(op.getScale()) * inverseDeviation, dy.shape(), 1);
  return {(dy - shift - centered * slope) * gain, scaleGrad, biasGrad};
}

Values BatchNormOp::decompose(Builder &b) {
  if (!getIsTest()) return normalizeBatch(b, *this, Moments(b, getInput(), getEpsilon()));
  const Expr inverseDeviation = 1.0 / b.sqrt(b(getVariance()) + getEpsilon());
  const Expr centered = b(getInput()) - b.expand(getMean(), shapeOf(getInput()), 1);
  return {normalize(b, *this, centered, inverseDeviation), getMean(), getVariance()};
}

// The moments are built again, and common subexpression elimination shares them.
Values BatchNormGradOp::decompose(Builder &b) {
  return differentiateBatch(b, *this, Moments(b, getInput(), getEpsilon()));
}

}  // namespace fleet::ir
