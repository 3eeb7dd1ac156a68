#include "runtime/data/images/image_list.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <system_error>
#include <utility>

#include "runtime/data/check_batch.h"
#include "runtime/data/images/image_file.h"
#include "runtime/data/images/list_file.h"
#include "runtime/fail.h"

namespace fleet {
namespace runtime {
namespace {

namespace fs = std::filesystem;
using Images = std::vector<LabelledImage>;

constexpr std::size_t kHoldOutEvery = 5;

std::optional<std::int64_t> parseLabel(const std::string &field) {
  std::int64_t label = 0;
  const char *end = field.data() + field.size();
  const auto [stop, error] = std::from_chars(field.data(), end, label);
  if (error != std::errc() || stop != end) return std::nullopt;
  return label;
}

Images readList(const fs::path &list, const ImageOptions &options) {
  const fs::path folder = list.parent_path();
  Images images;
  forEachListLine(list, options.bad_lines.get(), [&](std::string_view line, bool first) {
    line = trim(line);
    const std::size_t cut = std::min(line.find_last_of(kListSeparators), line.size());
    const fs::path file = folder / unquote(trim(line.substr(0, cut)));
    const std::optional<std::int64_t> label = parseLabel(unquote(trim(line.substr(cut))));
    if (first && !label && !mentionsImage(line) && !isFile(file)) return;
    if (!label || *label < 0)
      fail("{} is not a path and then a label, which is a whole number from 0", quote(line));
    if (!isFile(file)) fail("there is no image {}", quote(file.string()));
    if (options.class_num > 0) checkLabel(*label, options.class_num, file.string());
    images.push_back({file.string(), *label});
  });
  if (images.empty()) fail("{} lists no images", list.string());
  return images;
}

/// The files and folders in `folder`, sorted, except those whose names begin with `_` or `.`.
std::vector<fs::directory_entry> listEntries(const fs::path &folder) {
  std::vector<fs::directory_entry> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); entry != fs::directory_iterator();
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!name.starts_with('_') && !name.starts_with('.')) entries.push_back(*entry);
  }
  if (error) fail("cannot read the folder {}: {}", folder.string(), error.message());
  std::ranges::sort(entries, {}, [](const auto &entry) -> auto & { return entry.path().native(); });
  return entries;
}

std::vector<std::string> listClasses(const fs::path &folder) {
  std::vector<std::string> classes;
  for (const fs::directory_entry &entry : listEntries(folder)) {
    if (isFolder(entry.path())) classes.push_back(entry.path().filename());
  }
  return classes;
}

void findImages(const fs::path &folder, std::vector<std::string> &images,
                std::vector<std::string> &others) {
  for (const fs::directory_entry &entry : listEntries(folder)) {
    const fs::path &path = entry.path();
    std::error_code ignored;
    if (entry.is_directory(ignored)) {
      if (!entry.is_symlink(ignored)) {  // A link could lead in a circle.
        findImages(path, images, others);
        continue;
      }
    } else if (mentionsImage(path.extension().string())) {
      if (!entry.is_regular_file(ignored)) fail("there is no image {}", quote(path.string()));
      images.push_back(path.string());
      continue;
    }
    (isFile(path) && hasImageSignature(path) ? images : others).push_back(path.string());
  }
}

/// Reads the class folders in `folder`, numbering them by `classes` or else as those in
/// `numbering`.
Images readClassFolders(const fs::path &folder, const fs::path &numbering,
                        std::vector<std::string> classes, std::optional<Split> part) {
  const std::string owner = classes.empty() ? numbering.string() : "the training data";
  if (classes.empty()) classes = listClasses(numbering);
  const std::vector<std::string> present = listClasses(folder);
  if (present.empty()) {
    fail("the folder {} has no folder for each class, and no list such as train.txt",
         folder.string());
  }
  Images images;
  std::vector<std::string> others;
  for (const std::string &name : present) {
    const auto position = std::ranges::lower_bound(classes, name);
    if (position == classes.end() || *position != name)
      fail("{} has the class '{}', but {} does not", folder.string(), name, owner);
    std::vector<std::string> files;
    findImages(folder / name, files, others);
    if (files.empty() && folder == numbering)
      fail("the class folder {} has no JPEG or PNG images", (folder / name).string());
    for (std::size_t i = 0; i < files.size(); ++i) {
      const Split side = (i + 1) % kHoldOutEvery == 0 ? Split::Test : Split::Train;
      if (part.value_or(side) == side)
        images.push_back({std::move(files[i]), position - classes.begin()});
    }
  }
  if (!others.empty()) {
    fmt::print(stderr, "warning: skipped {} {} neither JPEG nor PNG, first {}\n", others.size(),
               others.size() == 1 ? "file that is" : "files that are", others.front());
  }
  if (images.empty() && part) {
    fail("the folder {} has no images to test on: every fifth of a class is held out",
         folder.string());
  }
  if (images.empty()) fail("the folder {} has no JPEG or PNG images", folder.string());
  return images;
}

std::optional<fs::path> trainListIn(const fs::path &folder) {
  return findFirst(folder, {"train.txt", "train_list.txt"});
}

}  // namespace

Images listImages(const fs::path &path, Split split, const ImageOptions &options) {
  if (options.unlabelled) {
    Images images;
    for (std::string &file : list_images(path)) images.push_back({std::move(file)});
    return images;
  }
  if (!isFolder(path)) return readList(path, options);
  const bool training = split == Split::Train;

  const auto trainList = trainListIn(path);
  const auto testList = findFirst(path, {"val.txt", "val_list.txt", "test.txt", "test_list.txt"});
  if (const auto &list = training ? trainList : testList) return readList(*list, options);

  const auto trainFolder = findFirst(path, {"train"}, isFolder);
  const auto testFolder = findFirst(path, {"val", "test"}, isFolder);
  if (const auto &folder = training ? trainFolder : testFolder)
    return readClassFolders(*folder, trainFolder.value_or(*folder), options.classes, std::nullopt);

  if (trainList || testList || trainFolder || testFolder) {
    fail("the folder {} has no {}", path.string(),
         training ? "train.txt, train_list.txt or train/"
                  : "val.txt, val_list.txt, test.txt, test_list.txt, val/ or test/");
  }
  return readClassFolders(path, path, options.classes,
                          options.whole ? std::nullopt : std::optional(split));
}

}  // namespace runtime

std::vector<std::string> list_images(const std::filesystem::path &path) {
  if (runtime::isFile(path)) return {path.string()};
  std::vector<std::string> images;
  std::vector<std::string> others;
  runtime::findImages(path, images, others);
  if (images.empty()) fail("the folder {} has no JPEG or PNG images", path.string());
  return images;
}

std::vector<std::string> image_classes(const std::filesystem::path &path) {
  if (!runtime::isFolder(path) || runtime::trainListIn(path)) return {};
  if (runtime::isFolder(path / "train")) return runtime::listClasses(path / "train");
  const bool isSplit =
      runtime::findFirst(
          path, {"val", "test", "val.txt", "val_list.txt", "test.txt", "test_list.txt"},
          [](const std::filesystem::path &entry) { return std::filesystem::exists(entry); })
          .has_value();
  return isSplit ? std::vector<std::string>() : runtime::listClasses(path);
}

}  // namespace fleet
