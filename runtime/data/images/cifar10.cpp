// CIFAR-10's binary version has no header. A record is a label byte, then the red, green and blue
// planes of a 32 x 32 image.

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <string_view>
#include <system_error>
#include <utility>

#include "fleet/dataset.h"
#include "runtime/base/fail.h"
#include "runtime/base/memory.h"
#include "runtime/data/batches/splits.h"
#include "runtime/data/files/input_file.h"
#include "runtime/data/images/image_dataset.h"

namespace fleet {
namespace {

namespace fs = std::filesystem;

constexpr int kClasses = 10;
constexpr std::size_t kRecordSize = 1 + 3 * 32 * 32;
constexpr std::size_t kPublishedRecords = 50'000;
constexpr const char *kTrainFiles = "data_batch_*.bin";
constexpr const char *kTestFiles = "test_batch.bin";

using Record = std::array<std::uint8_t, kRecordSize>;

fs::path withoutGz(fs::path file) {
  if (file.extension() == ".gz") file.replace_extension();
  return file;
}

bool matches(const fs::path &file, const char *pattern) {
  return fnmatch(pattern, withoutGz(file).filename().c_str(), FNM_CASEFOLD) == 0;
}

std::vector<fs::path> findRecordFiles(const ReaderOptions &options, Split split) {
  const fs::path path = runtime::pathOf(options, split);
  if (!fs::is_directory(path)) return {path};
  const auto isPublished = [](const fs::path &file) {
    return matches(file, kTrainFiles) || matches(file, kTestFiles);
  };
  std::vector<fs::path> files = runtime::dataFilesIn(path).files;
  if (std::ranges::none_of(files, isPublished)) {
    const auto mayHaveRecords = [](const fs::path &file) {
      return !matches(file, "batches.meta*");
    };
    return runtime::chooseFiles(options, split, mayHaveRecords).announced();
  }
  for (const fs::path &file : files) {
    if (!isPublished(file) && matches(file, "*.bin")) {
      fail("cannot tell what {} is for; beside CIFAR-10's files, its name must be {} or {}",
           file.string(), kTrainFiles, kTestFiles);
    }
  }
  const char *wanted = split == Split::Train ? kTrainFiles : kTestFiles;
  std::erase_if(files, [&](const fs::path &file) { return !matches(file, wanted); });
  if (files.empty()) fail("the folder {} has no {}", path.string(), wanted);
  return files;
}

/// Throws an error that names the format, if the file is one of the other forms in which CIFAR-10
/// is downloaded.
void refuseOtherFormats(const InputFile &file, const Record &first) {
  constexpr std::uint8_t kPickleProtocolOpcode = 0x80;
  constexpr std::size_t kTarMagicOffset = 257;
  constexpr std::string_view kTarMagic = "ustar";
  if (first[0] == kPickleProtocolOpcode && first[1] >= 2 && first[1] <= 5) {
    fail("{} is a Python pickle; use the binary version of CIFAR-10 (cifar-10-binary.tar.gz)",
         file.name());
  }
  if (std::ranges::equal(std::span(first).subspan(kTarMagicOffset, kTarMagic.size()), kTarMagic)) {
    fail("{} is a tar archive; unpack the binary version of CIFAR-10 and give its folder",
         file.name());
  }
}

void requireWholeRecords(const InputFile &file, std::uint64_t bytes) {
  if (bytes == 0) fail("{} is empty", file.name());
  if (bytes % kRecordSize != 0) {
    fail("{} is truncated or not CIFAR-10: record {} has {} of its {} bytes", file.name(),
         bytes / kRecordSize + 1, bytes % kRecordSize, kRecordSize);
  }
}

void appendRecords(const fs::path &path, std::vector<std::uint8_t> &pixels,
                   std::vector<std::uint8_t> &labels) {
  InputFile file(path);
  Record record{};
  std::size_t length = file.read(record);
  if (record[0] >= kClasses) refuseOtherFormats(file, record);
  if (const auto size = file.size()) {
    requireMemory(file.name(), *size, pixels.size());
    requireWholeRecords(file, *size);
  }

  std::uint64_t records = 0;
  for (; length == kRecordSize; length = file.read(record)) {
    ++records;
    if (record[0] >= kClasses) {
      fail("{}: record {} has label {}, but CIFAR-10's labels are 0 to {}", file.name(), records,
           record[0], kClasses - 1);
    }
    reserveMore(file.name(), pixels, kRecordSize);
    labels.push_back(record[0]);
    pixels.insert(pixels.end(), record.begin() + 1, record.end());
  }
  requireWholeRecords(file, records * kRecordSize + length);
}

}  // namespace

std::unique_ptr<Dataset> runtime::openCifar10(const ReaderOptions &options, Split split) {
  const std::vector<fs::path> files = findRecordFiles(options, split);
  std::vector<std::uint8_t> pixels;
  std::vector<std::uint8_t> labels;
  // Room for the published training set saves regrowth; pages that stay untouched cost nothing.
  try {
    pixels.reserve(kPublishedRecords * kRecordSize);
  } catch (const std::bad_alloc &) {
    failAllocation(nameFiles(files), kPublishedRecords * kRecordSize);
  }
  for (const fs::path &file : files) appendRecords(file, pixels, labels);
  return std::make_unique<ImageDataset>(Shape{3, 32, 32}, ImageDataset::Range{0, 1},
                                        std::move(pixels), std::move(labels));
}

std::unique_ptr<Dataset> open_cifar10(const fs::path &path, Split split) {
  return runtime::openCifar10({.data_path = path, .test_data_path = path}, split);
}

}  // namespace fleet
