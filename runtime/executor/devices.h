#pragma once

#include "runtime/core/device_group.h"
#include "runtime/cuda/back_end.h"

namespace fleet::runtime {

/// The devices of one process, each with a scope and a thread. The first device has the caller's
/// scope and thread, and all devices share the tables of that scope.
class Devices {
 public:
  /// `gpus` has an id for each device, or is empty. Throws if one of them cannot be used.
  explicit Devices(Scope scope, int count = 1, const std::vector<int> &gpus = {});

  [[nodiscard]] int count() const { return static_cast<int>(scopes_.size()); }
  [[nodiscard]] Scope &scope(int device) { return scopes_[device]; }
  [[nodiscard]] const std::vector<Scope> &scopes() const { return scopes_; }

  /// Loads a function on a device's scope, and on its GPU if it was compiled for one.
  [[nodiscard]] std::unique_ptr<Executable> load(int device, plan::Function function, int threads);
  /// The devices' links for steps outside any job.
  [[nodiscard]] DeviceLinks &links() { return links_; }
  [[nodiscard]] DeviceThreads &threads() { return threads_; }

 private:
  std::vector<Scope> scopes_;
  std::vector<std::shared_ptr<cuda::Gpu>> gpus_;
  DeviceLinks links_;
  DeviceThreads threads_;
};

}  // namespace fleet::runtime
