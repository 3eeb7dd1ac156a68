#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <span>

#include "runtime/distributed/cluster/cluster.h"
#include "runtime/distributed/cluster/halves.h"

/// Cutting data into blocks and combining them, which every transport does in the same way.
namespace fleet::runtime {

/// Up to `count` elements of `span` from `offset` on. There are fewer, or none, where the span ends
/// first.
template <typename T>
std::span<T> window(std::span<T> span, std::size_t offset, std::size_t count) {
  const std::span<T> rest = span.subspan(std::min(offset, span.size()));
  return rest.first(std::min(count, rest.size()));
}

/// Combines the floats of two or more members into `out`, in rank order. `bytesOf(member)` points
/// to that member's floats. Only the floats of ranks 0 and 1 may lie in `out` itself.
template <typename BytesOf>
void fold(int members, BytesOf bytesOf, Reduction reduction, std::span<float> out) {
  const auto operand = [&](int member) { return reinterpret_cast<const float *>(bytesOf(member)); };
  const auto foldWith = [&](auto combine) {
    const float *partial = operand(0);
    for (int member = 1; member < members; ++member) {
      std::transform(partial, partial + out.size(), operand(member), out.data(), combine);
      partial = out.data();
    }
  };
  if (reduction == Reduction::Sum) {
    foldWith(std::plus<>());
  } else if (reduction == Reduction::HalfSum) {
    const std::span<std::byte> sums = std::as_writable_bytes(out);
    for (int member = 1; member < members; ++member) {
      addHalves(member == 1 ? bytesOf(0) : sums.data(), bytesOf(member), sums);
    }
  } else {
    foldWith([](float a, float b) { return a > b || std::isnan(a) ? a : b; });
  }
}

}  // namespace fleet::runtime
