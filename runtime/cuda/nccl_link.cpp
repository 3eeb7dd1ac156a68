#include "runtime/cuda/nccl_link.h"

#include <set>

#include "runtime/communication/communication.h"
#include "runtime/core/device_group.h"
#include "runtime/distributed/cluster/ring.h"

namespace fleet::runtime::cuda {
namespace {

constexpr std::chrono::milliseconds kWatchPeriod(100);

/// NCCL refuses two ranks on one GPU, unless NCCL_HOSTID puts them on different hosts.
bool gpusDiffer(const Gpu &gpu, Group &group) {
  const char *host = std::getenv("NCCL_HOSTID");
  const std::size_t mine = std::hash<std::string>()(
      std::string(gpu.uuid().bytes, sizeof gpu.uuid().bytes) + (host ? host : ""));
  std::vector<std::size_t> all(group.size());
  group.allGather(std::as_bytes(std::span(&mine, 1)), std::vector(all.size(), sizeof mine),
                  std::as_writable_bytes(std::span(all)));
  return std::set(all.begin(), all.end()).size() == all.size();
}

}  // namespace

NcclLink &NcclLink::of(const std::shared_ptr<Gpu> &gpu, const Peers &peers) {
  std::unique_ptr<DeviceLink> &link = require(peers.link);
  if (!link) link = std::make_unique<NcclLink>(gpu, peers);
  return static_cast<NcclLink &>(*link);
}

NcclLink::NcclLink(std::shared_ptr<Gpu> gpu, const Peers &peers)
    : gpu_(std::move(gpu)),
      cluster_(peers.cluster),
      gpusDiffer_(peers.group == nullptr || gpusDiffer(*gpu_, *peers.group)),
      stream_(gpu_->makeStream(/*urgent=*/true)),
      failure_(peers.devices ? peers.devices->threads().linkFailure()
                             : std::make_shared<Monitor>()),
      watchdog_([this] { watch(); }) {}

NcclLink::~NcclLink() {
  driver().cuCtxSetCurrent(gpu_->context());
  driver().cuStreamSynchronize(stream());
  {
    const std::scoped_lock lock(mutex_);
    isClosing_ = true;
  }
  closing_.notify_all();
  watchdog_.join();
}

bool NcclLink::connect(unsigned ring, const Peers &peers) {
  if (!gpusDiffer_) return false;
  Group *members = peers.group;
  std::optional<DeviceGroup> devices;
  if (ring != 0) {
    Ring *open = peers.cluster ? peers.cluster->ring(ring) : nullptr;
    members = open ? &open->group() : nullptr;
    if (peers.devices) members = &devices.emplace(peers.devices->over(members));
  }
  if (members == nullptr || members->size() == 1) return false;
  std::unique_lock lock(mutex_);
  failure_->check();
  if (communicators_.contains(ring)) return true;
  lock.unlock();

  ncclUniqueId id{};
  const Nccl &calls = nccl();
  if (members->rank() == 0) check(calls.ncclGetUniqueId(&id), "start NCCL");
  members->broadcast(std::as_writable_bytes(std::span(&id, 1)));
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  lock.lock();
  failure_->check();
  ncclComm_t communicator = nullptr;
  check(calls.ncclCommInitRankConfig(&communicator, members->size(), id, members->rank(), &config),
        "connect to the other GPUs");
  communicators_[ring] = communicator;
  lock.unlock();
  awaitProgress(ring);
  return true;
}

void NcclLink::start(unsigned ring, std::size_t bytes,
                     const std::function<void(ncclComm_t)> &calls) {
  {
    const std::scoped_lock lock(mutex_);
    failure_->check();
    check(nccl().ncclGroupStart(), "start a collective");
    calls(communicators_.at(ring));
    check(nccl().ncclGroupEnd(), "start a collective");
  }
  bytesSent_ += static_cast<std::int64_t>(bytes);
  awaitProgress(ring);
}

void NcclLink::awaitProgress(unsigned ring) {
  // After an error, the watchdog soon has the reason.
  for (ncclResult_t state = ncclInProgress; state != ncclSuccess; std::this_thread::yield()) {
    const std::scoped_lock lock(mutex_);
    failure_->check();
    check(nccl().ncclCommGetAsyncError(communicators_.at(ring), &state), "query NCCL");
  }
}

void NcclLink::inspect() {
  failure_->check();
  if (cluster_) cluster_->check();
  for (const auto &[ring, communicator] : communicators_) {
    ncclResult_t state = ncclSuccess;
    check(nccl().ncclCommGetAsyncError(communicator, &state), "query NCCL");
    check(state, "reach the other GPUs");
  }
}

void NcclLink::watch() {
  driver().cuCtxSetCurrent(gpu_->context());
  std::unique_lock lock(mutex_);
  try {
    while (!closing_.wait_for(lock, kWatchPeriod, [&] { return isClosing_; })) inspect();
  } catch (const PeerError &error) {
    failure_->fail(error.what(), /*isPeerError=*/true);
  } catch (const Error &error) {
    failure_->fail(error.what());
  }
  if (communicators_.empty()) return;
  // Outside an NCCL group call, an abort can wait for the stuck kernel of a ring that is still to
  // be aborted.
  nccl().ncclGroupStart();
  for (const auto &[ring, communicator] : std::exchange(communicators_, {}))
    nccl().ncclCommAbort(communicator);
  nccl().ncclGroupEnd();
}

void NcclLink::drain() {
  gpu_->enter();
  synchronize(stream());
  failure_->check();
}

}  // namespace fleet::runtime::cuda
