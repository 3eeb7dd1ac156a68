#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runtime/distributed/roles/peer_error.h"

namespace fleet::runtime {

/// Says whom a thread waits for, such as "trainer 1". Another thread calls the function, under the
/// monitor's lock.
using Awaited = std::function<std::string()>;

/// Guards the state that one process's callers share with its background threads. Every wait for a
/// peer goes through the monitor, so that the failure of the job ends them all, and a deadlock
/// shows.
class Monitor {
 public:
  /// While a Wait exists, the process counts as waiting, unless `awaited` is empty.
  class Wait {
   public:
    Wait(Monitor &monitor, const Awaited &awaited) : monitor_(monitor), awaited_(&awaited) {
      if (awaited && !isBackgroundThread)
        monitor_.locked([&] { monitor_.waits_.push_back(awaited_); });
    }

    ~Wait() {
      monitor_.advance();
      monitor_.locked([&] { std::erase(monitor_.waits_, awaited_); });
    }

    Wait(const Wait &) = delete;
    Wait &operator=(const Wait &) = delete;

   private:
    Monitor &monitor_;
    const Awaited *awaited_;
  };

  /// Set by a thread whose waits do not count, because its process computes meanwhile.
  static inline thread_local bool isBackgroundThread = false;

  /// Runs `action` under the lock.
  template <typename Action>
  auto locked(Action action) -> decltype(action()) {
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
  void await(Predicate done, const Awaited &awaited) {
    const Wait wait(*this, awaited);
    std::unique_lock lock(mutex_);
    while (!done()) {
      if (failure_) throwFailure();
      changed_.wait(lock);
    }
  }

  /// Waits until `done`, even if the job has failed.
  template <typename Predicate>
  void awaitRegardless(Predicate done) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, done);
  }

  /// Whom the process has been waiting for longest, if it waits.
  [[nodiscard]] std::optional<std::string> awaited() {
    const std::scoped_lock lock(mutex_);
    if (waits_.empty()) return std::nullopt;
    return (*waits_.front())();
  }

  /// Notes that the process has got something from a peer, or has taken a step in a collective.
  void advance() { progress_.fetch_add(1, std::memory_order_relaxed); }
  [[nodiscard]] std::uint64_t progress() const { return progress_; }

  /// Records why the job failed. The first reason stands. `isPeerError` makes it a PeerError.
  void fail(std::string reason, bool isPeerError = false) {
    update([&] {
      if (failure_) return;
      failure_ = std::move(reason);
      isPeerError_ = isPeerError;
    });
  }

  /// Throws an Error if the job has failed.
  void check() {
    const std::scoped_lock lock(mutex_);
    if (failure_) throwFailure();
  }

 private:
  [[noreturn]] void throwFailure() const {
    if (isPeerError_) throw PeerError(*failure_);
    throw Error(*failure_);
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<std::string> failure_;
  bool isPeerError_ = false;
  std::vector<const Awaited *> waits_;
  std::atomic<std::uint64_t> progress_ = 0;
};

}  // namespace fleet::runtime
