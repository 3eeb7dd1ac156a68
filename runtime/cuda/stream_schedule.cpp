#include "runtime/cuda/stream_schedule.h"

#include "runtime/base/fail.h"

namespace fleet::runtime::cuda {

StreamSchedule::StreamSchedule(const Gpu &gpu, std::vector<Task> tasks, int streams) {
  const Task end{Footprint::everything(), 0};
  tasks.insert(tasks.begin(), end);
  tasks.push_back(end);
  assignments_ = schedule(tasks, streams);
  if (const auto race = findRace(tasks, assignments_)) {
    fail("internal error: nothing orders GPU tasks {} and {}, which share memory", race->first,
         race->second);
  }
  events_.resize(assignments_.size());
  for (const Assignment &assignment : assignments_) {
    for (const int task : assignment.waits) {
      if (!events_[task]) events_[task] = gpu.makeEvent();
    }
  }
}

void StreamSchedule::issue(std::span<const CUstream> streams,
                           const std::function<void(int)> &enqueue) const {
  for (int index = 0; index < std::ssize(assignments_); ++index) {
    CUstream stream = streams[assignments_[index].stream];
    for (const int task : assignments_[index].waits)
      check(driver().cuStreamWaitEvent(stream, events_[task].get(), 0), "wait for an event");
    if (index > 0 && index + 1 < std::ssize(assignments_)) enqueue(index - 1);
    if (events_[index])
      check(driver().cuEventRecord(events_[index].get(), stream), "record an event");
  }
}

}  // namespace fleet::runtime::cuda
