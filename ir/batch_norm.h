#pragma once

// Batch norm in training, in terms of simpler ops, over a trainer's samples or over all trainers'.

#include "ir/builder.h"

namespace fleet::ir {

/// The mean and variance of each channel.
struct Moments {
  /// `batch` says whose samples the sums will cover.
  Moments(Builder &b, Value x, double epsilon, Dim batch = Dim::Batch);

  Value count, divisor, mean, centered, variance, inverseDeviation;
};

/// The values that replace the op's results.
SmallVector<Value> normalizeBatch(Builder &b, BatchNormOp op, const Moments &batch);
SmallVector<Value> differentiateBatch(Builder &b, BatchNormGradOp op, const Moments &batch);

}  // namespace fleet::ir
