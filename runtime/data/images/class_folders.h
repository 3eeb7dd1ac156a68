#pragma once

// Images in folders, whose names are their classes.

#include <optional>

#include "runtime/data/images/image_list.h"

namespace fleet::runtime {

/// The names of the folders in `folder`, sorted.
[[nodiscard]] std::vector<std::string> listClasses(const std::filesystem::path &folder);

/// Whether `folder` itself has an image, or with `below`, any folder in it.
[[nodiscard]] bool hasImages(const std::filesystem::path &folder, bool below);

/// Reads the class folders in `folder`. Classes are numbered by `classes` or, if that is empty, by
/// the class folders in `numbering`. If a `part` is given, only that split is read, and about a
/// fifth of the images are for testing.
[[nodiscard]] std::vector<LabelledImage> readClassFolders(const std::filesystem::path &folder,
                                                          const std::filesystem::path &numbering,
                                                          std::vector<std::string> classes,
                                                          std::optional<Split> part);

}  // namespace fleet::runtime
