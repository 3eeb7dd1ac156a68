// Devices, contexts and reporting.

#include "tests/runtime/cuda/standins/driver.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <sstream>

#include "tests/runtime/cuda/standins/memory.h"

struct CUctx_st {
  int device;
  int physical;
  int references = 0;
};

namespace fleet::standin {
namespace {

using Contexts = std::deque<CUctx_st>;
thread_local CUcontext current = nullptr;

/// As in CUDA, the list ends before its first invalid entry.
std::vector<int> visibleDevices() {
  const long count = setting("FLEET_STANDIN_GPUS", 2);
  std::vector<int> ids;
  if (const char *visible = std::getenv("CUDA_VISIBLE_DEVICES")) {
    std::istringstream list(visible);
    for (int id = 0; list >> id && id >= 0 && id < count; list.ignore()) ids.push_back(id);
  } else {
    for (int id = 0; id < count; ++id) ids.push_back(id);
  }
  return ids;
}

/// Calls `action` on the device's primary context.
template <typename Action>
CUresult withDevice(CUdevice device, Action action) {
  auto lock = lockDriver();
  auto &contexts = global<Contexts>();
  if (contexts.empty()) return CUDA_ERROR_NOT_INITIALIZED;
  if (device < 0 || device >= std::ssize(contexts)) return CUDA_ERROR_INVALID_DEVICE;
  action(contexts[device]);
  return CUDA_SUCCESS;
}

long attribute(CUdevice_attribute which) {
  switch (which) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return setting("FLEET_STANDIN_CAPABILITY", 90) / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      return setting("FLEET_STANDIN_CAPABILITY", 90) % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      return setting("FLEET_STANDIN_MULTIPROCESSORS", 4);
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
      return 2048;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return 1024;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK:
      return 48 << 10;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
      return 32;
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
      return 1;
    default:
      violation(fmt::format("cuDeviceGetAttribute: {} is not emulated", static_cast<int>(which)));
  }
}

}  // namespace

std::unique_lock<std::recursive_mutex> lockDriver() {
  return std::unique_lock(global<std::recursive_mutex>());
}

void violation(std::string_view what) {
  fmt::print(stderr, "stand-in: {}\n", what);
  std::_Exit(3);
}

void require(bool condition, std::string_view call, std::string_view complaint) {
  if (!condition) violation(fmt::format("{}: {}", call, complaint));
}

void record(std::string_view line) {
  const char *stem = std::getenv("FLEET_STANDIN_LOG");
  if (!stem) return;
  const std::string path = fmt::format("{}.{}", stem, getpid());
  const std::string text = fmt::format("{}\n", line);
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
  require(file >= 0 && write(file, text.data(), text.size()) > 0, path, "cannot write the log");
  close(file);
}

long setting(const char *name, long otherwise) {
  const char *text = std::getenv(name);
  if (!text || !*text) return otherwise;
  char *end = nullptr;
  const long value = std::strtol(text, &end, 10);
  require(!*end, name, "not an integer");
  return value;
}

bool hasContext(int device) {
  auto lock = lockDriver();
  return global<Contexts>()[device].references > 0;
}

int deviceOf(CUcontext context, std::string_view call) {
  auto lock = lockDriver();
  require(std::ranges::any_of(global<Contexts>(), [&](auto &known) { return &known == context; }),
          call, "the context did not come from the driver");
  require(context->references > 0, call, "the context was released");
  return context->device;
}

int currentDevice(std::string_view call) {
  require(current, call, "the thread has no current context");
  return deviceOf(current, call);
}

int currentDevice() { return currentDevice("a library call"); }

}  // namespace fleet::standin

using namespace fleet::standin;

CUresult cuInit(unsigned flags) {
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  auto lock = lockDriver();
  auto &contexts = global<Contexts>();
  if (contexts.empty()) {
    for (int id : visibleDevices()) contexts.push_back({static_cast<int>(contexts.size()), id});
  }
  return contexts.empty() ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
  *version = setting("FLEET_STANDIN_DRIVER_VERSION", 13000);
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **text) {
  static constexpr auto kTexts = std::to_array<std::pair<CUresult, const char *>>({
      {CUDA_SUCCESS, "no error"},
      {CUDA_ERROR_INVALID_VALUE, "invalid argument"},
      {CUDA_ERROR_OUT_OF_MEMORY, "out of memory"},
      {CUDA_ERROR_NOT_INITIALIZED, "initialization error"},
      {CUDA_ERROR_NO_DEVICE, "no CUDA-capable device is detected"},
      {CUDA_ERROR_INVALID_DEVICE, "invalid device ordinal"},
      {CUDA_ERROR_INVALID_PTX, "a PTX JIT compilation failed"},
      {CUDA_ERROR_NOT_FOUND, "named symbol not found"},
  });
  *text = nullptr;
  for (auto [code, message] : kTexts) {
    if (code == error) *text = message;
  }
  return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetCount(int *count) {
  return withDevice(0, [&](auto &) { *count = global<Contexts>().size(); });
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  return withDevice(ordinal, [&](auto &) { *device = ordinal; });
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
  return withDevice(device, [&](auto &) { std::snprintf(name, length, "Stand-in GPU"); });
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
  return withDevice(device, [&](auto &context) {
    *uuid = {"fleet stand-in"};
    uuid->bytes[15] = static_cast<char>(context.physical);
  });
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice device) {
  return withDevice(device, [&](auto &) { *value = attribute(which); });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *result, CUdevice device) {
  return withDevice(device, [&](auto &context) {
    ++context.references;
    *result = &context;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return withDevice(device, [&](auto &context) {
    require(context.references > 0, "cuDevicePrimaryCtxRelease", "the context is not retained");
    if (--context.references == 0) releaseAll(device);
  });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  if (context) deviceOf(context, __func__);
  current = context;
  return CUDA_SUCCESS;
}
