#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace fleet::runtime {

/// The first word of Threefry-2x32-20, as the kernels of `fleet.random` compute it.
[[nodiscard]] inline std::uint32_t randomWord(std::uint64_t key, std::uint64_t counter) {
  constexpr std::array kRotations = {13, 15, 26, 6, 17, 29, 16, 24};
  const auto low = static_cast<std::uint32_t>(key);
  const auto high = static_cast<std::uint32_t>(key >> 32);
  const std::array keys = {low, high, low ^ high ^ 0x1BD11BDAU};
  auto x0 = static_cast<std::uint32_t>(counter);
  auto x1 = static_cast<std::uint32_t>(counter >> 32);
#pragma GCC unroll 20
  for (unsigned round = 0; round < 20; ++round) {
    if (const unsigned injection = round / 4; round % 4 == 0) {
      x0 += keys[injection % 3];
      x1 += keys[(injection + 1) % 3] + injection;
    }
    x0 += x1;
    x1 = std::rotl(x1, kRotations[round % 8]) ^ x0;
  }
  return x0 + keys[2];
}

/// An element of `fleet.random`.
[[nodiscard]] inline float randomUnit(std::uint64_t key, std::uint64_t counter) {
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
