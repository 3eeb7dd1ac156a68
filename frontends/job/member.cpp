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
plan::Holdings commonOf(plan::Holdings holdings, const JobPrograms &programs) {
  llvm::StringSet<> ofUpdate;
  for (const std::shared_ptr<Graph> &graph : programs.all()) {
    graph->runnable().walk([&](ir::WriteOp write) {
      if (ir::Tags::of(write).isUpdate()) ofUpdate.insert(write.getVar());
    });
  }
  std::erase_if(holdings, [&](const plan::Holding &holding) {
    return holding.kind() == plan::Holding::STATE && !ofUpdate.contains(holding.local());
  });
  return holdings;
}

}  // namespace

runtime::JobMembership &Member::membership() {
  if (!membership_) {
    if (!refusal_.empty()) fail("{}", refusal_);
    fingerprints_.clear();
    for (const std::shared_ptr<Graph> &graph : programs_.all())
      fingerprints_.push_back(passes::describeJob(graph->runnable()).fingerprint());
    checked_.resize(fingerprints_.size());
    membership_.emplace(role_, programs_.describe(), jobOptions());
  }
  return *membership_;
}

runtime::TrainerSession &Member::session() {
  if (!session_) session_.emplace(membership()).status().namePrograms(programs_.places());
  return *session_;
}

const plan::Holdings &Member::holdings() {
  if (!holdings_) holdings_ = programs_.holdings();
  return *holdings_;
}

runtime::Replicas &Member::prepare(int program, StringRef function, int devices) {
  if (!engine_) {
    fail("{} first", role_.is_server() ? "call init_server()" : "run the startup program");
  }
  return engine_->prepare(programs_.at(program), {.function = function.str()}, devices);
}

runtime::CpuExecutable &Member::prepareStartup(int program) {
  return static_cast<runtime::CpuExecutable &>(prepare(program, kStartup).first());
}

plan::AsyncFunctions Member::compileAsync() const {
  Graph &graph = *programs_.at(0);
  return compileAsyncFunctions(
      graph, graph.roleOf(role_.is_server() ? kServers : kTrainers, role_.worker_index()));
}

int Member::requireSameProgram(Graph &graph) {
  std::ignore = programs_.at(0);
  membership();
  const std::pair<const Graph *, std::int64_t> revision(&graph, graph.revision());
  if (const auto known = llvm::find(checked_, revision); known != checked_.end())
    return static_cast<int>(known - checked_.begin());
  const auto same = llvm::find(fingerprints_, passes::describeJob(graph.runnable()).fingerprint());
  if (same == fingerprints_.end()) {
    fail(
        "the program has changed since its job started; add layers before running the startup "
        "program, or to a clone for testing");
  }
  const auto program = static_cast<int>(same - fingerprints_.begin());
  checked_[program] = revision;
  return program;
}

void Member::start(const std::shared_ptr<Engine> &engine) {
  if (!refusal_.empty()) fail("{}", refusal_);
  engine_ = engine;
  for (int program = 0; program < programs_.size(); ++program) {
    runtime::CpuExecutable &startup = prepareStartup(program);
    startup.check({});
    startup.load({}, {.rank = role_.worker_index()}, 0);
    if (role_.is_server()) {
      startup.runAlone();
    } else if (program == 0) {
      session().setProfiler(engine->profiler(/*trains=*/true));
      session().start(startup, compileAsync());
    } else {
      session().startAnother(startup);
    }
  }
  if (role_.is_server()) {
    if (role_.server_index() == 0) runtime::offerLoadedVariables(holdings(), engine->scope());
    return;
  }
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
  // Each startup has given its first values also to the parameters that it leaves to another.
  if (programs_.size() > 1) session().pullParameters(engine_->scope());
  session().variables().watchEdits(commonOf(holdings(), programs_), engine_->scope());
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
  const int program = requireSameProgram(graph);
  session().status().setProgram(program);
  keepSaves();
  const std::int64_t samples = session().step(main, feeds);
  if (!std::exchange(hasStepped_, true)) leaveJobAtExit();
  return samples;
}

runtime::MainFunction Member::main() {
  return [this]() -> runtime::Replicas & {
    return prepare(session().status().program(), kMain, devices_);
  };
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
  if (isDivided()) {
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
  if (!membership().leads() && (!save.anyTrainer || isDivided())) return;
  // No file is replaced unless the servers are there for all.
  if (membership().isRetired() && membership().isActive() && role_.server_num() > 0)
    membership().cluster().check();
  std::optional<runtime::WholeModel> whole;
  if (isDivided()) whole.emplace(joinModel(save.own, save.contents));
  const Scope scope = whole ? whole->scope() : session().withServerValues(save.own);
  runtime::WholeState state = session().variables().wholeState(
      whole ? whole->holdings() : holdings(), scope, membership().leads());
  save.write(scope, state);
}

void Member::save(const std::filesystem::path &place, const Scope &own,
                  runtime::WholeModel::Contents contents, Writer write, bool anyTrainer) {
  Save save{std::filesystem::absolute(place), own, contents, std::move(write), anyTrainer};
  if (isDivided() && !membership().leads()) session().offerJoin();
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
  const bool isInJob = isActive() || isDivided();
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
  if (isDivided())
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
  runtime::Executable &main = prepare(0, kMain).first();
  runtime::CpuExecutable &startup = prepareStartup(0);
  const plan::AsyncFunctions async = compileAsync();
  startup.refresh();
  if (!server_) server_.emplace(membership());
  server_->start(startup);
  for (int program = 1; program < programs_.size(); ++program) {
    prepareStartup(program).refresh();
    server_->startAnother(prepareStartup(program), prepare(program, kMain).first());
  }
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
