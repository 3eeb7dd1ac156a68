#include "ir/optimizers/parameter_update.h"

namespace fleet::ir {

Expr sumOfSquares(const Expr &x) {
  Builder &b = x.builder();
  // Servers share only the results of reductions, so a scalar goes through one too.
  const Expr elements = x.shape().empty() ? b.reshape(x, Extent(1)) : x;
  return b.sumAll(elements * elements);
}

std::pair<Expr, Expr> normsOf(const Expr &x, const Expr &y) {
  // Both sums come before the first use of either.
  const std::array squares = {sumOfSquares(x), sumOfSquares(y)};
  return {x.builder().sqrt(squares[0]), x.builder().sqrt(squares[1])};
}

Expr trustRatio(const Expr &ratio, const Expr &firstNorm, const Expr &secondNorm) {
  const Expr hasZero = compare(minimum(firstNorm, secondNorm), Predicate::Eq, 0.0);
  return ratio.builder().select(hasZero, 1.0, ratio);
}

const OptimizerDefinition *optimizerOf(Operation *op) {
  const auto kind = op->getAttrOfType<mlir::StringAttr>(kOptimizerAttr);
  return findOptimizer(kind ? kind.getValue() : op->getName().stripDialect());
}

}  // namespace fleet::ir
