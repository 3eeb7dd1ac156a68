#pragma once

#include <filesystem>

#include "fleet/executor.h"

namespace fleet {

struct OnnxOptions {
  Program main_program = default_main_program();
  Scope scope = global_scope();
  /// Puts the weights in `FILE.data`. Weights of over 1.5 GiB always go there.
  bool external_data = false;
};

/// Writes the part of the forward pass that computes `fetch`, in test mode, for opset 17 or 18.
/// The batch and the lengths stay dynamic. An input that the fetches need is added to `feed`, with
/// a warning. One error lists all the ops that have no form in ONNX.
void export_onnx(const std::filesystem::path &file, const std::vector<Fetch> &feed,
                 const std::vector<Fetch> &fetch, const OnnxOptions &options = {});

}  // namespace fleet
