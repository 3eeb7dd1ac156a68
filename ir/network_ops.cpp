#include "ir/inference.h"

namespace fleet::ir {
namespace {

/// Pooling kernels unroll their window.
constexpr int64_t kMaxPoolWindow = 1024;

/// The shape of `images` with one pixel for each place of the window.
FailureOr<Extents> slide(MaybeLocation loc, Type images, WindowAttr window) {
  Extents shape = shapeOf(images);
  if (shape.size() != 4 || !shape[window.getChannelDim()].isStatic()) {
    return emitOptionalError(loc, "expected a batch of images with four dimensions, not ",
                             describe(shape));
  }
  for (const unsigned axis : {0U, 1U}) {
    Extent &size = shape[window.getSpatialDim(axis)];
    size = window.getOutputExtent(axis, size);
    if (size == 0) {
      return emitOptionalError(loc, "a window of [", window.getSize().asArrayRef(),
                               "] does not fit images of shape ", describe(shapeOf(images)));
    }
  }
  return shape;
}

FailureOr<Extents> convolve(MaybeLocation loc, Type images, Type filter, WindowAttr window) {
  FailureOr<Extents> shape = slide(loc, images, window);
  if (failed(shape)) return failure();
  if (window.getCeil()) return emitOptionalError(loc, "a convolution's window cannot use 'ceil'");
  Extent &channels = (*shape)[window.getChannelDim()];
  const Extents given = shapeOf(filter);
  const int64_t groups = window.getGroups();
  if (channels.constant() % groups != 0 || (!given.empty() && given[0].constant() % groups != 0)) {
    return emitOptionalError(loc, groups, " groups must divide the ", channels.str(),
                             " channels, and the outputs of filter ", describe(given));
  }
  const Extents perOutput = {channels.constant() / groups, window.getSize()[0],
                             window.getSize()[1]};
  if (given.size() != 4 || !given[0].isStatic() ||
      !llvm::equal(llvm::drop_begin(given), perOutput)) {
    return emitOptionalError(loc, "images of shape ", describe(shapeOf(images)),
                             " need a filter of ", describe(perOutput), " for each output, not ",
                             describe(given));
  }
  channels = given[0];
  return shape;
}

FailureOr<Extents> pool(MaybeLocation loc, Type images, WindowAttr window) {
  for (const unsigned axis : {0U, 1U}) {
    if (window.getDilations()[axis] != 1 || window.getPadding()[axis] >= window.getSize()[axis]) {
      return emitOptionalError(loc, "a pooling window must be undilated and exceed its padding");
    }
  }
  if (window.getSize()[0] * window.getSize()[1] > kMaxPoolWindow) {
    return emitOptionalError(loc, "a pooling window may have at most ", kMaxPoolWindow,
                             " elements");
  }
  return slide(loc, images, window);
}

LogicalResult verifyGradient(Operation *op, const FailureOr<Extents> &expected, Value gradient,
                             StringRef what = "a gradient") {
  if (failed(expected) || *expected == shapeOf(gradient)) return expected;
  return op->emitOpError("needs ")
         << what << " of shape " << describe(*expected) << ", not " << describe(gradient);
}

LogicalResult requirePerChannel(MaybeLocation loc, Value input, ValueRange vectors) {
  const Extents shape = shapeOf(input);
  for (const Value vector : vectors) {
    if (shape.size() < 2 || !shape[1].isStatic() || shapeOf(vector) != Extents{shape[1]}) {
      return emitOptionalError(loc, "batch norm on shape ", describe(shape),
                               " needs a value for each channel in dimension 1, not ",
                               describe(vector));
    }
  }
  return success();
}

LogicalResult verifyClasses(MaybeLocation loc, Value input) {
  if (!shapeOf(input).empty()) return success();
  return emitOptionalError(loc, "the classes must be a last dimension, which shape [] lacks");
}

template <typename Op>
LogicalResult verifySoftmax(Op op) {
  if (op.getClassDim() >= 0 && op.getClassDim() < op.getType().getRank()) return success();
  return op.emitOpError("runs along a dimension that ") << describe(op.getInput()) << " lacks";
}

LogicalResult inferLabelled(MaybeLocation loc, ValueRange operands, Types &types) {
  if (failed(requireTensors(loc, operands)) || failed(verifyClasses(loc, operands[0]))) {
    return failure();
  }
  Extents shape = shapeOf(operands[0]);
  shape.back() = 1;
  if (shapeOf(operands[1]) != shape) {
    return emitOptionalError(loc, "predictions of shape ", describe(operands[0]),
                             " need labels of shape ", describe(shape), ", not ",
                             describe(operands[1]));
  }
  types.push_back(tensorType(shape, typeOf(operands[0]).getElementType()));
  return success();
}

LogicalResult addFloats(MLIRContext *context, const FailureOr<Extents> &shape, Types &types) {
  if (succeeded(shape)) types.push_back(tensorType(*shape, mlir::Float32Type::get(context)));
  return shape;
}

}  // namespace

LogicalResult Conv2dOp::inferReturnTypes(MLIRContext *, MaybeLocation loc, Adaptor op,
                                         Types &types) {
  if (failed(requireCount(loc, op.getOperands(), 2)) ||
      failed(requireTensors(loc, op.getOperands())) ||
      failed(requireOneElementType(loc, op.getOperands()))) {
    return failure();
  }
  const auto shape =
      convolve(loc, op.getInput().getType(), op.getFilter().getType(), op.getWindow());
  if (succeeded(shape)) types.push_back(tensorType(*shape, typeOf(op.getInput()).getElementType()));
  return shape;
}

LogicalResult Conv2dGradInputOp::verify() {
  if (failed(requireOneElementType(getLoc(), getOperands())) ||
      failed(requireOneElementType(getLoc(), {getGradient(), getResult()}))) {
    return failure();
  }
  return verifyGradient(*this, convolve(getLoc(), getType(), getFilter().getType(), getWindow()),
                        getGradient());
}

LogicalResult Conv2dGradFilterOp::verify() {
  if (failed(requireOneElementType(getLoc(), getOperands()))) return failure();
  return verifyGradient(*this, convolve(getLoc(), getInput().getType(), getType(), getWindow()),
                        getGradient());
}

LogicalResult CudnnConvOp::verify() {
  if (failed(requireOneElementType(getLoc(), getOperands())) ||
      failed(requireOneElementType(getLoc(), {getLhs(), getResult()}))) {
    return failure();
  }
  Value input = getLhs();
  Value filter = getRhs();
  Value output = getResult();
  if (getKind() == ConvResult::InputGrad) std::swap(input, output);
  if (getKind() == ConvResult::FilterGrad) std::swap(filter, output);
  const Extents shape = shapeOf(filter);
  if (!getWindow().getChannelsLast() || shape.size() != 4)
    return emitOpError("needs channels-last images and a filter of four dimensions");
  const Type plain =
      tensorType({shape[0], shape[3], shape[1], shape[2]}, getType().getElementType());
  return verifyGradient(*this, convolve(getLoc(), input.getType(), plain, getWindow()), output,
                        "an output");
}

LogicalResult CublasLinearOp::verify() {
  const Extents lhs = shapeOf(getLhs());
  const Extents bias = shapeOf(getBias());
  if (lhs.size() == 2 && bias.size() == 1 && shapeOf(getRhs()) == Extents{lhs[1], bias[0]} &&
      shapeOf(getResult()) == Extents{lhs[0], bias[0]}) {
    return success();
  }
  return emitOpError("needs shapes [m, k], [k, n] and [n], and a result of [m, n]");
}

LogicalResult MaxPoolOp::inferReturnTypes(MLIRContext *context, MaybeLocation loc, Adaptor op,
                                          Types &types) {
  if (failed(requireTensors(loc, op.getOperands())) ||
      failed(addFloats(context, pool(loc, op.getInput().getType(), op.getWindow()), types))) {
    return failure();
  }
  types.push_back(tensorType(shapeOf(types[0]), mlir::IntegerType::get(context, 32)));
  return success();
}

LogicalResult MaxPoolGradOp::verify() {
  const FailureOr<Extents> pooled = pool(getLoc(), getType(), getWindow());
  return success(succeeded(verifyGradient(*this, pooled, getGradient())) &&
                 succeeded(verifyGradient(*this, pooled, getPositions(), "positions")));
}

LogicalResult AvgPoolOp::inferReturnTypes(MLIRContext *context, MaybeLocation loc, Adaptor op,
                                          Types &types) {
  if (failed(requireTensors(loc, op.getOperands()))) return failure();
  return addFloats(context, pool(loc, op.getInput().getType(), op.getWindow()), types);
}

LogicalResult AvgPoolGradOp::verify() {
  return verifyGradient(*this, pool(getLoc(), getType(), getWindow()), getGradient());
}

LogicalResult BatchNormOp::inferReturnTypes(MLIRContext *, MaybeLocation loc, Adaptor op,
                                            Types &types) {
  if (failed(requireCount(loc, op.getOperands(), 5))) return failure();
  if (failed(requireTensors(loc, op.getOperands()))) return failure();
  types.assign({op.getInput().getType(), op.getMean().getType(), op.getVariance().getType()});
  return requirePerChannel(loc, op.getInput(), op.getOperands().drop_front());
}

LogicalResult BatchNormGradOp::inferReturnTypes(MLIRContext *, MaybeLocation loc, Adaptor op,
                                                Types &types) {
  if (failed(requireCount(loc, op.getOperands(), 3))) return failure();
  if (failed(requireTensors(loc, op.getOperands()))) return failure();
  if (op.getGradient().getType() != op.getInput().getType()) {
    return emitOptionalError(loc, "needs a gradient of shape ", describe(op.getInput()), ", not ",
                             describe(op.getGradient()));
  }
  types.assign({op.getInput().getType(), op.getScale().getType(), op.getScale().getType()});
  return requirePerChannel(loc, op.getInput(), op.getScale());
}

LogicalResult LayerNormOp::verify() {
  const Extents shape = shapeOf(getInput());
  if (!shape.empty() && shape.back().isStatic() && shapeOf(getScale()) == Extents{shape.back()} &&
      getBias().getType() == getScale().getType()) {
    return success();
  }
  return emitOpError("needs a scale and a bias for each position of a static last dimension of ")
         << describe(shape);
}

LogicalResult DropoutOp::verify() {
  const bool isProbability = getRate() >= 0 && getRate() <= 1;
  if (isProbability) return success();
  return emitOpError("needs a rate from 0 to 1, not ") << getRate();
}

LogicalResult SoftmaxOp::verify() { return verifySoftmax(*this); }

LogicalResult LogSoftmaxOp::verify() { return verifySoftmax(*this); }

LogicalResult CrossEntropyOp::inferReturnTypes(MLIRContext *, MaybeLocation loc, Adaptor op,
                                               Types &types) {
  return inferLabelled(loc, op.getOperands(), types);
}

LogicalResult SoftmaxCrossEntropyOp::inferReturnTypes(MLIRContext *, MaybeLocation loc, Adaptor op,
                                                      Types &types) {
  return inferLabelled(loc, op.getOperands(), types);
}

LogicalResult InTopKOp::inferReturnTypes(MLIRContext *, MaybeLocation loc, Adaptor op,
                                         Types &types) {
  return inferLabelled(loc, op.getOperands(), types);
}

void FleetDialect::addNetworkOps() {
  addOperations<
#define GET_OP_LIST
#include "ir/network_ops.cpp.inc"
      >();
}

}  // namespace fleet::ir

#define GET_OP_CLASSES
#include "ir/network_ops.cpp.inc"
