#pragma once

// Data sets of JPEG and PNG files. Opening one checks that its images exist; they are decoded when
// they are read. docs/reference/images.md has the layouts of the folders.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "fleet/bad_lines.h"
#include "fleet/dataset.h"

namespace fleet {

struct ImageOptions {
  std::int64_t size = 224;
  bool augment = false;  ///< Depends only on the seed, the pass and the sample's index.
  std::uint64_t seed = 0;
  int threads = 1;             ///< That decode a batch.
  bool whole = false;          ///< Nothing is trained on the folder, so a test may read all of it.
  std::int64_t class_num = 0;  ///< Unless it is 0, a label must lie below it.
  /// Numbers class folders or VOC's objects, in place of their own order.
  std::vector<std::string> classes;
  /// The path is what `list_images` takes. Each image gets the label 0, or no boxes.
  bool unlabelled = false;
  std::shared_ptr<BadLines> bad_lines;  ///< If it is null, no line of a list may be skipped.
  /// Both splits are read, so a folder that marks none keeps some of its images for the test.
  bool hold_out = false;
  std::string columns;  ///< Of a list, if its header does not tell: "path=photo,label=3".
};

/// The image that `path` is, or those in that folder and below it, sorted.
[[nodiscard]] std::vector<std::string> list_images(const std::filesystem::path &path);
/// The names of the class folders that `open_images` numbers: the training data's or, without
/// those, the test's. Lists have none.
[[nodiscard]] std::vector<std::string> image_classes(const std::filesystem::path &path);

/// Opens images to classify. `path` is a file of `<path> <label>` lines, or a folder of such lists,
/// of train/ and val/, or of class folders, of which `hold_out` keeps a fifth for Split::Test.
/// Slots: the image, float32 [3, size, size], normalized as for ImageNet; the label, int64 [1].
[[nodiscard]] std::unique_ptr<Dataset> open_images(const std::filesystem::path &path, Split split,
                                                   const ImageOptions &options);

/// A picture of one line of text.
struct LineImage {
  std::filesystem::path file;
  std::string text;  ///< UTF-8, and perhaps empty.
};

struct LineImageOptions {
  std::int64_t height = 48;
  std::int64_t width = 512;
  int threads = 1;
  /// The frames that CTC has for the whole width, or 0. A text that needs more is a bad line. A
  /// line that is too narrow for its text counts some of the paper to its right among its columns.
  std::int64_t frames = 0;
  std::shared_ptr<BadLines> bad_lines;
};

/// These are described by ImageOptions.
struct LineListOptions {
  bool whole = false;
  bool hold_out = false;
  std::string columns;  ///< As in "path=scan,text=truth".
  std::shared_ptr<BadLines> bad_lines;
};

/// `path` is a file of `path<TAB>text` lines, or a folder with such a labels.tsv in it or in its
/// train/ and test/. Where nothing marks the split, `hold_out` keeps a tenth for Split::Test.
[[nodiscard]] std::vector<LineImage> list_line_images(const std::filesystem::path &path,
                                                      Split split,
                                                      const LineListOptions &options = {});

/// `encode` turns a text into ids, which are not negative. It is called here, once for each line.
/// Slots: the image, float32 [1, height, width], where ink is 1, and paper and the padding on the
/// right are 0; the columns that the line fills, int64 [1]; the ids, int64 [kAnyLength].
[[nodiscard]] std::unique_ptr<Dataset> open_line_images(
    std::vector<LineImage> lines,
    const std::function<std::vector<std::int64_t>(std::string_view)> &encode,
    const LineImageOptions &options);

/// Opens a folder in the layout of Pascal VOC. Slots: the image, float32 [3, size, size] in
/// [-1, 1]; the boxes, float32 [kAnyLength, 4] of xmin, ymin, xmax and ymax in [0, 1]; their
/// labels, int64 [kAnyLength]; whether they are difficult, int64 [kAnyLength].
/// Augmentation writes the boxes that it keeps first, and leaves the rest as padding.
[[nodiscard]] std::unique_ptr<Dataset> open_voc(const std::filesystem::path &folder, Split split,
                                                const ImageOptions &options);

/// Class i has label i + 1, since 0 is the background.
[[nodiscard]] std::vector<std::string> voc_classes(const std::filesystem::path &folder);

}  // namespace fleet
