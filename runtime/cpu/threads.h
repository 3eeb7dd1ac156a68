#pragma once

#include "fleet/role_maker.h"

namespace fleet::runtime {

constexpr int kMostThreads = 1024;

/// This process's share of the cores that its affinity and its cgroup's quota allow. Trainers
/// divide them among themselves: a synchronous server works while they wait.
[[nodiscard]] int threadShare(const RoleMaker &role);

/// A guard under which the calling thread treats denormal numbers as zero. Gradients and moments
/// decay into that range, where arithmetic is many times slower.
class ComputeMode {
 public:
  ComputeMode();
  ~ComputeMode();
  ComputeMode(const ComputeMode &) = delete;
  ComputeMode &operator=(const ComputeMode &) = delete;

  [[nodiscard]] unsigned previous() const { return previous_; }

 private:
  unsigned previous_;
};

/// A guard that holds a ComputeMode, and gives the calling thread's OpenMP team `count` threads.
class ComputeThreads {
 public:
  /// `forLibrary` puts the whole team in the mode, which takes two barriers.
  ComputeThreads(int count, bool forLibrary);
  ~ComputeThreads();
  ComputeThreads(const ComputeThreads &) = delete;
  ComputeThreads &operator=(const ComputeThreads &) = delete;

 private:
  ComputeMode mode_;
  int previousCount_;
  bool forLibrary_;
};

}  // namespace fleet::runtime
