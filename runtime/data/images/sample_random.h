#pragma once

#include <cstdint>
#include <random>

namespace fleet::runtime {

/// The random choices for one sample in one epoch. They use only the engine's bits, which the
/// standard fixes, and not its distributions, which differ among libraries.
class SampleRandom {
 public:
  SampleRandom(std::uint64_t seed, std::uint64_t epoch, std::uint64_t sample)
      : SampleRandom(std::seed_seq{seed, seed >> 32, epoch, epoch >> 32, sample, sample >> 32}) {}

  double uniform(double low, double high) {
    return low + (high - low) * static_cast<double>(engine_() >> 11) * 0x1p-53;
  }

  bool chance(double probability) { return uniform(0, 1) < probability; }

 private:
  explicit SampleRandom(std::seed_seq words) : engine_(words) {}

  std::mt19937_64 engine_;
};

}  // namespace fleet::runtime
