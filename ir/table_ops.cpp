#include <numeric>

#include "ir/inference.h"

namespace fleet::ir {
namespace {

/// `rows`, if given, has what is read from or written to each column, for the `ids` beside it.
LogicalResult verifyColumns(Operation *op, mlir::ArrayAttr columns, ValueRange ids = {},
                            ValueRange rows = {}) {
  if (columns.empty()) return op->emitOpError("needs a column");
  StringRef table;
  for (const auto [index, name] : llvm::enumerate(columns.getAsRange<mlir::FlatSymbolRefAttr>())) {
    VarOp var = findVar(op, name.getValue());
    if (!var || !var.getTableAttr() || (index > 0 && var.getTableAttr().getOf() != table)) {
      return op->emitOpError("uses ") << name << ", which is not a column of its table";
    }
    table = var.getTableAttr().getOf();
    if (rows.empty()) continue;
    Extents shape = shapeOf(ids[std::min(index, ids.size() - 1)]);
    shape.push_back(var.getType().getDimSize(1));
    if (shape.size() != 2 || shapeOf(rows[index]) != shape) {
      return op->emitOpError("needs a vector of ids, and a row of ") << name << " for each";
    }
  }
  return success();
}

}  // namespace

LogicalResult MakeTableOp::verify() { return verifyColumns(*this, getColumns()); }

LogicalResult LookupOp::verify() {
  if (getIds().size() != getColumns().size() || getRows().size() != getColumns().size())
    return emitOpError("needs ids and a result for each column");
  return verifyColumns(*this, getColumns(), getIds(), getRows());
}

LogicalResult StoreOp::verify() {
  if (getRows().size() != getColumns().size()) return emitOpError("needs rows for each column");
  return verifyColumns(*this, getColumns(), getOperands().take_front(), getRows());
}

LogicalResult TreeSampleOp::inferReturnTypes(MLIRContext *, MaybeLocation loc, Adaptor op,
                                             Types &types) {
  if (failed(requireTensors(loc, op.getOperands()))) return failure();
  const ArrayRef<int64_t> sizes = op.getSizes();
  const ArrayRef<int64_t> others = op.getOthers();
  if (others.size() != sizes.size() ||
      shapeOf(op.getPaths()) != Extents{Dim::Batch, std::ssize(sizes)}) {
    return emitOptionalError(loc, "paths of shape ", describe(op.getPaths()), " do not fit ",
                             sizes.size(), " layers with ", others.size(), " counts of samples");
  }
  const Extent nodes = product(shapeOf(op.getNodes()));
  for (const auto [layer, size, count] : llvm::enumerate(sizes, others)) {
    if (count >= 0 && count < size && size <= nodes.constant()) continue;
    return emitOptionalError(loc, "cannot draw ", count, " other nodes from layer ", layer,
                             ", which has ", size, " of ", nodes.str());
  }
  if (nodes != std::reduce(sizes.begin(), sizes.end())) {
    return emitOptionalError(loc, "the layers' sizes do not add up to ", nodes.str(), " nodes");
  }
  const int64_t width = std::reduce(others.begin(), others.end(), std::ssize(others));
  types.push_back(tensorType({Dim::Batch, width}, typeOf(op.getPaths()).getElementType()));
  return success();
}

void FleetDialect::addTableOps() {
  addOperations<
#define GET_OP_LIST
#include "ir/table_ops.cpp.inc"
      >();
}

}  // namespace fleet::ir

#define GET_OP_CLASSES
#include "ir/table_ops.cpp.inc"
