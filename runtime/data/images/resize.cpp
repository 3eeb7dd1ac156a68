#include "runtime/data/images/resize.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <span>
#include <vector>

#include "runtime/base/clones.h"

namespace fleet::runtime {
namespace {

using Pixel = float __attribute__((vector_size(Image::kPixelBytes * sizeof(float))));

/// Along one axis, output i is a weighted sum of `taps` inputs from `first[i]` on. All outputs have
/// as many taps as the widest, since a loop whose length varies costs more than the zeros do.
struct Filter {
  std::int64_t taps = 0;
  std::vector<std::int64_t> first;
  std::vector<float> weights;
};

Filter makeFilter(double start, double length, std::int64_t inputs, std::int64_t outputs) {
  const double step = length / static_cast<double>(outputs);
  const double radius = std::max(step, 1.0);
  const std::int64_t taps = std::min(static_cast<std::int64_t>(std::ceil(2 * radius)), inputs);
  Filter filter{taps, std::vector<std::int64_t>(outputs), std::vector<float>(outputs * taps)};
  for (std::int64_t i = 0; i < outputs; ++i) {
    const double center = start + (static_cast<double>(i) + 0.5) * step;
    const std::int64_t first =
        std::clamp<std::int64_t>(std::llround(center - radius), 0, inputs - taps);
    const std::span weights(&filter.weights[i * taps], taps);
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      const double distance = std::abs(static_cast<double>(first + tap) + 0.5 - center);
      weights[tap] = static_cast<float>(std::max(1 - distance / radius, 0.0));
    }
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (float &weight : weights) weight = static_cast<float>(weight / total);
    filter.first[i] = first;
  }
  return filter;
}

/// Both clones of this function give the same bits, since neither fuses a product with a sum.
FLEET_CLONES("avx2")
void addRow(const std::uint8_t *__restrict row, float weight, float *__restrict sum,
            std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) sum[i] += weight * static_cast<float>(row[i]);
}

}  // namespace

void resize(const ImageFile &file, const Region &region, const Resize &target, float *out) {
  const Image image = file.decode(std::min(region.width / static_cast<double>(target.width),
                                           region.height / static_cast<double>(target.height)));
  const double shrink = image.shrink;
  const Filter across = makeFilter((region.left + static_cast<double>(image.left)) / shrink,
                                   region.width / shrink, image.width, target.width);
  const Filter down = makeFilter((region.top + static_cast<double>(image.top)) / shrink,
                                 region.height / shrink, image.height, target.height);

  const std::int64_t left = across.first.front();
  std::vector<float> row((across.first.back() + across.taps - left) * Image::kPixelBytes);
  const Pixel scale{target.scale[0], target.scale[1], target.scale[2], 0};
  const Pixel offset{target.offset[0], target.offset[1], target.offset[2], 0};
  const std::int64_t plane = target.width * target.height;
  for (std::int64_t y = 0; y < target.height; ++y, out += target.width) {
    std::ranges::fill(row, 0.F);
    for (std::int64_t tap = 0; tap < down.taps; ++tap) {
      const float weight = down.weights[y * down.taps + tap];
      const std::int64_t start = (down.first[y] + tap) * image.width + left;
      if (weight != 0)
        addRow(&image.pixels[start * Image::kPixelBytes], weight, row.data(), std::ssize(row));
    }
    const float *weight = across.weights.data();
    for (std::int64_t x = 0; x < target.width; ++x) {
      const float *input = &row[(across.first[x] - left) * Image::kPixelBytes];
      Pixel sum{};
      for (std::int64_t tap = 0; tap < across.taps; ++tap, input += Image::kPixelBytes) {
        Pixel pixel;
        std::memcpy(&pixel, input, sizeof pixel);
        sum += pixel * *weight++;
      }
      sum = sum * scale + offset;
      const std::int64_t column = target.flip ? target.width - 1 - x : x;
      for (int color = 0; color < 3; ++color) out[color * plane + column] = sum[color];
    }
  }
}

}  // namespace fleet::runtime
