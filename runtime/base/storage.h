#pragma once

// The elements of a tensor: on the host, and in copies on devices.

#include <atomic>
#include <functional>
#include <mutex>

#include "fleet/tensor.h"

namespace fleet::runtime {

/// A copy of a tensor's elements on a device. Both calls are ordered with the device's steps.
class Mirror {
 public:
  virtual ~Mirror() = default;

  virtual void download(std::span<std::byte> host) = 0;
  virtual void upload(std::span<const std::byte> host) = 0;
};

/// The elements of a tensor. Storage knows which copies are current, and moves the elements only
/// when a stale copy is asked for.
class Storage {
 public:
  /// Allocates zeroed memory. Throws std::bad_alloc if the system refuses.
  explicit Storage(std::size_t bytes);

  [[nodiscard]] static const std::shared_ptr<Storage> &of(const Tensor &tensor) {
    return tensor.storage_;
  }

  /// A clock that all tensors of the process share. Each reading is later than the one before.
  [[nodiscard]] static std::uint64_t now();
  /// When the elements were made, or last given values from outside a step.
  [[nodiscard]] std::uint64_t editTime() const { return editTime_; }
  void noteEdit() { editTime_ = now(); }

  /// Returns the current elements on the host. The caller may write to them, so all mirrors become
  /// stale.
  [[nodiscard]] std::byte *onHost();

  /// Returns the mirror on `device`. If there is none, `make` is called with the number of bytes to
  /// allocate.
  [[nodiscard]] std::shared_ptr<Mirror> mirror(
      const void *device, const std::function<std::shared_ptr<Mirror>(std::size_t)> &make);
  /// Brings a mirror up to date for a step. If the step `writes`, all other copies become stale.
  void use(const Mirror &mirror, bool writes);

 private:
  struct Copy {
    const void *device;
    std::shared_ptr<Mirror> mirror;
    bool isCurrent = false;
  };

  void refreshHost();

  std::shared_ptr<std::byte> host_;
  std::size_t bytes_;
  std::atomic<std::uint64_t> editTime_ = now();
  std::atomic<bool> isMirrored_ = false;
  /// Needed because the devices of a process share the variables that they only read.
  std::mutex mutex_;
  bool hostIsCurrent_ = true;
  std::vector<Copy> copies_;
};

}  // namespace fleet::runtime
