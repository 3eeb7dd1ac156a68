#include "passes/codegen/convolution.h"
#include "passes/lowering/algorithms.h"
#include "runtime/x86/packed_kernel.h"
#include "runtime/x86/sparse_kernel.h"

namespace fleet::passes {

#define GEN_PASS_DEF_CHOOSEALGORITHMS
#include "passes/passes.h.inc"

namespace {

namespace x86 = runtime::x86;

/// Up to here, bf16's double rate gains more than Winograd's method, whose products need f32.
constexpr int64_t kMostPairedChannels = 16;

/// Whether the runtime would multiply the operands of `op` as f32, widened if need be.
bool multipliesFloats(Operation *op, const Target &target) {
  const Type element = typeOf(op->getOperand(0)).getElementType();
  return element.isF32() || !target.multiplies(element);
}

/// The packed product's vectors are half as wide as those of oneDNN on AVX-512.
bool prefersPacked(const Target &target) {
  return x86::packed::runsOn(target.cpu) && !target.cpu.has("avx512f");
}

bool hasStaticSizeUnder(Value matrix, int64_t limit) {
  return llvm::any_of(shapeOf(matrix), [&](const Extent &size) {
    return size.isStatic() && size.constant() < limit;
  });
}

Algorithm chooseForMatmul(MatmulOp op, const Target &target) {
  if (op.isOfStacks() || !multipliesFloats(op, target)) return plan::Step::ONEDNN;
  if (target.hasWideVectors() && canPrepack(op, Registers::of(target)))
    return plan::Step::PREPACKED;
  if (x86::sparse::runsOn(target.cpu) &&
      !hasStaticSizeUnder(op.getLhs(), x86::sparse::kShortestSide) &&
      !hasStaticSizeUnder(op.getRhs(), x86::sparse::kShortestSide)) {
    return plan::Step::SKIP_ZEROS_OR_ONEDNN;
  }
  if (!prefersPacked(target) || hasStaticSizeUnder(op, x86::packed::kShortestSide))
    return plan::Step::ONEDNN;
  return op.getType().hasStaticShape() ? plan::Step::PACKED : plan::Step::PACKED_OR_ONEDNN;
}

Algorithm chooseForConvolution(Operation *op, const Target &target, bool generates) {
  const std::optional<Geometry> g = Geometry::of(op);
  if (!g) return plan::Step::ONEDNN;
  if (generates) {
    const bool pairs = direct::multipliesPairs(*g, Registers::of(target));
    if (winograd::covers(*g) &&
        !(pairs && std::min(g->channels, g->outputs) <= kMostPairedChannels))
      return plan::Step::WINOGRAD;
    if (pairs) return plan::Step::DIRECT_BF16;
    if (direct::covers(*g)) return plan::Step::DIRECT;
  }
  return prefersPacked(target) && multipliesFloats(op, target) ? plan::Step::PACKED
                                                               : plan::Step::ONEDNN;
}

struct ChooseAlgorithms : impl::ChooseAlgorithmsBase<ChooseAlgorithms> {
  using ChooseAlgorithmsBase::ChooseAlgorithmsBase;

  void runOnOperation() override {
    const FailureOr<Target> target = targetOf(getOperation());
    if (failed(target)) return signalPassFailure();
    if (convolutions != "auto" && convolutions != "generated" && convolutions != "library") {
      mlir::emitError(getOperation().getLoc())
          << "convolutions must be auto, generated or library, not '" << convolutions.getValue()
          << "'";
      return signalPassFailure();
    }
    const bool generates =
        convolutions == "auto" ? target->hasWideVectors() : convolutions == "generated";
    getOperation().walk([&](Operation *op) {
      if (target->gpu) {
        if (isa<MatmulOp, CublasLinearOp>(op)) setAlgorithm(op, plan::Step::CUBLASLT);
        if (isa<CudnnConvOp>(op)) setAlgorithm(op, plan::Step::CUDNN);
      } else if (auto matmul = dyn_cast<MatmulOp>(op)) {
        setAlgorithm(op, chooseForMatmul(matmul, *target));
      } else if (isConvolution(op)) {
        setAlgorithm(op, chooseForConvolution(op, *target, generates));
      }
    });
  }
};

}  // namespace
}  // namespace fleet::passes
