#include "runtime/cpu/thread_team.h"

#include <omp.h>

#include <exception>
#include <thread>

#include "runtime/cpu/threads.h"
#include "runtime/x86/instructions.h"

namespace fleet::runtime {
namespace {

/// Spins for some microseconds and then yields, since the awaited thread may need this core.
template <typename Condition>
void spinUntil(const Condition &condition) {
  constexpr int kSpins = 1000;
  for (int spins = 0; spins < kSpins && !condition(); ++spins) x86::spinHint();
  while (!condition()) std::this_thread::yield();
}

}  // namespace

void ThreadTeam::lead(absl::FunctionRef<void()> work) {
  if (isLeading_) return work();
  for (Slot &slot : slots_) slot.state = State::Idle;
  isLeading_ = true;
  std::exception_ptr error;
  std::atomic<int> left = 0;
#pragma omp parallel num_threads(slots_.size())
  {
    if (omp_get_thread_num() == 0) {
      try {
        work();
      } catch (...) {
        error = std::current_exception();
      }
      for (Slot &slot : slots_) slot.state = State::Dismissed;
      // So that nobody spins for long in the region's barrier.
      spinUntil([&] { return left == omp_get_num_threads() - 1; });
    } else {
      const ComputeMode mode;
      standBy(omp_get_thread_num());
      ++left;
    }
  }
  isLeading_ = false;
  if (error) std::rethrow_exception(error);
}

void ThreadTeam::standBy(std::int64_t part) {
  const std::atomic<State> &state = slots_[part].state;
  while (state != State::Dismissed) {
    spinUntil([&] { return state == State::Offered || state == State::Dismissed; });
    runIfOffered(part);
  }
}

void ThreadTeam::runIfOffered(std::int64_t part) {
  Slot &slot = slots_[part];
  State expected = State::Offered;
  if (!slot.state.compare_exchange_strong(expected, State::Taken)) return;
  (*slot.run)(part);
  slot.state.store(State::Idle, std::memory_order_release);
}

void ThreadTeam::share(std::int64_t parts, Part run) {
  if (parts > 1 && !isLeading_) return lead([&] { share(parts, run); });
  for (std::int64_t part = 1; part < parts; ++part) {
    slots_[part].run = &run;
    slots_[part].state.store(State::Offered, std::memory_order_release);
  }
  run(0);
  for (std::int64_t part = 1; part < parts; ++part) runIfOffered(part);
  for (std::int64_t part = 1; part < parts; ++part) {
    spinUntil([&] { return slots_[part].state == State::Idle; });
  }
}

}  // namespace fleet::runtime
