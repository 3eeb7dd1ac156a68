#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "fleet/role_maker.h"

namespace fleet::launch {

struct Gpu {
  int position;      ///< The GPU's number in a process that inherits CUDA_VISIBLE_DEVICES.
  std::string name;  ///< The text that selects the GPU in CUDA_VISIBLE_DEVICES.
};

/// The ids in the value of --gpus. Throws an Error if it is malformed.
[[nodiscard]] std::vector<int> parseGpuIds(std::string_view list);

/// The GPUs with these physical ids, or all visible ones if `ids` is empty. Throws an Error if an
/// id is unknown.
[[nodiscard]] std::vector<Gpu> selectGpus(const std::vector<int> &ids,
                                          const Environment &inherited);

/// The variables that give each of a host's workers in a collective job its GPUs: an equal share,
/// or one in turn if there are too few. Throws an Error if the shares would be unequal.
[[nodiscard]] std::vector<Environment> divideGpus(const std::vector<Gpu> &gpus, int workers,
                                                  int hosts);

/// In a job with servers, lets a process see only `gpu`, or none if that is null.
void confineToGpu(const Gpu *gpu, Environment &environment);

}  // namespace fleet::launch
