#pragma once

#include "passes/passes.h"

namespace fleet::passes {

/// The first dimension that depends on the batch.
size_t batchDimOf(ArrayRef<Extent> shape);
/// Whether each element belongs to one sample: not to a pair of them, nor to none.
bool dividesBySample(Type type);

/// How the results of parts of the batch make up `result`, which has no samples although its op
/// takes some. Null if the op needs all the samples at once.
std::optional<Reduction> reductionOverSamples(Value result);

/// Follows where the samples lie in each value, through ops that are shown to it in order.
///
/// A dimension that depends on the batch may run through the samples several times. Flattening
/// [length, batch] does so `length` times, and flattening [batch, length] once.
class SampleLayout {
 public:
  /// Returns false if `op` gives a sample a result that depends on the other samples of its batch.
  /// The ops in a region come before the op that holds them.
  [[nodiscard]] bool follow(Operation *op);

  /// Says that `value` runs through the samples once, in their order.
  void assumeInOrder(Value value) { rounds_[value] = 1; }

  /// How often the value's batch dimension runs through the samples. 0 stands for irregular.
  [[nodiscard]] Extent roundsOf(Value value) const { return knownRounds(value).value_or(1); }

 private:
  /// Null for a value that is the same for every sample, which fits any layout.
  [[nodiscard]] std::optional<Extent> knownRounds(Value value) const;
  bool inherit(ValueRange sources, ValueRange results);
  bool followReshape(ReshapeOp op);
  void followConcat(ConcatOp op);
  bool followSlice(SliceOp op);
  bool followInsert(InsertOp op);
  /// The positions of the batch dimension `dim` that run through the samples once. Null if
  /// irregular.
  [[nodiscard]] std::optional<Extent> lengthOfRound(Value value, size_t dim) const;

  DenseMap<Value, Extent> rounds_;
};

}  // namespace fleet::passes
