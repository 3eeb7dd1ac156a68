#pragma once

#include <array>
#include <cstdint>

#include "runtime/data/images/image_file.h"

namespace fleet::runtime {

/// A part of an image, in upright pixels of its file, that need not begin or end on a whole one.
struct Region {
  double left = 0;
  double top = 0;
  double width = 0;
  double height = 0;
};

struct Resize {
  std::int64_t width = 0;
  std::int64_t height = 0;
  bool flip = false;                     ///< Swaps left and right.
  std::array<float, 3> scale{1, 1, 1};   ///< Multiplies each color's value, which is from 0 to 255.
  std::array<float, 3> offset{0, 0, 0};  ///< Is added to each color after `scale`.
};

/// Writes `region` to `out` as [3, height, width]. The filter is Pillow's bilinear one: a triangle
/// that widens as the image shrinks.
void resize(const ImageFile &file, const Region &region, const Resize &target, float *out);

}  // namespace fleet::runtime
