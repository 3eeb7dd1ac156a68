#pragma once

// Which files are for training, and which for testing.

#include <functional>

#include "fleet/reader.h"

namespace fleet::runtime {

/// Throws if there is none for the split.
[[nodiscard]] std::filesystem::path pathOf(const ReaderOptions &options, Split split);

/// Whether the test data's path is one that nothing is trained on.
[[nodiscard]] bool testsApart(const ReaderOptions &options);

struct ChosenFiles {
  std::vector<std::filesystem::path> files;
  std::vector<std::filesystem::path> unused;  ///< Except those that are plainly another split's.
  bool mustBeAll = true;  ///< False for a test's files that their names have picked.

  /// The files, after saying which others are not read. Throws if they must be all, and a subfolder
  /// has more of their type.
  [[nodiscard]] std::vector<std::filesystem::path> announced() const;
};

/// That file or, in a folder, those that are for the split, of all that `isCandidate` accepts.
/// Throws if there are none, or if the names leave it unclear.
[[nodiscard]] ChosenFiles chooseFiles(
    const ReaderOptions &options, Split split,
    const std::function<bool(const std::filesystem::path &)> &isCandidate = {});

/// All the files of samples in a folder, whatever their splits.
[[nodiscard]] ChosenFiles dataFilesIn(const std::filesystem::path &folder);

/// CIFAR-10, from the files of the split.
[[nodiscard]] std::unique_ptr<Dataset> openCifar10(const ReaderOptions &options, Split split);

/// Throws unless the data have the program's slots.
void requireSlots(const Dataset &data, const ReaderOptions &options, Split split);
/// Throws if a file is a sample of both.
void requireDisjoint(const Dataset &training, const Dataset &test);

}  // namespace fleet::runtime
