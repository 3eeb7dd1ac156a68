#pragma once

// Writing tensors that are never in memory as a whole.

#include "fleet/tensor.h"
#include "runtime/files.h"

namespace fleet {

struct StreamedTensor {
  std::string name;
  DType dtype = DType::Float32;
  Shape shape;
  std::function<void(const ByteSink &)> write;  ///< Gives all its bytes, in order.
};

[[nodiscard]] StreamedTensor streamed(const std::string &name, const Tensor &tensor);

/// As save_safetensors().
void writeSafetensors(const std::filesystem::path &path, std::vector<StreamedTensor> tensors);

}  // namespace fleet
