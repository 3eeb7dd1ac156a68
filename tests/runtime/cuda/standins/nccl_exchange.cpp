#include "tests/runtime/cuda/standins/nccl_exchange.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <thread>

namespace fleet::standin {
namespace {

constexpr int kMaxRanks = 64;
constexpr std::size_t kChunkBytes = 1 << 20;

template <typename T>
T combine(ncclRedOp_t op, T a, T b) {
  if (op == ncclSum) return a + b;
  if (op == ncclProd) return a * b;
  return op == ncclMax ? std::max(a, b) : std::min(a, b);
}

template <typename T>
void reduceNative(ncclRedOp_t op, void *into, const void *from, std::size_t bytes) {
  T *results = static_cast<T *>(into);
  for (std::size_t i = 0; i < bytes / sizeof(T); ++i) {
    results[i] = combine(op, results[i], static_cast<const T *>(from)[i]);
  }
}

template <Format F>
void reduceHalves(ncclRedOp_t op, void *into, const void *from, std::size_t bytes) {
  for (std::size_t i = 0; i < bytes / 2; ++i) {
    store(F, into, i, combine(op, load(F, into, i), load(F, from, i)));
  }
}

struct Type {
  const char *name;
  std::size_t bytes;
  void (*reduce)(ncclRedOp_t, void *, const void *, std::size_t);
};

/// By ncclDataType_t.
constexpr std::array kTypes = {
    Type{"i8", 1, reduceNative<std::int8_t>},   Type{"u8", 1, reduceNative<std::uint8_t>},
    Type{"i32", 4, reduceNative<std::int32_t>}, Type{"u32", 4, reduceNative<std::uint32_t>},
    Type{"i64", 8, reduceNative<std::int64_t>}, Type{"u64", 8, reduceNative<std::uint64_t>},
    Type{"f16", 2, reduceHalves<Format::F16>},  Type{"f32", 4, reduceNative<float>},
    Type{"f64", 8, reduceNative<double>},       Type{"bf16", 2, reduceHalves<Format::Bf16>},
};

}  // namespace

std::size_t Collective::bytes() const { return count * kTypes[type].bytes; }

std::string Collective::str() const {
  std::string text =
      fmt::format("{} count={} type={}",
                  std::array{"all_reduce", "broadcast", "all_gather", "reduce_scatter"}[kind],
                  count, kTypes[type].name);
  if (kind == kAllGather) return text;
  if (kind == kBroadcast) return fmt::format("{} root={}", text, root);
  return fmt::format("{} op={}", text, std::array{"sum", "prod", "max", "min"}[op]);
}

struct Exchange::Slot {
  std::atomic<bool> taken;
  std::atomic<std::uint64_t> barriers;
  std::atomic<int> size;
  alignas(64) std::array<char, kChunkBytes> data;
};

Exchange::Exchange(std::string name, int rank, int size)
    : name_(std::move(name)), rank_(rank), size_(size) {
  expect(rank >= 0 && rank < size && size <= kMaxRanks, "NCCL: there is no rank {} of {}", rank,
         size);
  const int fd = shm_open(name_.c_str(), O_RDWR | O_CREAT, 0600);
  expect(fd >= 0 && ftruncate(fd, kMaxRanks * sizeof(Slot)) == 0, "NCCL: cannot create {}", name_);
  void *memory = mmap(nullptr, kMaxRanks * sizeof(Slot), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  close(fd);
  expect(memory != MAP_FAILED, "NCCL: cannot map {}", name_);
  slots_ = static_cast<Slot *>(memory);
  const int agreed = slots_[0].size.exchange(size);
  expect(agreed == 0 || agreed == size, "NCCL: ranks disagree on their number: {} and {}", agreed,
         size);
  expect(!slots_[rank].taken.exchange(true), "NCCL: rank {} joins twice", rank);
}

Exchange::~Exchange() {
  shm_unlink(name_.c_str());
  munmap(slots_, kMaxRanks * sizeof(Slot));
}

Range Exchange::input(const Collective &call) const {
  if (call.kind == Collective::kBroadcast && call.root != rank_) return {};
  return {call.send, call.bytes() * (call.kind == Collective::kReduceScatter ? size_ : 1)};
}

Range Exchange::output(const Collective &call) const {
  return {call.receive, call.bytes() * (call.kind == Collective::kAllGather ? size_ : 1)};
}

bool Exchange::barrier() {
  if (aborted_) return false;
  const std::uint64_t number = ++slots_[rank_].barriers;
  for (int peer = 0; peer < size_; ++peer) {
    for (std::int64_t tries = 0; slots_[peer].barriers < number; ++tries) {
      if (aborted_) return false;
      std::this_thread::sleep_for(
          std::chrono::microseconds(std::min<std::int64_t>(tries + 1, 1000)));
    }
  }
  if (number == 1) shm_unlink(name_.c_str());
  return true;
}

std::vector<std::string> Exchange::gather(const std::string &text) {
  if (aborted_) return {};
  std::memcpy(slots_[rank_].data.data(), text.c_str(), text.size() + 1);
  if (!barrier()) return {};
  std::vector<std::string> texts(size_);
  for (int peer = 0; peer < size_; ++peer) texts[peer] = slots_[peer].data.data();
  return barrier() ? texts : std::vector<std::string>();
}

void Exchange::run(const Collective &call) {
  const std::size_t part = call.bytes();
  const bool scatters = call.kind == Collective::kReduceScatter;
  const std::size_t total = scatters ? part * size_ : part, own = scatters ? part * rank_ : 0;
  char *receive = static_cast<char *>(call.receive);
  for (std::size_t at = 0; at < total && !aborted_; at += kChunkBytes) {
    const std::size_t bytes = std::min(kChunkBytes, total - at);
    if (input(call).bytes > 0) {
      std::memcpy(slots_[rank_].data.data(), static_cast<const char *>(call.send) + at, bytes);
    }
    if (!barrier()) return;
    // The bytes of this chunk that this rank receives.
    const std::size_t begin = std::max(at, own), end = std::min(at + bytes, own + part);
    for (int peer = 0; peer < size_ && begin < end; ++peer) {
      const char *from = &slots_[peer].data[begin - at];
      char *to = receive + (begin - own);
      if (call.kind == Collective::kAllGather) {
        std::memcpy(to + peer * part, from, bytes);
      } else if (peer == call.root) {
        std::memcpy(to, from, end - begin);
      } else if (call.kind != Collective::kBroadcast) {
        kTypes[call.type].reduce(call.op, to, from, end - begin);
      }
    }
    if (!barrier()) return;
  }
}

}  // namespace fleet::standin
