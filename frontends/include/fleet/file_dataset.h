#pragma once

// Text files for `Executor::train_from_dataset`. docs/reference/data.md has the formats.

#include <optional>

#include "fleet/program.h"
#include "fleet/text_data.h"

namespace fleet {

namespace frontend {
struct DatasetState;
}  // namespace frontend

/// One trainer's files, and how to read them. Copies are the same data set.
///
///   QueueDataset dataset;
///   dataset.set_use_var({dense, ids, label});
///   dataset.set_batch_size(1000);
///   dataset.set_filelist(split_files(files));
///   executor.train_from_dataset(main_program(), dataset);
class DatasetBase {
 public:
  /// Sets the program's inputs that the files feed, in the order of the files' slots.
  void set_use_var(const std::vector<Variable> &inputs);
  void set_filelist(std::vector<std::filesystem::path> files);
  /// Sets the number of rows in each thread's batch. The default is 1.
  void set_batch_size(std::int64_t batch_size);
  /// Sets the number of threads that load and train. The default is 1.
  void set_thread(int thread_num);
  /// TextOptions describes the settings of the next four functions.
  void set_pipe_command(std::string command);
  void set_format(TextFormat format, std::int64_t hash_size = 0);
  void set_columns(std::string columns);
  void set_optional_slots(std::vector<std::string> names);
  /// Lets this trainer train on files that others train on too, which is otherwise refused.
  void set_shared_files(bool allowed);
  /// Skips up to `limit` damaged lines, in all epochs and loads from now on. The default is 0.
  void set_max_bad_lines(std::int64_t limit);
  /// Returns how many lines this trainer has skipped since set_max_bad_lines(). Each line counts
  /// once, however often it is read.
  [[nodiscard]] std::int64_t get_bad_lines() const;

 protected:
  explicit DatasetBase(bool inMemory);

 private:
  friend frontend::Access;
  std::shared_ptr<frontend::DatasetState> state_;
};

/// A data set that reads its files in order during each epoch, and keeps no rows in memory.
class QueueDataset : public DatasetBase {
 public:
  QueueDataset() : DatasetBase(false) {}
};

/// A data set that holds its rows in memory between epochs. A shuffle without a seed gives a new
/// order at each call, and the same series of orders in every run.
class InMemoryDataset : public DatasetBase {
 public:
  InMemoryDataset() : DatasetBase(true) {}

  /// Replaces the rows with those of the present files, slots and format.
  void load_into_memory();
  void release_memory();
  /// Returns the number of rows that this trainer holds.
  [[nodiscard]] std::int64_t get_memory_data_size() const;

  void local_shuffle(std::optional<std::uint64_t> seed = {});
  /// Deals the rows of all trainers out evenly, at random. Every trainer must call it.
  void global_shuffle(std::optional<std::uint64_t> seed = {});
};

}  // namespace fleet
