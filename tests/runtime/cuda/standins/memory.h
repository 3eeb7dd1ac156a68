#pragma once

// The live allocations of device and pinned memory.

#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "tests/runtime/cuda/standins/device.h"

namespace fleet::standin {

/// Whether calls are only checked. Nothing runs and memory stays untouched, so any model fits.
inline bool isDryRun() {
  static const bool isDry = setting("FLEET_STANDIN_DRY_RUN", 0) != 0;
  return isDry;
}

constexpr unsigned char kPoison = 0xFF;

struct Allocation {
  uint64_t begin, end;
  int device;
  bool pinned;
};

inline uint64_t addressOf(const void *pointer) { return std::bit_cast<uint64_t>(pointer); }
inline unsigned char *bytesAt(uint64_t address) { return std::bit_cast<unsigned char *>(address); }

/// Returns poisoned memory, or zero if the device is full.
uint64_t allocate(size_t bytes, int device, bool pinned);
void release(uint64_t address, bool pinned, std::string_view call);
void releaseAll(int device);

std::optional<Allocation> findAllocation(uint64_t address);

/// The allocation that holds all the bytes; a violation unless there is one that `device` reaches.
Allocation checkAccess(uint64_t address, size_t bytes, int device, std::string_view who);

/// The address in words, for messages.
std::string describe(uint64_t address);

}  // namespace fleet::standin
