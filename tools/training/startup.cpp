#include "tools/training/startup.h"

#include "runtime/base/fail.h"
#include "runtime/cpu/executable.h"
#include "runtime/cuda/gpus.h"
#include "runtime/saving/model_file.h"

namespace fleet::training {
namespace {

runtime::PretrainedOptions pretrainedOptionsOf(const plan::Plan &plan) {
  const plan::Run &run = plan.run();
  return {Architecture::from_json(plan.architecture()),
          {run.fresh().begin(), run.fresh().end()},
          run.infer_only()};
}

}  // namespace

std::shared_ptr<runtime::Devices> devicesFor(const plan::Function &function, int count,
                                             const RunFlags &flags, const Scope &scope) {
  if (const std::string_view own = function.has_gpu() ? "GPU" : "CPU";
      !flags.device.empty() && flags.device != own)
    fail("the plan was emitted for the {}; emit it again with --device {}", own, flags.device);
  return std::make_shared<runtime::Devices>(
      scope, count, function.has_gpu() ? runtime::selectedGpus(count) : std::vector<int>());
}

void runStartup(runtime::TrainerSession &session, plan::Function function, const Scope &scope,
                int threads) {
  runtime::CpuExecutable startup(std::move(function), scope, threads);
  startup.check({});
  startup.load({}, {.rank = session.membership().self().index}, 0);
  session.start(startup);
}

void runStartup(runtime::JobMembership &membership, runtime::ServerSession &session,
                plan::Function function, const Scope &scope, int threads,
                const std::function<void()> &change) {
  runtime::CpuExecutable startup(std::move(function), scope, threads);
  startup.check({});
  startup.load({}, {.rank = membership.self().index}, 0);
  if (change) {
    startup.runAlone();
    change();
  }
  session.start(startup);
}

std::string loadWeights(const plan::Plan &plan, const Scope &scope) {
  const plan::Run &run = plan.run();
  if (run.init_from().empty()) return {};
  const std::vector names(plan.model_variables().begin(), plan.model_variables().end());
  const auto [summary, keepsEmbeddings] =
      runtime::loadPretrained(run.init_from(), scope, names, pretrainedOptionsOf(plan));
  if (keepsEmbeddings && !run.vocab_path().empty())
    require_same_ids(run.init_from(), run.vocab_path());
  return summary;
}

void loadServerWeights(const plan::Plan &plan, const Scope &scope, int server) {
  if (plan.run().init_from().empty()) return;
  runtime::loadPretrainedBlocks(plan.run().init_from(), scope, plan.job(), server,
                                pretrainedOptionsOf(plan));
}

static checkpoint::Checkpoints::Options checkpointOptionsOf(const plan::Plan &plan,
                                                            const RunFlags &flags) {
  checkpoint::Checkpoints::Options options{flags.checkpointDir, flags.warmStart};
  const runtime::PretrainedOptions pretrained = pretrainedOptionsOf(plan);
  options.fresh = {pretrained.fresh, pretrained.architecture.head};
  options.interval = flags.checkpointInterval();
  if (flags.keepCheckpoints) options.keep = static_cast<int>(*flags.keepCheckpoints);
  return options;
}

void openCheckpoints(std::optional<checkpoint::Checkpoints> &checkpoints, const plan::Plan &plan,
                     const RunFlags &flags, runtime::JobMembership &server, const Scope &scope) {
  if (flags.checkpointDir.empty() && flags.warmStart.empty()) return;
  checkpoints.emplace(checkpointOptionsOf(plan, flags), server,
                      plan::Holdings(plan.holdings().begin(), plan.holdings().end()),
                      std::vector{scope});
}

void openCheckpoints(std::optional<checkpoint::Checkpoints> &checkpoints, const plan::Plan &plan,
                     const RunFlags &flags, runtime::TrainerSession &session,
                     std::vector<Scope> scopes, runtime::MainFunction main) {
  if (flags.checkpointDir.empty() && flags.warmStart.empty()) return;
  checkpoints.emplace(checkpointOptionsOf(plan, flags), session,
                      plan::Holdings(plan.holdings().begin(), plan.holdings().end()),
                      std::move(scopes), std::move(main));
}

}  // namespace fleet::training
