// Random samples that make sense in each format, so that no part of a model idles.

#include <random>

#include "fleet/data_loader.h"
#include "fleet/reader.h"
#include "runtime/data/batches/check_batch.h"

namespace fleet {
namespace {

using std::int64_t;

constexpr int64_t kUsualLength = 128;
constexpr int64_t kBoxes = 4;
constexpr int64_t kFramesPerCharacter = 4;
/// BERT hides about one token in this many.
constexpr int64_t kMaskedEvery = 7;

class Faker {
 public:
  Faker(const ReaderOptions &options, std::uint64_t seed) : options_(options), seed_(seed) {
    for (int slot = 0; slot < std::ssize(options.slots); ++slot) {
      Slot &own = fixed_.emplace_back(options.slots[slot]);
      if (hasAnyLength(own)) own.shape[0] = lengthOf(slot);
    }
    plain_ = make_fake_dataset(fixed_, std::numeric_limits<int64_t>::max(), seed);
  }

  std::vector<Tensor> operator()(int64_t sample) const {
    std::vector<Tensor> batch;
    for (Slot slot : fixed_) {
      slot.shape.insert(slot.shape.begin(), 1);
      batch.emplace_back(slot.dtype, slot.shape);
    }
    plain_->read({&sample, 1}, batch);
    std::mt19937_64 random(seed_ * 1'000'003 + sample);
    std::vector<Tensor> fields;
    for (int slot = 0; slot < std::ssize(batch); ++slot) {
      const Tensor &field = fields.emplace_back(fixed_[slot].dtype, fixed_[slot].shape);
      std::ranges::copy(batch[slot].bytes(), field.bytes().begin());
      refine(slot, field, random);
    }
    return fields;
  }

 private:
  [[nodiscard]] int64_t lengthOf(int slot) const {
    if (options_.format == "voc") return kBoxes;
    const int64_t length = options_.seq_len.value_or(kUsualLength);
    if (options_.format == "line_images") return (length - 1) / kFramesPerCharacter + 1;
    return options_.format == "masked_text" && slot >= 2 ? (length - 1) / kMaskedEvery + 1 : length;
  }

  void refine(int slot, const Tensor &field, std::mt19937_64 &random) const {
    const std::string &format = options_.format;
    if (field.dtype() == DType::Float32 && format == "voc" && slot == 1) {
      // The first two of each four numbers come to lie in [0, 0.4), and the others in [0.6, 1).
      for (int index = 0; float &side : field.values<float>())
        side = side / 5 + (index++ % 4 < 2 ? 0.2F : 0.8F);
    }
    if (field.dtype() != DType::Int64) return;
    const bool isSequence = fixed_[slot].shape != options_.slots[slot].shape;
    for (int64_t index = 0; int64_t &value : field.values<int64_t>()) {
      if (format == "voc") {
        value = slot == 2 ? 1 : 0;
      } else if (format == "line_images" && slot == 1) {
        value = fixed_[0].shape.back();
      } else if (format == "masked_text" && slot == 2) {
        value = kMaskedEvery * index++;
      } else if (isSequence && options_.vocab_size > 0 && (format != "masked_text" || slot != 1)) {
        value = static_cast<int64_t>(random() % options_.vocab_size);
      }
    }
  }

  ReaderOptions options_;
  std::uint64_t seed_;
  std::vector<Slot> fixed_;
  std::shared_ptr<const Dataset> plain_;
};

}  // namespace

std::shared_ptr<const Dataset> Reader::open_fake(std::int64_t size, std::uint64_t seed) const {
  if (std::ranges::none_of(options_.slots, hasAnyLength))
    return make_fake_dataset(options_.slots, size, seed);
  return make_dataset(size, Faker(options_, seed), options_.slots);
}

}  // namespace fleet
