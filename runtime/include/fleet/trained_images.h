#pragma once

#include <filesystem>
#include <set>
#include <string>

#include "fleet/reader.h"

namespace fleet {

/// Records the folders of images that a model was trained on with none held out, so that a later
/// test on them can be refused. A folder is recognised by the names and hashes of a few images, so
/// it may move or grow.
class TrainedImages {
 public:
  /// The name of the file that holds text(), beside the weights or in a checkpoint.
  static constexpr const char *kFile = "trained_images.txt";

  /// Reads the record of a saved model. The record is empty if `model` is empty or has no such
  /// file.
  explicit TrainedImages(const std::filesystem::path &model = {});

  /// Adds the folders in `text`, which is the text() of another record.
  void add(const std::string &text);
  /// Adds the folder from which `reader` has opened `training`, unless the reader holds images out.
  void add(const Reader &reader, const Dataset &training);

  /// Throws if `reader`, which has opened its training data, takes its test images from a recorded
  /// folder.
  void require_unseen_test(const Reader &reader) const;

  /// The record as text, with a line for each image: its hash, and its path within its folder.
  [[nodiscard]] std::string text() const;
  /// Writes the record to kFile in `folder`. If the record is empty, an older file is removed
  /// instead.
  void save(const std::filesystem::path &folder) const;

 private:
  std::set<std::string> lines_;
};

}  // namespace fleet
