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
  /// An engine with the same place and options, but these variables.
  [[nodiscard]] std::shared_ptr<Engine> inScope(Scope scope) const;

  /// The scope of each of so many devices; 0 stands for all of them.
  [[nodiscard]] const std::vector<Scope> &scopes(int devices);

  /// This process's part of the graph, whatever the entry's role says. It is compiled if it is new
  /// or the graph has changed. Zero `devices` means all.
  runtime::Replicas &prepare(const std::shared_ptr<Graph> &graph, passes::Entry entry,
                             int devices = 1) {
    return *share(graph, std::move(entry), devices);
  }
  /// Like prepare(), for a caller that keeps the function while the user may change the graph.
  std::shared_ptr<runtime::Replicas> share(const std::shared_ptr<Graph> &graph, passes::Entry entry,
                                           int devices = 1);

  /// Null unless a profile is asked for.
  [[nodiscard]] ScriptProfile *profile() { return profile_ ? &*profile_ : nullptr; }
  [[nodiscard]] profile::Profiler *profiler(bool trains) {
    return profile_ ? &profile_->profiler(trains) : nullptr;
  }
  /// Has the profile, if there is one, time a function of `graph` that has not run yet.
  void watch(runtime::Replicas &function, Graph &graph, bool trains);
  /// Ends that, before the function is destroyed.
  void forget(runtime::Replicas &function);

 private:
  struct Compiled {
    std::weak_ptr<Graph> graph;
    std::int64_t revision;
    passes::Entry entry;
    std::vector<std::string> tables;
    std::shared_ptr<runtime::Replicas> replicas;
  };

  /// The variables of a program that is in no job which a job has left in the scope as tables.
  [[nodiscard]] std::vector<std::string> tablesFor(const Graph &graph, const passes::Entry &entry);
  void startProfile();
  [[nodiscard]] int countOf(int devices);
  const std::shared_ptr<runtime::Devices> &devicesFor(int count);

  int threads_ = 0;
  std::optional<int> gpu_;  ///< The one for programs on a single device.
  int allDevices_ = 0;      ///< Once they have been counted.
  ExecutorOptions options_;
  std::map<int, std::shared_ptr<runtime::Devices>> devices_;  ///< By their number.
  std::vector<Compiled> compiled_;
  std::optional<ScriptProfile> profile_;  ///< It reads the functions above when it ends.
};

/// Whether this process is a fork of one that has run a program, and so lacks its threads.
[[nodiscard]] bool isForked();

/// The scope of each device on which the graph trains. Until it has run, that is the global one.
[[nodiscard]] std::vector<Scope> scopesOf(const Graph &graph);

}  // namespace fleet::frontend
