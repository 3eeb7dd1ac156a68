#pragma once

#include "fleet/executor.h"
#include "frontends/api/graph.h"
#include "runtime/executor/replicas.h"

namespace fleet::frontend {

/// An Executor's settings, and what it has compiled.
class Engine : public std::enable_shared_from_this<Engine> {
 public:
  Engine(CPUPlace place, ExecutorOptions options);
  Engine(CUDAPlace place, ExecutorOptions options);

  [[nodiscard]] bool isOnGpu() const { return gpu_.has_value(); }
  [[nodiscard]] const Scope &scope() const { return options_.scope; }
  [[nodiscard]] int threads() const;
  /// One with the same place and options, but these variables.
  [[nodiscard]] std::shared_ptr<Engine> inScope(Scope scope) const;

  /// Those of so many devices. Zero means all.
  [[nodiscard]] const std::vector<Scope> &scopes(int devices);

  /// This process's part of the graph, whatever the entry's role says. It is compiled if it is new
  /// or the graph has changed. Zero `devices` means all.
  runtime::Replicas &prepare(const std::shared_ptr<Graph> &graph, passes::Entry entry,
                             int devices = 1);

 private:
  struct Compiled {
    std::weak_ptr<Graph> graph;
    std::int64_t revision;
    passes::Entry entry;
    std::vector<std::string> tables;
    std::unique_ptr<runtime::Replicas> replicas;
  };

  /// The variables of a program that is in no job which a job has left in the scope as tables.
  [[nodiscard]] std::vector<std::string> tablesFor(const Graph &graph, const passes::Entry &entry);
  [[nodiscard]] int countOf(int devices);
  const std::shared_ptr<runtime::Devices> &devicesFor(int count);

  int threads_ = 0;
  std::optional<int> gpu_;  ///< The one for programs on a single device.
  int allDevices_ = 0;      ///< Once they have been counted.
  ExecutorOptions options_;
  std::map<int, std::shared_ptr<runtime::Devices>> devices_;  ///< By their number.
  std::vector<Compiled> compiled_;
};

/// Whether this process is a fork of one that has run a program, and so lacks its threads.
[[nodiscard]] bool isForked();

/// The scope of each device on which the graph trains. Until it has run, that is the global one.
[[nodiscard]] std::vector<Scope> scopesOf(const Graph &graph);

}  // namespace fleet::frontend
