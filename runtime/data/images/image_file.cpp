#include "runtime/data/images/image_file.h"

#include <png.h>
#include <turbojpeg.h>

#include <cstring>
#include <fstream>
#include <new>
#include <span>
#include <string_view>
#include <system_error>

#include "runtime/base/fail.h"
#include "runtime/base/files.h"
#include "runtime/base/memory.h"

namespace fleet::runtime {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kJpegSignature = "\xff\xd8\xff";
constexpr std::string_view kPngSignature = "\x89PNG\r\n\x1a\n";
constexpr int kMaxJpegShrink = 8;

using JpegDecoder = std::unique_ptr<void, int (*)(tjhandle)>;

JpegDecoder makeJpegDecoder() {
  JpegDecoder decoder(tjInitDecompress(), tjDestroy);
  if (!decoder) throw std::bad_alloc();
  return decoder;
}

[[noreturn]] void failDecoding(const std::string &name, const char *format, const char *reason) {
  fail("{} is a corrupt, truncated or unsupported {}: {}", name, format, reason);
}

/// libpng's reader, after the header.
struct PngDecoder {
  PngDecoder(const std::string &name, std::string_view bytes) {
    png.version = PNG_IMAGE_VERSION;
    if (png_image_begin_read_from_memory(&png, bytes.data(), bytes.size()) == 0)
      failDecoding(name, "PNG", png.message);
  }
  PngDecoder(const PngDecoder &) = delete;
  PngDecoder &operator=(const PngDecoder &) = delete;
  ~PngDecoder() { png_image_free(&png); }

  png_image png{};
};

const std::uint8_t *unsignedBytes(const std::string &bytes) {
  return reinterpret_cast<const std::uint8_t *>(bytes.data());
}

/// Multiplies the first three bytes of each pixel by the fourth, measuring them from `origin`.
void scaleByFourthByte(Image &image, std::uint8_t origin) {
  const std::span bytes(image.pixels.get(), image.width * image.height * Image::kPixelBytes);
  for (std::size_t pixel = 0; pixel < bytes.size(); pixel += Image::kPixelBytes) {
    for (std::size_t i = pixel; i < pixel + 3; ++i)
      bytes[i] = (((bytes[i] ^ origin) * bytes[pixel + 3] + 127) / 255) ^ origin;
  }
}

}  // namespace

ImageFile::ImageFile(const fs::path &path) : name_(path.string()) {
  std::error_code error;
  if (const std::uintmax_t size = fs::file_size(path, error); !error && size > kMaxImageBytes) {
    fail("{} is too large: it has {} MiB, and an image may have {} MiB", name_, size >> 20,
         kMaxImageBytes >> 20);
  }
  bytes_ = readFile(path);
  if (bytes_.starts_with(kJpegSignature)) {
    readJpegHeader();
    orientation_ = orientationOfJpeg(bytes_);
  } else if (bytes_.starts_with(kPngSignature)) {
    const PngDecoder decoder(name_, bytes_);
    width_ = decoder.png.width;
    height_ = decoder.png.height;
    orientation_ = orientationOfPng(bytes_);
  } else {
    fail("{} is {}", name_, bytes_.empty() ? "empty" : "neither a JPEG nor a PNG");
  }
  if (width_ * height_ > kMaxImagePixels) {
    fail("{} is too large: it has {} x {} pixels, and an image may have {} million", name_, width_,
         height_, kMaxImagePixels / 1'000'000);
  }
}

void ImageFile::readJpegHeader() {
  const JpegDecoder decoder = makeJpegDecoder();
  int width = 0;
  int height = 0;
  int subsampling = 0;
  int colors = 0;
  if (tjDecompressHeader3(decoder.get(), unsignedBytes(bytes_), bytes_.size(), &width, &height,
                          &subsampling, &colors) != 0) {
    failDecoding(name_, "JPEG", tjGetErrorStr2(decoder.get()));
  }
  if (width < 1 || height < 1) failDecoding(name_, "JPEG", "it has no image");
  format_ = colors == TJCS_CMYK || colors == TJCS_YCCK ? Format::CmykJpeg : Format::Jpeg;
  width_ = width;
  height_ = height;
}

Image ImageFile::allocate(std::int64_t width, std::int64_t height, int shrink) const {
  Image image{(width + shrink - 1) / shrink, (height + shrink - 1) / shrink, shrink};
  const std::size_t bytes = image.width * image.height * Image::kPixelBytes;
  image.pixels.reset(new (std::nothrow) std::uint8_t[bytes]);
  if (!image.pixels) failAllocation("decoding " + name_, bytes);
  return image;
}

Image ImageFile::decode(double maxShrink) const {
  int shrink = 1;
  while (format_ != Format::Png && shrink < kMaxJpegShrink && 2 * shrink <= maxShrink) shrink *= 2;
  Image image = allocate(width_, height_, shrink);
  if (format_ == Format::Png) {
    decodePng(image);
  } else {
    decodeJpeg(image);
  }
  if (orientation_.isUpright()) return image;
  return turnUpright(image);
}

Image ImageFile::turnUpright(const Image &stored) const {
  const auto [transposes, flipsAcross, flipsDown] = orientation_;
  Image image = allocate(width(), height(), stored.shrink);
  if (flipsAcross) image.left = image.width * image.shrink - width();
  if (flipsDown) image.top = image.height * image.shrink - height();
  std::uint8_t *out = image.pixels.get();
  for (std::int64_t y = 0; y < image.height; ++y) {
    const std::int64_t down = flipsDown ? image.height - 1 - y : y;
    for (std::int64_t x = 0; x < image.width; ++x, out += Image::kPixelBytes) {
      const std::int64_t across = flipsAcross ? image.width - 1 - x : x;
      const std::int64_t pixel =
          transposes ? across * stored.width + down : down * stored.width + across;
      std::memcpy(out, &stored.pixels[pixel * Image::kPixelBytes], Image::kPixelBytes);
    }
  }
  return image;
}

void ImageFile::decodeJpeg(Image &image) const {
  const JpegDecoder decoder = makeJpegDecoder();
  const bool cmyk = format_ == Format::CmykJpeg;
  if (tjDecompress2(decoder.get(), unsignedBytes(bytes_), bytes_.size(), image.pixels.get(),
                    static_cast<int>(image.width), 0, static_cast<int>(image.height),
                    cmyk ? TJPF_CMYK : TJPF_RGBX, TJFLAG_STOPONWARNING | TJFLAG_LIMITSCANS) != 0) {
    failDecoding(name_, "JPEG", tjGetErrorStr2(decoder.get()));
  }
  if (cmyk) scaleByFourthByte(image, 0);  // JPEG stores inks inverted: 255 is none.
}

void ImageFile::decodePng(Image &image) const {
  PngDecoder decoder(name_, bytes_);
  png_image &png = decoder.png;
  const bool hasAlpha = (png.format & PNG_FORMAT_FLAG_ALPHA) != 0;
  png.format = PNG_FORMAT_RGBA;
  // Without this flag, 16-bit samples would be taken for linear light.
  png.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
  if (png_image_finish_read(&png, nullptr, image.pixels.get(), 0, nullptr) == 0)
    failDecoding(name_, "PNG", png.message);
  if (hasAlpha) scaleByFourthByte(image, 255);
}

bool hasImageSignature(const fs::path &path) {
  std::string start(kPngSignature.size(), '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return start.starts_with(kJpegSignature) || start == kPngSignature;
}

}  // namespace fleet::runtime
