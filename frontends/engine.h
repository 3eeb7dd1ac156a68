#pragma once

#include "fleet/executor.h"
#include "frontends/graph.h"
#include "runtime/executor/executable.h"

namespace fleet::frontend {

/// An Executor's settings, and what it has compiled.
class Engine {
 public:
  Engine(CPUPlace place, ExecutorOptions options);

  /// This process's `function` of the graph, compiled if it is new or the graph has changed.
  runtime::Executable &prepare(const std::shared_ptr<Graph> &graph, StringRef function,
                               const std::vector<std::string> &fetches = {});

 private:
  struct Compiled {
    std::weak_ptr<Graph> graph;
    std::int64_t revision;
    std::string function;
    std::vector<std::string> fetches;
    std::unique_ptr<runtime::Executable> executable;
  };

  int threads_;
  ExecutorOptions options_;
  std::vector<Compiled> compiled_;
};

}  // namespace fleet::frontend
