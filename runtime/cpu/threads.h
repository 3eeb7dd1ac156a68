#pragma once

#include "fleet/role_maker.h"

namespace fleet::runtime {

constexpr int kMostThreads = 1024;

/// This process's share of the cores that its affinity and its cgroup's quota allow. Trainers
/// divide them among themselves: a synchronous server works while they wait.
[[nodiscard]] int threadShare(const RoleMaker &role);

/// While it lives, the calling thread's OpenMP team has this size, and treats denormal numbers as
/// zero. Gradients and moments decay into that range, where arithmetic is many times slower.
class ComputeThreads {
 public:
  explicit ComputeThreads(int count);
  ~ComputeThreads();
  ComputeThreads(const ComputeThreads &) = delete;
  ComputeThreads &operator=(const ComputeThreads &) = delete;

 private:
  int previousCount_;
  unsigned previousMode_;
};

}  // namespace fleet::runtime
