#include <algorithm>
#include <random>
#include <utility>

#include "fleet/dataset.h"
#include "runtime/base/fail.h"
#include "runtime/data/batches/check_batch.h"

namespace fleet {
namespace {

/// The pool's size is prime, so that successive batches differ at the usual batch sizes.
constexpr std::int64_t kPoolSamples = 251;
constexpr std::int64_t kPoolSamplesIfLarge = 17;
constexpr std::size_t kLargeSampleBytes = std::size_t{32} << 10;

template <typename T>
void fillBits(const Tensor &tensor, std::mt19937_64 &random) {
  for (T &value : tensor.values<T>()) value = static_cast<T>(random() >> 63);
}

/// Uses the engine's bits directly: the standard fixes those, but not its distributions.
void fillRandom(const Tensor &tensor, std::mt19937_64 &random) {
  switch (tensor.dtype()) {
    case DType::Float32:
      for (float &value : tensor.values<float>()) {
        value = static_cast<float>(random() >> 40) * 0x1p-23F - 1;
      }
      break;
    case DType::Int32:
      fillBits<std::int32_t>(tensor, random);
      break;
    case DType::Int64:
      fillBits<std::int64_t>(tensor, random);
      break;
    case DType::Bool:
      fillBits<bool>(tensor, random);
      break;
    default:
      const Tensor wide(widened(tensor.dtype()), tensor.shape());
      fillRandom(wide, random);
      std::ranges::copy(wide.to(tensor.dtype()).bytes(), tensor.bytes().begin());
  }
}

class FakeDataset final : public Dataset {
 public:
  FakeDataset(std::vector<Slot> slots, std::int64_t size, std::uint64_t seed)
      : slots_(std::move(slots)), size_(size) {
    std::size_t sampleBytes = 0;
    for (const Slot &slot : slots_) sampleBytes += Tensor(slot.dtype, slot.shape).bytes().size();
    poolSamples_ = sampleBytes > kLargeSampleBytes ? kPoolSamplesIfLarge : kPoolSamples;

    std::mt19937_64 random(seed);
    for (const Slot &slot : slots_) {
      Shape shape = slot.shape;
      shape.insert(shape.begin(), poolSamples_);
      fillRandom(pool_.emplace_back(slot.dtype, std::move(shape)), random);
    }
  }

  [[nodiscard]] std::int64_t size() const override { return size_; }
  [[nodiscard]] std::vector<Slot> slots() const override { return slots_; }

  void read(std::span<const std::int64_t> samples, std::span<const Tensor> batch) const override {
    checkBatch(slots_, size_, samples, batch);
    for (std::size_t slot = 0; slot < pool_.size(); ++slot) {
      const std::span<const std::byte> pool = pool_[slot].bytes();
      const std::size_t rowBytes = pool.size() / poolSamples_;
      std::byte *out = batch[slot].bytes().data();
      for (const std::int64_t sample : samples) {
        out = std::copy_n(pool.data() + sample % poolSamples_ * rowBytes, rowBytes, out);
      }
    }
  }

 private:
  std::vector<Slot> slots_;
  std::int64_t size_;
  std::int64_t poolSamples_ = 0;
  std::vector<Tensor> pool_;  ///< One tensor per slot.
};

}  // namespace

std::unique_ptr<Dataset> make_fake_dataset(std::vector<Slot> slots, std::int64_t size,
                                           std::uint64_t seed) {
  if (size < 0) fail("a data set cannot have {} samples", size);
  for (std::size_t i = 0; i < slots.size(); ++i) {
    if (hasAnyLength(slots[i]))
      fail("fake data need a fixed length, but slot {} is {}", i, describe(slots[i]));
  }
  return std::make_unique<FakeDataset>(std::move(slots), size, seed);
}

}  // namespace fleet
