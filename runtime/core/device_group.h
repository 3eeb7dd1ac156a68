#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "runtime/distributed/cluster/cluster.h"
#include "runtime/distributed/roles/monitor.h"

namespace fleet::runtime {

constexpr int kMostDevices = 256;

/// A thread for each device of a process. The first device uses the caller's thread.
class DeviceThreads {
 public:
  explicit DeviceThreads(int count);
  ~DeviceThreads();
  DeviceThreads(const DeviceThreads &) = delete;
  DeviceThreads &operator=(const DeviceThreads &) = delete;

  [[nodiscard]] int count() const { return static_cast<int>(brought_.size()); }
  /// The failure state that all devices' links share. Without it, the other links would wait for a
  /// link that has failed.
  [[nodiscard]] const std::shared_ptr<Monitor> &linkFailure() const { return linkFailure_; }

  /// Runs `work` on all devices at once, and throws the first error.
  void forEach(const std::function<void(int device)> &work);

  /// Waits for all devices, and then has the first device call `alone` with the bytes that each
  /// brought. Throws if a device has failed.
  void meet(int device, std::span<std::byte> bytes,
            const std::function<void(std::span<const std::span<std::byte>>)> &alone);

 private:
  void serve(int device);
  void attempt(int device);

  std::shared_ptr<Monitor> linkFailure_ = std::make_shared<Monitor>();
  std::vector<std::span<std::byte>> brought_;
  std::mutex mutex_;
  std::condition_variable changed_;
  const std::function<void(int)> *work_ = nullptr;
  std::int64_t rounds_ = 0;  ///< The number of calls of forEach() so far.
  std::int64_t meetings_ = 0;
  int running_ = 0;
  int arrived_ = 0;
  bool firstHasLeft_ = false;
  bool closing_ = false;
  std::exception_ptr error_;
  std::vector<std::thread> threads_;
};

/// The devices of all the processes of `outer`, or of this process if that is null, as seen by one
/// device. Sums run over each process's devices first.
class DeviceGroup final : public Group {
 public:
  DeviceGroup(DeviceThreads &threads, int device, Group *outer)
      : threads_(threads), device_(device), outer_(outer) {}

  /// Returns this device's group over the processes of another `outer`.
  [[nodiscard]] DeviceGroup over(Group *outer) const { return {threads_, device_, outer}; }
  [[nodiscard]] DeviceThreads &threads() const { return threads_; }

  [[nodiscard]] int rank() const override;
  [[nodiscard]] int size() const override;
  [[nodiscard]] Transport transport() const override;
  [[nodiscard]] std::int64_t bytesSent() const override;
  void allReduce(std::span<float> values, Reduction reduction) override;
  void broadcast(std::span<std::byte> bytes) override;
  void allGather(std::span<const std::byte> mine, std::span<const std::size_t> sizes,
                 std::span<std::byte> all) override;

 private:
  DeviceThreads &threads_;
  int device_;
  Group *outer_;
};

}  // namespace fleet::runtime
