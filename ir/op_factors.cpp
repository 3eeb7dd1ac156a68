// The sharding rule of each op that is not pointwise, and how an op is narrowed to a part.
// Leaving a dimension out of a rule is always sound: the op then needs that dimension whole.

#include <numeric>

#include "ir/builder.h"
#include "ir/sharding_rule.h"

namespace fleet::ir {
namespace {

unsigned rankOf(Value value) { return denseType(value.getType()).getRank(); }

/// Passes every dimension through but `whole`.
void passOthers(ShardingRule &rule, unsigned rank, unsigned whole) {
  for (const int64_t dim : otherDims(whole, rank)) rule.addEverywhere(dim);
}

/// Passes every dimension through, but gives dimension `special` that kind. Returns its factor.
Factor &passAllBut(ShardingRule &rule, unsigned rank, unsigned special, Factor::Kind kind) {
  passOthers(rule, rank, special);
  return rule.addEverywhere(special, kind);
}

/// Passes through the dimensions before the classes.
void addLabelFactors(ShardingRule &rule, Value scores) {
  for (const unsigned dim : llvm::seq(rankOf(scores) - 1)) rule.addEverywhere(dim);
}

void addScoreAndLabelFactors(ShardingRule &rule, Value scores) {
  addLabelFactors(rule, scores);
  rule.add(Factor::Kind::Decomposed, operandDim(0, rankOf(scores) - 1));
}

/// The dimension that counts the entries of the first operand, which is a sparse gradient.
OpDimension entriesOf(Operation *op) { return operandDim(0, rankOf(op->getOperand(0))); }

void addSparseContentFactors(ShardingRule &rule, Operation *op) {
  rule.add(Factor::Kind::Indexed, operandDim(0, 0));
  rule.passThrough({entriesOf(op), resultDim(0, 0)});
}

}  // namespace

//===-- Tensors -----------------------------------------------------------------------------===//

void ConstantOp::addFactors(ShardingRule &rule) {
  for (const unsigned dim : llvm::seq(rankOf(*this))) rule.addEverywhere(dim);
}

void IotaOp::addFactors(ShardingRule &rule) {
  passAllBut(rule, rankOf(*this), getDim(), Factor::Kind::Numbered);
}

void IotaOp::narrow(Builder &b, const FactorPart &part) {
  b.setInsertionPointAfter(*this);
  const Value positions = b(*this) + b(part.first);
  getResult().replaceAllUsesExcept(positions, positions.getDefiningOp());
}

void ExpandOp::addFactors(ShardingRule &rule) {
  for (const auto [dim, target] : llvm::enumerate(getDims()))
    rule.passThrough({operandDim(0, dim), resultDim(0, target)});
  for (const int64_t dim : otherDims(getDims(), rankOf(*this))) rule.passThrough(resultDim(0, dim));
}

// Two dimensions that follow equally many elements share the largest factor of both their sizes.
// So [batch, 12, 64] → [batch, 768] passes 12 heads through, each of 64 positions in the result.
void ReshapeOp::addFactors(ShardingRule &rule) {
  const Extents from = shapeOf(getInput());
  const Extents to = shapeOf(getResult());
  for (const auto [source, before] : llvm::enumerate(from)) {
    const Extent leading = product(ArrayRef(from).take_front(source));
    for (const auto [target, after] : llvm::enumerate(to)) {
      if (product(ArrayRef(to).take_front(target)) != leading) continue;
      const bool areStatic = before.isStatic() && after.isStatic();
      const int64_t common = areStatic ? std::gcd(before.constant(), after.constant()) : 1;
      if (common > 1) {
        rule.passThrough({operandDim(0, source, before.constant() / common),
                          resultDim(0, target, after.constant() / common)});
      } else if (!areStatic && before == after) {
        rule.passThrough({operandDim(0, source), resultDim(0, target)});
      }
    }
  }
}

void AssumeOp::addFactors(ShardingRule &rule) {
  for (const auto [dim, from, to] : llvm::enumerate(shapeOf(getInput()), shapeOf(*this))) {
    if (from == to || (from.divide(Dim::Batch) && to.divide(Dim::Batch))) rule.addEverywhere(dim);
  }
}

void TransposeOp::addFactors(ShardingRule &rule) {
  for (const auto [dim, source] : llvm::enumerate(getOrder()))
    rule.passThrough({operandDim(0, source), resultDim(0, dim)});
}

void SliceOp::addFactors(ShardingRule &rule) {
  // The ranks' parts cannot follow a bound that changes from step to step.
  if (!getFrom().isStatic()) return passOthers(rule, rankOf(*this), getDim());
  passAllBut(rule, rankOf(*this), getDim(), Factor::Kind::Ranges).begin = getFrom().constant();
}

void SliceOp::narrow(Builder & /*b*/, const FactorPart &part) {
  setBegin(std::to_string(part.shorten(getFrom().constant())));
  setEnd(std::to_string(part.shorten(getTo().constant())));
}

void InsertOp::addFactors(ShardingRule &rule) { passOthers(rule, rankOf(*this), getDim()); }

void CumulateOp::addFactors(ShardingRule &rule) { passOthers(rule, rankOf(*this), getDim()); }

void SortOp::addFactors(ShardingRule &rule) { passOthers(rule, rankOf(*this), rankOf(*this) - 1); }

void ConcatOp::addFactors(ShardingRule &rule) {
  passAllBut(rule, rankOf(*this), getDim(), Factor::Kind::Ranges);
}

// The operands' types alone say where each range begins.
void ConcatOp::narrow(Builder & /*b*/, const FactorPart & /*part*/) {}

void ReduceOp::addFactors(ShardingRule &rule) {
  for (const int64_t dim : getDims()) rule.reduce(getKind(), operandDim(0, dim));
  for (const auto [target, dim] : llvm::enumerate(otherDims(getDims(), rankOf(getInput()))))
    rule.passThrough({operandDim(0, dim), resultDim(0, target)});
}

void MatmulOp::addFactors(ShardingRule &rule) {
  const unsigned first = rankOf(*this) - 2;
  for (const unsigned dim : llvm::seq(first)) rule.addEverywhere(dim);
  const unsigned rows = getTransposeLhs() ? 1 : 0;
  const unsigned columns = getTransposeRhs() ? 0 : 1;
  rule.passThrough({operandDim(0, first + rows), resultDim(0, first)});
  rule.passThrough({operandDim(1, first + columns), resultDim(0, first + 1)});
  rule.reduce(Reduction::Sum,
              {operandDim(0, first + 1 - rows), operandDim(1, first + 1 - columns)});
}

void GatherOp::addFactors(ShardingRule &rule) {
  rule.passThrough({operandDim(1, 0), resultDim(0, 0)});
  // A sparse gradient is that of a whole table.
  if (getSparse()) return;
  // A part of the table gives zeros for the rows that it lacks.
  rule.add(Factor::Kind::Indexed, operandDim(0, 0)).reduction = Reduction::Sum;
  for (const unsigned dim : llvm::seq(1U, rankOf(*this))) rule.addEverywhere(dim);
}

void GatherOp::narrow(Builder &b, const FactorPart &part) {
  const Expr row = b(getRows()) - b(part.first);
  const Expr isBelow = compare(row, Predicate::Lt, static_cast<double>(part.size));
  getRowsMutable().set(b.select(isBelow, maximum(row, -1.0), -1.0));
}

void TakeOp::addFactors(ShardingRule &rule) {
  const unsigned dim = rankOf(getPositions()) - 1;
  passOthers(rule, rankOf(*this), dim);
  rule.passThrough({operandDim(1, dim), resultDim(0, dim)});
}

void SegmentOp::addFactors(ShardingRule &rule) {
  const unsigned dim = rankOf(getPositions()) - 1;
  passOthers(rule, rankOf(*this), dim);
  rule.reduce(getKind(), {operandDim(0, dim), operandDim(1, dim)});
}

void ScatterOp::addFactors(ShardingRule &rule) {
  rule.add(Factor::Kind::Indexed, {operandDim(1, 0), resultDim(0, 0)});
  rule.add(Factor::Kind::Indexed, {operandDim(0, 0), operandDim(2, 0)});
  for (const unsigned dim : llvm::seq(1U, rankOf(*this))) rule.addEverywhere(dim);
}

//===-- Layers ------------------------------------------------------------------------------===//

void Conv2dOp::addFactors(ShardingRule &rule) {
  rule.passThrough({operandDim(0, 0), resultDim(0, 0)});
}

void Conv2dGradInputOp::addFactors(ShardingRule &rule) {
  rule.passThrough({operandDim(0, 0), resultDim(0, 0)});
}

void Conv2dGradFilterOp::addFactors(ShardingRule &rule) {
  rule.reduce(Reduction::Sum, {operandDim(0, 0), operandDim(1, 0)});
}

// Each part of the samples has its own statistics, as it had in the forward pass.
void BatchNormGradOp::addFactors(ShardingRule &rule) {
  for (const int64_t dim : otherDims(1, rankOf(getInput())))
    rule.reduce(Reduction::Sum, {operandDim(0, dim), operandDim(2, dim), resultDim(0, dim)});
}

void LayerNormOp::addFactors(ShardingRule &rule) {
  for (const unsigned dim : llvm::seq(rankOf(*this) - 1))
    rule.passThrough({operandDim(0, dim), resultDim(0, dim)});
}

void SoftmaxOp::addFactors(ShardingRule &rule) {
  passAllBut(rule, rankOf(*this), getClassDim(), Factor::Kind::Decomposed);
}

void LogSoftmaxOp::addFactors(ShardingRule &rule) {
  passAllBut(rule, rankOf(*this), getClassDim(), Factor::Kind::Decomposed);
}

// The decomposition has no finite gradient for a probability of 0, so the classes stay whole.
void CrossEntropyOp::addFactors(ShardingRule &rule) { addLabelFactors(rule, getInput()); }

void SoftmaxCrossEntropyOp::addFactors(ShardingRule &rule) {
  addScoreAndLabelFactors(rule, getInput());
}

void InTopKOp::addFactors(ShardingRule &rule) { addScoreAndLabelFactors(rule, getInput()); }

void AttentionOp::addFactors(ShardingRule &rule) {
  const RankedTensorType queries = getQueries().getType();
  // Dropout numbers its draws by sample and by head. It finds the samples' numbers by itself.
  if (queries.isDynamicDim(0) || getDropout() == 0) rule.addEverywhere(0);
  const int64_t head = queries.getDimSize(2) / getHeadsAttr().getInt();
  rule.add(Factor::Kind::Numbered,
           {operandDim(0, 2, head), operandDim(1, 2, head), operandDim(2, 2, head),
            resultDim(0, 2, head), resultDim(1, 1)});
}

void AttentionOp::narrow(Builder &b, const FactorPart &part) {
  const int64_t heads = getHeadsAttr().getInt();
  (*this)->setAttr(kHeadsAttr, b.getDenseI64ArrayAttr({heads, part.count}));
  setHeads(heads * part.size / part.whole);
}

//===-- Sparse gradients --------------------------------------------------------------------===//

void SparseRowsOp::addFactors(ShardingRule &rule) { addSparseContentFactors(rule, *this); }

void SparseValuesOp::addFactors(ShardingRule &rule) { addSparseContentFactors(rule, *this); }

void SparseReplaceOp::addFactors(ShardingRule &rule) {
  rule.add(Factor::Kind::Indexed, {operandDim(0, 0), resultDim(0, 0)});
  rule.passThrough({entriesOf(*this), operandDim(1, 0), resultDim(0, rankOf(*this))});
}

void DensifyOp::addFactors(ShardingRule &rule) {
  rule.addEverywhere(0, Factor::Kind::Indexed);
  rule.reduce(Reduction::Sum, entriesOf(*this));
}

void SparseMergeOp::addFactors(ShardingRule &rule) { rule.addEverywhere(0, Factor::Kind::Indexed); }

void SparseAddOp::addFactors(ShardingRule &rule) { rule.addEverywhere(0, Factor::Kind::Indexed); }

void SparseSliceOp::addFactors(ShardingRule &rule) {
  rule.addEverywhere(0, Factor::Kind::Ranges).begin = getBeginAttr().getInt();
}

}  // namespace fleet::ir
