#pragma once

#include <optional>

#include "fleet/program.h"
#include "runtime/data/tabular/rows.h"

namespace fleet::frontend {

/// The state behind a QueueDataset or an InMemoryDataset.
struct DatasetState {
  /// A file with a hash of its path and contents, which tells it from a file of the same name on
  /// another host.
  struct HashedFile {
    std::filesystem::path path;
    std::uint64_t hash;
  };

  /// Rows, with the files that they were read from.
  struct Loaded {
    runtime::Rows rows;
    std::vector<HashedFile> files;
  };

  /// Returns `options`, with the slots that `inputs` have now: a sequence layer may have made lists
  /// of them since set_use_var(). Throws if the data set has no inputs yet.
  [[nodiscard]] const TextOptions &readyOptions();
  /// Returns the rows in memory. Throws if they have not been loaded.
  [[nodiscard]] Loaded &memory();
  // slots() and open() give the slots and the batches of the next epoch. They throw if the data set
  // is not ready for an epoch.
  [[nodiscard]] std::vector<TextSlot> slots();
  [[nodiscard]] std::unique_ptr<runtime::BatchSource> open();

  /// Throws if another trainer has one of the files. All trainers call this at once.
  void requireOwnFiles(runtime::Group &trainers);

  bool isInMemory = false;
  std::vector<Variable> inputs;
  TextOptions options;
  std::vector<std::filesystem::path> files;
  std::int64_t batchSize = 1;
  int threads = 1;
  std::optional<Loaded> loaded;
  std::uint64_t shuffles = 0;
  bool mayShareFiles = false;
  /// An epoch has found every slot in its rows, so later epochs need not check.
  bool hasMetSlots = false;
};

/// Returns the `names` that every other trainer gives too. All trainers call this at once.
[[nodiscard]] std::vector<std::string> commonToAll(runtime::Group &trainers,
                                                   std::vector<std::string> names);

}  // namespace fleet::frontend
