#include "runtime/distributed/collectives/board.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <climits>
#include <utility>

#include "runtime/x86/instructions.h"

namespace fleet::runtime {
namespace {

using Word = std::atomic<std::uint32_t>;
static_assert(Word::is_always_lock_free && sizeof(Word) == 4, "a futex is a plain 32-bit word");

constexpr std::size_t kCacheLine = 64;

/// A waiting member spins until the first of these has passed, yields until the second, and then
/// sleeps.
constexpr std::chrono::microseconds kSpinTime{20};
constexpr std::chrono::microseconds kYieldTime{200};

/// A yield that lasts longer than the first of these gave a whole time slice away, probably to a
/// stranger. A sleeper gets its processor back sooner, so yielding stops for the second.
constexpr std::chrono::milliseconds kSlowYield{1};
constexpr std::chrono::milliseconds kYieldBan{100};

/// How often a sleeper looks whether the job has failed.
constexpr timespec kNap{.tv_nsec = 50'000'000};

void napWhileEqual(Word &word, std::uint32_t value) {
  syscall(SYS_futex, &word, FUTEX_WAIT, value, &kNap, nullptr, 0);
}

void wakeAll(Word &word) { syscall(SYS_futex, &word, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0); }

}  // namespace

// The segment is a Header, and then two Slots for each member. All start as zeros.

struct alignas(kCacheLine) Board::Header {
  Word arrivals;  // At all meetings so far, modulo 2^32.
  Word sleepers;
  Word leaver;  // One more than the rank of the first member to leave.
};

struct Board::Slot {
  Signature signature;
  std::atomic<int> processor;  // Where the owner was running. Only a hint.
  alignas(kCacheLine) std::array<std::byte, kSlotSize> payload;
};

std::size_t Board::segmentSize(int members) {
  return sizeof(Header) + (sizeof(Slot) * 2 * members);
}

Board::Board(std::shared_ptr<ControlClient> control, Team team, std::unique_ptr<Segment> segment)
    : control_(std::move(control)), team_(std::move(team)), segment_(std::move(segment)) {}

void Board::begin(Signature::Kind kind, std::size_t bytes) {
  control_->monitor().check();
  signature_.advance(kind, bytes);
}

std::byte *Board::draft() { return slotAt(round_ + 1, rank()).payload.data(); }

void Board::meet() {
  control_->monitor().advance();
  Slot &own = slotAt(++round_, rank());
  own.signature = signature_;
  own.processor.store(sched_getcpu(), std::memory_order_relaxed);
  if (!allHaveCome(++header().arrivals)) {
    awaitOthers();
  } else if (header().sleepers > 0) {
    wakeAll(header().arrivals);
  }

  try {
    for (int member = 0; member < size(); ++member) {
      requireInStep(signature_, slotAt(round_, member).signature, team_[member]);
    }
  } catch (const Error &error) {
    control_->abort(error.what());
    control_->monitor().check();
  }
}

const std::byte *Board::slot(int member) const { return slotAt(round_, member).payload.data(); }

void Board::leave() {
  std::uint32_t nobody = 0;
  header().leaver.compare_exchange_strong(nobody, rank() + 1);
  wakeAll(header().arrivals);
}

Board::Header &Board::header() const { return *reinterpret_cast<Header *>(segment_->data()); }

Board::Slot &Board::slotAt(std::uint32_t round, int member) const {
  return reinterpret_cast<Slot *>(segment_->data() + sizeof(Header))[(2 * member) + (round % 2)];
}

// A quick member may already be at the next meeting, so the count can be past this one's.
bool Board::allHaveCome(std::uint32_t arrivals) const {
  return static_cast<std::int32_t>(arrivals - (round_ * size())) >= 0;
}

bool Board::sharesProcessor() const {
  const int here = slotAt(round_, rank()).processor.load(std::memory_order_relaxed);
  for (int member = 0; member < size(); ++member) {
    const int there = slotAt(round_ - 1, member).processor.load(std::memory_order_relaxed);
    if (member != rank() && there == here) return true;
  }
  return false;
}

void Board::awaitOthers() {
  // Spinning would only delay a member that needs this processor.
  const bool spin = !sharesProcessor();
  const auto start = Clock::now();
  while (!allHaveCome(header().arrivals)) {
    const auto now = Clock::now();
    if (spin && now - start < kSpinTime) {
      x86::spinHint();
    } else if (now - start < kYieldTime && now >= noYieldsUntil_) {
      sched_yield();
      if (const auto back = Clock::now(); back - now > kSlowYield)
        noYieldsUntil_ = back + kYieldBan;
    } else {
      sleepUntilAllHaveCome();
    }
  }
}

void Board::sleepUntilAllHaveCome() {
  Monitor &monitor = control_->monitor();
  const Awaited group = [] { return "its group in shared memory"; };
  const Monitor::Wait wait(monitor, group);
  // Either the last to arrive sees this sleeper, or the sleeper sees its arrival. The count stays
  // too high after an exception, when the job is over anyway.
  ++header().sleepers;
  while (true) {
    // In this order: a member may leave as soon as all have come.
    const std::uint32_t leaver = header().leaver;
    const std::uint32_t arrivals = header().arrivals;
    if (allHaveCome(arrivals)) break;
    monitor.check();
    if (leaver != 0) {
      control_->reportLost(team_[static_cast<int>(leaver) - 1]);
      monitor.await([] { return false; }, group);  // Throws the coordinator's verdict.
    }
    napWhileEqual(header().arrivals, arrivals);
  }
  --header().sleepers;
}

}  // namespace fleet::runtime
