#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "fleet/image_sets.h"
#include "runtime/data/batches/check_batch.h"
#include "runtime/data/images/batch_rows.h"
#include "runtime/data/images/image_list.h"
#include "runtime/data/images/resize.h"
#include "runtime/data/images/sample_random.h"

namespace fleet {
namespace runtime {
namespace {

constexpr std::array kMean{0.485F, 0.456F, 0.406F};
constexpr std::array kDeviation{0.229F, 0.224F, 0.225F};
constexpr double kCenterShare = 224.0 / 256;
constexpr double kLeastArea = 0.08;
constexpr double kWidestRatio = 4.0 / 3;
constexpr int kCropAttempts = 10;

Region centerCrop(double width, double height) {
  const double side = std::min(width, height) * kCenterShare;
  return {(width - side) / 2, (height - side) / 2, side, side};
}

Region randomCrop(double width, double height, SampleRandom &random) {
  for (int attempt = 0; attempt < kCropAttempts; ++attempt) {
    const double area = width * height * random.uniform(kLeastArea, 1);
    const double ratio = std::pow(kWidestRatio, random.uniform(-1, 1));
    const double across = std::sqrt(area * ratio);
    const double down = std::sqrt(area / ratio);
    if (across <= width && down <= height)
      return {random.uniform(0, width - across), random.uniform(0, height - down), across, down};
  }
  const double across = std::min(width, height * kWidestRatio);
  const double down = std::min(height, width * kWidestRatio);
  return {(width - across) / 2, (height - down) / 2, across, down};
}

class LabelledImages final : public Dataset {
 public:
  LabelledImages(std::vector<LabelledImage> images, ImageOptions options)
      : images_(std::move(images)), options_(std::move(options)) {
    for (const LabelledImage &image : images_) {
      if (options_.class_num > 0) checkLabel(image.label, options_.class_num, image.file);
    }
  }

  [[nodiscard]] std::string file_of(std::int64_t sample) const override {
    return images_.at(sample).file;
  }

  [[nodiscard]] std::int64_t size() const override { return std::ssize(images_); }

  [[nodiscard]] std::vector<Slot> slots() const override {
    return {{DType::Float32, {3, options_.size, options_.size}}, {DType::Int64, {1}}};
  }

  void read(std::span<const std::int64_t> samples, std::span<const Tensor> batch) const override {
    read_in_pass(0, samples, batch);
  }

  void read_in_pass(std::int64_t epoch, std::span<const std::int64_t> samples,
                    std::span<const Tensor> batch) const override {
    checkBatch(slots(), size(), samples, batch);
    const std::span pixels = batch[0].values<float>();
    const std::span labels = batch[1].values<std::int64_t>();
    forEachRow(samples, options_.threads, [&](std::int64_t row) {
      readImage(epoch, samples[row], &pixels[row * 3 * options_.size * options_.size]);
      labels[row] = images_[samples[row]].label;
    });
  }

 private:
  void readImage(std::int64_t epoch, std::int64_t sample, float *out) const {
    const ImageFile file(images_[sample].file);
    const auto width = static_cast<double>(file.width());
    const auto height = static_cast<double>(file.height());
    Resize target{options_.size, options_.size};
    for (std::size_t color = 0; color < 3; ++color) {
      target.scale[color] = 1 / (255 * kDeviation[color]);
      target.offset[color] = -kMean[color] / kDeviation[color];
    }
    Region region = centerCrop(width, height);
    if (options_.augment) {
      SampleRandom random(options_.seed, epoch, sample);
      target.flip = random.chance(0.5);
      region = randomCrop(width, height, random);
    }
    resize(file, region, target, out);
  }

  std::vector<LabelledImage> images_;
  ImageOptions options_;
};

}  // namespace
}  // namespace runtime

std::unique_ptr<Dataset> open_images(const std::filesystem::path &path, Split split,
                                     const ImageOptions &options) {
  runtime::checkSide("size", options.size);
  runtime::checkThreads(options.threads);
  return std::make_unique<runtime::LabelledImages>(runtime::listImages(path, split, options),
                                                   options);
}

}  // namespace fleet
