#include "fleet/saving.h"

#include "fleet/io.h"
#include "frontends/job/inference_model.h"
#include "frontends/job/member.h"
#include "runtime/base/fail.h"
#include "runtime/base/files.h"
#include "runtime/saving/model_file.h"
#include "runtime/saving/state_file.h"

namespace fleet {
namespace {

namespace fs = std::filesystem;
using frontend::Access;
using frontend::Graph;
using frontend::jobGraph;
using frontend::Member;
using frontend::memberAs;
using runtime::WholeState;
using Contents = runtime::WholeModel::Contents;

const std::shared_ptr<Graph> &graphToSave(const std::optional<Program> &program) {
  return program ? frontend::mainGraphOf(*program) : jobGraph();
}

/// Makes a path absolute, since a save may be written again after the working directory has
/// changed.
fs::path anchored(const fs::path &folder) { return isUri(folder) ? folder : fs::absolute(folder); }

void savePersistables(const Scope &own, const fs::path &dirname,
                      const std::optional<Program> &program, int mode) {
  Member &member = memberAs(Role::Worker, "save_persistables");
  if (mode < kSaveAll || mode > kSaveBase)
    fail("the mode of a save is 0 (all), 1 (delta) or 2 (base), not {}", mode);
  std::vector<std::string> names = member.programs().modelVariables(0);
  llvm::StringSet<> wanted;
  for (const std::shared_ptr<Graph> &graph :
       program ? std::vector{graphToSave(program)} : member.programs().all())
    graph->source().walk([&](ir::VarOp var) { wanted.insert(var.getName()); });
  const bool isPart =
      std::erase_if(names, [&](const std::string &name) { return !wanted.contains(name); }) > 0;
  if (names.empty() && isPart) fail("the program to save has none of the job's variables");
  if (isPart && mode != kSaveAll)
    fail("a base or a delta is of the job's whole model, not of a part");
  if (mode != kSaveAll && jobGraph()->isDivided())
    fail("a base or a delta is for the tables of servers, not for a model that trainers divide");

  member.save(dirname, own, Contents::ModelAndState,
              [&member, folder = anchored(dirname), names, mode, file = std::string(),
               follows = std::string()](const Scope &scope, WholeState &state) mutable {
                if (mode == kSaveAll) {
                  runtime::saveModel(folder, scope, names);
                  return runtime::saveOptimizer(folder / runtime::kOptimizerFile, state);
                }
                if (file.empty()) {
                  file = runtime::nextExportIn(folder, mode == kSaveBase ? "base" : "delta");
                  follows = member.noteExport(file);
                }
                if (mode == kSaveDelta) return runtime::exportDelta(folder / file, state, follows);
                runtime::exportBase(state, [&] { runtime::saveModel(folder, scope, names, file); });
              });
}

/// Returns a function that writes the inference model with the values of a scope.
auto inferenceWriter(const fs::path &folder, const std::vector<Fetch> &feeds,
                     const std::vector<Fetch> &fetches, const Graph &graph) {
  const auto forward = frontend::inferenceProgramOf(graph, feeds, fetches);
  return [folder = anchored(folder), names = frontend::variablesOf(*forward),
          text = passes::printProgram(*forward)](const Scope &scope, auto &&.../*state*/) {
    runtime::saveModel(folder, scope, names, frontend::kInferenceWeights);
    writeFile(folder / frontend::kInferenceProgram, text);
  };
}

void saveForInference(const Scope &scope, const fs::path &folder, const std::vector<Fetch> &feeds,
                      const std::vector<Fetch> &fetches, const std::optional<Program> &program,
                      bool anyTrainer = false) {
  Member &member = memberAs(Role::Worker, "save_inference_model");
  member.save(folder, scope, Contents::Model,
              inferenceWriter(folder, feeds, fetches, *graphToSave(program)), anyTrainer);
}

}  // namespace

void io::save_persistables(const Executor &executor, const fs::path &dirname,
                           const Program &main_program) {
  Graph &graph = *frontend::mainGraphOf(main_program);
  const Scope &scope = Access::engine(executor)->scope();
  if (graph.member || frontend::isOfJob(graph, scope))
    return fleet::save_persistables(executor, dirname, main_program);
  const plan::Holdings holdings = passes::describeHoldings(graph.runnable());
  std::vector<std::string> names;
  for (const plan::Holding &holding : holdings) {
    if (holding.kind() != plan::Holding::STATE) names.push_back(holding.name());
  }
  runtime::saveModel(dirname, scope, names);
  runtime::VariableStore store;
  WholeState state(holdings, {}, scope, store, nullptr);
  runtime::saveOptimizer(dirname / runtime::kOptimizerFile, state);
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
  const Graph &graph = *frontend::mainGraphOf(main_program);
  if (graph.member || frontend::isOfJob(graph, scope))
    return saveForInference(scope, dirname, feeded_var_names, target_vars, main_program,
                            /*anyTrainer=*/!graph.member);
  inferenceWriter(dirname, feeded_var_names, target_vars, graph)(scope);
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

}  // namespace fleet
