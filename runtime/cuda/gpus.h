#pragma once

#include <vector>

namespace fleet::runtime {

/// The number of GPUs that this process can see. It is 0 without a driver, or in a build without
/// CUDA.
[[nodiscard]] int countGpus();

/// The ids of this process's GPUs: the list in FLAGS_selected_gpus, or else all GPUs that it can
/// see.
[[nodiscard]] std::vector<int> selectedGpus();
/// The ids of this process's first `count` GPUs. Throws if FLAGS_selected_gpus lists fewer.
[[nodiscard]] std::vector<int> selectedGpus(int count);

}  // namespace fleet::runtime
