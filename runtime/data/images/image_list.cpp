#include "runtime/data/images/image_list.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "runtime/base/fail.h"
#include "runtime/data/batches/check_batch.h"
#include "runtime/data/files/file_uses.h"
#include "runtime/data/files/table_reader.h"
#include "runtime/data/files/text_fields.h"
#include "runtime/data/images/class_folders.h"
#include "runtime/data/images/list_file.h"

namespace fleet {
namespace runtime {
namespace {

namespace fs = std::filesystem;
using Images = std::vector<LabelledImage>;

Images readList(const fs::path &list, const ImageOptions &options) {
  const fs::path folder = list.parent_path();
  Images images;
  LineReader lines(list);
  TableFormat format{
      .roles = {pathRole(), labelRole()},
      .columns = options.columns,
      .key = 1,
      .isKey = [](std::string_view field) { return parseInteger(field).has_value(); },
      .isData = mentionsImage};
  forEachRecord(lines, std::move(format), options.bad_lines.get(), [&](Fields fields) {
    const fs::path file = folder / fields[0];
    const std::int64_t label = parseInteger(fields[1]).value_or(-1);
    if (label < 0) fail("the label is {}, which is not a whole number from 0", quote(fields[1]));
    if (!isFile(file)) fail("there is no image {}", quote(file.string()));
    if (options.class_num > 0) checkLabel(label, options.class_num, file.string());
    images.push_back({file.string(), label});
  });
  if (images.empty()) fail("{} lists no images", list.string());
  return images;
}

/// The lists and the folders by which a folder of images tells its splits.
struct SplitLayout {
  explicit SplitLayout(const fs::path &folder)
      : trainList(findFirst(folder, {"train.txt", "train_list.txt"})),
        testList(findFirst(folder, {"val.txt", "val_list.txt", "test.txt", "test_list.txt"})),
        trainFolder(findFirst(folder, {"train"}, isFolder)),
        testFolder(findFirst(folder, {"val", "valid", "validation", "test"}, isFolder)) {
    // Among bus/ and car/, a train/ that holds images is a class.
    if (trainFolder && !testFolder && listClasses(folder).size() > 1 &&
        hasImages(*trainFolder, false))
      trainFolder.reset();
  }

  [[nodiscard]] bool isSplit() const { return trainList || testList || trainFolder || testFolder; }

  std::optional<fs::path> trainList, testList, trainFolder, testFolder;
};

/// Throws if a folder beside train/ has images, and is not named for a test or a validation.
void checkOtherFolders(const fs::path &folder, const SplitLayout &layout) {
  std::vector<fs::path> others;
  for (const fs::path &path : visibleEntries(folder)) {
    if (path == layout.trainFolder || path == layout.testFolder || path == folder / "test" ||
        !isFolder(path) || !hasImages(path, true))
      continue;
    others.push_back(path);
    // A test's list may have its images in any folder.
    if (mentionsTest(path) || layout.testList) continue;
    fail(
        "{} has images in train/ and in {}/ too; give the path of train/ to read only those, or "
        "rename train/ if it is a class",
        folder.string(), path.filename().string());
  }
  sayUnused({*layout.trainFolder}, others);
}

}  // namespace

Images listImages(const fs::path &path, Split split, const ImageOptions &options) try {
  if (options.unlabelled) {
    Images images;
    for (std::string &file : list_images(path)) images.push_back({std::move(file)});
    return images;
  }
  if (!isFolder(path)) return readList(path, options);
  const bool training = split == Split::Train;
  const SplitLayout layout(path);
  if (const auto &list = training ? layout.trainList : layout.testList)
    return readList(*list, options);
  if (!options.columns.empty() && !layout.trainList && !layout.testList)
    fail("{} has no list of images, and so no columns to pick", path.string());

  if (const auto &folder = training ? layout.trainFolder : layout.testFolder) {
    if (training) checkOtherFolders(path, layout);
    return readClassFolders(*folder, layout.trainFolder.value_or(*folder), options.classes,
                            std::nullopt);
  }
  if (layout.isSplit()) {
    fail("the folder {} has no {}", path.string(),
         training ? "train.txt, train_list.txt or train/"
                  : "val.txt, val_list.txt, test.txt, test_list.txt, val/ or test/");
  }
  return readClassFolders(path, path, options.classes,
                          heldOutPart(path, split, options.whole, options.hold_out));
} catch (...) {
  rethrowNamingMemory(path.string());
}

bool marksSplits(const fs::path &folder) { return SplitLayout(folder).isSplit(); }

}  // namespace runtime

std::vector<std::string> image_classes(const std::filesystem::path &path) {
  if (!runtime::isFolder(path)) return {};
  const runtime::SplitLayout layout(path);
  const auto &folder = layout.trainFolder ? layout.trainFolder : layout.testFolder;
  if (!layout.trainList && folder) return runtime::listClasses(*folder);
  return layout.isSplit() ? std::vector<std::string>() : runtime::listClasses(path);
}

}  // namespace fleet
