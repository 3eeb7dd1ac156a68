#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "fleet/tensor.h"

namespace fleet {

/// Use this as the first size of a slot whose samples differ in length.
inline constexpr std::int64_t kAnyLength = -1;

/// One field of a sample, such as an image or its label.
struct Slot {
  DType dtype = DType::Float32;
  Shape shape;  ///< The shape of one sample. A batch has one more dimension in front.
};

/// Samples that can be read in any order.
class Dataset {
 public:
  virtual ~Dataset() = default;

  [[nodiscard]] virtual std::int64_t size() const = 0;
  [[nodiscard]] virtual std::vector<Slot> slots() const = 0;

  /// Writes sample `samples[i]` to row i of each tensor of `batch`, which has one tensor per slot.
  /// The tensor of a slot of any length has room for the longest sample, and is already padded:
  /// integers with -1, and the other types with 0.
  virtual void read(std::span<const std::int64_t> samples, std::span<const Tensor> batch) const = 0;

  /// Reads samples as read() does, in epoch number `pass`. Override it for data that change from
  /// epoch to epoch, as augmented images do. A sample may depend on the epoch, but not on the other
  /// samples of its batch.
  virtual void read_in_pass(std::int64_t /*pass*/, std::span<const std::int64_t> samples,
                            std::span<const Tensor> batch) const {
    read(samples, batch);
  }

  /// The length of a sample in a slot of any length. It is the same in every epoch, and may be 0.
  [[nodiscard]] virtual std::int64_t length(std::int64_t /*sample*/, int /*slot*/) const {
    return 0;
  }

  /// The path of a sample that is a file of its own, such as an image. For other samples, the path
  /// is empty.
  [[nodiscard]] virtual std::string file_of(std::int64_t /*sample*/) const { return {}; }
};

/// Which files of a folder to read. A path that names a file is read whatever the split.
enum class Split : std::uint8_t { Train, Test };

/// Loads images and labels in MNIST's format, gzipped or plain. `path` is a folder of train- and
/// t10k- files, or an images file whose labels file lies beside it.
/// Slots: the image, float32 [1, H, W] in [-1, 1]; the label, int64 [1].
[[nodiscard]] std::unique_ptr<Dataset> open_idx(const std::filesystem::path &path, Split split);

/// Loads the binary version of CIFAR-10, gzipped or plain. `path` is a file of records or a folder.
/// In a folder with no data_batch_*.bin or test_batch.bin, words such as "test" tell the splits.
/// Slots: the image, float32 [3, 32, 32] in [0, 1]; the label, int64 [1].
[[nodiscard]] std::unique_ptr<Dataset> open_cifar10(const std::filesystem::path &path, Split split);

/// Random samples for benchmarks and tests: floats in [-1, 1), integers in {0, 1}. The values
/// depend only on the slots, the seed and the sample's index. They repeat a pool of at most 251
/// samples, so reading is a copy. No slot may be of any length.
[[nodiscard]] std::unique_ptr<Dataset> make_fake_dataset(std::vector<Slot> slots, std::int64_t size,
                                                         std::uint64_t seed);

/// A data set whose sample i is `sample(i)`: one tensor per slot, with no batch dimension. If
/// `slots` is empty, the types and shapes are taken from sample 0. A loader that prefetches calls
/// `sample` on another thread.
///
///   auto squares = make_dataset(100, [](std::int64_t i) {
///     return std::vector{Tensor({1}, std::vector{i}), Tensor({1}, std::vector{i * i})};
///   });
[[nodiscard]] std::unique_ptr<Dataset> make_dataset(
    std::int64_t size, std::function<std::vector<Tensor>(std::int64_t)> sample,
    std::vector<Slot> slots = {});

}  // namespace fleet
