#include "runtime/data/images/image_dataset.h"

#include <algorithm>
#include <utility>

#include "runtime/data/batches/check_batch.h"

namespace fleet {

ImageDataset::ImageDataset(Shape shape, Range range, std::vector<std::uint8_t> pixels,
                           std::vector<std::uint8_t> labels)
    : slots_{{DType::Float32, std::move(shape)}, {DType::Int64, {1}}},
      range_(range),
      pixels_(std::move(pixels)),
      labels_(std::move(labels)) {}

void ImageDataset::read(std::span<const std::int64_t> samples,
                        std::span<const Tensor> batch) const {
  checkBatch(slots_, size(), samples, batch);
  const std::size_t imageSize = pixels_.size() / labels_.size();
  const auto toFloat = [divisor = 255 / (range_.white - range_.black),
                        black = range_.black](std::uint8_t pixel) {
    return static_cast<float>(pixel) / divisor + black;
  };
  float *images = batch[0].values<float>().data();
  std::int64_t *labels = batch[1].values<std::int64_t>().data();
  for (const std::int64_t sample : samples) {
    const std::uint8_t *image = &pixels_[sample * imageSize];
    images = std::transform(image, image + imageSize, images, toFloat);
    *labels++ = labels_[sample];
  }
}

}  // namespace fleet
