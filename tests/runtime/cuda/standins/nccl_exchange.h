// How the ranks of the stand-in for NCCL meet and exchange data: through shared memory.
#pragma once

#include <nccl.h>

#include <atomic>

#include "tests/runtime/cuda/standins/library.h"

namespace fleet::standin {

struct Collective {
  enum Kind { kAllReduce, kBroadcast, kAllGather, kReduceScatter };

  Kind kind;
  const void *send;
  void *receive;
  std::size_t count;
  ncclDataType_t type;
  ncclRedOp_t op = ncclSum;
  int root = 0;
  CUstream stream;

  /// The size of `count` elements.
  std::size_t bytes() const;

  /// What all ranks must agree on.
  std::string str() const;
};

/// One rank's view of the shared memory. Calls that wait for peers do so until `abort`.
class Exchange {
 public:
  Exchange(std::string name, int rank, int size);
  Exchange(const Exchange &) = delete;
  ~Exchange();

  int rank() const { return rank_; }
  int size() const { return size_; }
  Range input(const Collective &call) const;
  Range output(const Collective &call) const;

  /// Every rank's `text`, or nothing after `abort`.
  std::vector<std::string> gather(const std::string &text);

  void run(const Collective &call);

  /// May be called from any thread.
  void abort() { aborted_ = true; }

 private:
  struct Slot;

  /// Whether all ranks arrived.
  bool barrier();

  std::string name_;
  int rank_, size_;
  Slot *slots_;
  std::atomic<bool> aborted_ = false;
};

}  // namespace fleet::standin
