#include "frontends/member.h"

#include "runtime/distributed/join.h"
#include "runtime/fail.h"

namespace fleet::frontend {

runtime::Session &Member::session() {
  if (!session_) {
    const plan::Job job = passes::describeJob(graph_.lock()->runnable());
    fingerprint_ = job.fingerprint();
    session_.emplace(role_, job);
  }
  return *session_;
}

runtime::Replicas &Member::prepare(StringRef function, int devices) {
  if (!engine_) {
    fail("{} first", role_.is_server() ? "call init_server()" : "run the startup program");
  }
  return engine_->prepare(graph_.lock(), {.function = function.str()}, devices);
}

runtime::CpuExecutable &Member::prepareStartup() {
  return static_cast<runtime::CpuExecutable &>(prepare(kStartup).first());
}

void Member::requireSameProgram(Graph &graph) {
  if (graph_.expired()) fail("the program's job has been replaced by a later minimize");
  const std::pair<const Graph *, std::int64_t> revision(&graph, graph.revision());
  if (checked_ == revision) return;
  session();
  if (passes::describeJob(graph.runnable()).fingerprint() != fingerprint_) {
    fail(
        "the program has changed since its job started; add layers before running the startup "
        "program, or to a clone for testing");
  }
  checked_ = revision;
}

void Member::start(const std::shared_ptr<Engine> &engine) {
  if (graph_.expired()) fail("the program's job has been replaced by a later minimize");
  engine_ = engine;
  runtime::CpuExecutable &startup = prepareStartup();
  startup.check({});
  startup.load({}, {.rank = role_.worker_index()}, 0);
  if (role_.is_server()) {
    startup.runAlone();
    return;
  }
  session().start(startup);
  leaveJobAtExit();
}

void Member::use(const std::shared_ptr<Engine> &engine, int devices) {
  if (engine && engine_) engine_ = engine;
  devices_ = devices;
}

void Member::step(Graph &graph, runtime::Replicas &main, std::span<const Tensor *const> feeds) {
  const bool isFirst = checked_.first == nullptr;
  requireSameProgram(graph);
  session().step(main, feeds);
  if (isFirst) leaveJobAtExit();
}

runtime::Session::Main Member::main() {
  return [this]() -> runtime::Replicas & { return prepare(kMain, devices_); };
}

void Member::meet(const std::function<void(runtime::Group &)> &together) {
  session().meet(main(), together);
}

runtime::WholeModel Member::joinModel(const Scope &own, runtime::WholeModel::Contents contents,
                                      bool keep) {
  return {session(), main(),   passes::describeHoldings(graph_.lock()->runnable()),
          own,       contents, keep};
}

void Member::changeModel(const Scope &own, const std::function<void(const Scope &)> &change) {
  if (!graph_.lock()->isDivided()) return change(own);
  runtime::WholeModel whole = joinModel(own, runtime::WholeModel::Contents::Model, /*keep=*/true);
  change(whole.scope());
  whole.giveBack();
}

void Member::serve() {
  runtime::Executable &main = prepare(kMain).first();
  runtime::CpuExecutable &startup = prepareStartup();
  startup.refresh();
  session().start(startup);
  session().serve(main);
}

void Member::stop() {
  session().drain(main());
  session().finish();
}

void Member::leave(int exitStatus) noexcept {
  try {
    const std::string reason = fmt::format("it exited with status {}", exitStatus);
    if (exitStatus == 0) {
      if (isActive()) stop();
    } else if (session_) {
      session_->abort(reason);
    } else {
      runtime::declineCluster(role_, reason);
    }
  } catch (const std::exception &error) {
    std::fprintf(stderr, "fleet: error: %s\n", error.what());
    std::fflush(nullptr);
    std::_Exit(EXIT_FAILURE);
  }
}

}  // namespace fleet::frontend
