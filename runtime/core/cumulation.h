#pragma once

// What the kernels of both devices share for sorts, segments and running sums.

#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>

namespace fleet::runtime {

/// A tensor seen as [outer, count, inner] around one of its dimensions.
struct AroundDim {
  std::int64_t outer = 1, count = 1, inner = 1;
};

/// As plan::Cumulate::Kind.
enum class Cumulation : std::uint8_t { Sum, Product, Max, LogSumExp };

/// `T` is double or int64_t. A maximum keeps a NaN, and integers wrap around.
template <typename T>
constexpr T cumulated(Cumulation kind, T before, T next) {
  constexpr bool kIsReal = T{1} / 2 != 0;
  using Ring = std::conditional_t<kIsReal, T, std::uint64_t>;
  if (kind == Cumulation::Sum) return static_cast<T>(Ring(before) + Ring(next));
  if (kind == Cumulation::Product) return static_cast<T>(Ring(before) * Ring(next));
  // NOLINTNEXTLINE(misc-redundant-expression): only NaN differs from itself.
  const T most = before < next || next != next ? next : before;
  if constexpr (kIsReal) {
    if (kind == Cumulation::LogSumExp && most - most == 0) {  // NOLINT: it is finite.
      const auto gap = static_cast<float>(before < next ? before - next : next - before);
      return most + log1pf(expf(gap));
    }
  }
  return most;
}

/// Unsigned numbers in the order of the elements. Both zeros are equal, and NaN is the largest.
constexpr std::uint32_t sortKey(float element) {
  constexpr std::uint32_t kSign = 1U << 31;
  const auto bits = std::bit_cast<std::uint32_t>(element);
  const std::uint32_t size = bits & ~kSign;
  if (size > 0x7F800000) return ~0U;
  return bits == size ? kSign + size : kSign - size;
}
constexpr std::uint64_t sortKey(std::int64_t element) {
  return static_cast<std::uint64_t>(element) ^ std::uint64_t{1} << 63;
}

}  // namespace fleet::runtime
