#pragma once

#include <optional>

#include "runtime/data/tabular/rows.h"

namespace fleet::frontend {

/// What stands behind a QueueDataset or an InMemoryDataset.
struct DatasetState {
  /// A file with a hash of its path and contents, which tells it from another host's of that name.
  struct HashedFile {
    std::filesystem::path path;
    std::uint64_t hash;
  };

  /// Rows, with the files and the slots that they were read from.
  struct Loaded {
    runtime::Rows rows;
    std::vector<HashedFile> files;
    std::vector<TextSlot> slots;
  };

  /// Throws if they have no slots yet.
  [[nodiscard]] const TextOptions &readyOptions() const;
  /// Throws if the data set is in memory, and has not been loaded.
  [[nodiscard]] Loaded &memory();
  // These are of the next pass, and throw if there can be none.
  [[nodiscard]] const std::vector<TextSlot> &slots();
  [[nodiscard]] std::unique_ptr<runtime::BatchSource> open();

  /// Throws if another trainer has one of the files. All trainers call this at once.
  void requireOwnFiles(runtime::Group &trainers);

  bool isInMemory = false;
  TextOptions options;
  std::vector<std::filesystem::path> files;
  std::int64_t batchSize = 1;
  int threads = 1;
  std::optional<Loaded> loaded;
  std::uint64_t shuffles = 0;
  bool mayShareFiles = false;
  bool hasMetSlots = false;  ///< A pass has found every slot in its rows, so later ones need not.
};

/// Those of this trainer's `names` that every other gives too. All trainers call this at once.
[[nodiscard]] std::vector<std::string> commonToAll(runtime::Group &trainers,
                                                   std::vector<std::string> names);

}  // namespace fleet::frontend
