#pragma once

// The code behind each algorithm of a plan's products and convolutions. No operand may be empty.

#include "runtime/cpu/steps.h"

namespace fleet::runtime {

/// oneDNN's sgemm, divided among the threads. With `skipsZeros`, each call first samples its
/// operands, and skips their zeros instead if that is faster.
[[nodiscard]] Action bindFloatMatmul(const BoundStep &bound, bool skipsZeros);
/// oneDNN's product of bfloat16.
[[nodiscard]] Action bindOneDnnMatmul(const BoundStep &bound);
[[nodiscard]] Action bindPackedMatmul(const BoundStep &bound);

[[nodiscard]] Action bindOneDnnConvolution(const BoundStep &bound);
/// The convolution must be of floats, and neither dilated nor grouped.
[[nodiscard]] Action bindPackedConvolution(const BoundStep &bound);

}  // namespace fleet::runtime
