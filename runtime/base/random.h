#pragma once

#include <array>
#include <cstdint>

namespace fleet::runtime {

/// The first word of Threefry-2x32-20, as the kernels of `fleet.random` compute it.
[[nodiscard]] constexpr std::uint32_t randomWord(std::uint64_t key, std::uint64_t counter) {
  constexpr std::uint64_t kRotations = 0x18101D11061A0F0D;  // One byte for each of eight rounds.
  const auto low = static_cast<std::uint32_t>(key);
  const auto high = static_cast<std::uint32_t>(key >> 32);
  const std::array keys = {low, high, low ^ high ^ 0x1BD11BDAU};
  auto x0 = static_cast<std::uint32_t>(counter);
  auto x1 = static_cast<std::uint32_t>(counter >> 32);
#ifndef __CUDACC__  // nvcc unrolls the loop unasked.
#pragma GCC unroll 20
#endif
  for (unsigned round = 0; round < 20; ++round) {
    if (const unsigned injection = round / 4; round % 4 == 0) {
      x0 += keys[injection % 3];
      x1 += keys[(injection + 1) % 3] + injection;
    }
    x0 += x1;
    const unsigned rotation = kRotations >> (round % 8 * 8) & 0xFF;
    x1 = (x1 << rotation | x1 >> (32 - rotation)) ^ x0;
  }
  return x0 + keys[2];
}

/// The number in [0, 1) that `fleet.random` gives for this key and counter.
[[nodiscard]] constexpr float randomUnit(std::uint64_t key, std::uint64_t counter) {
  return static_cast<float>(static_cast<int>(randomWord(key, counter) >> 8)) * 0x1p-24F;
}

/// Spreads ids, which often differ in few bits, over all bits.
[[nodiscard]] inline std::uint64_t scramble(std::int64_t id) {
  const __uint128_t product =
      static_cast<__uint128_t>(static_cast<std::uint64_t>(id) ^ 0x243F6A8885A308D3) *
      0x9E3779B97F4A7C15;
  return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64);
}

}  // namespace fleet::runtime
