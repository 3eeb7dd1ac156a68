#pragma once

#include <optional>

#include "runtime/data/rows.h"

namespace fleet::frontend {

/// What stands behind a QueueDataset or an InMemoryDataset.
struct DatasetState {
  /// Rows, with the files and the slots that they were read from.
  struct Loaded {
    runtime::Rows rows;
    std::vector<std::filesystem::path> files;
    std::vector<TextSlot> slots;
  };

  /// Throws if they have no slots yet.
  [[nodiscard]] const TextOptions &readyOptions() const;
  /// Throws if the data set is in memory, and has not been loaded.
  [[nodiscard]] Loaded &memory();
  // These are of the next pass, and throw if there can be none.
  [[nodiscard]] const std::vector<TextSlot> &slots();
  [[nodiscard]] std::unique_ptr<runtime::BatchSource> open();
  /// The same for equal sets of files, and zero for none.
  [[nodiscard]] std::uint64_t hashFiles();

  bool isInMemory = false;
  TextOptions options;
  std::vector<std::filesystem::path> files;
  std::int64_t batchSize = 1;
  int threads = 1;
  std::optional<Loaded> loaded;
  std::uint64_t shuffles = 0;
  std::uint64_t reportedFiles = 0;  ///< The hash that was last found to be another trainer's too.
};

}  // namespace fleet::frontend
