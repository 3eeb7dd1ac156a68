#include <algorithm>
#include <array>
#include <utility>

#include "fleet/image_sets.h"
#include "runtime/data/batches/check_batch.h"
#include "runtime/data/images/batch_rows.h"
#include "runtime/data/images/resize.h"
#include "runtime/data/images/sample_random.h"
#include "runtime/data/images/voc_folder.h"

namespace fleet {
namespace runtime {
namespace {

constexpr double kCropChance = 0.75;
constexpr double kLeastSide = 0.3;
constexpr double kWidestPatch = 2;
constexpr int kPatchAttempts = 50;
constexpr double kMostBrightness = 0.25;  ///< The largest shift of pixels that are in [-1, 1].
constexpr double kMostContrast = 0.5;

/// How a sample is shown. The default is the whole image, unchanged.
struct View {
  Box crop;
  bool flip = false;
  float contrast = 1;
  float brightness = 0;
};

bool holdsCenter(const Box &crop, const Box &box) {
  const float x = (box.left + box.right) / 2;
  const float y = (box.top + box.bottom) / 2;
  return x > crop.left && x < crop.right && y > crop.top && y < crop.bottom;
}

Box randomCrop(std::span<const VocObject> objects, SampleRandom &random) {
  for (int attempt = 0; attempt < kPatchAttempts; ++attempt) {
    const double width = random.uniform(kLeastSide, 1);
    const double height = random.uniform(kLeastSide, 1);
    if (std::max(width / height, height / width) > kWidestPatch) continue;
    const double left = random.uniform(0, 1 - width);
    const double top = random.uniform(0, 1 - height);
    const Box crop{static_cast<float>(left), static_cast<float>(top),
                   static_cast<float>(left + width), static_cast<float>(top + height)};
    const auto kept = [&](const VocObject &object) { return holdsCenter(crop, object.box); };
    if (objects.empty() || std::ranges::any_of(objects, kept)) return crop;
  }
  return {};
}

View randomView(std::span<const VocObject> objects, SampleRandom random) {
  View view;
  view.flip = random.chance(0.5);
  if (random.chance(0.5))
    view.contrast += static_cast<float>(random.uniform(-kMostContrast, kMostContrast));
  if (random.chance(0.5))
    view.brightness = static_cast<float>(random.uniform(-kMostBrightness, kMostBrightness));
  if (random.chance(kCropChance)) view.crop = randomCrop(objects, random);
  return view;
}

Box seenIn(const View &view, const Box &box) {
  const Box &crop = view.crop;
  const auto share = [](float value, float low, float high) {
    return std::clamp((value - low) / (high - low), 0.F, 1.F);
  };
  const float left = share(box.left, crop.left, crop.right);
  const float right = share(box.right, crop.left, crop.right);
  return {view.flip ? 1 - right : left, share(box.top, crop.top, crop.bottom),
          view.flip ? 1 - left : right, share(box.bottom, crop.top, crop.bottom)};
}

void readImage(const ImageFile &file, const View &view, std::int64_t size, std::span<float> out) {
  const auto width = static_cast<double>(file.width());
  const auto height = static_cast<double>(file.height());
  const Box &crop = view.crop;
  Resize target{size, size, view.flip};
  target.scale.fill(view.contrast * 2 / 255);
  target.offset.fill(view.brightness - view.contrast);
  resize(file,
         {crop.left * width, crop.top * height, (crop.right - crop.left) * width,
          (crop.bottom - crop.top) * height},
         target, out.data());
  for (float &value : out) value = std::min(std::max(value, -1.F), 1.F);
}

class VocImages final : public Dataset {
 public:
  VocImages(const std::filesystem::path &folder, Split split, ImageOptions options)
      : frames_(folder), options_(std::move(options)) {
    if (options_.unlabelled) {
      for (std::string &file : list_images(folder)) images_.push_back({std::move(file)});
    } else {
      images_ = readVocFolder(folder, split, options_, frames_);
    }
    for (const VocImage &image : images_) {
      for (const VocObject &object : image.objects) {
        if (options_.class_num > 0) checkLabel(object.label, options_.class_num, image.file);
      }
    }
  }

  [[nodiscard]] std::string file_of(std::int64_t sample) const override {
    return images_.at(sample).file;
  }

  [[nodiscard]] std::int64_t size() const override { return std::ssize(images_); }

  [[nodiscard]] std::vector<Slot> slots() const override {
    return {{DType::Float32, {3, options_.size, options_.size}},
            {DType::Float32, {kAnyLength, 4}},
            {DType::Int64, {kAnyLength}},
            {DType::Int64, {kAnyLength}}};
  }

  [[nodiscard]] std::int64_t length(std::int64_t sample, int /*slot*/) const override {
    return std::ssize(images_.at(sample).objects);
  }

  void read(std::span<const std::int64_t> samples, std::span<const Tensor> batch) const override {
    read_in_pass(0, samples, batch);
  }

  void read_in_pass(std::int64_t epoch, std::span<const std::int64_t> samples,
                    std::span<const Tensor> batch) const override {
    checkPaddedBatch(*this, samples, batch);
    const std::span pixels = batch[0].values<float>();
    const std::span boxes = batch[1].values<float>();
    const std::span labels = batch[2].values<std::int64_t>();
    const std::span difficult = batch[3].values<std::int64_t>();
    const std::int64_t imageSize = 3 * options_.size * options_.size;
    forEachRow(samples, options_.threads, [&](std::int64_t row) {
      const VocImage &image = images_[samples[row]];
      const ImageFile file(image.file);
      const std::vector<VocObject> objects = frames_.uprightObjects(image, file);
      View view;
      if (options_.augment)
        view = randomView(objects, SampleRandom(options_.seed, epoch, samples[row]));
      readImage(file, view, options_.size, pixels.subspan(row * imageSize, imageSize));

      std::int64_t kept = 0;
      for (const VocObject &object : objects) {
        if (!holdsCenter(view.crop, object.box)) continue;
        const Box box = seenIn(view, object.box);
        std::ranges::copy(std::array{box.left, box.top, box.right, box.bottom},
                          &boxes[4 * (row * batch[1].shape()[1] + kept)]);
        labels[row * batch[2].shape()[1] + kept] = object.label;
        difficult[row * batch[3].shape()[1] + kept] = object.difficult ? 1 : 0;
        ++kept;
      }
    });
  }

 private:
  BoxFrames frames_;
  std::vector<VocImage> images_;
  ImageOptions options_;
};

}  // namespace
}  // namespace runtime

std::unique_ptr<Dataset> open_voc(const std::filesystem::path &folder, Split split,
                                  const ImageOptions &options) {
  runtime::checkSide("size", options.size);
  runtime::checkThreads(options.threads);
  return std::make_unique<runtime::VocImages>(folder, split, options);
}

}  // namespace fleet
