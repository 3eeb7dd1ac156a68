#pragma once

// How the dimensions of an op's operands and results relate, like Shardy's sharding rule. Every
// pass that gives an op only a part of its values asks this rule whether that is sound.
//
// A matrix product [m, k] × [k, n] → [m, n] has three factors. `m` and `n` pass through: a part of
// the rows of `lhs` gives the same part of the result. `k` is summed over: each part gives one
// term of the whole result. The op needs every dimension whole that belongs to no factor.

#include "ir/ops.h"

namespace fleet::ir {

/// The sizes of a value's dimensions. A sparse gradient has those of its table, and then one more,
/// which counts its entries.
Extents dimensionsOf(Value value);

/// A dimension of an operand or a result of some op.
struct OpDimension {
  bool isResult;
  unsigned number;
  unsigned dim;
  /// The neighbouring positions of the dimension that make one position of its factor, as the
  /// features of a head do.
  int64_t unit = 1;

  [[nodiscard]] Value valueIn(Operation *op) const {
    return isResult ? op->getResult(number) : op->getOperand(number);
  }
  [[nodiscard]] Extent sizeIn(Operation *op) const { return dimensionsOf(valueIn(op))[dim]; }
};

inline OpDimension operandDim(unsigned number, unsigned dim, int64_t unit = 1) {
  return {false, number, dim, unit};
}
inline OpDimension resultDim(unsigned number, unsigned dim, int64_t unit = 1) {
  return {true, number, dim, unit};
}

/// Every dimension of the operands of `op`, and then of its results.
SmallVector<OpDimension> allDimensionsOf(Operation *op);

/// Dimensions that count the same thing, and so can be divided only together.
struct Factor {
  enum class Kind : std::uint8_t {
    /// The op works on a part as it does on the whole.
    Plain,
    /// The results depend on the numbers of the positions, as an iota's do.
    Numbered,
    /// An operand holds numbers of the positions, as the ids of an embedding do.
    Indexed,
    /// The shorter dimensions are ranges of the longest, as in a slice or a concatenation.
    Ranges,
    /// The op needs the whole, but the ops of its decomposition do not. The gradient must not
    /// depend on any maximum that the decomposition takes.
    Decomposed,
  };

  Kind kind = Kind::Plain;
  SmallVector<OpDimension, 3> dims;
  /// How the parts make up each result that has no dimension in the factor.
  std::optional<Reduction> reduction;
  /// For `Ranges`: where the first range begins.
  int64_t begin = 0;

  [[nodiscard]] bool hasResult(unsigned number) const;
};

/// The part of a factor that one trainer has, in positions of the factor's first dimension.
struct FactorPart {
  int64_t whole;  ///< The size of all parts together, without padding.
  int64_t size;
  int64_t count;  ///< The number of parts.
  Value first;    ///< Where this part begins, as an i64 scalar.

  /// The size of this part of a range that is a multiple of `whole`.
  [[nodiscard]] int64_t shorten(int64_t range) const { return range / whole * size; }
};

/// The factors of one op.
class ShardingRule {
 public:
  /// A pointwise op passes every dimension through. Any other op that does not implement
  /// `HasShardingRule` has no factors.
  explicit ShardingRule(Operation *op);

  Factor &add(Factor::Kind kind, ArrayRef<OpDimension> dims);
  void passThrough(ArrayRef<OpDimension> dims) { add(Factor::Kind::Plain, dims); }
  void reduce(Reduction reduction, ArrayRef<OpDimension> dims) {
    add(Factor::Kind::Plain, dims).reduction = reduction;
  }
  /// Adds a factor of dimension `dim` in every operand and result that has one.
  Factor &addEverywhere(unsigned dim, Factor::Kind kind = Factor::Kind::Plain);

  [[nodiscard]] ArrayRef<Factor> factors() const { return factors_; }
  /// Null if the op needs the dimension whole.
  [[nodiscard]] const Factor *factorOf(const OpDimension &dimension) const;

 private:
  Operation *op_;
  SmallVector<Factor, 3> factors_;
};

/// Whether `op` does the same to each element wherever that lies, so that any run of the elements
/// can stand for the whole. The op may reduce the elements.
bool treatsElementsAlike(Operation *op);

}  // namespace fleet::ir
