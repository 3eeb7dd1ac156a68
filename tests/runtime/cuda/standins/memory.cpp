// Allocations, copies and fills.

#include "tests/runtime/cuda/standins/memory.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "tests/runtime/cuda/standins/streams.h"

namespace fleet::standin {
namespace {

constexpr size_t kAlignment = 256;
using Allocations = std::map<uint64_t, Allocation>;

size_t capacity() { return setting("FLEET_STANDIN_MEMORY_MIB", 4096) << 20; }

size_t available(int device) {
  auto lock = lockDriver();
  size_t bytes = capacity();
  for (auto &[begin, each] : global<Allocations>()) {
    if (each.device == device && !each.pinned) bytes -= std::min(bytes, each.end - begin);
  }
  return bytes;
}

CUresult allocateForClient(uint64_t &address, size_t bytes, bool pinned, std::string_view call) {
  const int device = currentDevice(call);
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  record(fmt::format("{} {}", call, bytes));
  address = allocate(bytes, device, pinned);
  return address ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult releaseForClient(uint64_t address, bool pinned, std::string_view call) {
  currentDevice(call);
  record(call);
  if (address) release(address, pinned, call);
  return CUDA_SUCCESS;
}

enum class Place { Pageable, Pinned, Device };

/// Checks one side of a copy, and notes it unless it is pageable.
Place checkSide(uint64_t address, size_t bytes, std::vector<Interval> &touched) {
  auto allocation = findAllocation(address);
  if (!allocation) allocation = findAllocation(address + bytes - 1);
  if (!allocation) return Place::Pageable;
  checkAccess(address, bytes, allocation->device, "cuMemcpyAsync");
  touched.push_back({address, address + bytes});
  return allocation->pinned ? Place::Pinned : Place::Device;
}

const char *nameOf(Place place) {
  return place == Place::Device ? "device" : place == Place::Pinned ? "pinned" : "pageable";
}

}  // namespace

uint64_t allocate(size_t bytes, int device, bool pinned) {
  auto lock = lockDriver();
  if (!pinned && bytes > available(device)) return 0;
  // The padding keeps an overrun out of the next allocation.
  void *memory = isDryRun() ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
                            : std::aligned_alloc(kAlignment, (bytes / kAlignment + 2) * kAlignment);
  if (!memory || memory == MAP_FAILED) return 0;
  const uint64_t begin = addressOf(memory);
  global<Allocations>()[begin] = {begin, begin + bytes, device, pinned};
  lock.unlock();
  if (!isDryRun()) std::memset(memory, kPoison, bytes);
  return begin;
}

void release(uint64_t address, bool pinned, std::string_view call) {
  auto lock = lockDriver();
  const auto allocation = findAllocation(address);
  require(allocation && allocation->begin == address && allocation->pinned == pinned, call,
          "the address is not that of a live allocation of this kind");
  retireDevice(allocation->device);  // Freeing waits for the device.
  global<Allocations>().erase(address);
  if (isDryRun()) {
    munmap(bytesAt(address), allocation->end - address);
  } else {
    std::free(bytesAt(address));
  }
}

void releaseAll(int device) {
  auto lock = lockDriver();
  for (auto &[begin, each] : Allocations(global<Allocations>())) {
    if (each.device == device) release(begin, each.pinned, "cuDevicePrimaryCtxRelease");
  }
}

std::optional<Allocation> findAllocation(uint64_t address) {
  auto lock = lockDriver();
  auto &allocations = global<Allocations>();
  auto it = allocations.upper_bound(address);
  if (it == allocations.begin() || std::prev(it)->second.end <= address) return std::nullopt;
  return std::prev(it)->second;
}

Allocation checkAccess(uint64_t address, size_t bytes, int device, std::string_view who) {
  const auto allocation = findAllocation(address);
  if (!allocation || bytes > allocation->end - address) {
    violation(fmt::format("{}: {} bytes at {} are out of bounds", who, bytes, describe(address)));
  }
  require(allocation->pinned || allocation->device == device, who, "the memory is another GPU's");
  return *allocation;
}

std::string describe(uint64_t address) {
  auto lock = lockDriver();
  auto &allocations = global<Allocations>();
  auto it = allocations.upper_bound(address);
  if (it == allocations.begin()) return fmt::format("{:#x}", address);
  const Allocation &below = (--it)->second;
  return fmt::format("{:#x} (offset {} from a {} allocation of {} bytes)", address,
                     address - below.begin, below.pinned ? "pinned" : "device",
                     below.end - below.begin);
}

}  // namespace fleet::standin

using namespace fleet::standin;

CUresult cuMemGetInfo(size_t *free, size_t *total) {
  *free = available(currentDevice("cuMemGetInfo"));
  *total = capacity();
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *result, size_t bytes) {
  uint64_t address = 0;
  const CUresult status = allocateForClient(address, bytes, false, "cuMemAlloc");
  *result = address;
  return status;
}

CUresult cuMemHostAlloc(void **result, size_t bytes, unsigned /*flags*/) {
  uint64_t address = 0;
  const CUresult status = allocateForClient(address, bytes, true, __func__);
  *result = bytesAt(address);
  return status;
}

CUresult cuMemFree(CUdeviceptr address) { return releaseForClient(address, false, "cuMemFree"); }
CUresult cuMemFreeHost(void *memory) { return releaseForClient(addressOf(memory), true, __func__); }

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  currentDevice(__func__);
  use(stream, __func__);
  if (bytes == 0) return CUDA_SUCCESS;
  require(to && from, __func__, "an address is null");
  require(to + bytes <= from || from + bytes <= to, __func__, "the two sides overlap");
  std::vector<Interval> ignored;
  const Place source = checkSide(from, bytes, ignored), target = checkSide(to, bytes, ignored);
  require(!isCapturing(stream) || std::min(source, target) != Place::Pageable, __func__,
          "a captured copy uses pageable memory");
  auto run = [=](Footprint &touched) {
    require(checkSide(from, bytes, touched.reads) == source &&
                checkSide(to, bytes, touched.writes) == target,
            touched.name, "the memory was freed");
    if (source == Place::Pinned) touched.uploaded.assign(bytesAt(from), bytesAt(from + bytes));
    std::memcpy(bytesAt(to), bytesAt(from), bytes);
  };
  submit(stream, {fmt::format("cuMemcpyAsync {} {}->{}", bytes, nameOf(source), nameOf(target)),
                  run, std::min(source, target) != Place::Device});
  return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  currentDevice(__func__);
  const int device = use(stream, __func__).device;
  if (bytes == 0) return CUDA_SUCCESS;
  const bool pinned = checkAccess(to, bytes, device, __func__).pinned;
  auto run = [=](Footprint &touched) {
    checkAccess(to, bytes, device, touched.name);
    touched.writes.push_back({to, to + bytes});
    std::memset(bytesAt(to), value, bytes);
  };
  submit(stream, {fmt::format("cuMemsetD8Async {}", bytes), run, pinned});
  return CUDA_SUCCESS;
}
