#include "tools/fleet-train/compile.h"

#include "fleet/models.h"
#include "frontends/graph.h"
#include "runtime/cpu/threads.h"
#include "runtime/cuda/gpus.h"
#include "runtime/executor/devices.h"
#include "runtime/fail.h"
#include "tools/fleet-train/settings.h"

namespace fleet::training {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

constexpr std::int64_t kDefaultBatchSize = 32;
constexpr std::int64_t kDefaultPasses = 100;

std::string textOf(const Graph &graph, StringRef attribute) {
  const auto text = graph.source()->getAttrOfType<mlir::StringAttr>(attribute);
  return text ? text.str() : "";
}

void setText(const Graph &graph, StringRef attribute, StringRef text) {
  graph.source()->setAttr(attribute, mlir::StringAttr::get(graph.source().getContext(), text));
}

std::shared_ptr<Graph> buildModel(const ProgramFlags &flags) {
  if (flags.model == "resnet" && flags.dataSet.empty())
    fail("--model resnet needs --data_set cifar10");
  const ProgramGuard guard({}, {});
  const models::Model model = flags.model == "mnist" ? models::mnist() : models::resnet_cifar10();
  const std::shared_ptr<Graph> &graph = Access::graph(model.loss);
  requestMinimize(model.optimizer, model.loss, Where::current());
  graph->findMinimize()->setLoc(graph->findName(model.loss.name()).getLoc());
  setText(*graph, kAccuracyAttr, model.accuracy.name());
  setText(*graph, kReaderAttr, model.reader);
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
  const auto rules = overridesOf(flags, kind ? kind.str() : "",
                                 rate ? std::optional(rate.getValueAsDouble()) : std::nullopt);
  if (rules.empty()) return;
  if (!minimize) {
    // The command that emitted a program can also train it.
    fmt::print(stderr,
               "warning: the program's update is already built, so flags do not change its {}\n",
               rules.begin()->first);
    return;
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
  return hasVars && filled == 1;
}

std::shared_ptr<Graph> loadGraph(const ProgramFlags &flags) {
  if (flags.model.empty() && flags.program.empty()) fail("give --model or --program; see --help");
  if (!flags.dataSet.empty() && flags.model != "resnet") fail("--data_set is for --model resnet");
  std::shared_ptr<Graph> graph = flags.model.empty() ? nullptr : buildModel(flags);
  if (!flags.program.empty()) {
    const std::shared_ptr<Graph> model =
        std::exchange(graph, std::make_shared<Graph>(flags.program));
    if (isDumpOfLowering(graph->source())) {
      fail("{} holds only one function, as the dumps of lowering do; train an earlier stage",
           flags.program);
    }
    if (model) setText(*graph, kReaderAttr, textOf(*model, kReaderAttr));
  }
  if (flags.seed) graph->setSeed(*flags.seed);
  overrideSettings(*graph, flags.optimizer);
  if (!flags.errorClipMethod.empty()) clipErrors(*graph, flags.errorClip.value_or(1));
  return graph;
}

/// The name of the loss. A program that gives none gets one for the value that it minimizes.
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

DistributedStrategy strategyOf(const ProgramFlags &flags, const Graph &graph) {
  if ((flags.noSplitVar || !flags.strategy.empty()) && stageOf(graph.source()) == Stage::Split) {
    fail("{} is already split into roles, so a strategy cannot apply to it", flags.program);
  }
  DistributedStrategy strategy;
  if (!flags.strategy.empty()) strategy.load_from_prototxt(flags.strategy);
  if (flags.amp) strategy.amp = true;
  if (flags.gradientMerge) {
    strategy.gradient_merge = true;
    strategy.gradient_merge_configs.k_steps = static_cast<int>(*flags.gradientMerge);
  }
  if (flags.noSplitVar) strategy.slice_var_up = false;
  return strategy;
}

/// `main` is the graph itself, or its form for several devices.
plan::Role compileRole(Graph &graph, Graph &main, const std::string &role,
                       const std::vector<std::string> &fetches,
                       const passes::LoweringOptions &lowering = {}) {
  plan::Role functions;
  *functions.mutable_startup() = graph.compile({.role = role, .function = kStartup.str()});
  *functions.mutable_main() = main.compile({.role = role, .fetches = fetches}, lowering);
  return functions;
}

/// How the trainers' steps are compiled.
passes::LoweringOptions loweringOf(const ProgramFlags &flags, const RunFlags &runFlags) {
  passes::LoweringOptions lowering;
  if (runFlags.device.empty() ? runtime::countGpus() > 0 : runFlags.device == "GPU") {
    lowering.gpu.emplace().set_tf32(flags.tf32);
  } else if (flags.tf32) {
    fail("--tf32 has no effect on the CPU");
  }
  return lowering;
}

int devicesOf(const ProgramFlags &flags, const RunFlags &runFlags, const RoleMaker &role,
              bool onGpu) {
  if (flags.gpus || flags.parallel != 1) return static_cast<int>(flags.gpus.value_or(1));
  if (onGpu) return std::max(static_cast<int>(runtime::selectedGpus().size()), 1);
  const std::int64_t threads = runFlags.threads.value_or(runtime::threadShare(role));
  return static_cast<int>(std::min<std::int64_t>(threads, runtime::kMostDevices));
}

void requireNumbers(const plan::Function &function) {
  for (const plan::Port &fetch : function.fetches()) {
    const auto isOne = [](const plan::Extent &extent) {
      return extent.terms_size() == 1 && extent.terms(0).factor() == 1 &&
             extent.terms(0).dims().empty();
    };
    if (fetch.operand().dtype() != plan::FLOAT32 || !llvm::all_of(fetch.operand().shape(), isOne)) {
      fail("the loss and the accuracy must each be one float, but '{}' is not", fetch.name());
    }
  }
}

void compileTrainer(Graph &graph, int rank, const std::string &loss, bool withTest,
                    const passes::LoweringOptions &lowering, plan::Plan &plan) {
  const std::string role = graph.roleOf(kTrainers, rank);
  *plan.mutable_trainer() =
      compileRole(graph, graph.onDevices(plan.devices()), role, {loss}, lowering);
  requireNumbers(plan.trainer().main());
  for (VarOp var : graph.runnable().lookupSymbol<RoleOp>(role).getOps<VarOp>()) {
    if (var.getKind() != VarKind::State) plan.add_model_variables(var.getName().str());
  }
  if (!withTest) return;
  passes::Entry test{.role = role, .fetches = {loss}, .test = true};
  if (const std::string name = textOf(graph, kAccuracyAttr); !name.empty())
    test.fetches.push_back(name);
  *plan.mutable_test() = graph.compile(test, lowering);
  requireNumbers(plan.test());
}

}  // namespace

std::string programText(const ProgramFlags &flags) {
  return passes::printProgram(loadGraph(flags)->source());
}

plan::Plan compilePlan(const ProgramFlags &flags, const RunFlags &runFlags, const RoleMaker &role) {
  const bool everyRole = !flags.emitPlan.empty();
  const std::shared_ptr<Graph> graph = loadGraph(flags);
  plan::Plan plan;
  plan::Run &run = *plan.mutable_run();
  run.set_reader(textOf(*graph, kReaderAttr));
  run.set_seed(graph->seed());
  run.set_batch_size(kDefaultBatchSize);
  run.set_pass_num(kDefaultPasses);
  runFlags.applyTo(run);
  const passes::LoweringOptions lowering =
      everyRole || role.is_worker() ? loweringOf(flags, runFlags) : passes::LoweringOptions();
  plan.set_devices(devicesOf(flags, runFlags, role, lowering.gpu.has_value()));

  const std::string loss = nameLoss(*graph);
  graph->distribute(Distribution{strategyOf(flags, *graph),
                                 static_cast<int>(flags.workerNum.value_or(role.worker_num())),
                                 static_cast<int>(flags.serverNum.value_or(role.server_num()))});
  if (!flags.dumpIr.empty() && (everyRole || role.is_first_worker())) graph->dumpTo(flags.dumpIr);
  *plan.mutable_job() = passes::describeJob(graph->runnable());
  if (!everyRole || flags.workerNum || flags.serverNum) {
    const std::int64_t trainers = flags.workerNum.value_or(role.worker_num());
    const std::int64_t servers = flags.serverNum.value_or(role.server_num());
    if (plan.job().trainers() != trainers || plan.job().servers() != servers) {
      fail("{} was split for {} trainer(s) and {} server(s), but this job has {} and {}",
           flags.program, plan.job().trainers(), plan.job().servers(), trainers, servers);
    }
  }
  if (everyRole &&
      graph->roleOf(kTrainers, 0) != graph->roleOf(kTrainers, plan.job().trainers() - 1)) {
    fail("a saved plan has one role for all trainers, but {} has several", flags.program);
  }

  if (everyRole || role.is_worker()) {
    compileTrainer(*graph, everyRole ? 0 : role.worker_index(), loss,
                   everyRole || (run.with_test() && role.is_first_worker()), lowering, plan);
  }
  for (int server = 0; server < plan.job().servers(); ++server) {
    const bool isNeeded = everyRole || (role.is_server() && role.server_index() == server);
    *plan.add_servers() =
        isNeeded ? compileRole(*graph, *graph, graph->roleOf(kServers, server), {}) : plan::Role();
  }
  return plan;
}

}  // namespace fleet::training
