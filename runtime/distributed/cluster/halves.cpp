#include "runtime/distributed/cluster/halves.h"

#include <cstring>

#include "runtime/x86/clones.h"

namespace fleet::runtime {
namespace {

[[gnu::always_inline]] inline float load(const std::byte *half) {
  _Float16 value = 0;
  std::memcpy(&value, half, kHalfBytes);
  return static_cast<float>(value);
}

[[gnu::always_inline]] inline void store(float value, std::byte *half) {
  const auto narrow = static_cast<_Float16>(value);
  std::memcpy(half, &narrow, kHalfBytes);
}

FLEET_CONVERTS_HALVES void narrow(std::span<const float> values, std::byte *halves) {
  for (std::size_t i = 0; i < values.size(); ++i) store(values[i], halves + i * kHalfBytes);
}

FLEET_CONVERTS_HALVES void widen(const std::byte *halves, std::span<float> values) {
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = load(halves + i * kHalfBytes);
}

FLEET_CONVERTS_HALVES void add(const std::byte *lhs, const std::byte *rhs,
                               std::span<std::byte> sums) {
  for (std::size_t at = 0; at < sums.size(); at += kHalfBytes)
    store(load(lhs + at) + load(rhs + at), &sums[at]);
}

}  // namespace

void narrowToHalves(std::span<const float> values, std::byte *halves) { narrow(values, halves); }

void widenHalves(const std::byte *halves, std::span<float> values) { widen(halves, values); }

void addHalves(const std::byte *lhs, const std::byte *rhs, std::span<std::byte> sums) {
  add(lhs, rhs, sums);
}

}  // namespace fleet::runtime
