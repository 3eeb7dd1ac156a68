#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "fleet/image_sets.h"

namespace fleet::runtime {

struct LabelledImage {
  /// A string takes less memory than a filesystem::path, which matters for millions of images.
  std::string file;
  std::int64_t label = 0;
};

/// The samples of open_images, of which there is at least one.
[[nodiscard]] std::vector<LabelledImage> listImages(const std::filesystem::path &path, Split split,
                                                    const ImageOptions &options);

/// Whether a folder has lists or subfolders for its splits, so that nothing need be held out.
[[nodiscard]] bool marksSplits(const std::filesystem::path &folder);

}  // namespace fleet::runtime
