#include "frontends/job/inference_model.h"

#include "fleet/paddle.h"
#include "fleet/saving.h"
#include "frontends/job/engine.h"
#include "frontends/paddle/files/model_files.h"
#include "runtime/base/fail.h"
#include "runtime/data/files/safetensors_stream.h"
#include "runtime/saving/model_file.h"

namespace fleet {
namespace frontend {
namespace {

SmallVector<std::string> namesOf(const std::vector<Fetch> &list) {
  return llvm::map_to_vector(list, [](const Fetch &item) { return item.name; });
}

/// Erases the feeds that are neither listed nor needed, and adds to `listed` the feeds that are
/// needed but not listed.
void chooseFeeds(ModuleOp program, SmallVector<std::string> &listed) {
  llvm::StringSet<> inputs;
  program.walk([&](FeedOp feed) { inputs.insert(feed.getLabel()); });
  for (const std::string &name : listed) {
    if (!inputs.erase(name))
      fail("cannot save '{}' as a feed: it is not an input of the program, or is listed twice",
           name);
  }
  program.walk([&](FeedOp feed) {
    if (!inputs.contains(feed.getLabel())) return;
    if (feed.use_empty()) return feed.erase();
    listed.push_back(feed.getLabel().str());
  });
  program->setAttr(kFeedsAttr,
                   mlir::Builder(program).getStrArrayAttr(llvm::to_vector_of<StringRef>(listed)));
}

mlir::OwningOpRef<ModuleOp> forwardPassOf(const Graph &graph, const std::vector<Fetch> &fetches) {
  if (fetches.empty()) fail("an inference model needs something to fetch");
  mlir::OwningOpRef<ModuleOp> program = graph.source().clone();
  const SmallVector<std::string> results = namesOf(fetches);
  // A call without results only shows something.
  program->walk([](CallOp call) {
    if (call.getOutputs().empty()) call.erase();
  });
  mlir::PassManager pm(program->getContext());
  pm.addPass(passes::createPrune({.fetch = results, .test = true, .keepFeeds = true}));
  graph.check([&] { return pm.run(*program); });
  refuseHostCalls(*program, "be saved");
  mlir::Builder b(program->getContext());
  program.get()->setAttrs(
      {{kVersionAttr, b.getI64IntegerAttr(kTextVersion)},
       {kSeedAttr, b.getI64IntegerAttr(static_cast<int64_t>(graph.seed()))},
       {kFetchesAttr, b.getStrArrayAttr(llvm::to_vector_of<StringRef>(results))}});
  return program;
}

}  // namespace

mlir::OwningOpRef<ModuleOp> inferenceProgramOf(const Graph &graph, const std::vector<Fetch> &feeds,
                                               const std::vector<Fetch> &fetches) {
  mlir::OwningOpRef<ModuleOp> program = forwardPassOf(graph, fetches);
  SmallVector<std::string> inputs = namesOf(feeds);
  const size_t stated = inputs.size();
  chooseFeeds(*program, inputs);
  for (const std::string &name : llvm::drop_begin(inputs, stated))
    fmt::print(stderr, "warning: the fetches need '{}', which is added to the feeds\n", name);
  return program;
}

mlir::OwningOpRef<ModuleOp> inferenceProgramOf(const Graph &graph,
                                               const std::vector<Fetch> &fetches) {
  mlir::OwningOpRef<ModuleOp> program = forwardPassOf(graph, fetches);
  SmallVector<std::string> inputs;
  chooseFeeds(*program, inputs);
  return program;
}

std::vector<std::string> variablesOf(ModuleOp program) {
  std::vector<std::string> names;
  for (VarOp var : program.getOps<VarOp>()) names.push_back(var.getName().str());
  return names;
}

void loadInferenceWeights(ModuleOp program, const Program &startup,
                          const std::filesystem::path &weights, const std::filesystem::path &text,
                          const Executor &executor) {
  const SafetensorsReader saved(is_directory(weights) ? weights / runtime::kModelFile : weights);
  std::vector<std::string> names;
  for (VarOp var : program.getOps<VarOp>()) {
    const std::string name = var.getName().str();
    if (saved.entries().contains(name)) {
      names.push_back(name);
    } else if (var.getKind() != VarKind::State) {
      // Only state, such as a dropout's count of its steps, may be absent.
      fail("{} lacks '{}', which {} reads", saved.path().string(), name, text.string());
    }
  }
  Executor(executor).run(startup);  // The startup program makes the tables.
  Scope scope = Access::engine(executor)->scope();
  for (VarOp var : program.getOps<VarOp>()) {
    const ArrayRef<int64_t> shape = var.getType().getShape();
    if (!var.getTable())
      scope.var(var.getName().str(), dtypeOf(var.getType()), {shape.begin(), shape.end()});
  }
  runtime::loadModel(saved.path(), scope, names);
}

}  // namespace frontend

namespace {

InferenceModel loadPaddleModel(const std::filesystem::path &path, const Executor &executor) {
  const Program main;
  const Program startup;
  const ProgramGuard guard(main, startup);
  const unique_name::Guard names;
  const PaddleModel saved = import_paddle(path);
  Executor(executor).run(startup);
  InferenceModel model{.program = main.clone(/*for_test=*/true),
                       .fetch_targets = {saved.outputs.begin(), saved.outputs.end()}};
  for (const Variable &input : saved.inputs) model.feed_names.push_back(input.name());
  return model;
}

}  // namespace

InferenceModel load_inference_model(const std::filesystem::path &dirname,
                                    const Executor &executor) {
  const std::filesystem::path text = dirname / frontend::kInferenceProgram;
  if (!std::filesystem::exists(text) && paddle::findProgram(dirname))
    return loadPaddleModel(dirname, executor);
  const Program startup;
  InferenceModel model{.program = Program::load(text, startup)};
  ir::ModuleOp source = frontend::Access::state(model.program).graph->source();
  const auto listOf = [&](llvm::StringRef attribute) {
    const auto list = source->getAttrOfType<mlir::ArrayAttr>(attribute);
    if (!list) fail("{} is not an inference model: it has no {}", text.string(), attribute.str());
    return list.getAsValueRange<mlir::StringAttr>();
  };
  for (const llvm::StringRef name : listOf(ir::kFeedsAttr)) model.feed_names.push_back(name.str());
  for (const llvm::StringRef name : listOf(ir::kFetchesAttr))
    model.fetch_targets.emplace_back(name.str());

  frontend::loadInferenceWeights(source, startup, dirname / frontend::kInferenceWeights, text,
                                 executor);
  return model;
}

}  // namespace fleet
