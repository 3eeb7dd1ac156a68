// Stands in for NCCL's non-blocking communicators. Whatever waits for peers does so on a thread of
// the communicator, which reports ncclInProgress until then.

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <list>
#include <mutex>
#include <optional>
#include <random>
#include <thread>

#include "tests/runtime/cuda/standins/nccl_exchange.h"

using namespace fleet::standin;

struct ncclComm {
  int device;
  CUcontext context;
  std::optional<Exchange> exchange;  ///< Empty once aborted.
  std::thread worker;
  std::atomic<ncclResult_t> state;
  std::atomic<bool> ready;  ///< Whether the caller has been told that the last task succeeded.

  ncclResult_t start(std::function<ncclResult_t()> task) {
    if (worker.joinable()) worker.join();
    ready = false;
    state = ncclInProgress;
    worker = std::thread([this, task = std::move(task)] {
      cuCtxSetCurrent(context);
      state = task();
    });
    return ncclInProgress;
  }
};

namespace {

constexpr std::string_view kIdPrefix = "/fleet-nccl-";

struct Group {
  int depth = 0;
  ncclComm_t comm = nullptr;
  std::vector<Collective> calls;
};
thread_local Group group;

/// Communicators are never freed, so that a use after an abort is noticed.
ncclComm &newCommunicator() {
  static std::mutex mutex;
  static auto *const all = new std::list<ncclComm>;
  const std::scoped_lock lock(mutex);
  return all->emplace_back();
}

Exchange &exchangeOf(ncclComm_t comm) {
  expect(comm && comm->exchange, "NCCL: the communicator is null or was aborted");
  return *comm->exchange;
}

/// What tells one physical GPU from another. NCCL reads NCCL_HOSTID once in a process.
std::string identityOf(int device) {
  static const std::string host = std::getenv("NCCL_HOSTID") ? std::getenv("NCCL_HOSTID") : "";
  CUuuid uuid;
  expect(cuDeviceGetUuid(&uuid, device) == CUDA_SUCCESS, "NCCL: device {} has no UUID", device);
  return fmt::format("gpu={:02x} host={}",
                     fmt::join(std::bit_cast<std::array<std::uint8_t, sizeof uuid>>(uuid), ""),
                     host);
}

ncclResult_t join(Exchange &exchange, const std::string &identity) {
  const std::vector<std::string> all = exchange.gather(identity);
  for (const std::string &one : all) {
    if (std::ranges::count(all, one) == 1) continue;
    record(fmt::format("nccl duplicate rank={} {}", exchange.rank(), one));
    return ncclInvalidUsage;
  }
  return ncclSuccess;
}

ncclResult_t runGroup(Exchange &exchange, const std::vector<Collective> &calls) {
  for (std::size_t i = 0; i < calls.size(); ++i) {
    const Collective &call = calls[i];
    const std::string text = fmt::format("{} group={}/{}", call.str(), i + 1, calls.size());
    record(fmt::format("nccl {} rank={}", text, exchange.rank()));
    const std::vector<std::string> all = exchange.gather(text);
    if (all.empty()) break;
    for (int peer = 0; peer < exchange.size(); ++peer) {
      expect(all[peer] == text, "NCCL: rank {} issues {}, but rank {} issues {}", exchange.rank(),
             text, peer, all[peer]);
    }
    enqueue(call.stream, "ncclKernel " + call.str(), {exchange.input(call)},
            {exchange.output(call)}, [&] { exchange.run(call); });
  }
  return ncclSuccess;
}

void checkBuffers(const Exchange &exchange, const Collective &call) {
  const Range input = exchange.input(call), output = exchange.output(call);
  const auto *send = static_cast<const char *>(call.send);
  const auto *receive = static_cast<const char *>(call.receive);
  const std::size_t own = exchange.rank() * call.bytes();
  const bool inPlace = call.kind == Collective::kAllGather       ? send == receive + own
                       : call.kind == Collective::kReduceScatter ? receive == send + own
                                                                 : send == receive;
  expect(inPlace || !overlap(input, output), "NCCL: the buffers of {} overlap, but not in place",
         call.str());
  // The collectives of a group may run at the same time.
  for (const Collective &other : group.calls) {
    expect(!overlap(output, exchange.output(other)) && !overlap(output, exchange.input(other)) &&
               !overlap(input, exchange.output(other)),
           "NCCL: {} and {} share memory in one group", other.str(), call.str());
  }
}

ncclResult_t issue(ncclComm_t comm, const Collective &call) {
  const Exchange &exchange = exchangeOf(comm);
  expect(comm->ready, "NCCL: the communicator is used before it has reported success");
  expect(call.type <= ncclBfloat16 && call.op <= ncclMin, "NCCL: type {} or op {} has no stand-in",
         int{call.type}, int{call.op});
  expect(call.root >= 0 && call.root < exchange.size(), "NCCL: there is no root {}", call.root);
  expect(deviceOf(call.stream) == comm->device, "NCCL: the stream is of another device");
  expect(!isCapturing(call.stream), "NCCL: {} is captured in a graph", call.str());
  expect(!group.comm || group.comm == comm, "NCCL: a group of two communicators has no stand-in");
  if (call.count == 0) return ncclSuccess;
  checkBuffers(exchange, call);
  ncclGroupStart();
  group.comm = comm;
  group.calls.push_back(call);
  return ncclGroupEnd();
}

}  // namespace

