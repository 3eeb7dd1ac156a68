// Tensors that come from no other, and variables that layers assign to.

#include <numbers>

#include "fleet/counting_layers.h"
#include "frontends/layers/layer.h"
#include "ir/sources.h"
#include "passes/training/parameter_marks.h"

namespace fleet {

using namespace frontend;  // NOLINT(google-build-using-namespace)

namespace {

/// Applies `draw` to `shape` with the samples in front, since a sample's numbers follow from its
/// place there. `x`, which may be null, has `shape`.
Expr withSamplesFirst(const Extents &shape, Builder &b, Value x,
                      llvm::function_ref<Expr(const Extents &, Value)> draw) {
  const auto *samples =
      llvm::find_if(shape, [](const Extent &size) { return size.uses(Dim::Batch); });
  const int64_t dim = samples == shape.end() ? 0 : samples - shape.begin();
  if (dim == 0) return draw(shape, x);
  Extents moved = shape;
  std::rotate(moved.begin(), moved.begin() + dim, moved.begin() + dim + 1);
  return moveDim(draw(moved, x ? moveDim(b(x), dim, 0) : x), 0, dim);
}

Expr drawUniform(Layer &layer, Value key, const Extents &shape) {
  return withSamplesFirst(shape, layer.b, {},
                          [&](const Extents &moved, Value) { return layer.b.random(key, moved); });
}

}  // namespace

Expr frontend::dropOut(Layer &layer, const Expr &x, double rate, bool upscales, bool isTest) {
  if (!std::isgreaterequal(rate, 0) || rate > 1)
    layer.refuse("the rate must be from 0 to 1, not {}", rate);
  // In a test it draws nothing, and so needs no counter, which a loop could not change.
  const bool isInLoop = !isa<FuncOp>(layer.b.getBlock()->getParentOp());
  const Expr key =
      isTest && isInLoop ? layer.b.apply<RandomKeyOp>(layer.name()) : layer.randomKey();
  return withSamplesFirst(x.shape(), layer.b, x, [&](const Extents &, Value moved) {
    return layer.b.apply<DropoutOp>(moved, key, rate, upscales, isTest);
  });
}

Expr frontend::arrayOf(Builder &b, const Tensor &values) {
  const auto type =
      RankedTensorType::get(values.shape(), elementType(b.getContext(), values.dtype()));
  if (values.dtype() == DType::Bool)
    return b.array(mlir::DenseElementsAttr::get(
        type, ArrayRef<bool>(values.values<bool>().data(), values.numel())));
  const ArrayRef bytes(reinterpret_cast<const char *>(values.bytes().data()),
                       values.bytes().size());
  return b.array(mlir::DenseElementsAttr::getFromRawBuffer(type, bytes));
}

namespace layers {

Variable full(const SizeList &sizes, double value, DType dtype, Where where) {
  Layer layer("full", where);
  return layer.finish(layer.constant(value, layer.bounded(extentsOf(sizes)), dtype));
}

Variable iota(const SizeList &sizes, int axis, Where where) {
  Layer layer("iota", where);
  const int64_t rank = std::ssize(sizes);
  if (axis < -rank || axis >= rank)
    layer.refuse("shape {} has no dimension {}", to_string(sizes), axis);
  return layer.finish(layer.b.iota(layer.bounded(extentsOf(sizes)), (axis + rank) % rank));
}

Variable constant(const Tensor &values, Where where) {
  Layer layer("constant", where);
  layer.bounded(Extents(values.shape().begin(), values.shape().end()));
  return layer.finish(arrayOf(layer.b, values));
}

Variable random_uniform(const SizeList &sizes, Where where) {
  Layer layer("random_uniform", where);
  const Extents shape = layer.bounded(extentsOf(sizes));
  return layer.finish(drawUniform(layer, layer.randomKey(), shape));
}

// The Box-Muller transform. Keys count the steps, so the angles' stream lies far from the radii's.
Variable random_normal(const SizeList &sizes, Where where) {
  Layer layer("random_normal", where);
  Builder &b = layer.b;
  const Extents shape = layer.bounded(extentsOf(sizes));
  const Expr key = layer.randomKey();
  const Expr radius = b.sqrt(b.log(1.0 - drawUniform(layer, key, shape)) * -2.0);
  const Expr angle = drawUniform(layer, key + 0x1p52, shape) * (2 * std::numbers::pi);
  return layer.finish(radius * b.apply<CosOp>(angle));
}

Variable create_variable(const Shape &shape, DType dtype, const Initializer &initializer,
                         const std::string &name, Where where) {
  Layer layer("create_variable", where);
  if (llvm::is_contained(shape, -1))
    layer.refuse("a variable cannot have shape {}", to_string(shape));
  const std::string own = layer.nameOr(name, "w");
  const RankedTensorType type =
      tensorType(layer.extents(shape), elementType(layer.b.getContext(), dtype));
  const VarOp var = layer.variable(VarKind::Buffer, own, type, initializer);
  if (!layer.graph().findName(own)) return layer.finish(layer.exactly(layer.b.read(var)), own);
  layer.commit();
  return Access::variable(Access::state(default_main_program()).graph, own);
}

namespace {

/// Whether `value` is computed from a trained parameter by layers that come after `minimize`.
bool readsTrainedLater(Graph &graph, MinimizeOp minimize, Value value) {
  const auto isLater = [&](Value own) {
    Operation *op = own.getDefiningOp();
    return op->getBlock() != minimize->getBlock() || minimize->isBeforeInBlock(op);
  };
  return llvm::any_of(sourcesOf(value, isLater), [&](Value source) {
    auto read = source.getDefiningOp<ReadOp>();
    return read && findVariable(graph, read.getVar()).getKind() == VarKind::Parameter;
  });
}

}  // namespace

void assign(const Variable &variable, const Variable &value, Where where) {
  Layer layer("assign", where);
  Builder &b = layer.b;
  VarOp var = layer.declarationOf(variable);
  if (!var || var.getTable())
    layer.refuse("'{}' must come from create_variable or create_parameter", variable.name());
  Expr given = layer.use(value);
  if (const MinimizeOp minimize = layer.graph().findMinimize();
      minimize && Layer::composed() == nullptr &&
      (var.getKind() == VarKind::Parameter || readsTrainedLater(layer.graph(), minimize, given))) {
    layer.refuse(
        "the update ends a step, so nothing after minimize can read or change its parameters; "
        "assign in a program of its own, and run that after each step");
  }
  const DType dtype = dtypeOf(var.getType());
  if (dtypeOf(given) != widened(dtype)) {
    layer.refuse<DTypeError>("'{}' is {}, and cannot take {}", variable.name(), to_string(dtype),
                             to_string(value.dtype()));
  }
  const Extents shape = shapeOf(var.getType());
  given = product(shape) == 1 && product(given.shape()) == 1 ? b.reshape(given, shape)
                                                             : layer.fit(given, shape);
  b.write(var, dtypeOf(given) == dtype ? given : b.convert(given, var.getType().getElementType()));
  layer.commit();
  layer.graph().assigned.insert(variable.name());
  layer.graph().assigned.insert(var.getName());
}

void update_count(const Variable &count, const Variable &value, Where where) {
  assign(count, value, where);
  Layer layer("assign", where);
  layer.declarationOf(count)->setAttr(passes::kCountsAttr, layer.b.getUnitAttr());
}

Variable detach(const Variable &x, Where where) {
  const auto stopped = [&](const Variable &input) {
    Layer layer("detach", where);
    const Expr value = layer.use(input);
    // Multiplying by one gives a value of its own, and unlike a reshape does not end a kernel.
    Variable result = layer.finish(dtypeOf(value) == DType::Float32 ? value * 1.0 : value);
    if (dtypeOf(value) == DType::Float32) result.set_stop_gradient(true);
    return result;
  };
  // The first stays stopped if a script asks for the gradient of the second.
  return Layer::composed() == nullptr ? stopped(stopped(x)) : stopped(x);
}

Variable by_mode(const Variable &training, const Variable &testing, Where where) {
  Layer layer("by_mode", where);
  const Expr trained = layer.floats(training);
  return layer.finish(
      layer.b.apply<ByModeOp>(trained, layer.fit(layer.floats(testing), trained.shape())));
}

}  // namespace layers
}  // namespace fleet
