#include "tools/fleet-train/program.h"

#include "fleet/saving.h"
#include "fleet/tdm.h"
#include "llvm/ADT/StringExtras.h"
#include "runtime/base/fail.h"
#include "tools/fleet-train/settings.h"

namespace fleet::training {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

void setText(const Graph &graph, StringRef attribute, StringRef text) {
  graph.source()->setAttr(attribute, mlir::StringAttr::get(graph.source().getContext(), text));
}

models::Model modelOf(const ProgramFlags &flags, const RunFlags &runFlags) {
  const auto given = [](const std::string &text) {
    return text.empty() ? std::nullopt : std::optional(text);
  };
  if (models::by_name().contains(flags.model)) {
    std::string config = flags.modelConfig;
    if (config.empty() && flags.program.empty() && find_config(runFlags.initFrom))
      config = runFlags.initFrom;
    return models::by_name().at(flags.model)(
        {flags.modelSize, given(flags.dataSet), given(flags.task), flags.classNum, flags.imageSize,
         flags.vocabSize, runFlags.seqLen, flags.beamSize, flags.dropout, config});
  }
  if (flags.model == "mnist") return models::mnist();
  if (flags.model == "word2vec") return models::word2vec();
  if (flags.model == "ctr") {
    return models::ctr(
        {.is_distributed = flags.isDistributed,
         .input_per_slot = !flags.textFormat.empty() && flags.textFormat != "criteo"});
  }
  if (runFlags.treePath.empty()) fail("--model tdm needs --tree_path");
  return models::tdm(load_tree(runFlags.treePath), {.is_distributed = flags.isDistributed});
}

void setMeasures(const Graph &graph, const std::vector<models::Measure> &measures) {
  mlir::Builder b(graph.source().getContext());
  SmallVector<Attribute> entries;
  for (const models::Measure &measure : measures) {
    const auto names = llvm::map_to_vector(
        measure.from, [](const Variable &from) { return StringRef(from.name()); });
    entries.push_back(b.getDictionaryAttr({{"name", b.getStringAttr(measure.name)},
                                           {"kind", b.getStringAttr(measure.kind)},
                                           {"from", b.getStrArrayAttr(names)}}));
  }
  if (!entries.empty()) graph.source()->setAttr(kMeasuresAttr, b.getArrayAttr(entries));
}

void setReading(const Graph &graph, const models::Model &model) {
  mlir::Builder b(graph.source().getContext());
  mlir::NamedAttrList settings;
  for (const auto &[name, value] :
       {std::pair("seq_len", model.seq_len), std::pair("vocab_size", model.vocab_size),
        std::pair("max_length", model.max_length.value_or(0)),
        std::pair("batch_tokens", model.batch_tokens)}) {
    if (value > 0) settings.set(name, b.getI64IntegerAttr(value));
  }
  if (!settings.empty()) graph.source()->setAttr(kReadingAttr, b.getDictionaryAttr(settings));
}

std::shared_ptr<Graph> buildModel(const ProgramFlags &flags, const RunFlags &runFlags) {
  const ProgramGuard guard({}, {});
  const models::Model model = modelOf(flags, runFlags);
  const std::shared_ptr<Graph> &graph = Access::graph(model.loss);
  requestMinimize(model.optimizer, model.loss, Where::current());
  graph->findMinimize()->setLoc(graph->findName(model.loss.name()).getLoc());
  if (model.accuracy) setText(*graph, kAccuracyAttr, model.accuracy->name());
  if (model.prediction) setText(*graph, kAucAttr, model.prediction->name());
  if (model.output) setText(*graph, kOutputAttr, model.output->name());
  setMeasures(*graph, model.measures);
  setText(*graph, kReaderAttr, model.reader);
  setReading(*graph, model);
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

/// Lowering works on one function at a time, and empties the others.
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

std::string textOf(const Graph &graph, StringRef attribute) {
  const auto text = graph.source()->getAttrOfType<mlir::StringAttr>(attribute);
  return text ? text.str() : "";
}

std::int64_t readingOf(const Graph &graph, StringRef setting) {
  const auto settings = graph.source()->getAttrOfType<mlir::DictionaryAttr>(kReadingAttr);
  const auto value = settings ? settings.getAs<mlir::IntegerAttr>(setting) : nullptr;
  return value ? value.getInt() : 0;
}

Architecture architectureOf(const std::shared_ptr<Graph> &graph) {
  const Program program;
  Access::state(program).graph = graph;
  return get_architecture(program);
}

plan::Run generatedRun(const Graph &graph, const RunFlags &flags) {
  plan::Run run;
  run.set_reader(textOf(graph, kReaderAttr));
  run.set_seq_len(flags.seqLen.value_or(readingOf(graph, "seq_len")));
  run.set_vocab_size(readingOf(graph, "vocab_size"));
  run.set_seed(graph.seed());
  run.set_tree_path(flags.treePath);
  run.set_use_fake_data(true);
  return run;
}

std::shared_ptr<Graph> loadGraph(const ProgramFlags &flags, const RunFlags &runFlags) {
  if (flags.model.empty() && flags.program.empty()) fail("give --model or --program; see --help");
  if (flags.isDistributed &&
      (!flags.program.empty() || (flags.model != "ctr" && flags.model != "tdm")))
    fail("--is_distributed is for --model ctr and tdm, without --program");
  std::shared_ptr<Graph> graph = flags.model.empty() ? nullptr : buildModel(flags, runFlags);
  if (!flags.program.empty()) {
    const std::shared_ptr<Graph> model =
        std::exchange(graph, std::make_shared<Graph>(flags.program));
    if (isDumpOfLowering(graph->source())) {
      fail("{} holds only one function, as the dumps of lowering do; train an earlier stage",
           flags.program);
    }
    if (model) setText(*graph, kReaderAttr, textOf(*model, kReaderAttr));
  }
  if (!flags.textFormat.empty()) setText(*graph, kReaderAttr, flags.textFormat);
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

std::string nameLoss(Graph &graph) {
  MinimizeOp minimize = graph.findMinimize();
  std::string name = textOf(graph, kLossAttr);
  if (!name.empty()) return name;
  if (!minimize)
    fail("the program has no 'fleet.minimize', nor a fleet.loss attribute to name its loss");
  name = graph.uniqueName("loss");
  Builder(minimize).make<NameOp>(name, minimize.getLoss(), false, nullptr);
  setText(graph, kLossAttr, name);
  return name;
}

std::string nameLastFeed(Graph &graph) {
  FeedOp last;
  graph.source().walk([&](FeedOp feed) { last = feed; });
  if (!last) fail("the program has no input to feed");
  if (NameOp name = findName(last)) return name.getLabel().str();
  std::string name = graph.uniqueName("label");
  Builder b(last);
  b.setInsertionPointAfter(last);
  b.make<NameOp>(name, last, false, nullptr);
  return name;
}

}  // namespace fleet::training