ncclResult_t ncclGetVersion(int *version) {
  *version = setting("FLEET_STANDIN_NCCL_VERSION", NCCL_VERSION_CODE);
  return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result) {
  if (result == ncclRemoteError) return "remote process exited or there was a network error";
  if (result == ncclInvalidUsage) return "invalid usage";
  return result == ncclInProgress ? "NCCL operation in progress" : "no error";
}

const char *ncclGetLastError(ncclComm_t /*comm*/) {
  return setting("FLEET_STANDIN_NCCL_FAIL_AT", 0) != 0 ? "the stand-in was told to fail" : "";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
  *id = {};
  fmt::format_to(id->internal, "{}{}-{:x}", kIdPrefix, getpid(), std::random_device()());
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *result, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t *config) {
  const ncclConfig_t initial = NCCL_CONFIG_INITIALIZER;
  expect(config && config->magic == initial.magic && config->size == initial.size,
         "NCCL: the configuration is not from NCCL_CONFIG_INITIALIZER");
  expect(config->blocking == 0 && group.depth == 0,
         "NCCL: only a non-blocking communicator made outside a group has a stand-in");
  const std::string name(id.internal, strnlen(id.internal, sizeof id.internal));
  expect(name.starts_with(kIdPrefix), "NCCL: the id is not from ncclGetUniqueId");

  ncclComm &comm = newCommunicator();
  comm.device = currentDevice();
  expect(cuDevicePrimaryCtxRetain(&comm.context, comm.device) == CUDA_SUCCESS,
         "NCCL: device {} has no context", comm.device);
  comm.exchange.emplace(name, rank, size);
  const std::string identity = identityOf(comm.device);
  record(fmt::format("nccl init rank={} size={} device={} {}", rank, size, comm.device, identity));
  *result = &comm;
  return comm.start([&comm, identity] { return join(*comm.exchange, identity); });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *state) {
  exchangeOf(comm);
  *state = comm->state;
  if (*state == ncclSuccess) comm->ready = true;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  if (!comm) return ncclSuccess;
  expect(group.depth > 0, "NCCL: an abort outside a group can wait for another communicator");
  Exchange &exchange = exchangeOf(comm);
  record(fmt::format("nccl abort rank={}", exchange.rank()));
  exchange.abort();
  comm->worker.join();
  comm->exchange.reset();
  cuDevicePrimaryCtxRelease(comm->device);
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  ++group.depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  expect(group.depth > 0, "NCCL: a group ends that has not started");
  if (--group.depth > 0 || group.calls.empty()) return ncclSuccess;
  const Group ended = std::exchange(group, {});
  Exchange &exchange = exchangeOf(ended.comm);
  static std::atomic<long> groups = 0;
  if (++groups == setting("FLEET_STANDIN_NCCL_FAIL_AT", 0)) {
    record(fmt::format("nccl fail rank={}", exchange.rank()));
    return ended.comm->start([] { return ncclRemoteError; });
  }
  return ended.comm->start([&exchange, calls = ended.calls] { return runGroup(exchange, calls); });
}

ncclResult_t ncclAllReduce(const void *send, void *receive, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return issue(comm, {Collective::kAllReduce, send, receive, count, type, op, 0, stream});
}

ncclResult_t ncclBroadcast(const void *send, void *receive, size_t count, ncclDataType_t type,
                           int root, ncclComm_t comm, cudaStream_t stream) {
  return issue(comm, {Collective::kBroadcast, send, receive, count, type, ncclSum, root, stream});
}

ncclResult_t ncclAllGather(const void *send, void *receive, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
  return issue(comm, {Collective::kAllGather, send, receive, count, type, ncclSum, 0, stream});
}

ncclResult_t ncclReduceScatter(const void *send, void *receive, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return issue(comm, {Collective::kReduceScatter, send, receive, count, type, op, 0, stream});
}
