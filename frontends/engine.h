#pragma once

#include "fleet/executor.h"
#include "frontends/graph.h"
#include "runtime/executor/replicas.h"

namespace fleet::frontend {

/// An Executor's settings, and what it has compiled.
class Engine {
 public:
  Engine(CPUPlace place, ExecutorOptions options);
  Engine(CUDAPlace place, ExecutorOptions options);

  /// This process's `function` of the graph, compiled if it is new or the graph has changed.
  /// Zero `devices` means all.
  runtime::Replicas &prepare(const std::shared_ptr<Graph> &graph, StringRef function,
                             const std::vector<std::string> &fetches = {}, int devices = 1);

 private:
  struct Compiled {
    std::weak_ptr<Graph> graph;
    std::int64_t revision;
    std::string function;
    std::vector<std::string> fetches;
    std::unique_ptr<runtime::Replicas> replicas;
  };

  const std::shared_ptr<runtime::Devices> &devicesFor(int count);

  int threads_ = 0;
  std::optional<int> gpu_;  ///< The one for programs on a single device.
  int allDevices_ = 0;      ///< Once they have been counted.
  ExecutorOptions options_;
  std::map<int, std::shared_ptr<runtime::Devices>> devices_;  ///< By their number.
  std::vector<Compiled> compiled_;
};

}  // namespace fleet::frontend
