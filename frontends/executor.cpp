#include "fleet/executor.h"

#include "frontends/member.h"
#include "runtime/cpu/threads.h"
#include "runtime/fail.h"

namespace fleet {
namespace frontend {

Engine::Engine(CPUPlace place, ExecutorOptions options)
    : threads_(place.threads), options_(std::move(options)) {
  if (threads_ < 0 || threads_ > runtime::kMostThreads) {
    fail("a place has from 0 to {} threads, not {}", runtime::kMostThreads, threads_);
  }
}

runtime::Executable &Engine::prepare(const std::shared_ptr<Graph> &graph, StringRef function,
                                     const std::vector<std::string> &fetches) {
  std::erase_if(compiled_, [](const Compiled &entry) {
    const std::shared_ptr<Graph> source = entry.graph.lock();
    return !source || source->revision() != entry.revision;
  });
  for (const Compiled &entry : compiled_) {
    if (entry.graph.lock() == graph && entry.function == function && entry.fetches == fetches) {
      return *entry.executable;
    }
  }

  const RoleMaker role = graph->member ? graph->member->role() : RoleMaker();
  passes::LoweringOptions lowering{.fuse = options_.fuse_ops};
  if (options_.convolutions != Convolutions::Auto) {
    lowering.generateConvolutions = options_.convolutions == Convolutions::Generated;
  }
  const passes::Entry entry{
      .role = graph->roleOf(role.is_server() ? kServers : kTrainers, role.worker_index()),
      .function = function.str(),
      .fetches = fetches};
  auto executable = std::make_unique<runtime::Executable>(
      graph->compile(entry, lowering), options_.scope,
      threads_ > 0 ? threads_ : runtime::threadShare(currentRole()));
  compiled_.push_back({graph, graph->revision(), function.str(), fetches, std::move(executable)});
  return *compiled_.back().executable;
}

}  // namespace frontend

namespace {

void runAlone(runtime::Executable &executable, std::span<const Tensor *const> feeds) {
  const std::int64_t batch = executable.check(feeds);
  executable.load(feeds, {.batch = batch, .globalBatch = batch});
  executable.run();
}

}  // namespace

Scope &global_scope() {
  static Scope scope;
  return scope;
}

Executor::Executor(CPUPlace place, const ExecutorOptions &options)
    : engine_(std::make_shared<frontend::Engine>(place, options)) {}

std::vector<Tensor> Executor::run(const Program &program, const Feed &feed,
                                  const std::vector<Fetch> &fetch_list) {
  const frontend::ProgramState &state = frontend::Access::state(program);
  if (!state.graph) {
    if (!feed.empty() || !fetch_list.empty()) {
      fail("a startup program, or an empty one, has nothing to feed or fetch");
    }
    for (const std::shared_ptr<frontend::Graph> &graph : state.starts) {
      if (graph->member) {
        graph->member->start(engine_);
      } else {
        runAlone(engine_->prepare(graph, ir::kStartup), {});
      }
    }
    return {};
  }

  frontend::Member *member = state.graph->member.get();
  if (member != nullptr && member->role().is_server()) {
    fail("a server runs its main program through run_server()");
  }
  std::vector<std::string> fetches;
  fetches.reserve(fetch_list.size());
  for (const Fetch &fetch : fetch_list) fetches.push_back(fetch.name);
  runtime::Executable &main = engine_->prepare(state.graph, ir::kMain, fetches);
  if (member != nullptr) {
    member->step(*state.graph, main, main.order(feed));
  } else {
    runAlone(main, main.order(feed));
  }
  std::vector<Tensor> results;
  results.reserve(fetches.size());
  for (int index = 0; index < std::ssize(fetches); ++index) results.push_back(main.fetch(index));
  return results;
}

}  // namespace fleet
