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

/// An extra communicator: a group with its own connections and its own thread, so that its
/// collectives overlap with the step. It corresponds to a second MPI_Comm or ncclComm_t, and its
/// number to Paddle's ring_id. The name does not imply the ring algorithm.
class Ring {
 public:
  Ring(Group &group, Monitor &monitor)
      : group_(group), monitor_(monitor), thread_([this] { serve(); }) {}
  /// Waits for the task in progress, which ends if the job has failed.
  ~Ring();
  Ring(const Ring &) = delete;
  Ring &operator=(const Ring &) = delete;

  /// The ring's group. The caller may use it directly while no task is pending.
  [[nodiscard]] Group &group() const { return group_; }

  /// Runs `task` after the tasks posted before. The task must live until wait() returns.
  void post(const std::function<void(Group &)> &task);
  /// Waits for all tasks, and rethrows the error of the first one that failed.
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
