#pragma once

// Spreads tasks over streams, so that only those that touch the same memory wait for each other.

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace fleet::runtime::cuda {

/// The memory that a task touches.
class Footprint {
 public:
  /// The footprint of a task that must run alone.
  [[nodiscard]] static Footprint everything();

  void add(std::span<const std::byte> bytes, bool writes);
  void add(const Footprint &other);

  /// Whether either footprint writes memory that the other touches.
  [[nodiscard]] bool conflicts(const Footprint &other) const;

 private:
  struct Range {
    std::uintptr_t begin, end;
    bool writes;
  };

  std::vector<Range> ranges_;
  bool isEverything_ = false;
};

struct Task {
  Footprint footprint;
  std::optional<int> stream;  ///< The stream to run on. If unset, schedule() chooses one.
};

/// Where a task runs, and the earlier tasks on other streams whose events it waits for.
struct Assignment {
  int stream = 0;
  std::vector<int> waits;
};

[[nodiscard]] std::vector<Assignment> schedule(std::span<const Task> tasks, int streams);

/// Finds two tasks that conflict, and that neither their streams nor any chain of events puts in
/// order.
[[nodiscard]] std::optional<std::pair<int, int>> findRace(std::span<const Task> tasks,
                                                          std::span<const Assignment> assignments);

}  // namespace fleet::runtime::cuda
