#pragma once

// Finds operations that touch the same bytes with nothing to order them.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace fleet::standin {

struct Interval {
  uint64_t begin, end;
};

/// What one run of an operation touched.
struct Footprint {
  std::string name;
  std::vector<Interval> reads, writes;
  std::vector<unsigned char> uploaded;  ///< What a copy found in the pinned memory that it read.

  /// Sorts and merges the intervals, as the checks expect.
  void normalize();
};
using Footprints = std::vector<Footprint>;

/// A violation if the two overlap where either writes.
void checkUnordered(const Footprints &earlier, const Footprints &later);

/// For each stream, by number, how many of its operations are known to have finished.
using Clock = std::map<int, uint64_t>;
void advance(Clock &clock, const Clock &other);

/// Checks a stream's next operation against those that `clock` does not cover, and counts it.
void checkInStream(int device, int stream, Clock &clock, Footprints footprints);

/// The host has waited for these operations, so they precede all that is enqueued from now on.
void retire(const Clock &clock);
void retireDevice(int device);

}  // namespace fleet::standin
