#pragma once

#include <functional>

#include "runtime/cuda/gpu.h"

namespace fleet::runtime::cuda {

using GraphExecutable = std::shared_ptr<CUgraphExec_st>;

/// The action that check() names when a capture fails.
constexpr std::string_view kCapturing = "capture a step";

/// A CUDA graph while it is being captured, with the bodies of its conditional nodes.
class GraphCapture {
 public:
  /// `gpu` must stay the calling thread's current GPU for as long as the capture lives.
  explicit GraphCapture(const Gpu &gpu);
  ~GraphCapture();
  GraphCapture(const GraphCapture &) = delete;
  GraphCapture &operator=(const GraphCapture &) = delete;

  [[nodiscard]] CUgraph root() const { return root_; }

  /// Adds to `graph`, which is the root or a branch's body, the work that `enqueue` puts on
  /// `stream` and on the streams forked from it.
  void capture(CUgraph graph, CUstream stream, const std::function<void()> &enqueue);

  [[nodiscard]] GraphExecutable instantiate() const;

 private:
  CUresult endCapture(CUstream stream);

  const Gpu &gpu_;
  CUgraph root_ = nullptr;
};

}  // namespace fleet::runtime::cuda
