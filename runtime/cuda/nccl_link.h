#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "runtime/core/binding.h"
#include "runtime/cuda/gpu.h"
#include "runtime/distributed/roles/monitor.h"

namespace fleet::runtime::cuda {

/// A GPU's NCCL communicators, one for each ring.
///
/// NCCL waits for a dead peer for ever. So no call into it blocks, and a thread aborts the
/// communicators when the job or one of them fails, which ends every wait for the GPU.
class NcclLink final : public DeviceLink {
 public:
  /// That of the device which `peers` are of. All devices of the job make theirs at once.
  static NcclLink &of(const std::shared_ptr<Gpu> &gpu, const Peers &peers);

  NcclLink(std::shared_ptr<Gpu> gpu, const Peers &peers);
  ~NcclLink() override;
  NcclLink(const NcclLink &) = delete;
  NcclLink &operator=(const NcclLink &) = delete;

  /// Makes a ring's communicator if it is new, with all its members. Returns false if there can be
  /// none, because this device is alone in it or two of the job's devices are the same GPU.
  bool connect(unsigned ring, const Peers &peers);

  /// All collectives go here. In one order on every GPU, those of different rings cannot deadlock.
  [[nodiscard]] CUstream stream() const { return stream_.get(); }

  /// Has `calls` start collectives of `bytes` in all as one group, and waits until they are on the
  /// stream.
  void start(unsigned ring, std::size_t bytes, const std::function<void(ncclComm_t)> &calls);

  /// Fails before the communicators are aborted. What the GPU computes from then on is worthless.
  [[nodiscard]] const std::shared_ptr<Monitor> &failure() const { return failure_; }
  void drain() override;
  [[nodiscard]] std::int64_t bytesSent() const override { return bytesSent_; }

 private:
  void awaitProgress(unsigned ring);
  void watch();
  /// Throws if the job or a communicator has failed. Needs the lock.
  void inspect();

  std::shared_ptr<Gpu> gpu_;
  Cluster *cluster_;
  bool gpusDiffer_ = true;
  Stream stream_;
  std::int64_t bytesSent_ = 0;

  std::mutex mutex_;  ///< Held around every call on a communicator.
  std::condition_variable closing_;
  bool isClosing_ = false;
  std::map<unsigned, ncclComm_t> communicators_;
  std::shared_ptr<Monitor> failure_;  ///< One for all the devices of the process.
  std::thread watchdog_;
};

}  // namespace fleet::runtime::cuda
