#include "runtime/distributed/collectives/shared_buffers.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <climits>
#include <utility>

namespace fleet::runtime {
namespace {

using Word = std::atomic<std::uint32_t>;
static_assert(Word::is_always_lock_free && sizeof(Word) == 4, "a futex is a plain 32-bit word");

constexpr std::size_t kCacheLine = 64;

/// A waiting member spins until kSpinTime has passed, yields until kYieldTime, and then sleeps.
constexpr std::chrono::microseconds kSpinTime{20};
constexpr std::chrono::microseconds kYieldTime{200};

/// A yield that lasts longer than kSlowYield gave a whole time slice away, probably to an unrelated
/// process. A sleeping thread gets its processor back sooner, so the member does not yield for
/// kYieldBan.
constexpr std::chrono::milliseconds kSlowYield{1};
constexpr std::chrono::milliseconds kYieldBan{100};

/// How often a sleeping member checks whether the job has failed.
constexpr timespec kSleepTime{.tv_nsec = 50'000'000};

void sleepWhileEqual(Word &word, std::uint32_t value) {
  syscall(SYS_futex, &word, FUTEX_WAIT, value, &kSleepTime, nullptr, 0);
}

void wakeAll(Word &word) { syscall(SYS_futex, &word, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0); }

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

}  // namespace

// The segment is a Header, and then two Buffers for each member. All start as zeros.

struct alignas(kCacheLine) SharedBuffers::Header {
  Word arrivals;  // The arrivals at all barriers so far, modulo 2^32.
  Word sleepers;
  Word leaver;  // One more than the rank of the first member to leave.
};

struct SharedBuffers::Buffer {
  CollectiveId collective;
  std::atomic<int> processor;  // The processor on which the owner last ran. It is only a hint.
  alignas(kCacheLine) std::array<std::byte, kBufferSize> payload;
};

std::size_t SharedBuffers::segmentSize(int members) {
  return sizeof(Header) + (sizeof(Buffer) * 2 * members);
}

SharedBuffers::SharedBuffers(std::shared_ptr<ControlClient> control, Membership membership,
                             std::unique_ptr<Segment> segment)
    : control_(std::move(control)),
      membership_(std::move(membership)),
      segment_(std::move(segment)) {}

void SharedBuffers::begin(CollectiveId::Kind kind, std::size_t bytes) {
  control_->monitor().check();
  collective_.advance(kind, bytes);
}

std::byte *SharedBuffers::nextBuffer() { return bufferAt(round_ + 1, rank()).payload.data(); }

void SharedBuffers::barrier() {
  control_->monitor().advance();
  Buffer &own = bufferAt(++round_, rank());
  own.collective = collective_;
  own.processor.store(sched_getcpu(), std::memory_order_relaxed);
  if (!allHaveArrived(++header().arrivals)) {
    awaitOthers();
  } else if (header().sleepers > 0) {
    wakeAll(header().arrivals);
  }

  try {
    for (int member = 0; member < size(); ++member) {
      requireSameCollective(collective_, bufferAt(round_, member).collective, membership_[member]);
    }
  } catch (const Error &error) {
    control_->abort(error.what());
    control_->monitor().check();
  }
}

const std::byte *SharedBuffers::buffer(int member) const {
  return bufferAt(round_, member).payload.data();
}

void SharedBuffers::leave() {
  std::uint32_t nobody = 0;
  header().leaver.compare_exchange_strong(nobody, rank() + 1);
  wakeAll(header().arrivals);
}

SharedBuffers::Header &SharedBuffers::header() const {
  return *reinterpret_cast<Header *>(segment_->data());
}

SharedBuffers::Buffer &SharedBuffers::bufferAt(std::uint32_t round, int member) const {
  return reinterpret_cast<Buffer *>(segment_->data() + sizeof(Header))[(2 * member) + (round % 2)];
}

// A quick member may already be at the next barrier, so the count can be past this barrier's.
bool SharedBuffers::allHaveArrived(std::uint32_t arrivals) const {
  return static_cast<std::int32_t>(arrivals - (round_ * size())) >= 0;
}

bool SharedBuffers::sharesProcessor() const {
  const int here = bufferAt(round_, rank()).processor.load(std::memory_order_relaxed);
  for (int member = 0; member < size(); ++member) {
    const int there = bufferAt(round_ - 1, member).processor.load(std::memory_order_relaxed);
    if (member != rank() && there == here) return true;
  }
  return false;
}

void SharedBuffers::awaitOthers() {
  // Spinning would only delay a member that needs this processor.
  const bool spin = !sharesProcessor();
  const auto start = Clock::now();
  while (!allHaveArrived(header().arrivals)) {
    const auto now = Clock::now();
    if (spin && now - start < kSpinTime) {
      relax();
    } else if (now - start < kYieldTime && now >= noYieldsUntil_) {
      sched_yield();
      if (const auto back = Clock::now(); back - now > kSlowYield)
        noYieldsUntil_ = back + kYieldBan;
    } else {
      sleepUntilAllHaveArrived();
    }
  }
}

void SharedBuffers::sleepUntilAllHaveArrived() {
  Monitor &monitor = control_->monitor();
  const Awaited group = [] { return "its group in shared memory"; };
  const Monitor::Wait wait(monitor, group);
  // Either the last to arrive sees this sleeper, or the sleeper sees its arrival. The count stays
  // too high after an exception, when the job is over anyway.
  ++header().sleepers;
  while (true) {
    // Read `leaver` before `arrivals`, because a member may leave as soon as all have arrived.
    const std::uint32_t leaver = header().leaver;
    const std::uint32_t arrivals = header().arrivals;
    if (allHaveArrived(arrivals)) break;
    monitor.check();
    if (leaver != 0) {
      control_->reportLost(membership_[static_cast<int>(leaver) - 1]);
      monitor.await([] { return false; }, group);  // Throws the coordinator's verdict.
    }
    sleepWhileEqual(header().arrivals, arrivals);
  }
  --header().sleepers;
}

}  // namespace fleet::runtime
