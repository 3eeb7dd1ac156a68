#include "fleet/saving.h"

#include "fleet/io.h"
#include "frontends/inference_model.h"
#include "frontends/member.h"
#include "runtime/executor/model_file.h"
#include "runtime/executor/state_file.h"
#include "runtime/fail.h"
#include "runtime/files.h"

namespace fleet {
namespace {

namespace fs = std::filesystem;
using frontend::Access;
using frontend::Graph;
using frontend::jobGraph;
using frontend::Member;
using frontend::memberAs;

const Graph &graphOf(const std::optional<Program> &program) {
  if (!program) return *jobGraph();
  if (!Access::state(*program).graph) fail("only a main program can be saved");
  return *Access::state(*program).graph;
}

using Contents = runtime::WholeModel::Contents;

/// The job's variables, as a trainer that saves or loads them sees them.
class JobState {
 public:
  /// With a mesh, all trainers make theirs at once.
  JobState(Member &member, const Scope &own, Contents contents, bool keep)
      : member_(member), own_(own) {
    if (jobGraph()->isDivided()) joined_.emplace(member.joinModel(own, contents, keep));
  }

  [[nodiscard]] const Scope &scope() const { return joined_ ? joined_->scope() : own_; }

  [[nodiscard]] runtime::WholeState whole() const {
    return member_.session().wholeState(
        joined_ ? joined_->holdings() : passes::describeHoldings(jobGraph()->runnable()), scope(),
        member_.session().leads());
  }

  void commit() {
    if (joined_) joined_->giveBack();
  }

