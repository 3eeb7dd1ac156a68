#include "tools/support/compiling.h"

#include "fleet/transpiler.h"
#include "runtime/base/fail.h"
#include "runtime/core/device_group.h"
#include "runtime/cpu/threads.h"
#include "runtime/cuda/gpus.h"
#include "tools/support/program.h"

namespace fleet::training {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

std::string_view modeOf(const DistributedStrategy &strategy) {
  return to_string(passes::modeOf(toProto(strategy)));
}

/// Gives `strategy` the mode of the flags. A strategy that is already asynchronous must have that
/// mode.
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

int devicesOf(const ProgramFlags &flags, const RunOptions &run, const RoleMaker &role, bool onGpu) {
  if (flags.gpus || flags.parallel != 1) return static_cast<int>(flags.gpus.value_or(1));
  if (onGpu) return std::max(static_cast<int>(runtime::selectedGpus().size()), 1);
  const std::int64_t threads = run.threads.value_or(runtime::threadShare(role));
  return static_cast<int>(std::min<std::int64_t>(threads, runtime::kMostDevices));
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

Plan compileByFlags(const ProgramFlags &flags, const RunOptions &run, const RoleMaker &role) {
  const std::shared_ptr<Graph> graph = loadGraph(flags, run);
  const bool everyRole = !flags.emitPlan.empty();
  CompileOptions options{.strategy = strategyOf(flags, *graph),
                         .target_cpu = flags.targetCpu,
                         .check_nan_inf = flags.checkNanInf,
                         .dump_ir = flags.dumpIr,
                         .defaults = run};
  if (options.strategy.a_sync && run.update_method == "nccl2") {
    fail("the mode {} cannot be combined with --update_method nccl2; it needs pserver",
         modeOf(options.strategy));
  }
  if (everyRole) {
    resetOptions(options.defaults, optionsOfOneRun());
    resetOptions(options.defaults, {"device", "update_method"});
  } else {
    options.only_for = role;
  }
  // A plan of a program that is split already has that program's size.
  if (!everyRole || flags.workerNum || flags.serverNum ||
      stageOf(graph->source()) != Stage::Split) {
    options.trainers = flags.workerNum.value_or(role.worker_num());
    options.servers = flags.serverNum.value_or(role.server_num());
  }
  if (everyRole || role.is_worker()) {
    options.gpu = run.device.empty() ? runtime::countGpus() > 0 : run.device == "GPU";
    options.allow_tf32 = flags.tf32;
  }
  options.devices = devicesOf(flags, run, role, options.gpu);
  return compile(programOf(graph), options);
}

}  // namespace fleet::training
