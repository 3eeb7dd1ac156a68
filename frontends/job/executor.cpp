#include "fleet/executor.h"

#include "fleet/parallel.h"
#include "frontends/job/member.h"
#include "runtime/base/fail.h"
#include "runtime/base/storage.h"
#include "runtime/cuda/gpus.h"

namespace fleet {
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
  const std::vector started = graph->member ? graph->member->programs().all() : std::vector{graph};
  const auto finishAll = [&](const Scope &scope) {
    for (const std::shared_ptr<frontend::Graph> &each : started) {
      for (const auto &finish : each->afterStartup) finish(*each, scope);
    }
  };
  if (!graph->member || graph->member->role().is_server()) return finishAll(engine->scope());
  if (llvm::any_of(started, [](const auto &each) { return !each->afterStartup.empty(); }))
    graph->member->changeModel(engine->scope(), finishAll);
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
  const std::vector<const Tensor *> feeds = main.first().order(feed);
  // Only a profile needs to know, and finding out walks the program.
  const bool trains = engine->profile() == nullptr || graph->trains();
  profile::Profiler *profiler = engine->profiler(trains);
  {
    const profile::Track::Span aside(
        trains ? nullptr : profile::Profiler::trackOf(engine->profiler(/*trains=*/true)), "test",
        profile::ASIDE);
    const profile::Track::Span step = profile::Profiler::beginStep(profiler);
    if (member != nullptr) {
      member->use(engine, devices);
      member->step(*graph, main, feeds);
    } else {
      main.runAlone(feeds);
    }
  }
  if (profiler != nullptr) profiler->awaitScript();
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
  std::set<const frontend::Member *> jobs;
  for (const std::shared_ptr<frontend::Graph> &graph : state.starts) {
    // A job starts all its programs at once.
    if (!graph->member || jobs.insert(graph->member.get()).second) runStartup(engine_, graph);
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

void Executor::write_profile() const {
  if (engine_->profile() == nullptr)
    fail("this executor makes no profile; give it the option `profile`, or set FLEET_PROFILE");
  engine_->profile()->write();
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
