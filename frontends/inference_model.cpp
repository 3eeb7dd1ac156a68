#include "frontends/inference_model.h"

#include "fleet/saving.h"
#include "frontends/engine.h"
#include "runtime/data/safetensors_stream.h"
#include "runtime/executor/model_file.h"
#include "runtime/fail.h"

namespace fleet {
namespace frontend {
namespace {

SmallVector<std::string> namesOf(const std::vector<Fetch> &list) {
  return llvm::map_to_vector(list, [](const Fetch &item) { return item.name; });
}

/// Erases the feeds that are neither listed nor needed, and lists those that are only needed.
void settleFeeds(ModuleOp program, SmallVector<std::string> &listed) {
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
    fmt::print(stderr, "warning: the fetches need '{}', which is added to the feeds\n",
               listed.back());
  });
}

}  // namespace

mlir::OwningOpRef<ModuleOp> inferenceProgramOf(const Graph &graph, const std::vector<Fetch> &feeds,
                                               const std::vector<Fetch> &fetches) {
  if (fetches.empty()) fail("an inference model needs something to fetch");
  mlir::OwningOpRef<ModuleOp> program = graph.source().clone();
  const SmallVector<std::string> results = namesOf(fetches);
  mlir::PassManager pm(program->getContext());
  pm.addPass(passes::createPrune({.fetch = results, .test = true, .keepFeeds = true}));
  graph.check([&] { return pm.run(*program); });
  SmallVector<std::string> inputs = namesOf(feeds);
  settleFeeds(*program, inputs);

  mlir::Builder b(program->getContext());
  program.get()->setAttrs(
      {{kVersionAttr, b.getI64IntegerAttr(kTextVersion)},
       {kSeedAttr, b.getI64IntegerAttr(static_cast<int64_t>(graph.seed()))},
       {kFeedsAttr, b.getStrArrayAttr(llvm::to_vector_of<StringRef>(inputs))},
       {kFetchesAttr, b.getStrArrayAttr(llvm::to_vector_of<StringRef>(results))}});
  return program;
}

std::vector<std::string> variablesOf(ModuleOp program) {
  std::vector<std::string> names;
  for (VarOp var : program.getOps<VarOp>()) names.push_back(var.getName().str());
  return names;
}

}  // namespace frontend

InferenceModel load_inference_model(const std::filesystem::path &dirname,
                                    const Executor &executor) {
  const Program startup;
  const std::filesystem::path text = dirname / frontend::kInferenceProgram;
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

  const SafetensorsReader weights(dirname / frontend::kInferenceWeights);
  const std::vector<std::string> names = frontend::variablesOf(source);
  for (const std::string &name : names) {
    if (!weights.entries().contains(name))
      fail("{} lacks '{}', which {} reads", weights.path().string(), name, text.string());
  }
  Executor(executor).run(startup);  // It makes the tables.
  Scope scope = frontend::Access::engine(executor)->scope();
  for (ir::VarOp var : source.getOps<ir::VarOp>()) {
    const llvm::ArrayRef<int64_t> shape = var.getType().getShape();
    if (!var.getTable())
      scope.var(var.getName().str(), frontend::dtypeOf(var.getType()),
                {shape.begin(), shape.end()});
  }
  runtime::loadModel(weights.path(), scope, names);
  return model;
}

}  // namespace fleet
