#include "runtime/cuda/timeline.h"

#include "runtime/base/fail.h"

namespace fleet::runtime::cuda {

Timeline::Timeline(const Gpu &gpu, std::vector<Task> tasks, int streams) {
  const Task end{Footprint::everything(), 0};
  tasks.insert(tasks.begin(), end);
  tasks.push_back(end);
  slots_ = schedule(tasks, streams);
  if (const auto race = findRace(tasks, slots_)) {
    fail("internal error: nothing orders GPU tasks {} and {}, which share memory", race->first,
         race->second);
  }
  events_.resize(slots_.size());
  for (const Slot &slot : slots_) {
    for (const int task : slot.waits) {
      if (!events_[task]) events_[task] = gpu.makeEvent();
    }
  }
}

void Timeline::play(std::span<const CUstream> streams,
                    const std::function<void(int)> &enqueue) const {
  for (int index = 0; index < std::ssize(slots_); ++index) {
    CUstream stream = streams[slots_[index].stream];
    for (const int task : slots_[index].waits)
      check(driver().cuStreamWaitEvent(stream, events_[task].get(), 0), "wait for an event");
    if (index > 0 && index + 1 < std::ssize(slots_)) enqueue(index - 1);
    if (events_[index])
      check(driver().cuEventRecord(events_[index].get(), stream), "record an event");
  }
}

}  // namespace fleet::runtime::cuda
