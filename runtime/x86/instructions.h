#pragma once

// Single instructions that standard C++ cannot express.

#include <nmmintrin.h>

#include <cstdint>
#include <string_view>

namespace fleet::runtime::x86 {

/// Tells the core that the calling thread is in a spin loop.
inline void spinHint() { _mm_pause(); }

/// The calling thread's settings for arithmetic on floats: the MXCSR register.
[[nodiscard]] inline unsigned floatMode() { return _mm_getcsr(); }
inline void setFloatMode(unsigned mode) { _mm_setcsr(mode); }
/// The bits of a float mode that make denormal operands and results zero.
constexpr unsigned kFlushDenormals = _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON;

/// Castagnoli's CRC-32C.
[[nodiscard, gnu::target("sse4.2")]] inline std::uint32_t crc32c(std::string_view bytes) {
  std::uint32_t crc = ~0U;
  for (const char byte : bytes) crc = _mm_crc32_u8(crc, byte);
  return ~crc;
}

}  // namespace fleet::runtime::x86
