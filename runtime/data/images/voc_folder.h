#pragma once

#include <cstdint>
#include <filesystem>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "fleet/image_sets.h"
#include "runtime/data/images/image_file.h"

namespace fleet::runtime {

/// A box whose sides are fractions of the image's width and height.
struct Box {
  float left = 0;
  float top = 0;
  float right = 1;
  float bottom = 1;
};

struct VocObject {
  Box box;
  std::int64_t label = 0;
  bool difficult = false;
};

struct VocImage {
  std::string file;
  std::vector<VocObject> objects;  ///< As annotated: on the stored pixels, or the upright ones.
  double aspect = 1;               ///< The annotation's width over its height.
};

/// Finds out whether boxes were drawn before or after EXIF's orientation was applied, since
/// annotation tools differ in that. Any thread may use it.
class BoxFrames {
 public:
  explicit BoxFrames(std::filesystem::path folder) : folder_(std::move(folder)) {}

  /// Whether an image's boxes were drawn on its upright pixels. If its own annotation does not
  /// tell, the folder's other annotations decide. Throws if none of them tells.
  [[nodiscard]] bool areUpright(const std::string &name, const ImageFile &file,
                                double aspect) const;
  [[nodiscard]] std::vector<VocObject> uprightObjects(const VocImage &image,
                                                      const ImageFile &file) const;

 private:
  std::filesystem::path folder_;
  mutable std::once_flag searched_;
  mutable std::optional<bool> areOthersUpright_;
};

/// The samples of open_voc, of which there is at least one.
[[nodiscard]] std::vector<VocImage> readVocFolder(const std::filesystem::path &folder, Split split,
                                                  const ImageOptions &options,
                                                  const BoxFrames &frames);

}  // namespace fleet::runtime
