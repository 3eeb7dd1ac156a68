#include "runtime/cpu/algorithms.h"

#include "runtime/base/fail.h"
#include "runtime/x86/packed_kernel.h"

namespace fleet::runtime {

Action bindProduct(const BoundStep &bound) {
  const plan::Step &step = bound.step;
  const View &result = bound.outputs[0];
  // oneDNN refuses some empty tensors. A sum of no terms is zero.
  if (bound.inputs[0].bytes.empty() || bound.inputs[1].bytes.empty())
    return [bytes = result.bytes](const Peers &) { std::ranges::fill(bytes, std::byte{0}); };

  switch (step.algorithm()) {
    case plan::Step::ONEDNN:
      if (step.has_convolution()) return bindOneDnnConvolution(bound);
      return step.inputs(0).dtype() == plan::BFLOAT16 || result.shape.size() > 2
                 ? bindOneDnnMatmul(bound)
                 : bindFloatMatmul(bound, /*skipsZeros=*/false);
    case plan::Step::SKIP_ZEROS_OR_ONEDNN:
      return bindFloatMatmul(bound, /*skipsZeros=*/true);
    case plan::Step::PACKED:
      return step.has_convolution() ? bindPackedConvolution(bound) : bindPackedMatmul(bound);
    case plan::Step::PACKED_OR_ONEDNN:
      return std::ranges::min(result.shape) < x86::packed::kShortestSide
                 ? bindFloatMatmul(bound, /*skipsZeros=*/false)
                 : bindPackedMatmul(bound);
    default:
      fail("the plan names no algorithm of the CPU for the product at {}; emit the plan again",
           step.source());
  }
}

}  // namespace fleet::runtime
