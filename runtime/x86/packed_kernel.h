#pragma once

// One thread's part of Fleet's dense product of floats, in AVX2. oneDNN 2.6 is slow on processors
// that have AVX2 but not AVX-512.

#include "runtime/x86/processor.h"
#include "runtime/x86/windows.h"

namespace fleet::runtime::x86::packed {

/// A result with fewer rows or columns does not pay for packing.
constexpr Index kShortestSide = 12;
constexpr Index kTileColumns = 16;

struct Operand {
  Windows matrix;
  bool isTransposed = false;
};

/// Some rows and columns of the result, and some terms of their sums.
struct Block {
  Range rows, columns, depth;
};

[[nodiscard]] inline bool runsOn(const Processor &processor) {
  return processor.has("avx2") && processor.has("fma");
}

/// The floats of scratch memory that multiply() needs.
[[nodiscard]] Index scratchFloats();

/// Writes `part` of the product to `result`. `scratch` begins on a cache line.
void multiply(const Operand &lhs, const Operand &rhs, const Windows &result, const Block &part,
              float *scratch);

/// The time of multiply(), in about the time that packing one float takes. `isTerm` adds the time
/// of adding the part's result to that of another part.
[[nodiscard]] Index costOf(const Block &part, bool isTerm);

}  // namespace fleet::runtime::x86::packed
