#include "frontends/job/member.h"

#include "frontends/job/compile.h"
#include "runtime/base/fail.h"
#include "runtime/distributed/join.h"
#include "runtime/job/collect.h"
#include "runtime/job/server_load.h"

namespace fleet::frontend {
namespace {

/// The model and its optimizer's state. Other state, such as `Block::create_var` makes, is each
/// trainer's own.
plan::Holdings commonOf(plan::Holdings holdings, ir::ModuleOp program) {
  llvm::StringSet<> ofUpdate;
  program.walk([&](ir::WriteOp write) {
    if (ir::Tags::of(write).isUpdate()) ofUpdate.insert(write.getVar());
  });
  std::erase_if(holdings, [&](const plan::Holding &holding) {
    return holding.kind() == plan::Holding::STATE && !ofUpdate.contains(holding.local());
  });
  return holdings;
}

}  // namespace

runtime::JobMembership &Member::membership() {
  if (!membership_) {
    const plan::Job job = passes::describeJob(graph_.lock()->runnable());
    fingerprint_ = job.fingerprint();
    membership_.emplace(role_, job, runtime::clusterOptionsFromEnvironment());
  }
  return *membership_;
}

runtime::TrainerSession &Member::session() {
  if (!session_) session_.emplace(membership());
  return *session_;
}

const plan::Holdings &Member::holdings() {
  if (!holdings_) holdings_ = passes::describeHoldings(graph_.lock()->runnable());
  return *holdings_;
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

plan::AsyncFunctions Member::compileAsync() const {
  Graph &graph = *graph_.lock();
  return compileAsyncFunctions(
      graph, graph.roleOf(role_.is_server() ? kServers : kTrainers, role_.worker_index()));
}

void Member::requireSameProgram(Graph &graph) {
  if (graph_.expired()) fail("the program's job has been replaced by a later minimize");
  const std::pair<const Graph *, std::int64_t> revision(&graph, graph.revision());
  if (checked_ == revision) return;
  membership();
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
    if (role_.server_index() == 0) runtime::offerLoadedVariables(holdings(), engine->scope());
    return;
  }
  session().setProfiler(engine->profiler(/*trains=*/true));
  session().start(startup, compileAsync());
  joinedFrom_ = engine->scope();
  session().variables().setJoiner([this](runtime::Group &trainers, auto contents, bool keep) {
    runtime::WholeModel whole(membership().job(), trainers, holdings(), joinedFrom_, contents,
                              keep);
    if (keep) joined_.emplace(std::move(whole));
  });
  leaveJobAtExit();
}

void Member::finishStart() {
  membership().asMember([&] {
    if (role_.server_num() > 0 &&
        runtime::takeLoadedOnServer(session().variables(), holdings(), engine_->scope()))
      noteLoad({});
  });
  session().variables().watchEdits(commonOf(holdings(), graph_.lock()->runnable()),
                                   engine_->scope());
}

void Member::use(const std::shared_ptr<Engine> &engine, int devices) {
  if (engine && engine_ && engine != engine_) {
    engine_ = engine;
    session().setProfiler(engine->profiler(/*trains=*/true));
  }
  devices_ = devices;
}

std::int64_t Member::step(Graph &graph, runtime::Replicas &main,
                          std::span<const Tensor *const> feeds) {
  const bool isFirst = checked_.first == nullptr;
  requireSameProgram(graph);
  keepSaves();
  const std::int64_t samples = session().step(main, feeds);
  if (isFirst) leaveJobAtExit();
  return samples;
}

runtime::MainFunction Member::main() {
  return [this]() -> runtime::Replicas & { return prepare(kMain, devices_); };
}

void Member::meet(const std::function<void(runtime::Group &)> &together) {
  session().meet(main(), together);
}

runtime::WholeModel Member::joinModel(const Scope &own, runtime::WholeModel::Contents contents) {
  if (own != joinedFrom_)
    fail("the trainers divide this model, so use the executor that ran the startup program");
  session().requestJoin(contents);
  runtime::WholeModel whole = *std::move(joined_);
  joined_.reset();
  return whole;
}

void Member::changeModel(const Scope &own, const std::function<void(const Scope &)> &change) {
  keepSaves();
  noteLoad({});
  if (graph_.lock()->isDivided()) {
    meet();
    runtime::WholeModel whole = joinModel(own, runtime::WholeModel::Contents::Model);
    change(whole.scope());
    whole.giveBack();
  } else {
    change(own);
    if (isActive() && role_.is_worker()) session().pullParameters(own);
  }
  session().variables().forgetEdits();
}

void Member::write(const Save &save) {
  if (!membership().leads() && (!save.anyTrainer || graph_.lock()->isDivided())) return;
  // No file is replaced unless the servers are there for all.
  if (membership().isRetired() && membership().isActive() && role_.server_num() > 0)
    membership().cluster().check();
  std::optional<runtime::WholeModel> whole;
  if (graph_.lock()->isDivided()) whole.emplace(joinModel(save.own, save.contents));
  const Scope scope = whole ? whole->scope() : session().withServerValues(save.own);
  runtime::WholeState state = session().variables().wholeState(
      whole ? whole->holdings() : holdings(), scope, membership().leads());
  save.write(scope, state);
}

void Member::save(const std::filesystem::path &place, const Scope &own,
                  runtime::WholeModel::Contents contents, Writer write, bool anyTrainer) {
  Save save{std::filesystem::absolute(place), own, contents, std::move(write), anyTrainer};
  if (graph_.lock()->isDivided() && !membership().leads()) session().offerJoin();
  this->write(save);
  if (!isActive()) return;
  if (saves_.empty() || session().variables().lastEdit() > editsAtSave_) {
    saves_.clear();
    changesAtSave_ = session().pace().changes();
  }
  editsAtSave_ = session().variables().lastEdit();
  saves_.push_back(std::move(save));
}

void Member::load(const Scope &own, const runtime::SavedFiles &files,
                  const std::optional<std::vector<std::string>> &only) {
  using Contents = runtime::WholeModel::Contents;
  const bool isDivided = graph_.lock()->isDivided();
  const bool isInJob = isActive() || isDivided;
  const auto stateOf = [&](plan::Holdings wanted, const Scope &scope, bool reachesServers) {
    std::erase_if(wanted, [&](const plan::Holding &holding) {
      return only && !llvm::is_contained(*only, holding.name());
    });
    return session().variables().wholeState(wanted, scope, reachesServers);
  };
  // A script may catch these errors, and go on.
  runtime::requireLoadable(files, stateOf(holdings(), own, isActive()));
  runtime::requireInOrder(files.weights, lastLoad_);
  keepSaves();
  noteLoad(files.weights.filename());
  if (!isInJob) {
    runtime::WholeState state = stateOf(holdings(), own, /*reachesServers=*/false);
    if (state.variables().empty() && role_.server_num() > 0)
      fail("the servers hold this model, so load it between the startup program and stop_worker()");
    runtime::loadSaved(files, state);
    return;
  }
  // The gradients of an open window belong to the values that are about to go.
  session().closeWindow(main());
  std::optional<runtime::WholeModel> whole;
  if (isDivided)
    whole.emplace(joinModel(own, files.state.empty() ? Contents::Model : Contents::ModelAndState));
  membership().asMember([&] {
    runtime::WholeState state = stateOf(whole ? whole->holdings() : holdings(),
                                        whole ? whole->scope() : own, membership().leads());
    const std::uint64_t digest = runtime::loadSaved(files, state).digest;
    if (whole) whole->giveBack();
    if (!llvm::all_equal(membership().poll(digest)))
      fail("the trainers have loaded different values; give all the same {}",
           files.weights.string());
    session().pullParameters(own);
    session().variables().forgetEdits();
    membership().poll(true);
  });
}

void Member::serve() {
  runtime::Executable &main = prepare(kMain).first();
  runtime::CpuExecutable &startup = prepareStartup();
  const plan::AsyncFunctions async = compileAsync();
  startup.refresh();
  if (!server_) server_.emplace(membership());
  server_->start(startup);
  server_->serve(main, async, engine_->profiler(/*trains=*/true));
}

void Member::collectProfile() {
  ScriptProfile *own = engine_->profile();
  std::vector<int> haveOne;
  membership().asMember([&] { haveOne = membership().poll(own != nullptr ? 1 : 0); });
  // Otherwise the first trainer writes its own recording when it exits.
  if (std::ranges::min(haveOne) == 1 && role_.worker_num() <= profile::kMostTrainers)
    own->write(session().collectProfiles());
}

void Member::stop() {
  // Values that were set after a save are no part of it.
  if (!saves_.empty() && session().variables().lastEdit() > editsAtSave_) keepSaves();
  profile::Profiler *profiler = engine_ ? engine_->profiler(/*trains=*/true) : nullptr;
  if (profiler != nullptr) profiler->stop();
  session().drain(main());
  collectProfile();
  // The last steps are those of other trainers, and the closing step.
  const bool hasChanged =
      membership().job().has_async() || session().pace().changes() != changesAtSave_;
  membership().asMember([&] {
    for (const Save &save : std::exchange(saves_, {})) {
      if (!hasChanged) break;
      if (membership().leads() && !std::filesystem::exists(save.place)) {
        fmt::print(
            stderr,
            "warning: {} has been moved since it was saved, but only now gets the final weights; "
            "move it after stop_worker()\n",
            save.place.string());
      }
      write(save);
    }
  });
  session().retire();
}

void Member::stopAndExit() {
  if (isActive()) stop();
  release();
  runtime::endProcess(runtime::kStoppedStatus,
                      "exiting, because the job has had SIGTERM and has saved a checkpoint");
}

void Member::release() {
  if (membership_ && membership_->isActive()) session().finish();
}

void Member::leave(int exitStatus) noexcept {
  try {
    const std::string reason = fmt::format("it exited with status {}", exitStatus);
    const bool stops = membership_ && membership_->hasSavedToStop();
    if (exitStatus == 0 || (stops && exitStatus == runtime::kStoppedStatus) ||
        (membership_ && membership_->isRetired())) {
      if (isActive()) stop();
      release();
    } else if (membership_) {
      membership_->abort(reason);
    } else {
      runtime::declineCluster(role_, reason);
    }
    if (hasFailed_ && (exitStatus == 0 || stops)) fail("the last checkpoint has not been saved");
    if (exitStatus == 0 && stops) {
      std::fflush(nullptr);
      std::_Exit(runtime::kStoppedStatus);
    }
  } catch (const std::exception &error) {
    std::fprintf(stderr, "fleet: error: %s\n", error.what());
    std::fflush(nullptr);
    std::_Exit(EXIT_FAILURE);
  }
}

}  // namespace fleet::frontend
