#pragma once

// What the rest of the runtime sees of the GPU back end. It needs no CUDA header.

#include "runtime/core/executable.h"

namespace fleet::runtime::cuda {

class Gpu;

/// Opens a GPU. Throws if there is no driver or no such GPU, or if either is too old.
[[nodiscard]] std::shared_ptr<Gpu> openGpu(int id);

[[nodiscard]] std::unique_ptr<Executable> load(std::shared_ptr<Gpu> gpu, plan::Function function,
                                               Scope scope);

}  // namespace fleet::runtime::cuda
