#include "runtime/cpu/thread_team.h"

#include <immintrin.h>
#include <omp.h>

#include <thread>

namespace fleet::runtime {
namespace {

/// After some microseconds, lets the thread that it waits for have the core, if they share one.
template <typename Condition>
void spinUntil(const Condition &condition) {
  constexpr int kSpins = 1000;
  for (int spins = 0; spins < kSpins && !condition(); ++spins) _mm_pause();
  while (!condition()) std::this_thread::yield();
}

}  // namespace

void ThreadTeam::lead(const std::function<void()> &work) {
  for (Seat &seat : seats_) seat.state = State::Idle;
#pragma omp parallel num_threads(seats_.size())
  {
    if (omp_get_thread_num() == 0) {
      work();
      for (Seat &seat : seats_) seat.state = State::Dismissed;
    } else {
      standBy(omp_get_thread_num());
    }
  }
}

void ThreadTeam::standBy(std::size_t part) {
  const std::atomic<State> &state = seats_[part].state;
  while (state != State::Dismissed) {
    spinUntil([&] { return state == State::Offered || state == State::Dismissed; });
    runIfOffered(part);
  }
}

void ThreadTeam::runIfOffered(std::size_t part) {
  Seat &seat = seats_[part];
  State expected = State::Offered;
  if (!seat.state.compare_exchange_strong(expected, State::Taken)) return;
  (*seat.run)(part);
  seat.state.store(State::Idle, std::memory_order_release);
}

void ThreadTeam::share(std::size_t parts, const std::function<void(std::size_t)> &run) {
  for (std::size_t part = 1; part < parts; ++part) {
    seats_[part].run = &run;
    seats_[part].state.store(State::Offered, std::memory_order_release);
  }
  run(0);
  for (std::size_t part = 1; part < parts; ++part) runIfOffered(part);
  for (std::size_t part = 1; part < parts; ++part) {
    spinUntil([&] { return seats_[part].state == State::Idle; });
  }
}

}  // namespace fleet::runtime
