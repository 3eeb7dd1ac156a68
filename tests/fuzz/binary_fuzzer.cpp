// The readers of binary files.

#include <png.h>
#include <turbojpeg.h>
#include <zlib.h>

#include "fleet/image_sets.h"
#include "fleet/safetensors.h"
#include "fleet/text_data.h"
#include "runtime/base/files.h"
#include "runtime/data/images/image_file.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/samples.h"

namespace fleet::fuzz {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

constexpr int kSide = 16;

fs::path asGzip(std::string_view bytes, const fs::path &name) {
  fs::path path = folder() / name;
  gzFile file = gzopen(path.c_str(), "wb1");
  gzfwrite(bytes.data(), 1, bytes.size(), file);
  require(gzclose(file) == Z_OK, "the input can be written");
  return path;
}

/// A mutated gzip stream rarely gets past its checksum, so some cases zip the input themselves.
template <auto Write>
void readIdx(std::string_view bytes) {
  Write(takePart(bytes), "a-labels");
  readSamples(*open_idx(Write(bytes, "a-images"), Split::Train));
}

template <auto Write>
void readCifar(std::string_view bytes) {
  readSamples(*open_cifar10(Write(bytes, "batch"), Split::Train));
}

void readNpy(std::string_view bytes) { static_cast<void>(load_npy(asFile(bytes))); }

void readSafetensors(std::string_view bytes) { static_cast<void>(load_safetensors(asFile(bytes))); }

/// The input is a header and the data, so that the header's length may change.
void readSafetensorsParts(std::string_view bytes) {
  const std::string_view header = takePart(bytes);
  const std::uint64_t length = header.size();
  readSafetensors(std::string(reinterpret_cast<const char *>(&length), sizeof length)
                      .append(header)
                      .append(bytes));
}

void readImage(std::string_view bytes) {
  const fs::path path = asFile(bytes);
  // Larger ones, up to the reader's limit, only keep the libraries busy.
  if (const runtime::ImageFile file(path); file.width() * file.height() > 1 << 16) return;
  const auto encode = [](std::string_view) { return std::vector<std::int64_t>{1}; };
  readSamples(*open_line_images({{path}}, encode, {.height = 3, .width = 7}));
  for (const bool augment : {false, true}) {
    const ImageOptions options{
        .size = 5, .augment = augment, .seed = bytes.size(), .unlabelled = true};
    readSamples(*open_images(path, Split::Train, options));
    readSamples(*open_voc(path, Split::Train, options));
  }
}

/// Mends the checksums of a PNG's chunks.
void readPng(std::string_view bytes) {
  std::string file(bytes);
  auto *data = reinterpret_cast<std::uint8_t *>(file.data());
  for (std::size_t at = 8; at + 12 <= file.size();) {
    const std::size_t length = png_get_uint_32(data + at);
    if (at + 12 + length > file.size()) break;
    png_save_uint_32(data + at + 8 + length, crc32(0, data + at + 4, length + 4));
    at += 12 + length;
  }
  readImage(file);
}

std::vector<std::uint8_t> pixels() {
  std::vector<std::uint8_t> bytes(kSide * kSide * 8);
  std::iota(bytes.begin(), bytes.end(), 0);
  return bytes;
}

std::string png(png_uint_32 format) {
  png_image image{.version = PNG_IMAGE_VERSION, .width = kSide, .height = 3, .format = format};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string file(size, '\0');
  png_image_write_to_memory(&image, file.data(), &size, 0, pixels().data(), 0, nullptr);
  return file.substr(0, size);
}

std::string jpeg(int format, int sampling, int flags = 0) {
  const std::unique_ptr<void, int (*)(tjhandle)> encoder(tjInitCompress(), tjDestroy);
  std::uint8_t *bytes = nullptr;
  unsigned long size = 0;
  tjCompress2(encoder.get(), pixels().data(), kSide, 0, kSide, format, &bytes, &size, sampling, 20,
              flags);
  std::string file(reinterpret_cast<char *>(bytes), size);
  tjFree(bytes);
  return file;
}

std::vector<Case> makeCases() {
  const std::string idx =
      join({"\0\0\x08\1\0\0\0\2\7\1"s, "\0\0\x08\3\0\0\0\2\0\0\0\1\0\0\0\3pixels"s});
  const std::string cifar = '\3' + std::string(3072, 'x');
  const std::string array = npy<double>("f8", "2, 1", {0.5, -1e30});
  save_safetensors(folder() / "seed", {{"w", Tensor({2}, std::vector{1.F, 2.F})}});
  const std::string header = R"({"a":{"dtype":"F16","shape":[1,2],"data_offsets":[0,4]},)"
                             R"("b":{"dtype":"BOOL","shape":[],"data_offsets":[4,5]},)"
                             R"("c":{"dtype":"U32","shape":[0,3],"data_offsets":[5,5]}})";
  return {
      {readIdx<asFile>, {idx}},
      {readIdx<asGzip>, {idx}},
      {readCifar<asFile>, {cifar}},
      {readCifar<asGzip>, {cifar}},
      {readNpy, {array, readFile(asGzip(array, "seed.gz")), npy<std::int32_t>("i4", "", {7})}},
      {readSafetensors, {readFile(folder() / "seed")}},
      {readSafetensorsParts, {join({header, "12345"})}},
      {readImage,
       {jpeg(TJPF_RGB, TJSAMP_420), jpeg(TJPF_CMYK, TJSAMP_444),
        jpeg(TJPF_GRAY, TJSAMP_GRAY, TJFLAG_PROGRESSIVE)}},
      {readPng, {png(PNG_FORMAT_GRAY), png(PNG_FORMAT_RGBA), png(PNG_FORMAT_LINEAR_RGB)}},
  };
}

}  // namespace

void run(std::string_view bytes) {
  static const std::vector<Case> kCases = makeCases();
  runCase(kCases, bytes);
}

std::vector<std::string> seeds() { return seedsOf(makeCases()); }

}  // namespace fleet::fuzz
