#include "fleet/trained_images.h"

#include <absl/strings/str_split.h>
#include <xxhash.h>

#include <algorithm>

#include "fleet/model_folder.h"
#include "runtime/base/fail.h"
#include "runtime/base/files.h"
#include "runtime/data/batches/splits.h"
#include "runtime/data/images/image_list.h"
#include "runtime/data/images/list_file.h"

namespace fleet {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kImagesPerFolder = 8;

std::string lineOfImage(const fs::path &folder, const std::string &name) {
  const std::string bytes = readFile(folder / name);
  return fmt::format("{:016x} {}", XXH3_64bits(bytes.data(), bytes.size()), name);
}

/// Whether a test on the folder of the training data may take some of its images out of training.
bool mayHoldOut(const ReaderOptions &options) {
  return Reader::decodes_images(options.format) && runtime::isFolder(options.data_path) &&
         (options.format != "images" || !runtime::marksSplits(options.data_path));
}

bool testsOnSameFolder(const ReaderOptions &options) {
  return options.with_test && !runtime::testsApart(options);
}

}  // namespace

TrainedImages::TrainedImages(const fs::path &model) {
  const fs::path file = folder_of_model(model) / kFile;
  if (!model.empty() && runtime::isFile(file)) add(readFile(file));
}

void TrainedImages::add(const std::string &text) {
  for (const auto line : absl::StrSplit(text, absl::ByAnyChar("\r\n"), absl::SkipEmpty()))
    lines_.emplace(line);
}

void TrainedImages::add(const Reader &reader, const Dataset &training) {
  const ReaderOptions &options = reader.options_;
  if (!mayHoldOut(options) || testsOnSameFolder(options)) return;
  const fs::path folder = fs::absolute(options.data_path);
  for (std::int64_t image = 0; image < kImagesPerFolder; ++image) {
    const fs::path file = training.file_of((training.size() - 1) * image / (kImagesPerFolder - 1));
    add(lineOfImage(folder, fs::absolute(file).lexically_relative(folder)));
  }
}

void TrainedImages::require_unseen_test(const Reader &reader) const {
  const ReaderOptions &options = reader.options_;
  const auto isInFolder = [&](const std::string &line) {
    const std::string name = line.substr(line.find(' ') + 1);
    return runtime::isFile(options.data_path / name) &&
           lineOfImage(options.data_path, name) == line;
  };
  if (!mayHoldOut(options) || !testsOnSameFolder(options) ||
      std::ranges::none_of(lines_, isInFolder))
    return;
  // Only a folder's lists tell whether they keep the test's images apart by themselves.
  Reader whole = reader;
  whole.options_.with_test = false;
  try {
    std::ignore = whole.open_pictures(Split::Test);
  } catch (const runtime::NotHeldOut &) {
    fail(
        "the weights were trained on {} with no images held out, so it has none to test on; test "
        "on other images, as with --test_data_path, or train from the start with the test",
        options.data_path.string());
  }
}

std::string TrainedImages::text() const {
  std::string text;
  for (const std::string &line : lines_) text += line + "\n";
  return text;
}

void TrainedImages::save(const fs::path &folder) const {
  if (lines_.empty()) {
    fs::remove(folder / kFile);
  } else {
    writeFile(folder / kFile, text());
  }
}

}  // namespace fleet
