// The calls of fleet/saving.h and fleet/io.h that give a job's variables saved values.

#include <mutex>

#include "fleet/fleet.h"
#include "fleet/io.h"
#include "frontends/job/inference_model.h"
#include "frontends/job/member.h"
#include "runtime/base/fail.h"
#include "runtime/job/server_load.h"
#include "runtime/saving/model_file.h"

namespace fleet {
namespace {

namespace fs = std::filesystem;
using frontend::Access;
using frontend::jobGraph;
using frontend::Member;
using frontend::memberAs;
using runtime::SavedFiles;

/// The listeners of after_init_from().
class InitListeners {
 public:
  static InitListeners &get() {
    static InitListeners all;
    return all;
  }

  void add(const std::shared_ptr<frontend::Graph> &graph, InitListener listener) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(listeners_, [](const auto &entry) { return entry.first.expired(); });
    listeners_.emplace_back(graph, std::move(listener));
  }

  std::vector<InitListener> of(const std::shared_ptr<frontend::Graph> &graph) {
    const std::scoped_lock lock(mutex_);
    std::vector<InitListener> found;
    for (const auto &[own, listener] : listeners_) {
      if (own.lock() == graph) found.push_back(listener);
    }
    return found;
  }

 private:
  std::mutex mutex_;
  std::vector<std::pair<std::weak_ptr<frontend::Graph>, InitListener>> listeners_;
};

}  // namespace

void io::load_persistables(const Executor &executor, const fs::path &dirname,
                           const Program &main_program) {
  frontend::Graph &graph = *frontend::mainGraphOf(main_program);
  const Scope &scope = Access::engine(executor)->scope();
  if (graph.member && graph.member->programs().size() == 1)
    return fleet::load_persistables(executor, dirname);
  if (frontend::isOfJob(graph, scope)) {
    return memberAs(Role::Worker, "load_persistables")
        .load(scope, SavedFiles::at(dirname), frontend::variablesOf(graph.source()));
  }
  runtime::VariableStore store;
  runtime::WholeState state(passes::describeHoldings(graph.runnable()), {}, scope, store, nullptr);
  runtime::loadSaved(SavedFiles::at(dirname), state);
}

void load_model(const fs::path &path, int mode) {
  Member &member = memberAs(Role::Worker, "load_model");
  if (mode != 0 && mode != 1) fail("the mode of a load is 0 (all) or 1 (weights), not {}", mode);
  const SavedFiles files =
      mode == 0 ? SavedFiles::at(path)
                : SavedFiles{fs::is_directory(path) ? path / frontend::kInferenceWeights : path};
  if (mode == 0 && !files.hasStateOf(member.holdings())) {
    fail("{} has no {}; to load only weights, give their file and mode 1", path.string(),
         runtime::kOptimizerFile);
  }
  member.load(frontend::scopesOf(*jobGraph())[0], files);
}

void load_persistables(const Executor &executor, const fs::path &model) {
  memberAs(Role::Worker, "load_persistables")
      .load(Access::engine(executor)->scope(), SavedFiles::at(model));
}

void init_server(const fs::path &model) {
  init_server();
  runtime::requireInOrder(SavedFiles::at(model).weights, {});
  runtime::loadOnServer(SavedFiles::at(model), frontend::jobMember()->holdings(), server_index(),
                        global_scope());
}

void init_from(const fs::path &model, const Executor &executor,
               const std::vector<std::string> &fresh) {
  Member &member = *frontend::jobMember();
  const RoleMaker &role = member.role();
  const runtime::PretrainedOptions options{get_architecture(main_program()), fresh};
  if (role.is_server()) {
    return runtime::loadPretrainedBlocks(model, global_scope(), member.membership().job(),
                                         role.server_index(), options);
  }
  runtime::PretrainedLoad loaded{};
  member.changeModel(Access::engine(executor)->scope(), [&](const Scope &scope) {
    loaded = runtime::loadPretrained(
        model, scope, member.programs().modelVariables(role.worker_index()), options);
  });
  if (role.is_first_worker()) fmt::print("{}\n", loaded.summary);
  for (const InitListener &listener : InitListeners::get().of(jobGraph()))
    listener(model, loaded.keepsEmbeddings);
}

void set_architecture(const Program &main_program, const Architecture &architecture) {
  frontend::mainGraphOf(main_program)->setText(ir::kArchitectureAttr, architecture.to_json());
}

Architecture get_architecture(const Program &main_program) {
  return Architecture::from_json(frontend::mainGraphOf(main_program)->text(ir::kArchitectureAttr));
}

void after_init_from(const Program &main_program, InitListener listener) {
  InitListeners::get().add(frontend::mainGraphOf(main_program), std::move(listener));
}

}  // namespace fleet
