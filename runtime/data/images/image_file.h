#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

namespace fleet::runtime {

inline constexpr std::int64_t kMaxImagePixels = 100'000'000;
inline constexpr std::uintmax_t kMaxImageBytes = std::uintmax_t{512} << 20;

/// Rows of pixels, each of red, green, blue and a byte that means nothing.
struct Image {
  static constexpr std::int64_t kPixelBytes = 4;

  std::int64_t width = 0;
  std::int64_t height = 0;
  int shrink = 1;  ///< A pixel stands for this many of the file's, across and down.
  std::unique_ptr<std::uint8_t[]> pixels;  // NOLINT(modernize-avoid-c-arrays): not zeroed first.
};

/// A JPEG or PNG file whose header has been read. Every Error names the file.
class ImageFile {
 public:
  explicit ImageFile(const std::filesystem::path &path);

  [[nodiscard]] std::int64_t width() const { return width_; }
  [[nodiscard]] std::int64_t height() const { return height_; }

  /// A JPEG comes out 2, 4 or 8 times smaller, which is faster, if that is at most `maxShrink`.
  [[nodiscard]] Image decode(double maxShrink = 1) const;

 private:
  enum class Format : std::uint8_t { Jpeg, CmykJpeg, Png };

  void readJpegHeader();
  void decodeJpeg(Image &image) const;
  void decodePng(Image &image) const;

  std::string name_;
  std::string bytes_;
  Format format_ = Format::Png;
  std::int64_t width_ = 0;
  std::int64_t height_ = 0;
};

/// Whether the file begins as a JPEG or a PNG does.
[[nodiscard]] bool hasImageSignature(const std::filesystem::path &path);

}  // namespace fleet::runtime
