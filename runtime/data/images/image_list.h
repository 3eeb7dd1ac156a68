#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "fleet/image_sets.h"

namespace fleet::runtime {

struct LabelledImage {
  std::string file;  ///< A path would hold each of its parts too, for millions of images.
  std::int64_t label = 0;
};

/// The samples of open_images, of which there is at least one.
[[nodiscard]] std::vector<LabelledImage> listImages(const std::filesystem::path &path, Split split,
                                                    const ImageOptions &options);

}  // namespace fleet::runtime
