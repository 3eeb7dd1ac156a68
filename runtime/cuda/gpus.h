#pragma once

#include <vector>

namespace fleet::runtime {

/// The GPUs that this process can see. Zero without a driver, or in a build without CUDA.
[[nodiscard]] int countGpus();

/// This process's GPUs: those of FLAGS_selected_gpus, or else all that it can see.
[[nodiscard]] std::vector<int> selectedGpus();
/// The first `count` of them. Throws if FLAGS_selected_gpus has fewer.
[[nodiscard]] std::vector<int> selectedGpus(int count);

}  // namespace fleet::runtime
