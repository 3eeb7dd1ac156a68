#pragma once

// EXIF's orientation, which says how to turn the stored pixels of a photograph upright.

#include <string_view>

namespace fleet::runtime {

/// The steps from the stored pixels to the upright ones, in this order.
struct Orientation {
  bool transposes = false;
  bool flipsAcross = false;
  bool flipsDown = false;

  [[nodiscard]] bool isUpright() const { return !transposes && !flipsAcross && !flipsDown; }
};

/// Both functions take the bytes of a whole file. An image without a valid tag is upright.
[[nodiscard]] Orientation orientationOfJpeg(std::string_view file);
[[nodiscard]] Orientation orientationOfPng(std::string_view file);

}  // namespace fleet::runtime
