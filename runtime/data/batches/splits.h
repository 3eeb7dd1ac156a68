#pragma once

// Which files are for training, and which for testing.

#include <functional>

#include "fleet/reader.h"

namespace fleet::runtime {

/// The path that holds a split's data. Throws if the options give none.
[[nodiscard]] std::filesystem::path pathOf(const ReaderOptions &options, Split split);

/// Whether the test data's path is one that nothing is trained on.
[[nodiscard]] bool testsApart(const ReaderOptions &options);

struct ChosenFiles {
  std::vector<std::filesystem::path> files;
  /// The entries that are not read, except those that plainly belong to another split.
  std::vector<std::filesystem::path> unused;
  /// Whether `files` must be all the samples under the folder. It is false for test files that were
  /// picked by their names.
  bool mustBeAll = true;

  /// Prints which entries are not read, and returns `files`. Throws if `mustBeAll` is set and a
  /// subfolder has more files of their type.
  [[nodiscard]] std::vector<std::filesystem::path> announced() const;
};

/// Chooses the files of a split. If the split's path is a file, that file is chosen. In a folder,
/// the files that `isCandidate` accepts are chosen by their names. Throws if there are none, or if
/// the names leave the split unclear.
[[nodiscard]] ChosenFiles chooseFiles(
    const ReaderOptions &options, Split split,
    const std::function<bool(const std::filesystem::path &)> &isCandidate = {});

/// All the files of samples in a folder, whatever their splits.
[[nodiscard]] ChosenFiles dataFilesIn(const std::filesystem::path &folder);

/// CIFAR-10, from the files of the split.
[[nodiscard]] std::unique_ptr<Dataset> openCifar10(const ReaderOptions &options, Split split);

/// Throws unless the data have the program's slots.
void requireSlots(const Dataset &data, const ReaderOptions &options, Split split);
/// Throws if a file is a sample of both data sets.
void requireDisjoint(const Dataset &training, const Dataset &test);

}  // namespace fleet::runtime
