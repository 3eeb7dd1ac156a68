#pragma once

#include "fleet/executor.h"
#include "frontends/api/graph.h"
#include "frontends/job/script_profile.h"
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
  /// An engine with the same place and options, but with the variables of `scope`.
  [[nodiscard]] std::shared_ptr<Engine> inScope(Scope scope) const;

  /// Returns a scope for each of `devices` devices; 0 stands for all of them.
  [[nodiscard]] const std::vector<Scope> &scopes(int devices);

  /// Returns this process's part of the graph, whatever the entry's role says. The function is
  /// compiled if it is new or the graph has changed. `devices` is the number of devices; 0 uses all
  /// of them.
  runtime::Replicas &prepare(const std::shared_ptr<Graph> &graph, passes::Entry entry,
                             int devices = 1) {
    return *share(graph, std::move(entry), devices);
  }
  /// Like prepare(), for a caller that keeps the function while the user may change the graph.
  std::shared_ptr<runtime::Replicas> share(const std::shared_ptr<Graph> &graph, passes::Entry entry,
                                           int devices = 1);

  /// Returns null unless a profile is asked for.
  [[nodiscard]] ScriptProfile *profile() { return profile_ ? &*profile_ : nullptr; }
  [[nodiscard]] profile::Profiler *profiler(bool trains) {
    return profile_ ? &profile_->profiler(trains) : nullptr;
  }
  /// Has the profile, if there is one, time a function of `graph` that has not run yet.
  void watch(runtime::Replicas &function, Graph &graph, bool trains);
  /// Stops timing `function`. Call it before the function is destroyed.
  void forget(runtime::Replicas &function);

 private:
  struct Compiled {
    std::weak_ptr<Graph> graph;
    std::int64_t revision;
    passes::Entry entry;
    std::vector<std::string> tables;
    std::shared_ptr<runtime::Replicas> replicas;
  };

  /// For a program that is in no job, lists the variables that a job has left in the scope as
  /// tables.
  [[nodiscard]] std::vector<std::string> tablesFor(const Graph &graph, const passes::Entry &entry);
  void startProfile();
  [[nodiscard]] int countOf(int devices);
  const std::shared_ptr<runtime::Devices> &devicesFor(int count);

  int threads_ = 0;
  std::optional<int> gpu_;  ///< The GPU for programs on a single device.
  int allDevices_ = 0;      ///< The number of all devices, or 0 until they have been counted.
  ExecutorOptions options_;
  std::map<int, std::shared_ptr<runtime::Devices>> devices_;  ///< By the number of devices.
  std::vector<Compiled> compiled_;
  /// The profile reads the functions in `compiled_` when it is destroyed.
  std::optional<ScriptProfile> profile_;
};

/// Whether this process is a fork of one that has run a program, and so lacks its threads.
[[nodiscard]] bool isForked();

/// The scope of each device on which the graph trains. Until the graph has run, the result is the
/// global scope.
[[nodiscard]] std::vector<Scope> scopesOf(const Graph &graph);

}  // namespace fleet::frontend
