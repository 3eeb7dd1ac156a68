#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

#include "runtime/distributed/cluster/cluster.h"
#include "runtime/distributed/roles/monitor.h"

namespace fleet::runtime {

/// A group with connections and a thread of its own, so that its collectives run beside the step.
class Ring {
 public:
  Ring(Group &group, Monitor &monitor)
      : group_(group), monitor_(monitor), thread_([this] { serve(); }) {}
  /// Waits for the task in progress, which ends if the job has failed.
  ~Ring();
  Ring(const Ring &) = delete;
  Ring &operator=(const Ring &) = delete;

  /// The caller may use it while no task is pending.
  [[nodiscard]] Group &group() const { return group_; }

  /// Runs `task` after those posted before. It must live until wait() returns.
  void post(const std::function<void(Group &)> &task);
  /// Waits for all tasks, and throws the first one's error.
  void wait();

 private:
  void serve();

  Group &group_;
  Monitor &monitor_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<const std::function<void(Group &)> *> tasks_;
  std::exception_ptr error_;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace fleet::runtime
