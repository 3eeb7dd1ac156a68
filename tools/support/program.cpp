#include "tools/support/program.h"

#include "fleet/model_folder.h"
#include "fleet/models.h"
#include "llvm/ADT/StringExtras.h"
#include "runtime/base/fail.h"
#include "tools/support/settings.h"

namespace fleet::training {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

models::Model modelOf(const ProgramFlags &flags, const RunOptions &run) {
  const auto given = [](const std::string &text) {
    return text.empty() ? std::nullopt : std::optional(text);
  };
  std::string config = flags.modelConfig;
  if (config.empty() && flags.program.empty() && find_config(run.init_from)) config = run.init_from;
  return models::by_name().at(flags.model)({.size = flags.modelSize,
                                            .data_set = given(flags.dataSet),
                                            .task = given(flags.task),
                                            .class_num = flags.classNum,
                                            .image_size = flags.imageSize,
                                            .vocab_size = flags.vocabSize,
                                            .seq_len = run.seq_len,
                                            .beam_size = flags.beamSize,
                                            .dropout = flags.dropout,
                                            .config = config,
                                            .is_distributed = flags.isDistributed,
                                            .text_format = given(flags.textFormat),
                                            .tree_path = run.tree_path});
}

std::shared_ptr<Graph> buildModel(const ProgramFlags &flags, const RunOptions &run) {
  const ProgramGuard guard({}, {});
  const models::Model model = modelOf(flags, run);
  const std::shared_ptr<Graph> &graph = Access::graph(model.loss);
  requestMinimize(model.optimizer, model.loss, Where::current());
  graph->findMinimize()->setLoc(graph->findName(model.loss.name()).getLoc());
  models::describe(model);
  return graph;
}

void overrideSettings(const Graph &graph, const OptimizerFlags &flags) {
  MinimizeOp minimize = graph.findMinimize();
  mlir::NamedAttrList settings = minimize ? minimize.getSettings() : mlir::NamedAttrList();
  const auto entry = [&](StringRef rule, StringRef key) {
    const auto entries = llvm::dyn_cast_if_present<mlir::DictionaryAttr>(settings.get(rule));
    return entries ? entries.get(key) : Attribute();
  };
  const auto kind = llvm::dyn_cast_if_present<mlir::StringAttr>(entry("optimizer", "kind"));
  const auto rate = llvm::dyn_cast_if_present<mlir::FloatAttr>(entry("schedule", "rate"));
  const bool isConstant =
      entry("schedule", "kind") == mlir::StringAttr::get(graph.source().getContext(), "constant");
  const auto rules =
      overridesOf(flags, kind ? kind.str() : "",
                  rate && isConstant ? std::optional(rate.getValueAsDouble()) : std::nullopt);
  if (rules.empty()) return;
  if (!minimize) {
    fail(
        "the program's update is already built, so flags cannot change its {}; give them when you "
        "emit it",
        rules.begin()->first);
  }
  for (const auto &[key, rule] : rules) {
    mlir::NamedAttrList entries;
    // --momentum alone leaves the other settings of the program's optimizer.
    if (key == "optimizer" && flags.optimizer.empty()) {
      entries = cast<mlir::DictionaryAttr>(settings.get(key));
    }
    for (const mlir::NamedAttribute given : toAttribute(minimize.getContext(), rule)) {
      entries.set(given.getName(), given.getValue());
    }
    settings.set(key, entries.getDictionary(minimize.getContext()));
  }
  minimize.setSettingsAttr(settings.getDictionary(minimize.getContext()));
}

void clipErrors(const Graph &graph, double limit) {
  if (stageOf(graph.source()) != Stage::Forward) {
    fail("the program's backward pass is already built, so flags cannot clip its errors");
  }
  if (!std::isgreater(limit, 0)) fail("--error_clip must be positive, not {}", limit);
  graph.source().walk([&](NameOp name) {
    if (isPerSample(name.getValue().getType())) name.setClipError(ArrayRef<double>{-limit, limit});
  });
}

/// Whether `program` is a dump from lowering, which works on one function at a time, and empties
/// the others.
bool isDumpOfLowering(ModuleOp program) {
  int filled = 0;
  program.walk([&](FuncOp function) { filled += function.getBody()->empty() ? 0 : 1; });
  bool hasVars = false;
  for (RoleOp role : program.getOps<RoleOp>()) hasVars |= !role.getOps<VarOp>().empty();
  const bool makesTables =
      program.walk([](MakeTableOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted();
  return (hasVars && filled == 1) || makesTables;
}

}  // namespace

std::shared_ptr<Graph> loadGraph(const ProgramFlags &flags, const RunOptions &run) {
  if (flags.model.empty() && flags.program.empty()) fail("give --model or --program; see --help");
  if (flags.isDistributed && !flags.program.empty())
    fail("--is_distributed has no effect with --program");
  std::shared_ptr<Graph> graph = flags.model.empty() ? nullptr : buildModel(flags, run);
  if (!flags.program.empty()) {
    const std::shared_ptr<Graph> model =
        std::exchange(graph, std::make_shared<Graph>(flags.program));
    if (isDumpOfLowering(graph->source())) {
      fail("{} holds only one function, as the dumps of lowering do; train an earlier stage",
           flags.program);
    }
    if (model) graph->setText(kReaderAttr, model->text(kReaderAttr));
  }
  if (!flags.textFormat.empty()) graph->setText(kReaderAttr, flags.textFormat);
  for (const StringRef prefix : llvm::split(flags.freeze, ',')) {
    if (!prefix.trim().empty() && graph->freeze(prefix.trim()) == 0)
      fail("--freeze names '{}', but no parameter that is still trained begins with that",
           prefix.trim().str());
  }
  const auto isTrained = [](VarOp var) { return var.getKind() == VarKind::Parameter; };
  if (!flags.freeze.empty() && llvm::none_of(graph->source().getOps<VarOp>(), isTrained))
    fail("--freeze leaves no parameter to train");
  if (flags.seed) graph->setSeed(*flags.seed);
  overrideSettings(*graph, flags.optimizer);
  if (!flags.errorClipMethod.empty()) clipErrors(*graph, flags.errorClip.value_or(1));
  return graph;
}

}  // namespace fleet::training
