#include "runtime/cpu/threads.h"

#include <omp.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <fstream>
#include <vector>

#include "runtime/x86/instructions.h"

namespace fleet::runtime {
namespace {

/// The cores' worth of time that a container may use, in either version of cgroups. Zero if the
/// quota is "max", -1 or absent.
double quotaInCores() {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : 0;
}

/// Gives a thread a stack for handlers with SA_ONSTACK, unless it has one. oneDNN's sgemm points
/// the stack pointer at a block on the heap, and a handler's frame would overwrite what lies before
/// that.
class SignalStack {
 public:
  SignalStack() {
    stack_t stack{};
    sigaltstack(nullptr, &stack);
    if ((stack.ss_flags & SS_DISABLE) == 0) return;
    memory_.resize(SIGSTKSZ + (std::size_t{64} << 10));
    stack = {.ss_sp = memory_.data(), .ss_flags = 0, .ss_size = memory_.size()};
    sigaltstack(&stack, nullptr);
  }
  ~SignalStack() {
    const stack_t none{.ss_flags = SS_DISABLE};
    if (!memory_.empty()) sigaltstack(&none, nullptr);
  }
  SignalStack(const SignalStack &) = delete;
  SignalStack &operator=(const SignalStack &) = delete;

 private:
  std::vector<std::byte> memory_;
};

void setMode(unsigned mode) {
  thread_local const SignalStack stack;
  x86::setFloatMode(mode);
}

void setModeOfTeam(unsigned mode) {
#pragma omp parallel
  setMode(mode);
}

}  // namespace

int threadShare(const RoleMaker &role) {
  int cores = omp_get_num_procs();
  if (const double quota = quotaInCores(); quota > 0) {
    cores = std::min(cores, static_cast<int>(std::ceil(quota)));
  }
  const int sharers = role.is_worker() ? role.local_worker_num() : role.local_process_num();
  return std::max(cores / sharers, 1);
}

ComputeMode::ComputeMode() : previous_(x86::floatMode()) {
  setMode(previous_ | x86::kFlushDenormals);
}

ComputeMode::~ComputeMode() { setMode(previous_); }

ComputeThreads::ComputeThreads(int count, bool forLibrary)
    : previousCount_(omp_get_max_threads()), forLibrary_(forLibrary) {
  omp_set_num_threads(count);
  if (forLibrary_) setModeOfTeam(x86::floatMode());
}

ComputeThreads::~ComputeThreads() {
  if (forLibrary_) setModeOfTeam(mode_.previous());
  omp_set_num_threads(previousCount_);
}

}  // namespace fleet::runtime
