#include "ir/sharding_rule.h"

namespace fleet::ir {
namespace {

unsigned dimensionCountOf(Value value) {
  const auto sparse = dyn_cast<SparseType>(value.getType());
  return sparse ? sparse.getDense().getRank() + 1 : typeOf(value).getRank();
}

}  // namespace

Extents dimensionsOf(Value value) {
  const auto sparse = dyn_cast<SparseType>(value.getType());
  if (!sparse) return shapeOf(value);
  Extents sizes = shapeOf(sparse.getDense());
  sizes.push_back(sparse.getEntries());
  return sizes;
}

SmallVector<OpDimension> allDimensionsOf(Operation *op) {
  SmallVector<OpDimension> all;
  const auto addAll = [&](bool isResult, ValueRange values) {
    for (unsigned number = 0; number < values.size(); ++number) {
      for (const unsigned dim : llvm::seq(dimensionCountOf(values[number])))
        all.push_back({isResult, number, dim});
    }
  };
  addAll(false, op->getOperands());
  addAll(true, op->getResults());
  return all;
}

bool Factor::hasResult(unsigned number) const {
  return llvm::any_of(dims,
                      [&](const OpDimension &own) { return own.isResult && own.number == number; });
}

ShardingRule::ShardingRule(Operation *op) : op_(op) {
  if (auto described = dyn_cast<HasShardingRule>(op)) {
    described.addFactors(*this);
  } else if (op->hasTrait<Pointwise>()) {
    for (const unsigned dim : llvm::seq(dimensionCountOf(op->getResult(0)))) addEverywhere(dim);
  }
}

Factor &ShardingRule::add(Factor::Kind kind, ArrayRef<OpDimension> dims) {
  return factors_.emplace_back(Factor{.kind = kind, .dims = SmallVector<OpDimension, 3>(dims)});
}

Factor &ShardingRule::addEverywhere(unsigned dim, Factor::Kind kind) {
  return add(kind, llvm::filter_to_vector(allDimensionsOf(op_),
                                          [&](const OpDimension &own) { return own.dim == dim; }));
}

const Factor *ShardingRule::factorOf(const OpDimension &dimension) const {
  const auto isSame = [&](const OpDimension &own) {
    return own.isResult == dimension.isResult && own.number == dimension.number &&
           own.dim == dimension.dim;
  };
  const Factor *found = llvm::find_if(
      factors_, [&](const Factor &factor) { return llvm::any_of(factor.dims, isSame); });
  return found == factors_.end() ? nullptr : found;
}

bool treatsElementsAlike(Operation *op) {
  const ShardingRule rule(op);
  return llvm::all_of(allDimensionsOf(op), [&](const OpDimension &dimension) {
    const Factor *factor = rule.factorOf(dimension);
    return factor != nullptr && factor->kind == Factor::Kind::Plain &&
           llvm::all_of(factor->dims, [&](const OpDimension &other) {
             return other.dim == dimension.dim && other.unit == 1;
           });
  });
}

}  // namespace fleet::ir
