// What the stand-ins for NVIDIA's libraries share: checks, and the formats of floats.
#pragma once

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <utility>

#include "tests/runtime/cuda/standins/device.h"

namespace fleet::standin {

template <typename... Args>
void expect(bool holds, fmt::format_string<Args...> format, Args &&...args) {
  if (!holds) violation(fmt::format(format, std::forward<Args>(args)...));
}

inline bool isAligned(const void *pointer, std::size_t bytes) {
  return reinterpret_cast<std::uintptr_t>(pointer) % bytes == 0;
}

inline bool overlap(Range a, Range b) {
  const auto x = reinterpret_cast<std::uintptr_t>(a.begin);
  const auto y = reinterpret_cast<std::uintptr_t>(b.begin);
  return a.bytes > 0 && b.bytes > 0 && x < y + b.bytes && y < x + a.bytes;
}

/// Fills a workspace with NaNs.
inline void scribble(void *workspace, std::size_t bytes) {
  if (bytes > 0) std::memset(workspace, 0xff, bytes);
}

enum class Format { F32, F16, Bf16 };

inline std::size_t sizeOf(Format format) { return format == Format::F32 ? 4 : 2; }

inline const char *nameOf(Format format) {
  return format == Format::F32 ? "f32" : format == Format::F16 ? "f16" : "bf16";
}

/// Rounds away the last `dropped` bits, with ties to even.
inline float roundBits(float value, int dropped) {
  if (std::isnan(value)) return NAN;
  auto bits = std::bit_cast<std::uint32_t>(value);
  bits += (1U << (dropped - 1)) - 1 + ((bits >> dropped) & 1);
  return std::bit_cast<float>(bits >> dropped << dropped);
}

inline float roundToTf32(float value) { return roundBits(value, 13); }

inline float load(Format format, const void *data, std::int64_t index) {
  if (format == Format::F32) return static_cast<const float *>(data)[index];
  if (format == Format::F16) return static_cast<const _Float16 *>(data)[index];
  return std::bit_cast<float>(std::uint32_t{static_cast<const std::uint16_t *>(data)[index]} << 16);
}

inline void store(Format format, void *data, std::int64_t index, float value) {
  if (format == Format::F32) {
    static_cast<float *>(data)[index] = value;
  } else if (format == Format::F16) {
    static_cast<_Float16 *>(data)[index] = static_cast<_Float16>(value);
  } else {
    static_cast<std::uint16_t *>(data)[index] =
        std::bit_cast<std::uint32_t>(roundBits(value, 16)) >> 16;
  }
}

/// sums += factor * values
inline void addScaled(double *sums, double factor, const float *values, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) sums[i] += factor * values[i];
}

}  // namespace fleet::standin
