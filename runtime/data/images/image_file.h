#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "runtime/data/images/orientation.h"

namespace fleet::runtime {

inline constexpr std::int64_t kMaxImagePixels = 100'000'000;
inline constexpr std::uintmax_t kMaxImageBytes = std::uintmax_t{512} << 20;

/// Rows of pixels, each of red, green, blue and a byte that means nothing.
struct Image {
  static constexpr std::int64_t kPixelBytes = 4;

  std::int64_t width = 0;
  std::int64_t height = 0;
  int shrink = 1;  ///< One pixel stands for this many pixels of the file, across and down.
  /// How far the first column and row begin before the file's, in the file's pixels. They are not 0
  /// only if a shrunken image that ends in a part of a pixel has been flipped.
  std::int64_t left = 0;
  std::int64_t top = 0;
  std::unique_ptr<std::uint8_t[]> pixels;  // NOLINT(modernize-avoid-c-arrays): not zeroed first.
};

/// A JPEG or PNG file whose header has been read. Its sides and pixels are the upright image's.
/// Every Error names the file.
class ImageFile {
 public:
  explicit ImageFile(const std::filesystem::path &path);

  [[nodiscard]] std::int64_t width() const { return orientation_.transposes ? height_ : width_; }
  [[nodiscard]] std::int64_t height() const { return orientation_.transposes ? width_ : height_; }
  [[nodiscard]] Orientation orientation() const { return orientation_; }

  /// Decodes the image. A JPEG is decoded 2, 4 or 8 times smaller, which is faster, as far as
  /// `maxShrink` allows.
  [[nodiscard]] Image decode(double maxShrink = 1) const;

 private:
  enum class Format : std::uint8_t { Jpeg, CmykJpeg, Png };

  void readJpegHeader();
  [[nodiscard]] Image allocate(std::int64_t width, std::int64_t height, int shrink) const;
  [[nodiscard]] Image turnUpright(const Image &stored) const;
  void decodeJpeg(Image &image) const;
  void decodePng(Image &image) const;

  std::string name_;
  std::string bytes_;
  Format format_ = Format::Png;
  Orientation orientation_;
  std::int64_t width_ = 0;  ///< The sides as stored, before the image is turned upright.
  std::int64_t height_ = 0;
};

/// Whether the file begins as a JPEG or a PNG does.
[[nodiscard]] bool hasImageSignature(const std::filesystem::path &path);

}  // namespace fleet::runtime
