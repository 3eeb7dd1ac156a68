#pragma once

#include <cstdint>

namespace fleet::runtime {

[[nodiscard]] constexpr std::int64_t divideUp(std::int64_t count, std::int64_t size) {
  return (count + size - 1) / size;
}

}  // namespace fleet::runtime
