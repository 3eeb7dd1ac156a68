#include "runtime/executor/devices.h"

#include "runtime/cpu/executable.h"

namespace fleet::runtime {

Devices::Devices(Scope scope, int count, const std::vector<int> &gpus) : threads_(count) {
  for (const int id : gpus) gpus_.push_back(cuda::openGpu(id));
  scopes_.push_back(std::move(scope));
  while (std::ssize(scopes_) < count) scopes_.push_back(scopes_[0].with_new_variables());
}

std::unique_ptr<Executable> Devices::load(int device, plan::Function function, int threads) {
  if (function.has_gpu()) return cuda::load(gpus_.at(device), std::move(function), scopes_[device]);
  return std::make_unique<CpuExecutable>(std::move(function), scopes_[device], threads);
}

}  // namespace fleet::runtime
