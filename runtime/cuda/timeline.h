#pragma once

#include <functional>

#include "runtime/cuda/gpu.h"
#include "runtime/cuda/schedule.h"

namespace fleet::runtime::cuda {

/// A checked schedule and its events. It starts after all that the first stream has been given, and
/// what that is given afterwards waits for all its tasks.
class Timeline {
 public:
  Timeline(const Gpu &gpu, std::vector<Task> tasks, int streams);

  [[nodiscard]] int streamOf(int task) const { return slots_[task + 1].stream; }

  /// Has `enqueue` put each task on its stream, between the waits and the record that it needs.
  void play(std::span<const CUstream> streams, const std::function<void(int task)> &enqueue) const;

 private:
  std::vector<Slot> slots_;    ///< With one more at each end.
  std::vector<Event> events_;  ///< Null for a task that nothing waits for.
};

}  // namespace fleet::runtime::cuda
