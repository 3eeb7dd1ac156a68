#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "runtime/cuda/back_end.h"
#include "runtime/distributed/cluster.h"
#include "runtime/distributed/monitor.h"

namespace fleet::runtime {

constexpr int kMostDevices = 256;

/// The devices of one process. Each has a scope and a thread; the first has the caller's, whose
/// tables all share.
class Devices {
 public:
  /// `gpus` has an id for each device, or is empty. Throws if one of them cannot be used.
  explicit Devices(Scope scope, int count = 1, const std::vector<int> &gpus = {});
  ~Devices();
  Devices(const Devices &) = delete;
  Devices &operator=(const Devices &) = delete;

  [[nodiscard]] int count() const { return static_cast<int>(scopes_.size()); }
  [[nodiscard]] Scope &scope(int device) { return scopes_[device]; }
  [[nodiscard]] const std::vector<Scope> &scopes() const { return scopes_; }

  /// A function on a device's scope, and on its GPU if it was compiled for one.
  [[nodiscard]] std::unique_ptr<Executable> load(int device, plan::Function function, int threads);
  /// For steps outside any job.
  [[nodiscard]] DeviceLinks &links() { return links_; }
  /// When one device's link fails, those of the others would wait for it.
  [[nodiscard]] const std::shared_ptr<Monitor> &linkFailure() const { return linkFailure_; }

  /// Runs `work` on all devices at once, and throws the first error.
  void forEach(const std::function<void(int device)> &work);

  /// Waits for all devices, and then has the first call `alone` with the bytes that each brought.
  /// Throws if a device has failed.
  void meet(int device, std::span<std::byte> bytes,
            const std::function<void(std::span<const std::span<std::byte>>)> &alone);

 private:
  void serve(int device);
  void attempt(int device);

  std::vector<Scope> scopes_;
  std::vector<std::shared_ptr<cuda::Gpu>> gpus_;
  std::shared_ptr<Monitor> linkFailure_ = std::make_shared<Monitor>();
  DeviceLinks links_;
  std::vector<std::span<std::byte>> brought_;
  std::mutex mutex_;
  std::condition_variable changed_;
  const std::function<void(int)> *work_ = nullptr;
  std::int64_t rounds_ = 0;  ///< Of forEach().
  std::int64_t meetings_ = 0;
  int running_ = 0;
  int arrived_ = 0;
  bool firstHasLeft_ = false;
  bool closing_ = false;
  std::exception_ptr error_;
  std::vector<std::thread> threads_;
};

/// The devices of all the processes of `outer`, or of this process if that is null, as seen by one
/// of them. Sums run over each process's devices first.
class DeviceGroup final : public Group {
 public:
  DeviceGroup(Devices &devices, int device, Group *outer)
      : devices_(devices), device_(device), outer_(outer) {}

  /// The same device among those of other processes.
  [[nodiscard]] DeviceGroup over(Group *outer) const { return {devices_, device_, outer}; }
  [[nodiscard]] Devices &devices() const { return devices_; }

  [[nodiscard]] int rank() const override;
  [[nodiscard]] int size() const override;
  [[nodiscard]] Transport transport() const override;
  [[nodiscard]] std::int64_t bytesSent() const override;
  void allReduce(std::span<float> values, Reduction reduction) override;
  void broadcast(std::span<std::byte> bytes) override;
  void allGather(std::span<const std::byte> mine, std::span<const std::size_t> sizes,
                 std::span<std::byte> all) override;

 private:
  Devices &devices_;
  int device_;
  Group *outer_;
};

}  // namespace fleet::runtime
