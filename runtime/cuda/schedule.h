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
  /// That of a task which must run alone.
  [[nodiscard]] static Footprint everything();

  void add(std::span<const std::byte> bytes, bool writes);
  void add(const Footprint &other);

  /// Whether one of the two writes memory that the other touches.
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
  std::optional<int> stream;  ///< By default, the schedule chooses.
};

/// Where a task runs, and the earlier tasks on other streams whose events it waits for.
struct Slot {
  int stream = 0;
  std::vector<int> waits;
};

[[nodiscard]] std::vector<Slot> schedule(std::span<const Task> tasks, int streams);

/// Two tasks that conflict, and that neither their streams nor any chain of events orders.
[[nodiscard]] std::optional<std::pair<int, int>> findRace(std::span<const Task> tasks,
                                                          std::span<const Slot> slots);

}  // namespace fleet::runtime::cuda
