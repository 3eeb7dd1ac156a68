#include "tests/runtime/cuda/standins/races.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <span>

#include "tests/runtime/cuda/standins/driver.h"
#include "tests/runtime/cuda/standins/memory.h"

namespace fleet::standin {
namespace {

/// A stream's operations that the host has not waited for, oldest first.
struct Pending {
  int device = 0;
  std::deque<std::pair<uint64_t, Footprints>> operations;
};
using PendingByStream = std::map<int, Pending>;

void merge(std::vector<Interval> &intervals) {
  std::ranges::sort(intervals, {}, &Interval::begin);
  size_t kept = 0;
  for (Interval next : intervals) {
    if (kept > 0 && next.begin <= intervals[kept - 1].end) {
      intervals[kept - 1].end = std::max(intervals[kept - 1].end, next.end);
    } else {
      intervals[kept++] = next;
    }
  }
  intervals.resize(kept);
}

/// The first address in both, or zero.
uint64_t overlap(std::span<const Interval> a, std::span<const Interval> b) {
  while (!a.empty() && !b.empty()) {
    if (a[0].end <= b[0].begin) {
      a = a.subspan(1);
    } else if (b[0].end <= a[0].begin) {
      b = b.subspan(1);
    } else {
      return std::max(a[0].begin, b[0].begin);
    }
  }
  return 0;
}

void checkUnordered(const Footprint &a, const Footprint &b) {
  auto check = [&](uint64_t address, const char *first, const char *second) {
    if (address == 0) return;
    violation(fmt::format("race: {} {} and {} {} {}, and nothing orders them", a.name, first,
                          b.name, second, describe(address)));
  };
  check(overlap(a.writes, b.reads), "writes", "reads");
  check(overlap(a.writes, b.writes), "writes", "writes");
  check(overlap(a.reads, b.writes), "reads", "writes");
}

/// A GPU may read pinned memory until the host has waited, so only a GPU may have changed it.
void checkUpload(const Footprint &copy) {
  if (copy.uploaded.empty()) return;
  const auto [begin, end] = copy.reads[0];
  const auto allocation = findAllocation(begin);
  require(allocation && end <= allocation->end, copy.name, "the source was freed during the copy");
  if (std::memcmp(bytesAt(begin), copy.uploaded.data(), end - begin) == 0) return;
  auto writesSource = [&](const Footprint &other) {
    return overlap(other.writes, copy.reads) != 0;
  };
  for (auto &[stream, pending] : global<PendingByStream>()) {
    for (auto &[count, footprints] : pending.operations) {
      if (std::ranges::any_of(footprints, writesSource)) return;
    }
  }
  violation(
      fmt::format("race: the host changed {} before it waited for {}", describe(begin), copy.name));
}

}  // namespace

void Footprint::normalize() {
  merge(reads);
  merge(writes);
}

void checkUnordered(const Footprints &earlier, const Footprints &later) {
  for (const Footprint &a : earlier) {
    for (const Footprint &b : later) checkUnordered(a, b);
  }
}

void advance(Clock &clock, const Clock &other) {
  for (auto [stream, count] : other) clock[stream] = std::max(clock[stream], count);
}

void checkInStream(int device, int stream, Clock &clock, Footprints footprints) {
  auto lock = lockDriver();
  auto &streams = global<PendingByStream>();
  for (auto &[other, pending] : streams) {
    const uint64_t finished = clock[other];
    auto &operations = pending.operations;
    for (auto it = operations.rbegin(); it != operations.rend() && it->first > finished; ++it) {
      checkUnordered(it->second, footprints);
    }
  }
  streams[stream].device = device;
  streams[stream].operations.emplace_back(++clock[stream], std::move(footprints));
}

void retire(const Clock &clock) {
  auto lock = lockDriver();
  auto &streams = global<PendingByStream>();
  for (auto [stream, finished] : clock) {
    for (auto &[count, footprints] : streams[stream].operations) {
      if (count <= finished) std::ranges::for_each(footprints, checkUpload);
    }
  }
  for (auto [stream, count] : clock) {
    auto &operations = streams[stream].operations;
    while (!operations.empty() && operations.front().first <= count) operations.pop_front();
    if (operations.empty()) streams.erase(stream);
  }
}

void retireDevice(int device) {
  auto lock = lockDriver();
  std::erase_if(global<PendingByStream>(),
                [&](auto &each) { return each.second.device == device; });
}

}  // namespace fleet::standin
