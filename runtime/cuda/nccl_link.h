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
/// NCCL waits for a dead peer for ever. So no call into NCCL may block, and a thread aborts the
/// communicators when the job or a communicator fails, which ends every wait for the GPU.
class NcclLink final : public DeviceLink {
 public:
  /// Returns the link of the device that `peers` belongs to, and creates it on first use. All
  /// devices of the job must create their links at the same time.
  static NcclLink &of(const std::shared_ptr<Gpu> &gpu, const Peers &peers);

  NcclLink(std::shared_ptr<Gpu> gpu, const Peers &peers);
  ~NcclLink() override;
  NcclLink(const NcclLink &) = delete;
  NcclLink &operator=(const NcclLink &) = delete;

  /// Creates a ring's communicator, together with the ring's other members, unless it exists.
  /// Returns false if the ring can have none, because this device is its only member or two of the
  /// job's devices are the same GPU.
  bool connect(unsigned ring, const Peers &peers);

  /// The stream of all collectives. Every GPU issues them in the same order, so collectives of
  /// different rings cannot deadlock.
  [[nodiscard]] CUstream stream() const { return stream_.get(); }

  /// Runs `calls` as one NCCL group call, and waits until its collectives are on the stream.
  /// `bytes` is their total payload.
  void start(unsigned ring, std::size_t bytes, const std::function<void(ncclComm_t)> &calls);

  /// Records a failure before the communicators are aborted. The GPU's results are invalid from
  /// then on.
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
  std::shared_ptr<Monitor> failure_;  ///< All the devices of the process share this monitor.
  std::thread watchdog_;
};

}  // namespace fleet::runtime::cuda
