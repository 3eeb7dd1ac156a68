#include "runtime/distributed/cluster/ring.h"

namespace fleet::runtime {

Ring::~Ring() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void Ring::post(const std::function<void(Group &)> &task) {
  const std::scoped_lock lock(mutex_);
  tasks_.push_back(&task);
  changed_.notify_all();
}

void Ring::wait() {
  std::unique_lock lock(mutex_);
  if (!tasks_.empty()) {
    const Awaited members = [] { return "the other members of a ring"; };
    const Monitor::Wait wait(monitor_, members);
    changed_.wait(lock, [&] { return tasks_.empty() || error_; });
  }
  if (error_) std::rethrow_exception(error_);
}

void Ring::serve() {
  Monitor::isBackgroundThread = true;
  std::unique_lock lock(mutex_);
  while (!error_) {
    changed_.wait(lock, [&] { return closing_ || !tasks_.empty(); });
    if (closing_) return;
    const std::function<void(Group &)> &task = *tasks_.front();
    lock.unlock();
    std::exception_ptr error;
    try {
      task(group_);
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    error_ = error;
    tasks_.pop_front();
    changed_.notify_all();
  }
}

}  // namespace fleet::runtime
