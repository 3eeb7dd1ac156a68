#include "runtime/cuda/schedule.h"

#include <algorithm>
#include <functional>
#include <map>

namespace fleet::runtime::cuda {
namespace {

/// For each stream, the last of its tasks that is known to be over, or -1.
using VectorClock = std::vector<int>;

void advance(VectorClock &clock, const VectorClock &other) {
  std::ranges::transform(clock, other, clock.begin(), std::ranges::max);
}

/// Chooses a stream whose tasks are known to be over, so that it adds no wait, or else the stream
/// that has been idle longest.
int chooseStream(const VectorClock &known, const VectorClock &tails) {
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

std::vector<Assignment> schedule(std::span<const Task> tasks, int streams) {
  std::vector<Assignment> assignments;
  std::vector<VectorClock> clocks;  // What is known to be over after each task.
  VectorClock tails(streams, -1);
  for (int task = 0; task < std::ssize(tasks); ++task) {
    // Going backward skips each task that a later dependency already covers.
    VectorClock known(streams, -1);
    Assignment assignment;
    for (int earlier = task; earlier-- > 0;) {
      if (earlier <= known[assignments[earlier].stream] ||
          !tasks[task].footprint.conflicts(tasks[earlier].footprint)) {
        continue;
      }
      assignment.waits.push_back(earlier);
      advance(known, clocks[earlier]);
    }
    assignment.stream = tasks[task].stream.value_or(chooseStream(known, tails));
    if (const int tail = std::exchange(tails[assignment.stream], task); tail >= 0) {
      std::erase_if(assignment.waits, [&](int earlier) {
        return earlier <= clocks[tail][assignments[earlier].stream];
      });
      advance(known, clocks[tail]);
    }
    known[assignment.stream] = task;
    clocks.push_back(std::move(known));
    assignments.push_back(std::move(assignment));
  }
  return assignments;
}

// This check shares no reasoning with the scheduler: it works out all the tasks that precede each
// task.
std::optional<std::pair<int, int>> findRace(std::span<const Task> tasks,
                                            std::span<const Assignment> assignments) {
  constexpr int kBits = 64;
  std::vector<std::vector<std::uint64_t>> pasts;
  std::map<int, int> tails;
  for (int task = 0; task < std::ssize(tasks); ++task) {
    std::vector<std::uint64_t> past(task / kBits + 1);
    const auto follow = [&](int earlier) {
      std::ranges::transform(pasts[earlier], past, past.begin(), std::bit_or());
      past[earlier / kBits] |= std::uint64_t{1} << (earlier % kBits);
    };
    std::ranges::for_each(assignments[task].waits, follow);
    if (tails.contains(assignments[task].stream)) follow(tails[assignments[task].stream]);
    tails[assignments[task].stream] = task;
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
