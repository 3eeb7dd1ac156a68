#include "passes/lowering/algorithms.h"
#include "passes/lowering/layout.h"

namespace fleet::passes {

#define GEN_PASS_DEF_USEGPULIBRARIES
#include "passes/passes.h.inc"

namespace {

/// A filter that is rounded to half floats is moved first, so that one kernel does both.
Value packFilter(Builder &b, Value filter) {
  auto rounded = filter.getDefiningOp<CastOp>();
  if (!rounded) return transposed(b, filter, kToChannelsLast);
  return b.convert(packFilter(b, rounded.getInput()), typeOf(filter).getElementType());
}

Value callCudnn(Operation *op) {
  Builder b(op);
  const auto window = op->getAttrOfType<WindowAttr>("window");
  const Value images = op->getOperand(0);
  const Type type = op->getResult(0).getType();
  if (!isa<Conv2dGradFilterOp>(op)) {
    const ConvResult kind = isa<Conv2dOp>(op) ? ConvResult::Output : ConvResult::InputGrad;
    return b.apply<CudnnConvOp>(type, kind, images, packFilter(b, op->getOperand(1)), window);
  }
  const Type packed = permuted(type, kToChannelsLast).clone(typeOf(images).getElementType());
  Value gradient =
      b.apply<CudnnConvOp>(packed, ConvResult::FilterGrad, images, op->getOperand(1), window);
  gradient = transposed(b, gradient, kToChannelsFirst);
  return isHalf(gradient) ? b.convert(gradient, b.getF32Type()) : gradient;
}

/// The only user of `value`, if that is an `Op` with `value` on its left.
template <typename Op>
Op onlyUser(Value value) {
  if (!value.hasOneUse() || value.use_begin()->getOperandNumber() != 0) return {};
  return dyn_cast<Op>(*value.user_begin());
}

void takeInEpilogue(MatmulOp product) {
  auto sum = onlyUser<AddOp>(product);
  auto bias = sum ? sum.getRhs().getDefiningOp<ExpandOp>() : nullptr;
  if (!bias || bias.getDims() != ArrayRef<int64_t>{1} || product.isOfStacks() ||
      product.getTransposeLhs() || product.getTransposeRhs() ||
      sum->getBlock() != product->getBlock() || !shapeOf(product.getRhs())[0].isStatic()) {
    return;
  }
  auto relu = onlyUser<MaxOp>(sum);
  auto floor = relu ? relu.getRhs().getDefiningOp<ConstantOp>() : nullptr;
  const bool rectifies = floor && floor.getValue() == 0;
  Builder b(sum);
  Value last = rectifies ? relu.getResult() : sum.getResult();
  last.replaceAllUsesWith(b.apply<CublasLinearOp>(sum.getType(), product.getLhs(), product.getRhs(),
                                                  bias.getInput(), rectifies));
}

struct UseGpuLibraries : impl::UseGpuLibrariesBase<UseGpuLibraries> {
  void runOnOperation() override {
    getOperation().walk([](Operation *op) {
      if (auto product = dyn_cast<MatmulOp>(op)) takeInEpilogue(product);
      if (isConvolution(op)) op->getResult(0).replaceAllUsesWith(callCudnn(op));
    });
    eraseDeadOps(getOperation());
  }
};

}  // namespace
}  // namespace fleet::passes
