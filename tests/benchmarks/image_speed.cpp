// Prints how fast one core turns JPEG files into batches of 224 x 224. It measures generated images
// of two sizes, and any folders or lists given as arguments. Time is the process's CPU time.

#include <fmt/format.h>
#include <turbojpeg.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <ctime>
#include <exception>
#include <random>

#include "fleet/image_sets.h"
#include "runtime/base/fail.h"
#include "runtime/base/files.h"

namespace fleet {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kBatchSize = 32;
constexpr std::int64_t kSamples = 10 * kBatchSize;
constexpr int kPasses = 5;
constexpr int kQuality = 90;

/// Waves and noise, which take about as many bits a pixel as a photograph does.
std::string makeJpeg(int width, int height) {
  std::mt19937 random(std::random_device{}());
  std::vector<std::uint8_t> pixels;
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      const auto noise = static_cast<double>(random() % 24);
      for (const double period : {17, 29, 43})
        pixels.push_back(116 + 100 * std::sin(x / period) * std::cos(y / period) + noise);
    }
  }
  unsigned long size = tjBufSize(width, height, TJSAMP_420);
  std::string jpeg(size, '\0');
  auto *out = reinterpret_cast<std::uint8_t *>(jpeg.data());
  const std::unique_ptr<void, int (*)(tjhandle)> encoder(tjInitCompress(), tjDestroy);
  if (tjCompress2(encoder.get(), pixels.data(), width, 0, height, TJPF_RGB, &out, &size, TJSAMP_420,
                  kQuality, TJFLAG_NOREALLOC) != 0) {
    fail("cannot make a JPEG: {}", tjGetErrorStr2(encoder.get()));
  }
  jpeg.resize(size);
  return jpeg;
}

double imagesPerSecond(const fs::path &path, bool augment) {
  const auto images = open_images(path, Split::Train, {.augment = augment, .whole = true});
  const std::vector batch{Tensor(DType::Float32, {kBatchSize, 3, 224, 224}),
                          Tensor(DType::Int64, {kBatchSize, 1})};
  std::vector<std::int64_t> samples(kBatchSize);
  std::vector<double> seconds;
  std::int64_t count = 0;
  for (int pass = 0; pass < kPasses; ++pass) {
    const std::clock_t start = std::clock();
    for (int step = 0; step < kSamples / kBatchSize; ++step) {
      for (std::int64_t &sample : samples) sample = count++ % images->size();
      images->read_in_pass(pass, samples, batch);
    }
    seconds.push_back(static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  }
  std::ranges::sort(seconds);
  return kSamples / seconds[kPasses / 2];
}

void measure(const std::string &name, const fs::path &path) {
  fmt::print("{:<28} {:5.0f} images/s {:5.0f} augmented\n", name, imagesPerSecond(path, false),
             imagesPerSecond(path, true));
}

void measureGenerated(int width, int height) {
  const fs::path folder = fs::temp_directory_path() / fmt::format("fleet-image-speed-{}", getpid());
  fs::create_directories(folder);
  const std::string jpeg = makeJpeg(width, height);
  writeFile(folder / "image.jpg", jpeg);
  std::string list;
  for (int i = 0; i < kSamples; ++i) list += "image.jpg 0\n";
  writeFile(folder / "train.txt", list);
  measure(fmt::format("{} x {}, {} kB", width, height, jpeg.size() / 1000), folder);
  fs::remove_all(folder);
}

}  // namespace
}  // namespace fleet

int main(int argc, char **argv) try {
  fleet::measureGenerated(500, 375);
  fleet::measureGenerated(1600, 1200);
  for (int i = 1; i < argc; ++i) fleet::measure(argv[i], argv[i]);
} catch (const std::exception &error) {
  std::fputs(error.what(), stderr);
  std::fputc('\n', stderr);
  return 1;
}
