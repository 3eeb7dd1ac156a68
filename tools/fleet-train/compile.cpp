#include "tools/fleet-train/compile.h"

#include "fleet/evaluation.h"
#include "fleet/transpiler.h"
#include "frontends/planner/search.h"
#include "runtime/base/fail.h"
#include "runtime/cpu/threads.h"
#include "runtime/cuda/gpus.h"
#include "runtime/executor/devices.h"
#include "runtime/plan/mesh.h"
#include "runtime/plan/names.h"
#include "tools/fleet-train/program.h"

namespace fleet::training {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

constexpr std::int64_t kDefaultBatchSize = 32;
constexpr std::int64_t kDefaultPasses = 100;

std::string_view modeOf(const DistributedStrategy &strategy) {
  if (!strategy.a_sync) return "sync";
  if (strategy.a_sync_configs.k_steps > 0) return "geo";
  return strategy.a_sync_configs.half_async ? "half_async" : "async";
}

/// A strategy that is asynchronous already must be so in the same way.
void setMode(const ProgramFlags &flags, DistributedStrategy &strategy) {
  if (flags.asyncMode && !flags.syncMode.empty() && flags.syncMode != "async")
    fail("--async_mode contradicts --sync_mode {}", flags.syncMode);
  if (!flags.asyncMode && flags.syncMode.empty()) return;
  const DistributedStrategy wanted =
      StrategyFactory::create_strategy(flags.asyncMode ? "async" : flags.syncMode);
  AsyncConfig &config = strategy.a_sync_configs;
  if (!strategy.a_sync) {
    strategy.a_sync = wanted.a_sync;
    config.half_async = config.half_async || wanted.a_sync_configs.half_async;
    if (config.k_steps == 0 || config.k_steps == -1) config.k_steps = wanted.a_sync_configs.k_steps;
  }
  if (modeOf(strategy) != modeOf(wanted))
    fail("the flags ask for {}, but {} asks for {}", modeOf(wanted), flags.strategy,
         modeOf(strategy));
}

passes::Target cpuOf(const ProgramFlags &flags) {
  llvm::Expected<passes::Target> target = passes::Target::named(flags.targetCpu);
  if (!target) fail("--target_cpu: {}", llvm::toString(target.takeError()));
  return *target;
}

/// How the trainers' steps are compiled.
passes::LoweringOptions loweringOf(const ProgramFlags &flags, const RunFlags &runFlags) {
  passes::LoweringOptions lowering{.target = cpuOf(flags), .checkNanInf = flags.checkNanInf};
  if (runFlags.device.empty() ? runtime::countGpus() > 0 : runFlags.device == "GPU") {
    lowering.target.gpu.emplace().set_tf32(flags.tf32);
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

void describeRunForAuto(const plan::Plan &plan, AutoConfig &config) {
  const plan::Run &run = plan.run();
  if (plan.devices() > 1)
    fail("auto plans for one device in each process, so it cannot be combined with several");
  if (config.batch_size != AutoConfig().batch_size && config.batch_size != run.batch_size()) {
    fail("auto_configs.batch_size: {} contradicts --batch_size {}", config.batch_size,
         run.batch_size());
  }
  config.batch_size = static_cast<int>(run.batch_size());
  if (run.seq_len() > 0) config.seq_len = static_cast<int>(run.seq_len());
}

void requireNumber(const plan::Port &fetch) {
  const auto isOne = [](const plan::Extent &extent) {
    return extent.terms_size() == 1 && extent.terms(0).factor() == 1 &&
           extent.terms(0).dims().empty();
  };
  if (fetch.operand().dtype() != plan::FLOAT32 || !llvm::all_of(fetch.operand().shape(), isOne)) {
    fail("the loss and the accuracy must each be one float, but '{}' is not", fetch.name());
  }
}

/// Lists the measures of the module's attributes in `plan`, and returns the fetches that they
/// number.
std::vector<std::string> listMeasures(Graph &graph, const std::string &loss, bool predicts,
                                      plan::Plan &plan) {
  std::vector<std::string> fetches;
  const auto numberOf = [&](StringRef name) {
    if (!llvm::is_contained(fetches, name)) fetches.push_back(name.str());
    return static_cast<int>(llvm::find(fetches, name) - fetches.begin());
  };
  const auto add = [&](StringRef name, StringRef kind, ArrayRef<std::string> sources) {
    if (!sources.empty() && sources[0].empty()) return;
    plan::Measure &measure = *plan.add_measures();
    measure.set_name(name.str());
    measure.set_kind(kind.str());
    for (const std::string &source : sources) {
      if (!source.empty()) measure.add_fetches(numberOf(source));
    }
    metrics::Evaluation(measure.kind(),
                        measure.fetches_size());  // NOLINT(bugprone-unused-raii): it may refuse.
  };
  const auto addListed = [&](bool ofLoss) {
    const auto list = graph.source()->getAttrOfType<mlir::ArrayAttr>(kMeasuresAttr);
    if (!list) return;
    for (const auto measure : list.getAsRange<mlir::DictionaryAttr>()) {
      const StringRef name = measure.getAs<mlir::StringAttr>("name");
      if ((name == "loss") != ofLoss) continue;
      const auto from = measure.getAs<mlir::ArrayAttr>("from").getAsValueRange<mlir::StringAttr>();
      add(name, measure.getAs<mlir::StringAttr>("kind"),
          std::vector<std::string>(from.begin(), from.end()));
    }
  };
  addListed(/*ofLoss=*/true);
  if (plan.measures().empty()) add("loss", "mean", {loss, textOf(graph, kCountAttr)});
  add("accuracy", "mean", textOf(graph, kAccuracyAttr));
  if (const std::string scores = textOf(graph, kAucAttr); !scores.empty())
    add("auc", "auc", {scores, nameLastFeed(graph)});
  addListed(/*ofLoss=*/false);
  if (const std::string output = textOf(graph, kOutputAttr); predicts && !output.empty())
    plan.set_output_fetch(numberOf(output));
  return fetches;
}

void compileTest(Graph &graph, const passes::Entry &test, const passes::LoweringOptions &lowering,
                 plan::Plan &plan) {
  *plan.mutable_test() = graph.compile(test, lowering);
  for (const plan::Measure &measure : plan.measures()) {
    if (measure.kind() == "mean") requireNumber(plan.test().fetches(measure.fetches(0)));
  }
}

}  // namespace

DistributedStrategy strategyOf(const ProgramFlags &flags, const Graph &graph) {
  if ((flags.noSplitVar || !flags.strategy.empty() || !flags.syncMode.empty()) &&
      stageOf(graph.source()) == Stage::Split) {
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
  if (flags.hybrid) strategy.hybrid = true;
  setMode(flags, strategy);
  if (flags.maxStaleness) {
    if (!strategy.a_sync) fail("--max_staleness has no effect in a synchronous job");
    strategy.a_sync_configs.max_staleness = static_cast<int>(*flags.maxStaleness);
  }
  return strategy;
}

plan::Role compileRole(Graph &graph, Graph &main, const std::string &role,
                       const std::vector<std::string> &fetches,
                       const passes::LoweringOptions &lowering) {
  plan::Role functions;
  *functions.mutable_startup() = graph.compile({.role = role, .function = kStartup.str()},
                                               {.target = {.cpu = lowering.target.cpu}});
  *functions.mutable_main() = main.compile({.role = role, .fetches = fetches}, lowering);
  return functions;
}

std::string programText(const ProgramFlags &flags, const RunFlags &runFlags) {
  return passes::printProgram(loadGraph(flags, runFlags)->source());
}

plan::Plan compilePlan(const ProgramFlags &flags, const RunFlags &runFlags, const RoleMaker &role) {
  const bool everyRole = !flags.emitPlan.empty();
  plan::Plan plan;
  plan::Run &run = *plan.mutable_run();
  const std::shared_ptr<Graph> graph = loadGraph(flags, runFlags);
  run.set_reader(textOf(*graph, kReaderAttr));
  run.set_seq_len(readingOf(*graph, "seq_len"));
  run.set_max_length(readingOf(*graph, "max_length"));
  run.set_vocab_size(readingOf(*graph, "vocab_size"));
  run.set_batch_tokens(readingOf(*graph, "batch_tokens"));
  run.set_seed(graph->seed());
  run.set_batch_size(kDefaultBatchSize);
  run.set_pass_num(kDefaultPasses);
  runFlags.applyTo(run);
  plan.set_architecture(architectureOf(graph).to_json());
  const passes::LoweringOptions lowering =
      everyRole || role.is_worker() ? loweringOf(flags, runFlags) : passes::LoweringOptions();
  plan.set_devices(devicesOf(flags, runFlags, role, lowering.target.gpu.has_value()));

  const std::string loss = nameLoss(*graph);
  const std::vector<std::string> tested =
      listMeasures(*graph, loss, everyRole || !runFlags.predictions.empty(), plan);
  DistributedStrategy strategy = strategyOf(flags, *graph);
  if (strategy.auto_plan) describeRunForAuto(plan, strategy.auto_configs);
  if (strategy.a_sync && runFlags.updateMethod == "nccl2") {
    fail("the mode {} cannot be combined with --update_method nccl2; it needs pserver",
         modeOf(strategy));
  }
  planner::distribute(*graph, {strategy,
                               {static_cast<int>(flags.workerNum.value_or(role.worker_num())),
                                static_cast<int>(flags.serverNum.value_or(role.server_num()))}});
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
  const int stageSize = plan::Place(plan.job(), 0).stageSize;
  if (everyRole && graph->roleOf(kTrainers, 0) != graph->roleOf(kTrainers, stageSize - 1)) {
    fail("a saved plan has one role for all trainers, but {} has several", flags.program);
  }

  bool followsRun = false;
  graph->runnable().walk(
      [&](ir::VarOp var) { followsRun |= var.getName() == llvm::StringRef(plan::kDecaySteps); });
  if (everyRole || followsRun || plan.job().has_mesh() || runFlags.profile ||
      !(runFlags.checkpointDir + runFlags.warmStart).empty()) {
    // A server's variables do not depend on the trainers' devices, which it need not know.
    Graph &trained = everyRole || role.is_worker() ? graph->onDevices(plan.devices()) : *graph;
    const plan::Holdings holdings = passes::describeHoldings(trained.runnable());
    plan.mutable_holdings()->Add(holdings.begin(), holdings.end());
  }

  if (everyRole || role.is_worker()) {
    const int rank = everyRole ? 0 : role.worker_index();
    const std::string own = graph->roleOf(kTrainers, rank);
    for (const std::string &name : graph->modelVariables(rank)) plan.add_model_variables(name);
    if (run.infer_only() && !everyRole) {
      *plan.mutable_trainer()->mutable_startup() =
          graph->compile({.role = own, .function = kStartup.str()}, {.target = cpuOf(flags)});
    } else {
      for (int first = 0; first < plan.job().trainers(); first += stageSize) {
        plan::Role &stage = first == 0 ? *plan.mutable_trainer() : *plan.add_later_stages();
        if (!everyRole && first != rank / stageSize * stageSize) continue;
        stage = compileRole(*graph, graph->onDevices(plan.devices()),
                            everyRole ? graph->roleOf(kTrainers, first) : own, {loss}, lowering);
        requireNumber(stage.main().fetches(0));
      }
    }
    if (everyRole || (run.with_test() && rank == 0))
      compileTest(*graph, {.role = own, .fetches = tested, .test = true}, lowering, plan);
  }
  for (int server = 0; server < plan.job().servers(); ++server) {
    const bool isNeeded = everyRole || (role.is_server() && role.server_index() == server);
    *plan.add_servers() =
        isNeeded ? compileRole(*graph, *graph, graph->roleOf(kServers, server), {},
                               {.target = cpuOf(flags), .checkNanInf = flags.checkNanInf})
                 : plan::Role();
  }
  return plan;
}

}  // namespace fleet::training
