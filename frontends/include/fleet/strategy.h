#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace fleet {

/// How to distribute training. The role maker decides between all-reduce and parameter servers.
struct DistributedStrategy {
  /// Must be false: training is synchronous.
  bool a_sync = false;
  /// Merge the all-reduces of a step into as few as possible.
  bool fuse_all_reduce_ops = true;
  /// Cut large parameters into blocks of rows, at most one for each server.
  bool slice_var_up = true;
  /// The fewest elements worth a block.
  std::int64_t min_block_size = 8192;

  /// Sets the fields that a file of protobuf text gives. An Error names the line at fault.
  void load_from_prototxt(const std::filesystem::path &file);
  void save_to_prototxt(const std::filesystem::path &file) const;
};

}  // namespace fleet
