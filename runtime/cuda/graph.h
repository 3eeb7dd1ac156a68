#pragma once

// Steps that need no host, as a CUDA graph whose edges are their dependencies.

#include "runtime/cuda/capture.h"
#include "runtime/cuda/steps.h"

namespace fleet::runtime::cuda {

/// Whether a CUDA graph can hold the step, with all the steps nested in it.
[[nodiscard]] bool needsNoHost(const plan::Step &step);

/// A captured run of steps, with the memory that only it uses.
class Graph {
 public:
  void launch(CUstream stream) const;

 private:
  friend class GraphBuilder;

  std::vector<Work> works_;
  std::vector<Memory> scratch_;
  GraphExecutable executable_;
};

/// Builds the graphs of one function. The graphs share scratch memory, so they must not overlap in
/// time.
class GraphBuilder {
 public:
  /// Loads the function's kernels.
  GraphBuilder(Gpu &gpu, const plan::Function &function);

  [[nodiscard]] Graph build(const std::vector<Placed> &steps);

  [[nodiscard]] std::size_t scratchBytes() const;

 private:
  /// One step, or several launches that go out as one.
  struct Node {
    std::vector<PlacedStep> steps;
    Footprint footprint;
  };

  /// The body of a branch. It can be captured only after the graph around it.
  struct Body {
    CUgraph graph;
    std::vector<Placed> steps;
  };

  struct Scratch {
    Memory memory;
    std::size_t bytes = 0;
  };

  static std::vector<Node> batch(const std::vector<Placed> &steps);
  void capture(const Body &body, GraphCapture &whole, Graph &graph);
  Work bind(const Node &node, CUgraph into, std::vector<Body> &bodies);
  Work bindBranch(const PlacedStep &placed, CUgraph into, std::vector<Body> &bodies);

  Gpu &gpu_;
  const plan::Function &function_;
  std::vector<Kernel> kernels_;
  std::vector<Stream> streams_;   ///< These streams are used only for capturing.
  std::vector<Scratch> scratch_;  ///< The scratch memory of each stream.
  Memory counters_;
};

}  // namespace fleet::runtime::cuda
