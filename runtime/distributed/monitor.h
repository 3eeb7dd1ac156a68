#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "fleet/error.h"

namespace fleet::runtime {

/// Guards the state that one process's callers share with its background threads. Every wait for a
/// peer goes through it, so that the failure of the job ends them all.
class Monitor {
 public:
  /// Runs `action` under the lock.
  template <typename Action>
  auto locked(Action action) {
    const std::scoped_lock lock(mutex_);
    return action();
  }

  /// Runs `change` under the lock and wakes the waiters.
  template <typename Change>
  void update(Change change) {
    locked(change);
    changed_.notify_all();
  }

  /// Waits until `done`, which runs under the lock. Throws an Error if the job fails first.
  template <typename Predicate>
  void await(Predicate done) {
    std::unique_lock lock(mutex_);
    while (!done()) {
      if (failure_) throw Error(*failure_);
      changed_.wait(lock);
    }
  }

  /// Waits until `done`, even if the job has failed.
  template <typename Predicate>
  void awaitRegardless(Predicate done) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, done);
  }

  /// Records why the job failed. The first reason stands.
  void fail(std::string reason) {
    update([&] {
      if (!failure_) failure_ = std::move(reason);
    });
  }

  /// Throws an Error if the job has failed.
  void check() {
    const std::scoped_lock lock(mutex_);
    if (failure_) throw Error(*failure_);
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<std::string> failure_;
};

}  // namespace fleet::runtime
