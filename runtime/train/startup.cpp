#include "runtime/train/startup.h"

#include "runtime/base/fail.h"
#include "runtime/cuda/gpus.h"
#include "runtime/saving/model_file.h"

namespace fleet::training {
namespace {

constexpr const char *kConfigFile = "config.json";

runtime::PretrainedOptions pretrainedOptionsOf(const plan::Plan &plan) {
  const plan::Run &run = plan.run();
  return {Architecture::from_json(plan.architecture()),
          {run.fresh().begin(), run.fresh().end()},
          run.infer_only()};
}

}  // namespace

std::shared_ptr<runtime::Devices> devicesFor(const plan::Function &function, int count,
                                             const RunOptions &options, const Scope &scope) {
  if (const std::string_view own = function.has_gpu() ? "GPU" : "CPU";
      !options.device.empty() && options.device != own)
    fail("the plan was emitted for the {}; emit it again with --device {}", own, options.device);
  return std::make_shared<runtime::Devices>(
      scope, count, function.has_gpu() ? runtime::selectedGpus(count) : std::vector<int>());
}

std::unique_ptr<runtime::CpuExecutable> loadStartup(plan::Function function, const Scope &scope,
                                                    int rank, int threads) {
  auto startup = std::make_unique<runtime::CpuExecutable>(std::move(function), scope, threads);
  startup->check({});
  startup->load({}, {.rank = rank}, 0);
  return startup;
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

std::optional<checkpoint::Checkpoints::Options> checkpointOptionsOf(
    const LoopOptions &options, const checkpoint::FreshVariables &fresh) {
  if (options.checkpoint_dir.empty() && options.warm_start.empty()) return std::nullopt;
  checkpoint::Checkpoints::Options own{.folder = options.checkpoint_dir,
                                       .warmStart = options.warm_start,
                                       .interval = checkpointInterval(options),
                                       .fresh = fresh};
  if (options.keep_checkpoints) own.keep = static_cast<int>(*options.keep_checkpoints);
  return own;
}

std::optional<checkpoint::Checkpoints::Options> checkpointOptionsOf(const LoopOptions &options,
                                                                    const plan::Plan &plan) {
  const runtime::PretrainedOptions pretrained = pretrainedOptionsOf(plan);
  return checkpointOptionsOf(options, {pretrained.fresh, pretrained.architecture.head});
}

void addArchitecture(const Architecture &architecture, checkpoint::ModelFiles &files) {
  if (!architecture.config.empty()) files[kConfigFile] = architecture.config;
}

void requireArchitecture(const Architecture &architecture, checkpoint::ModelFiles &files) {
  const auto config = files.extract(kConfigFile);
  if (!config) return;
  const ScratchFolder folder;
  writeFile(folder.path() / kConfigFile, config.mapped());
  architecture.require_agreement(folder.path(), /*any_vocabulary=*/true,
                                 "the checkpoint's config.json");
}

}  // namespace fleet::training
