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
  /// Augments images at random. The choices depend only on the seed, the epoch and the sample's
  /// index.
  bool augment = false;
  std::uint64_t seed = 0;
  int threads = 1;  ///< The number of threads that decode a batch.
  /// Says that nothing is trained on the folder, so a test may read all of it.
  bool whole = false;
  std::int64_t class_num = 0;  ///< Every label must be below this number. 0 turns the check off.
  /// The names of the classes, in the order of their numbers. If empty, class folders are numbered
  /// as they sort, and VOC's objects as voc_classes() lists them.
  std::vector<std::string> classes;
  /// Reads the images that `list_images` finds at the path. Each gets the label 0, or no boxes.
  bool unlabelled = false;
  /// Lets damaged lines of a list be skipped. If null, the first one is an error.
  std::shared_ptr<BadLines> bad_lines;
  /// Says that both splits are read, so a folder that marks no split keeps some of its images for
  /// the test.
  bool hold_out = false;
  /// Picks the columns of a list whose header does not name them, as in "path=photo,label=3".
  std::string columns;
};

/// Lists the images in a folder and below it, sorted. If `path` is a file, the list has just that
/// file.
[[nodiscard]] std::vector<std::string> list_images(const std::filesystem::path &path);
/// The names of the class folders, in the order in which `open_images` numbers them. They come from
/// the training data, or from the test data if there are no training data. Images that are given by
/// lists have no class names.
[[nodiscard]] std::vector<std::string> image_classes(const std::filesystem::path &path);

/// Opens images to classify. `path` is a file of `<path> <label>` lines, or a folder of such lists,
/// of train/ and val/, or of class folders. With class folders alone, `hold_out` keeps a fifth of
/// the images for Split::Test.
/// Slots: the image, float32 [3, size, size], normalized as for ImageNet; the label, int64 [1].
[[nodiscard]] std::unique_ptr<Dataset> open_images(const std::filesystem::path &path, Split split,
                                                   const ImageOptions &options);

/// A picture of one line of text.
struct LineImage {
  std::filesystem::path file;
  std::string text;  ///< The text in UTF-8, which may be empty.
};

struct LineImageOptions {
  std::int64_t height = 48;
  std::int64_t width = 512;
  int threads = 1;
  /// The number of frames that CTC has for the whole width, or 0 for no check. A text that needs
  /// more frames is a bad line. If an image is too narrow for its text, some of the padding on its
  /// right counts among the columns that it fills.
  std::int64_t frames = 0;
  std::shared_ptr<BadLines> bad_lines;
};

/// Options for listing line images. Each field means what it does in ImageOptions.
struct LineListOptions {
  bool whole = false;
  bool hold_out = false;
  std::string columns;  ///< Picks the list's columns, as in "path=scan,text=truth".
  std::shared_ptr<BadLines> bad_lines;
};

/// Lists pictures of lines with their texts. `path` is a file of `path<TAB>text` lines, or a folder
/// with such a labels.tsv in it or in its train/ and test/. Where nothing marks the split,
/// `hold_out` keeps a tenth for Split::Test.
[[nodiscard]] std::vector<LineImage> list_line_images(const std::filesystem::path &path,
                                                      Split split,
                                                      const LineListOptions &options = {});

/// Opens pictures of lines for text recognition. `encode` turns a text into ids, which must not be
/// negative. It is called once for each line, before this function returns.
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

/// The names of a VOC folder's classes. Class i has label i + 1, since 0 is the background.
[[nodiscard]] std::vector<std::string> voc_classes(const std::filesystem::path &folder);

}  // namespace fleet
