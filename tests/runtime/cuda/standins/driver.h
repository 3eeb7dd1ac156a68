#pragma once

// What the parts of the driver's stand-in share: a lock, contexts and the validity of handles.

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "tests/runtime/cuda/standins/device.h"

namespace fleet::standin {

/// Guards all the driver's bookkeeping. It is never held while work runs.
[[nodiscard]] std::unique_lock<std::recursive_mutex> lockDriver();

/// The one T. It outlives the client's static objects, whose destructors may call the driver.
template <typename T>
T &global() {
  static T &object = *new T;
  return object;
}

void require(bool condition, std::string_view call, std::string_view complaint);

/// The device of the calling thread's context; a violation if there is none.
int currentDevice(std::string_view call);
int deviceOf(CUcontext context, std::string_view call);
bool hasContext(int device);

struct Handle {
  int device = -1;  ///< Negative if it belongs to no context.
  bool destroyed = false;
};

/// Destroyed objects stay here, so that a stale handle never names a new one.
template <typename T>
using Handles = std::map<const T *, std::unique_ptr<T>>;

template <typename T>
T *create(int device) {
  auto lock = lockDriver();
  auto object = std::make_unique<T>();
  T *handle = object.get();
  handle->device = device;
  global<Handles<T>>().emplace(handle, std::move(object));
  return handle;
}

template <typename T>
T &use(T *handle, std::string_view call) {
  auto lock = lockDriver();
  require(handle, call, "a handle is null");
  require(global<Handles<T>>().contains(handle), call, "a handle did not come from the driver");
  require(!handle->destroyed, call, "a handle was destroyed");
  require(handle->device < 0 || hasContext(handle->device), call, "a handle outlived its context");
  return *handle;
}

}  // namespace fleet::standin
