#include "runtime/cuda/schedule.h"

#include <algorithm>
#include <functional>
#include <map>

namespace fleet::runtime::cuda {
namespace {

/// For each stream, the last of its tasks that is known to be over, or -1.
using Clock = std::vector<int>;

void advance(Clock &clock, const Clock &other) {
  std::ranges::transform(clock, other, clock.begin(), std::ranges::max);
}

/// A stream that adds no wait of its own if there is one, and else the one that has idled longest.
int chooseStream(const Clock &known, const Clock &tails) {
  const auto cost = [&](int stream) {
    const bool isOver = tails[stream] <= known[stream];
    return std::pair(!isOver, isOver ? -tails[stream] : tails[stream]);
  };
  int best = 0;
  for (int stream = 1; stream < std::ssize(tails); ++stream) {
    if (cost(stream) < cost(best)) best = stream;
  }
  return best;
}

}  // namespace

Footprint Footprint::everything() {
  Footprint all;
  all.isEverything_ = true;
  return all;
}

void Footprint::add(std::span<const std::byte> bytes, bool writes) {
  const auto begin = reinterpret_cast<std::uintptr_t>(bytes.data());
  if (!bytes.empty()) ranges_.push_back({begin, begin + bytes.size(), writes});
}

void Footprint::add(const Footprint &other) {
  ranges_.insert(ranges_.end(), other.ranges_.begin(), other.ranges_.end());
  isEverything_ = isEverything_ || other.isEverything_;
}

bool Footprint::conflicts(const Footprint &other) const {
  return isEverything_ || other.isEverything_ ||
         std::ranges::any_of(ranges_, [&](const Range &mine) {
           return std::ranges::any_of(other.ranges_, [&](const Range &theirs) {
             return (mine.writes || theirs.writes) && mine.begin < theirs.end &&
                    theirs.begin < mine.end;
           });
         });
}

std::vector<Slot> schedule(std::span<const Task> tasks, int streams) {
  std::vector<Slot> slots;
  std::vector<Clock> clocks;  // After each task.
  Clock tails(streams, -1);
  for (int task = 0; task < std::ssize(tasks); ++task) {
    // Going backward skips each task that a later dependency already covers.
    Clock known(streams, -1);
    Slot slot;
    for (int earlier = task; earlier-- > 0;) {
      if (earlier <= known[slots[earlier].stream] ||
          !tasks[task].footprint.conflicts(tasks[earlier].footprint)) {
        continue;
      }
      slot.waits.push_back(earlier);
      advance(known, clocks[earlier]);
    }
    slot.stream = tasks[task].stream.value_or(chooseStream(known, tails));
    if (const int tail = std::exchange(tails[slot.stream], task); tail >= 0) {
      std::erase_if(slot.waits,
                    [&](int earlier) { return earlier <= clocks[tail][slots[earlier].stream]; });
      advance(known, clocks[tail]);
    }
    known[slot.stream] = task;
    clocks.push_back(std::move(known));
    slots.push_back(std::move(slot));
  }
  return slots;
}

// This shares no reasoning with the scheduler: it works out each task's whole past.
std::optional<std::pair<int, int>> findRace(std::span<const Task> tasks,
                                            std::span<const Slot> slots) {
  constexpr int kBits = 64;
  std::vector<std::vector<std::uint64_t>> pasts;
  std::map<int, int> tails;
  for (int task = 0; task < std::ssize(tasks); ++task) {
    std::vector<std::uint64_t> past(task / kBits + 1);
    const auto follow = [&](int earlier) {
      std::ranges::transform(pasts[earlier], past, past.begin(), std::bit_or());
      past[earlier / kBits] |= std::uint64_t{1} << (earlier % kBits);
    };
    std::ranges::for_each(slots[task].waits, follow);
    if (tails.contains(slots[task].stream)) follow(tails[slots[task].stream]);
    tails[slots[task].stream] = task;
    for (int earlier = 0; earlier < task; ++earlier) {
      const bool isOrdered = (past[earlier / kBits] >> (earlier % kBits) & 1) != 0;
      if (!isOrdered && tasks[task].footprint.conflicts(tasks[earlier].footprint))
        return std::pair(earlier, task);
    }
    pasts.push_back(std::move(past));
  }
  return std::nullopt;
}

}  // namespace fleet::runtime::cuda
