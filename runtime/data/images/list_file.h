#pragma once

// What the lists of images, of lines and of VOC's ids have in common.

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <optional>
#include <string_view>

#include "fleet/dataset.h"
#include "fleet/error.h"

namespace fleet::runtime {

/// The error that a test would read images that are trained on.
class NotHeldOut : public Error {
 public:
  using Error::Error;
};

/// Whether .jpg, .jpeg or .png is in the text, in any case. A header has none of them.
[[nodiscard]] bool mentionsImage(std::string_view text);

/// The split of an image, if one in `every` is held out. `name` is its path within the data set,
/// and nothing else matters, so an image keeps its split when others are added.
[[nodiscard]] Split splitByName(const std::filesystem::path &name, std::uint64_t every);

/// Which part of a folder that marks no split to read; no value means the whole folder. Throws if a
/// test would read images that are trained on.
[[nodiscard]] std::optional<Split> heldOutPart(const std::filesystem::path &folder, Split split,
                                               bool whole, bool holdsOut);
/// Throws NotHeldOut, because a test would read images of `folder` that are trained on.
[[noreturn]] void failNotHeldOut(const std::filesystem::path &folder);

[[nodiscard]] bool isFile(const std::filesystem::path &path);
[[nodiscard]] bool isFolder(const std::filesystem::path &path);

/// The first of `names` in `folder` that `accept` is true of.
[[nodiscard]] std::optional<std::filesystem::path> findFirst(
    const std::filesystem::path &folder, std::initializer_list<std::string_view> names,
    bool (*accept)(const std::filesystem::path &) = isFile);

}  // namespace fleet::runtime
