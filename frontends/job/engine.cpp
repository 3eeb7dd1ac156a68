#include "frontends/job/engine.h"

#include <unistd.h>

#include "frontends/job/dumps.h"
#include "frontends/job/member.h"
#include "runtime/base/fail.h"
#include "runtime/cpu/threads.h"
#include "runtime/cuda/gpus.h"
#include "runtime/profile/trace.h"

namespace fleet::frontend {

Engine::Engine(CPUPlace place, ExecutorOptions options)
    : threads_(place.threads), options_(std::move(options)) {
  if (threads_ < 0 || threads_ > runtime::kMostThreads) {
    fail("a place has from 0 to {} threads, not {}", runtime::kMostThreads, threads_);
  }
  startProfile();
}

Engine::Engine(CUDAPlace place, ExecutorOptions options)
    : gpu_(place.device ? *place.device : runtime::selectedGpus(1).front()),
      options_(std::move(options)) {
  devicesFor(1);
  startProfile();
}

const std::shared_ptr<runtime::Devices> &Engine::devicesFor(int count) {
  std::shared_ptr<runtime::Devices> &devices = devices_[count];
  if (devices) return devices;
  std::vector<int> gpus;
  if (gpu_) gpus = count == 1 ? std::vector{*gpu_} : runtime::selectedGpus(count);
  return devices = std::make_shared<runtime::Devices>(options_.scope, count, gpus);
}

void Engine::startProfile() {
  const std::filesystem::path file =
      options_.profile.empty() ? profile::fileFromEnvironment() : options_.profile.string();
  if (!file.empty()) profile_.emplace(file);
}

void Engine::watch(runtime::Replicas &function, Graph &graph, bool trains) {
  if (!profile_) return;
  profiler(trains)->watch(function.all(),
                          graph.member ? graph.member->membership().job() : plan::Job(),
                          passes::describeHoldings(graph.runnable()));
}

void Engine::forget(runtime::Replicas &function) {
  if (!profile_) return;
  for (const bool trains : {true, false}) profiler(trains)->forget(function.first());
}

std::shared_ptr<Engine> Engine::inScope(Scope scope) const {
  ExecutorOptions options = options_;
  options.scope = std::move(scope);
  return gpu_ ? std::make_shared<Engine>(CUDAPlace{gpu_}, options)
              : std::make_shared<Engine>(CPUPlace{threads_}, options);
}

int Engine::threads() const {
  return threads_ > 0 ? threads_ : runtime::threadShare(currentRole());
}

std::vector<std::string> Engine::tablesFor(const Graph &graph, const passes::Entry &entry) {
  if (graph.member || entry.function == kStartup) return {};
  std::vector<std::string> names = options_.scope.table_names();
  std::erase_if(names,
                [&](const std::string &name) { return options_.scope.find_var(name) != nullptr; });
  return names;
}

int Engine::countOf(int devices) {
  if (devices == 0 && allDevices_ == 0) {
    allDevices_ = gpu_ ? static_cast<int>(runtime::selectedGpus().size())
                       : std::min(runtime::threadShare(currentRole()), runtime::kMostDevices);
  }
  return devices == 0 ? allDevices_ : devices;
}

const std::vector<Scope> &Engine::scopes(int devices) {
  return devicesFor(countOf(devices))->scopes();
}

std::shared_ptr<runtime::Replicas> Engine::share(const std::shared_ptr<Graph> &graph,
                                                 passes::Entry entry, int devices) {
  if (isForked())
    fail("a process that was forked after a program had run cannot run one; start a new process");
  if (entry.function != kStartup) graph->claims.requireOwn(options_.scope);
  devices = countOf(devices);
  if (!entry.test) graph->site->engine = weak_from_this();
  if (!entry.test && entry.function != kStartup) graph->site->devices = devices;
  std::erase_if(compiled_, [&](const Compiled &known) {
    const std::shared_ptr<Graph> source = known.graph.lock();
    if (source && source->revision() == known.revision) return false;
    forget(*known.replicas);
    return true;
  });
  Compiled wanted{graph, graph->revision(), entry, tablesFor(*graph, entry)};
  for (const Compiled &known : compiled_) {
    if (known.graph.lock() == graph && known.entry == entry && known.tables == wanted.tables &&
        known.replicas->count() == devices) {
      return known.replicas;
    }
  }

  if (currentRole().is_first_worker()) dumpAsAsked(*graph, options_.dump_ir);
  const RoleMaker role = graph->member ? graph->member->role() : RoleMaker();
  passes::LoweringOptions lowering{
      .fuse = options_.fuse_ops,
      .tables = wanted.tables,
      .checkNanInf = options_.check_nan_inf && entry.function != kStartup};
  if (options_.convolutions != Convolutions::Auto) {
    lowering.generateConvolutions = options_.convolutions == Convolutions::Generated;
  }
  if (gpu_ && entry.function != kStartup && !role.is_server())
    lowering.gpu.emplace().set_tf32(options_.allow_tf32);
  entry.role = graph->roleOf(role.is_server() ? kServers : kTrainers, role.worker_index());
  wanted.replicas = std::make_shared<runtime::Replicas>(
      graph->onDevices(devices).compile(entry, lowering), devicesFor(devices), threads());
  if (entry.function != kStartup) watch(*wanted.replicas, *graph, graph->trains() && !entry.test);
  return compiled_.emplace_back(std::move(wanted)).replicas;
}

bool isForked() {
  static const pid_t first = getpid();
  return getpid() != first;
}

std::vector<Scope> scopesOf(const Graph &graph) {
  const std::shared_ptr<Engine> engine = graph.site->engine.lock();
  return engine ? engine->scopes(graph.site->devices) : std::vector{global_scope()};
}

}  // namespace fleet::frontend
