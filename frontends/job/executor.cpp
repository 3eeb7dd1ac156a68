#include "fleet/executor.h"

#include <unistd.h>

#include "fleet/parallel.h"
#include "frontends/job/member.h"
#include "runtime/base/fail.h"
#include "runtime/base/storage.h"
#include "runtime/cpu/threads.h"
#include "runtime/cuda/gpus.h"

namespace fleet {
namespace frontend {

Engine::Engine(CPUPlace place, ExecutorOptions options)
    : threads_(place.threads), options_(std::move(options)) {
  if (threads_ < 0 || threads_ > runtime::kMostThreads) {
    fail("a place has from 0 to {} threads, not {}", runtime::kMostThreads, threads_);
  }
}

Engine::Engine(CUDAPlace place, ExecutorOptions options)
    : gpu_(place.device ? *place.device : runtime::selectedGpus(1).front()),
      options_(std::move(options)) {
  devicesFor(1);
}

const std::shared_ptr<runtime::Devices> &Engine::devicesFor(int count) {
  std::shared_ptr<runtime::Devices> &devices = devices_[count];
  if (devices) return devices;
  std::vector<int> gpus;
  if (gpu_) gpus = count == 1 ? std::vector{*gpu_} : runtime::selectedGpus(count);
  return devices = std::make_shared<runtime::Devices>(options_.scope, count, gpus);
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

runtime::Replicas &Engine::prepare(const std::shared_ptr<Graph> &graph, passes::Entry entry,
                                   int devices) {
  if (isForked())
    fail("a process that was forked after a program had run cannot run one; start a new process");
  if (entry.function != kStartup) graph->claims.requireOwn(options_.scope);
  devices = countOf(devices);
  if (!entry.test) graph->site->engine = weak_from_this();
  if (!entry.test && entry.function != kStartup) graph->site->devices = devices;
  std::erase_if(compiled_, [](const Compiled &known) {
    const std::shared_ptr<Graph> source = known.graph.lock();
    return !source || source->revision() != known.revision;
  });
  Compiled wanted{graph, graph->revision(), entry, tablesFor(*graph, entry)};
  for (const Compiled &known : compiled_) {
    if (known.graph.lock() == graph && known.entry == entry && known.tables == wanted.tables &&
        known.replicas->count() == devices) {
      return *known.replicas;
    }
  }

  const RoleMaker role = graph->member ? graph->member->role() : RoleMaker();
  passes::LoweringOptions lowering{
      .fuse = options_.fuse_ops,
      .tables = wanted.tables,
      .checkNanInf = options_.check_nan_inf && entry.function != kStartup};
  if (options_.convolutions != Convolutions::Auto) {
    lowering.generateConvolutions = options_.convolutions == Convolutions::Generated;
  }
  if (gpu_ && entry.function != kStartup && !role.is_server())
    lowering.target.gpu.emplace().set_tf32(options_.allow_tf32);
  entry.role = graph->roleOf(role.is_server() ? kServers : kTrainers, role.worker_index());
  wanted.replicas = std::make_unique<runtime::Replicas>(
      graph->onDevices(devices).compile(entry, lowering), devicesFor(devices), threads());
  return *compiled_.emplace_back(std::move(wanted)).replicas;
}

bool isForked() {
  static const pid_t first = getpid();
  return getpid() != first;
}

std::vector<Scope> scopesOf(const Graph &graph) {
  const std::shared_ptr<Engine> engine = graph.site->engine.lock();
  return engine ? engine->scopes(graph.site->devices) : std::vector{global_scope()};
}

}  // namespace frontend

namespace {

using Engine = std::shared_ptr<frontend::Engine>;

void runStartup(const Engine &engine, const std::shared_ptr<frontend::Graph> &graph) {
  if (graph->member) {
    graph->member->start(engine);
  } else {
    runtime::Replicas &startup = engine->prepare(graph, {.function = ir::kStartup.str()});
    startup.runAlone({});
    // Other devices may have copies from an earlier run.
    Scope scope = engine->scope();
    for (const plan::Buffer &buffer : startup.first().function().buffers()) {
      if (const Tensor *variable = scope.find_var(buffer.variable().name()))
        runtime::Storage::of(*variable)->noteEdit();
    }
  }
  const auto finishAll = [&](const Scope &scope) {
    for (const auto &finish : graph->afterStartup) finish(*graph, scope);
  };
  if (!graph->member || graph->member->role().is_server()) return finishAll(engine->scope());
  if (!graph->afterStartup.empty()) graph->member->changeModel(engine->scope(), finishAll);
  graph->member->finishStart();
}

std::vector<Tensor> runMain(const Engine &engine, const std::shared_ptr<frontend::Graph> &graph,
                            int devices, const Feed &feed, const std::vector<Fetch> &fetchList) {
  frontend::Member *member = graph->member.get();
  if (member != nullptr && member->role().is_server()) {
    fail("a server runs its main program through run_server()");
  }
  std::vector<std::string> fetches;
  fetches.reserve(fetchList.size());
  for (const Fetch &fetch : fetchList) fetches.push_back(fetch.name);
  runtime::Replicas &main = engine->prepare(graph, {.fetches = fetches}, devices);
  if (member != nullptr) {
    member->use(engine, devices);
    member->step(*graph, main, main.first().order(feed));
  } else {
    main.runAlone(main.first().order(feed));
  }
  std::vector<Tensor> results;
  results.reserve(fetches.size());
  for (int index = 0; index < std::ssize(fetches); ++index) results.push_back(main.fetch(index));
  return results;
}

}  // namespace

int get_cuda_device_count() { return runtime::countGpus(); }

Scope &global_scope() {
  static Scope scope;
  return scope;
}

Executor::Executor(CPUPlace place, const ExecutorOptions &options)
    : engine_(std::make_shared<frontend::Engine>(place, options)) {}

std::shared_ptr<frontend::Engine> Executor::onGpu(CUDAPlace place, const ExecutorOptions &options) {
  return std::make_shared<frontend::Engine>(place, options);
}

std::vector<Tensor> Executor::run(const Program &program, const Feed &feed,
                                  const std::vector<Fetch> &fetch_list) {
  const frontend::ProgramState &state = frontend::Access::state(program);
  if (state.graph) return runMain(engine_, state.graph, 1, feed, fetch_list);
  if (!feed.empty() || !fetch_list.empty()) {
    fail("a startup program, or an empty one, has nothing to feed or fetch");
  }
  std::vector<frontend::Claims> claims;
  for (const std::shared_ptr<frontend::Graph> &graph : state.starts) {
    runStartup(engine_, graph);
    claims.push_back(graph->claims);
  }
  frontend::Claims::noteStartup(claims, engine_->scope());
  return {};
}

std::vector<Tensor> Executor::run(const CompiledProgram &program, const Feed &feed,
                                  const std::vector<Fetch> &fetch_list) {
  const std::shared_ptr<frontend::Graph> &graph = frontend::Access::state(program.program_).graph;
  if (!graph) fail("a CompiledProgram needs a main program");
  return runMain(engine_, graph, program.places_, feed, fetch_list);
}

CompiledProgram CompiledProgram::with_data_parallel(int places) const {
  if (places < 0 || places > runtime::kMostDevices) {
    fail("a program runs on 1 to {} places, not {}", runtime::kMostDevices, places);
  }
  CompiledProgram parallel = *this;
  parallel.places_ = places;
  // A trainer that never gets to a step must still take its empty ones on as many devices.
  const std::shared_ptr<frontend::Graph> &graph = frontend::Access::state(program_).graph;
  if (graph && graph->member) graph->member->use(nullptr, places);
  if (graph) graph->site->devices = places;
  return parallel;
}

}  // namespace fleet
