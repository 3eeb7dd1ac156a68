// The IDX format: bytes 0, 0, the element type and the rank; a big-endian 32-bit size for each
// dimension; the elements in row-major order.

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "fleet/dataset.h"
#include "runtime/base/fail.h"
#include "runtime/base/memory.h"
#include "runtime/data/files/input_file.h"
#include "runtime/data/images/image_dataset.h"

namespace fleet {
namespace {

namespace fs = std::filesystem;

constexpr std::uint8_t kUnsignedByte = 0x08;
constexpr std::size_t kBlock = std::size_t{1} << 20;

/// An IDX file of bytes whose header has been checked.
class IdxFile {
 public:
  /// `contents` says in errors what an array of this rank would be.
  IdxFile(const fs::path &path, int rank, std::string_view contents) : file_(path) {
    if (file_.size() == 0) fail("{} is empty", name());
    const auto magic = readWord();
    if (magic[0] != 0 || magic[1] != 0) fail("{} is not an IDX file", name());
    if (magic[2] != kUnsignedByte) {
      fail("{} has IDX element type {:#04x}; only unsigned bytes ({:#04x}) can be read", name(),
           magic[2], kUnsignedByte);
    }
    if (magic[3] != rank) {
      fail("{} does not hold {}: its array has rank {}, not {}", name(), contents, magic[3], rank);
    }
    for (int i = 0; i < rank; ++i) {
      std::int64_t extent = 0;
      for (const std::uint8_t byte : readWord()) extent = extent << 8 | byte;
      shape_.push_back(extent);
    }
    for (const std::int64_t extent : shape_) {
      if (__builtin_mul_overflow(bytes_, extent, &bytes_)) {
        fail("{} is too large: its header gives the shape {}", name(), to_string(shape_));
      }
    }
    if (bytes_ == 0) fail("{} is empty: its header gives the shape {}", name(), to_string(shape_));
    if (const auto size = file_.size()) requireLength(*size - magic.size() * (1 + rank));
    requireMemory(name(), bytes_);
  }

  [[nodiscard]] const std::string &name() const { return file_.name(); }
  [[nodiscard]] const Shape &shape() const { return shape_; }

  /// Reads by blocks, so that a header that overstates the data costs no memory.
  [[nodiscard]] std::vector<std::uint8_t> readElements() {
    std::vector<std::uint8_t> elements;
    reserveMore(name(), elements, bytes_);
    while (elements.size() < bytes_) {
      const std::size_t start = elements.size();
      elements.resize(std::min(bytes_, start + kBlock));
      const std::size_t end = start + file_.read(std::span(elements).subspan(start));
      if (end < elements.size()) requireLength(end);
    }
    std::array<std::uint8_t, 1> beyond{};
    requireLength(bytes_ + file_.read(beyond));
    return elements;
  }

 private:
  std::array<std::uint8_t, 4> readWord() {
    std::array<std::uint8_t, 4> word{};
    if (file_.read(word) < word.size()) fail("{} is truncated: it ends inside its header", name());
    return word;
  }

  void requireLength(std::uint64_t length) const {
    if (length < bytes_) {
      fail("{} is truncated: shape {} needs {} bytes of data, but it has {}", name(),
           to_string(shape_), bytes_, length);
    }
    if (length > bytes_) {
      fail("{} is corrupt: it has more than the {} bytes of data that shape {} needs", name(),
           bytes_, to_string(shape_));
    }
  }

  InputFile file_;
  Shape shape_;
  std::size_t bytes_ = 1;
};

/// Replaces the last `from` in `text`, if there is one.
std::string replaced(std::string text, std::string_view from, std::string_view to) {
  const std::size_t at = text.rfind(from);
  return at == std::string::npos ? text : text.replace(at, from.size(), to);
}

/// Finds `name` as it may have been saved: gzipped or not, with "-idx" or ".idx".
std::optional<fs::path> findSpelling(const fs::path &folder, const std::string &name) {
  std::error_code ignored;
  for (const auto &stem : {name, replaced(name, "-idx", ".idx"), replaced(name, ".idx", "-idx")}) {
    for (const char *suffix : {"", ".gz"}) {
      fs::path path = folder / (stem + suffix);
      if (fs::is_regular_file(path, ignored)) return path;
    }
  }
  return std::nullopt;
}

fs::path findImages(const fs::path &path, Split split) {
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) return path;
  const auto name = fmt::format("{}-images-idx3-ubyte", split == Split::Train ? "train" : "t10k");
  if (const auto images = findSpelling(path, name)) return *images;
  fail("the folder {} has no {} or {}.gz", path.string(), name, name);
}

fs::path findLabels(const fs::path &images) {
  const std::string stem = images.extension() == ".gz" ? images.stem() : images.filename();
  const std::string name = replaced(replaced(stem, "images", "labels"), "idx3", "idx1");
  if (name == stem) {
    fail("cannot find the labels of {}: name the two files NAME-images and NAME-labels",
         images.string());
  }
  if (const auto labels = findSpelling(images.parent_path(), name)) return *labels;
  fail("cannot find the labels of {}: there is no {} or {}.gz beside it", images.string(), name,
       name);
}

}  // namespace

std::unique_ptr<Dataset> open_idx(const fs::path &path, Split split) {
  IdxFile images(findImages(path, split), 3, "images");
  IdxFile labels(findLabels(images.name()), 1, "labels");
  const Shape &shape = images.shape();
  if (shape[0] != labels.shape()[0]) {
    fail("{} has {} images, but {} has {} labels", images.name(), shape[0], labels.name(),
         labels.shape()[0]);
  }
  std::vector<std::uint8_t> classes = labels.readElements();
  return std::make_unique<ImageDataset>(Shape{1, shape[1], shape[2]}, ImageDataset::Range{-1, 1},
                                        images.readElements(), std::move(classes));
}

}  // namespace fleet
