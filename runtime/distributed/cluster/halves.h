#pragma once

// Floats that travel as IEEE half floats.

#include <cstddef>
#include <span>

namespace fleet::runtime {

constexpr std::size_t kHalfBytes = 2;

/// Converts floats to half floats, rounding to the nearest.
void narrowToHalves(std::span<const float> values, std::byte *halves);
void widenHalves(const std::byte *halves, std::span<float> values);
/// Adds half floats element by element. `sums` may be either operand.
void addHalves(const std::byte *lhs, const std::byte *rhs, std::span<std::byte> sums);

}  // namespace fleet::runtime