 private:
  Member &member_;
  Scope own_;
  std::optional<runtime::WholeModel> joined_;
};

void savePersistables(const Scope &own, const fs::path &folder,
                      const std::optional<Program> &program, int mode) {
  Member &member = memberAs(Role::Worker, "save_persistables");
  if (mode < kSaveAll || mode > kSaveBase)
    fail("the mode of a save is 0 (all), 1 (delta) or 2 (base), not {}", mode);
  std::vector<std::string> names = jobGraph()->modelVariables(0);
  llvm::StringSet<> wanted;
  graphOf(program).source().walk([&](ir::VarOp var) { wanted.insert(var.getName()); });
  const bool isPart =
      std::erase_if(names, [&](const std::string &name) { return !wanted.contains(name); }) > 0;
  if (names.empty() && isPart) fail("the program to save has none of the job's variables");
  if (isPart && mode != kSaveAll)
    fail("a base or a delta is of the job's whole model, not of a part");
  if (mode != kSaveAll && jobGraph()->isDivided())
    fail("a base or a delta is for the tables of servers, not for a model that trainers divide");
  const JobState job(member, own, Contents::ModelAndState, member.session().leads());
  if (!member.session().leads()) return;

  member.session().settle();
  const Scope &scope = job.scope();
  runtime::WholeState state = job.whole();
  if (mode == kSaveDelta) return runtime::exportDelta(folder, state);
  if (mode == kSaveBase)
    return runtime::exportBase(folder, state, [&](std::string_view file) {
      runtime::saveModel(folder, scope, names, file);
    });
  runtime::saveModel(folder, scope, names);
  runtime::saveOptimizer(folder / runtime::kOptimizerFile, state);
}

void writeInferenceModel(const Scope &scope, const fs::path &folder,
                         const std::vector<Fetch> &feeds, const std::vector<Fetch> &fetches,
                         const Graph &graph) {
  const auto forward = frontend::inferenceProgramOf(graph, feeds, fetches);
  runtime::saveModel(folder, scope, frontend::variablesOf(*forward), frontend::kInferenceWeights);
  writeFile(folder / frontend::kInferenceProgram, passes::printProgram(*forward));
}

void saveForInference(const Scope &scope, const fs::path &folder, const std::vector<Fetch> &feeds,
                      const std::vector<Fetch> &fetches, const std::optional<Program> &program) {
  Member &member = memberAs(Role::Worker, "save_inference_model");
  const JobState job(member, scope, Contents::Model, member.session().leads());
  if (!member.session().leads()) return;
  member.session().settle();
  writeInferenceModel(job.scope(), folder, feeds, fetches, graphOf(program));
}

std::vector<std::string> allVariablesOf(const Program &program) {
  std::vector<std::string> names;
  Access::state(program).graph->runnable().walk(
      [&](ir::VarOp var) { names.push_back(var.getName().str()); });
  return names;
}

}  // namespace

void io::save_persistables(const Executor &executor, const fs::path &dirname,
                           const Program &main_program) {
  if (graphOf(main_program).member)
    return fleet::save_persistables(executor, dirname, main_program);
  runtime::saveModel(dirname, Access::engine(executor)->scope(), allVariablesOf(main_program));
}

void io::load_persistables(const Executor &executor, const fs::path &dirname,
                           const Program &main_program) {
  if (graphOf(main_program).member) return load_model(dirname, 0);
  runtime::loadModel(dirname, Access::engine(executor)->scope(), allVariablesOf(main_program));
}

void save_persistables(const Executor &executor, const fs::path &dirname,
                       const std::optional<Program> &main_program, int mode) {
  savePersistables(Access::engine(executor)->scope(), dirname, main_program, mode);
}

void save_inference_model(const Executor &executor, const fs::path &dirname,
                          const std::vector<Fetch> &feeded_var_names,
                          const std::vector<Fetch> &target_vars,
                          const std::optional<Program> &main_program) {
  saveForInference(Access::engine(executor)->scope(), dirname, feeded_var_names, target_vars,
                   main_program);
}

void io::save_inference_model(const fs::path &dirname, const std::vector<Fetch> &feeded_var_names,
                              const std::vector<Fetch> &target_vars, const Executor &executor,
                              const Program &main_program) {
  const Scope &scope = Access::engine(executor)->scope();
  const Graph &graph = graphOf(main_program);
  if (graph.member)
    return saveForInference(scope, dirname, feeded_var_names, target_vars, main_program);
  writeInferenceModel(scope, dirname, feeded_var_names, target_vars, graph);
}

void save(const fs::path &dirname, const std::vector<Fetch> &feed, const std::vector<Fetch> &fetch,
          int mode) {
  memberAs(Role::Worker, "save");
  const Scope scope = frontend::scopesOf(*jobGraph())[0];
  if (feed.empty() && fetch.empty()) return savePersistables(scope, dirname, {}, mode);
  if (mode != kSaveAll)
    fail("an inference model is saved whole, so mode {} has no effect on it", mode);
  saveForInference(scope, dirname, feed, fetch, {});
}

void load_model(const fs::path &path, int mode) {
  Member &member = memberAs(Role::Worker, "load_model");
  if (mode != 0 && mode != 1) fail("the mode of a load is 0 (all) or 1 (weights), not {}", mode);
  const bool isFolder = fs::is_directory(path);
  const fs::path weights =
      !isFolder ? path : path / (mode == 0 ? runtime::kModelFile : frontend::kInferenceWeights);
  if (mode == 0 && !fs::exists(path / runtime::kOptimizerFile)) {
    fail("{} has no {}; to load only weights, give their file and mode 1", path.string(),
         runtime::kOptimizerFile);
  }
  runtime::Session &session = member.session();
  std::vector<Scope> scopes = frontend::scopesOf(*jobGraph());
  JobState job(member, scopes[0], mode == 0 ? Contents::ModelAndState : Contents::Model,
               /*keep=*/true);
  member.meet([&](runtime::Group & /*trainers*/) {
    runtime::WholeState state = job.whole();
    std::vector<std::string> loaded = runtime::loadWhole(weights, state, /*isState=*/false);
    if (mode == 0)
      llvm::append_range(
          loaded, runtime::loadWhole(path / runtime::kOptimizerFile, state, /*isState=*/true));
    job.commit();
    for (const std::string &name : loaded) runtime::copyToOthers(scopes, name);
    session.poll(true);
    session.takeServersValues(scopes);
    session.poll(true);
  });
}

void load_persistables(const Executor &executor, const fs::path &model) {
  Member &member = memberAs(Role::Worker, "load_persistables");
  std::vector<std::string> names = jobGraph()->modelVariables(member.role().worker_index());
  for (const plan::Block &block : member.session().job().blocks())
    std::erase(names, block.variable());
  if (names.empty()) fail("the servers hold all of this model; give it to init_server()");
  member.changeModel(Access::engine(executor)->scope(),
                     [&](const Scope &scope) { runtime::loadModel(model, scope, names); });
}

void init_from(const fs::path &model, const Executor &executor) {
  Member &member = *frontend::jobMember();
  const RoleMaker &role = member.role();
  if (role.is_server())
    return runtime::loadBlocks(model, global_scope(), member.session().job(), role.server_index(),
                               /*pretrained=*/true);
  member.changeModel(Access::engine(executor)->scope(), [&](const Scope &scope) {
    const std::string summary =
        runtime::loadPretrained(model, scope, jobGraph()->modelVariables(role.worker_index()));
    if (role.is_first_worker()) fmt::print("{}\n", summary);
  });
}

}  // namespace fleet
