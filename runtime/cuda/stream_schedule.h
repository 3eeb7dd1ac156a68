#pragma once

#include <functional>

#include "runtime/cuda/gpu.h"
#include "runtime/cuda/schedule.h"

namespace fleet::runtime::cuda {

/// An assignment of tasks to streams, checked for races, with the events that order them. The tasks
/// start after the earlier work on the first stream, and later work on that stream waits for all
/// the tasks.
class StreamSchedule {
 public:
  StreamSchedule(const Gpu &gpu, std::vector<Task> tasks, int streams);

  [[nodiscard]] int streamOf(int task) const { return assignments_[task + 1].stream; }

  /// Has `enqueue` put each task on its stream, between the waits and the record that it needs.
  void issue(std::span<const CUstream> streams, const std::function<void(int task)> &enqueue) const;

 private:
  /// The tasks' assignments, with one more at each end for the fork and the join.
  std::vector<Assignment> assignments_;
  std::vector<Event> events_;  ///< Each task's event, or null if nothing waits for the task.
};

}  // namespace fleet::runtime::cuda
