#include "passes/pipeline/strategy.h"

#include <fmt/format.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MemoryBuffer.h"
#include "mlir/Pass/PassRegistry.h"
#include "passes/pipeline/degrees.h"

namespace fleet::passes {
namespace {

namespace pb = google::protobuf;
using Strategy = proto::DistributedStrategy;

constexpr StringRef kWithServers = "parameter servers";

struct Conflict {
  StringRef first, second, why;
};

constexpr StringRef kLocalUpdate = "each trainer makes its own update";
constexpr StringRef kOwnPace = "the trainers do not step together";
constexpr StringRef kOneOptimizer = "each replaces the optimizer";
constexpr auto kConflicts = std::to_array<Conflict>({
    {"lars", "lamb", kOneOptimizer},
    {"dgc", "lars", kOneOptimizer},
    {"dgc", "lamb", kOneOptimizer},
    {"localsgd", "adaptive_localsgd", "each sets the period"},
    {"localsgd", "dgc", "there are no gradients to compress"},
    {"adaptive_localsgd", "dgc", "there are no gradients to compress"},
    {"localsgd", "fp16_allreduce", "there are no gradients to compress"},
    {"adaptive_localsgd", "fp16_allreduce", "there are no gradients to compress"},
    {"a_sync", "sync_batch_norm", kOwnPace},
    {"a_sync", "hybrid", kOwnPace},
    {"fp16_allreduce", kWithServers, "gradients go to the servers instead"},
    {"dgc", kWithServers, kLocalUpdate},
    {"localsgd", kWithServers, kLocalUpdate},
    {"adaptive_localsgd", kWithServers, kLocalUpdate},
});

template <typename... Args>
llvm::Error refuse(fmt::format_string<Args...> format, Args &&...args) {
  return llvm::createStringError(llvm::Twine(fmt::format(format, std::forward<Args>(args)...)));
}

struct FirstError : pb::io::ErrorCollector {
  void AddError(int line, int column, const std::string &message) override {
    if (text.empty()) text = fmt::format("{}:{}: {}", line + 1, column + 1, message);
  }
  std::string text;
};

std::string textOf(const pb::Message &message, const pb::FieldDescriptor *field) {
  std::string text;
  pb::TextFormat::PrintFieldValueToString(message, field, field->is_repeated() ? 0 : -1, &text);
  return text;
}

bool isDefault(const pb::Message &message, const pb::FieldDescriptor *field) {
  const pb::Message &defaults =
      *message.GetReflection()->GetMessageFactory()->GetPrototype(message.GetDescriptor());
  return !field->is_repeated() && textOf(message, field) == textOf(defaults, field);
}

llvm::Error checkFields(const pb::Message &message, const std::string &prefix = "",
                        bool unsupported = false) {
  const pb::Reflection &reflection = *message.GetReflection();
  std::vector<const pb::FieldDescriptor *> given;
  reflection.ListFields(message, &given);
  for (const pb::FieldDescriptor *field : given) {
    const std::string name = prefix + field->name();
    const bool mustStay =
        unsupported || field->options().GetExtension(proto::support) == proto::REFUSED;
    if (field->message_type() != nullptr) {
      if (llvm::Error error =
              checkFields(reflection.GetMessage(message, field), name + ".", mustStay))
        return error;
      continue;
    }
    const std::string value = textOf(message, field);
    const bool isOtherMode = name == "mode" && value != "COLLECTIVE" && value != "PS";
    if (isOtherMode || (mustStay && !isDefault(message, field))) {
      return refuse("the strategy has {}: {}, which Fleet does not support", name, value);
    }
  }
  return llvm::Error::success();
}

/// Whether the strategy asks for `flag` by name.
bool isOn(const Strategy &strategy, StringRef flag) {
  const pb::FieldDescriptor *field = Strategy::descriptor()->FindFieldByName(flag.str());
  return Strategy::GetReflection()->HasField(strategy, field) &&
         Strategy::GetReflection()->GetBool(strategy, field);
}

/// Refuses the settings of a strategy that is off. `a_sync_configs` is left to checkAsync().
llvm::Error checkSwitches(const Strategy &strategy, const Mesh &mesh) {
  for (const auto &[flag, degree] :
       std::initializer_list<std::pair<std::string, int64_t>>{{"amp", 1},
                                                              {"recompute", 1},
                                                              {"gradient_merge", 1},
                                                              {"lars", 1},
                                                              {"lamb", 1},
                                                              {"dgc", 1},
                                                              {"localsgd", 1},
                                                              {"adaptive_localsgd", 1},
                                                              {"auto", 1},
                                                              {"sharding", mesh.sharding()},
                                                              {"pipeline", mesh.pipeline()},
                                                              {"tensor_parallel", mesh.tensor()}}) {
    if (degree > 1 || isOn(strategy, flag)) continue;
    const pb::Message &configs = Strategy::GetReflection()->GetMessage(
        strategy, Strategy::descriptor()->FindFieldByName(flag + "_configs"));
    std::vector<const pb::FieldDescriptor *> given;
    configs.GetReflection()->ListFields(configs, &given);
    for (const pb::FieldDescriptor *field : given) {
      if (isDefault(configs, field)) continue;
      return refuse("{0}_configs has {1}: {2}, but {0} is off; set {0}: true, or leave that out",
                    flag, field->name(), textOf(configs, field));
    }
  }
  return llvm::Error::success();
}

llvm::Error checkCombination(const Strategy &strategy, int servers, Stage from) {
  for (const auto &[first, second, why] : kConflicts) {
    if (isOn(strategy, first) && (second == kWithServers ? servers > 0 : isOn(strategy, second))) {
      const StringRef mode = strategy.a_sync() ? "a_sync" : strategy.hybrid() ? "hybrid" : second;
      return refuse("{} cannot be combined with {}: {}", first.str(),
                    (second == kWithServers ? mode : second).str(), why.str());
    }
  }
  // A dump does not say which passes it has been through, so they must all be still to come.
  if (strategy.passes().ByteSizeLong() > 0 && from != Stage::Forward) {
    return refuse("the strategy's passes need a program that has not been differentiated");
  }
  if (isOn(strategy, "sync_batch_norm") && from > Stage::Optimized)
    return refuse("sync_batch_norm needs a program for one process");
  for (const StringRef flag : {"amp", "recompute", "gradient_merge", "lars", "lamb", "dgc",
                               "localsgd", "adaptive_localsgd"}) {
    if (isOn(strategy, flag) && from != Stage::Forward) {
      return refuse("{} needs a program that has not been differentiated", flag.str());
    }
  }
  return llvm::Error::success();
}

llvm::Error checkMesh(const Strategy &strategy, const Mesh &mesh, JobSize size, Stage from) {
  constexpr StringRef kWhole = "it needs the whole model on each trainer";
  for (const auto &[name, degree] :
       {std::pair("sharding", mesh.sharding()), std::pair("pipeline", mesh.pipeline()),
        std::pair("tensor_parallel", mesh.tensor())}) {
    if (degree == 1) continue;
    const auto conflict = [name](StringRef other, StringRef why) {
      return refuse("{} cannot be combined with {}: {}", name, other.str(), why.str());
    };
    for (const StringRef flag : {"dgc", "localsgd", "adaptive_localsgd", "a_sync", "hybrid"}) {
      if (isOn(strategy, flag)) return conflict(flag, kWhole);
    }
    if (size.servers > 0) return conflict(kWithServers, "those divide the update themselves");
    if (size.devices > 1)
      return conflict("several devices in a process", "start a process for each device");
    if (strategy.nccl_comm_num() != 1) return conflict("nccl_comm_num", "each axis has one ring");
    if (from != Stage::Forward)
      return refuse("{} needs a program that has not been differentiated", name);
  }
  if (mesh.sharding() > 1 && strategy.fp16_allreduce())
    return refuse(
        "sharding cannot be combined with fp16_allreduce: gradients are scattered instead");
  if (mesh.pipeline() > 1 && isOn(strategy, "sync_batch_norm"))
    return refuse("pipeline cannot be combined with sync_batch_norm: micro-batches do not meet");
  const std::string &schedule = strategy.pipeline_configs().schedule_mode();
  if (schedule != "1F1B" && schedule != "F-then-B")
    return refuse("schedule_mode must be 1F1B or F-then-B, not '{}'", schedule);
  return llvm::Error::success();
}

JobMode asyncModeOf(const proto::AsyncConfig &config) {
  if (config.k_steps() > 0) return JobMode::Geo;
  return config.half_async() ? JobMode::HalfAsync : JobMode::Async;
}

llvm::Error checkAsync(const Strategy &strategy, JobSize size, Stage from) {
  const proto::AsyncConfig &config = strategy.a_sync_configs();
  const bool isGeo = asyncModeOf(config) == JobMode::Geo;
  const bool merges = config.max_merge_var_num() > 1;
  if (config.k_steps() < -1 || config.max_staleness() < 0 || config.max_merge_var_num() < 1 ||
      config.send_queue_size() < config.max_merge_var_num()) {
    return refuse(
        "a_sync_configs needs a k_steps and a max_staleness of 0 or more, and a max_merge_var_num "
        "from 1 to send_queue_size");
  }
  // Each setting but the last makes a trainer wait, so that the trainer has no gradients to merge.
  const std::array<std::pair<bool, std::string_view>, 5> settings = {
      {{isGeo, "k_steps (geo)"},
       {config.half_async(), "half_async"},
       {config.enable_dc_asgd(), "enable_dc_asgd"},
       {config.max_staleness() > 0, "max_staleness"},
       {merges, "max_merge_var_num"}}};
  if (!strategy.a_sync() && config.send_queue_size() != proto::AsyncConfig().send_queue_size())
    return refuse("a_sync_configs has send_queue_size, but a_sync is off");
  for (const auto &[isSet, name] : settings) {
    if (isSet && !strategy.a_sync())
      return refuse("a_sync_configs has {}, but a_sync is off", name);
    if (isSet && merges && name != settings.back().second)
      return refuse("max_merge_var_num cannot be combined with {}: no gradients queue up", name);
  }
  if (isGeo && (config.half_async() || config.enable_dc_asgd())) {
    return refuse("k_steps (geo) cannot be combined with {}: geo sends no gradients",
                  settings.at(config.half_async() ? 1 : 2).second);
  }
  for (const StringRef flag : {"a_sync", "hybrid"}) {
    if (!isOn(strategy, flag)) continue;
    if (size.servers == 0 && size.trainers > 1)
      return refuse("{} needs parameter servers", flag.str());
    if (from != Stage::Forward)
      return refuse("{} needs a program that has not been differentiated", flag.str());
  }
  return llvm::Error::success();
}

DesynchronizeOptions optionsOf(const proto::AsyncConfig &config) {
  return {.geoSteps = std::max(config.k_steps(), 0),
          .maxStaleness = config.max_staleness(),
          .queue = config.send_queue_size(),
          .merge = config.max_merge_var_num(),
          .waits = config.half_async(),
          .dcAsgd = config.enable_dc_asgd()};
}

template <typename List>
auto listOf(const List &list) {
  return SmallVector<typename List::value_type>(list.begin(), list.end());
}

AmpOptions optionsOf(const proto::AmpConfig &amp) {
  return {.dtype = amp.dtype(),
          .initialScale = amp.init_loss_scaling(),
          .dynamicScale = amp.use_dynamic_loss_scaling(),
          .incrEvery = amp.incr_every_n_steps(),
          .decrEvery = amp.decr_every_n_nan_or_inf(),
          .incrRatio = amp.incr_ratio(),
          .decrRatio = amp.decr_ratio(),
          .white = listOf(amp.custom_white_list()),
          .black = listOf(amp.custom_black_list()),
          .blackNames = listOf(amp.custom_black_varnames())};
}

/// The passes that divide the forward pass.
void addMeshPasses(mlir::OpPassManager &pm, const Strategy &strategy, const Mesh &mesh) {
  pm.addPass(createDeclareMesh({mesh.trainers(), mesh.pipeline(), mesh.sharding(), mesh.tensor()}));
  if (mesh.tensor() > 1)
    pm.addPass(createTensorParallel({listOf(strategy.tensor_parallel_configs().parameters())}));
  if (mesh.pipeline() > 1)
    pm.addPass(createMarkStages({.ends = listOf(strategy.pipeline_configs().stage_ends()),
                                 .localBatchNorm = !strategy.sync_batch_norm()}));
}

/// The passes between differentiating and building the update.
void addGradientPasses(mlir::OpPassManager &pm, const Strategy &strategy, bool syncsBatchNorm) {
  for (const StringRef flag : {"gradient_merge", "localsgd", "adaptive_localsgd"}) {
    if (isOn(strategy, flag)) pm.addPass(createDensifyGradients({.strategy = flag.str()}));
  }
  if (strategy.amp()) pm.addPass(createAmp(optionsOf(strategy.amp_configs())));
  if (syncsBatchNorm) pm.addPass(createSyncBatchNorm());
  if (strategy.recompute()) {
    pm.addPass(
        createRecompute({.checkpoints = listOf(strategy.recompute_configs().checkpoints())}));
  }
  if (const proto::LarsConfig &lars = strategy.lars_configs(); strategy.lars()) {
    pm.addPass(createLars({.coefficient = lars.lars_coeff(),
                           .weightDecay = lars.lars_weight_decay(),
                           .epsilon = lars.epsilon(),
                           .exclude = listOf(lars.exclude_from_weight_decay())}));
  }
  if (const proto::LambConfig &lamb = strategy.lamb_configs(); strategy.lamb()) {
    pm.addPass(createLamb({.weightDecay = lamb.lamb_weight_decay(),
                           .exclude = listOf(lamb.exclude_from_weight_decay())}));
  }
}

/// The passes that change what the trainers exchange.
void addExchangePasses(mlir::OpPassManager &pm, const Strategy &strategy) {
  if (const proto::DgcConfig &dgc = strategy.dgc_configs(); strategy.dgc()) {
    pm.addPass(createDgc({.rampupBegin = dgc.rampup_begin_step(),
                          .rampupSteps = dgc.rampup_step(),
                          .sparsity = listOf(dgc.sparsity())}));
  }
  if (const proto::LocalSgdConfig &local = strategy.localsgd_configs(); strategy.localsgd()) {
    pm.addPass(createLocalSgd({.steps = local.k_steps(), .beginStep = local.begin_step()}));
  }
  if (const auto &local = strategy.adaptive_localsgd_configs(); strategy.adaptive_localsgd()) {
    pm.addPass(createLocalSgd(
        {.steps = local.init_k_steps(), .beginStep = local.begin_step(), .adaptive = true}));
  }
}

}  // namespace

JobMode modeOf(const Strategy &strategy) {
  return strategy.a_sync() ? asyncModeOf(strategy.a_sync_configs()) : JobMode::Sync;
}

llvm::Error checkSupport(const Strategy &strategy) { return checkFields(strategy); }

llvm::Error readText(const std::filesystem::path &file, pb::Message &message) {
  const auto contents = llvm::MemoryBuffer::getFile(file.string());
  if (!contents) return refuse("cannot read {}: {}", file.string(), contents.getError().message());
  StringRef text = (*contents)->getBuffer();
  text.consume_front("\xEF\xBB\xBF");
  // Protobuf ends a comment only at a line feed.
  std::string lines = llvm::join(llvm::split(text, "\r\n"), "\n");
  llvm::replace(lines, '\r', '\n');
  FirstError first;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&first);
  if (!parser.MergeFromString(lines, &message)) return refuse("{}:{}", file.string(), first.text);
  return llvm::Error::success();
}

llvm::Error readStrategy(const std::filesystem::path &file, Strategy &strategy) {
  if (llvm::Error error = readText(file, strategy)) return error;
  llvm::Error error = checkFields(strategy);
  return error ? refuse("{}: {}", file.string(), llvm::toString(std::move(error)))
               : llvm::Error::success();
}

llvm::Error buildMinimizePipeline(mlir::OpPassManager &pm, const Strategy &strategy, JobSize size,
                                  Stage from) {
  if (llvm::Error error = checkFields(strategy)) return error;
  if (strategy.auto_())
    return refuse(
        "the strategy has auto: true, which only a job resolves; use fleet-plan's result");
  if (llvm::Error error = checkCombination(strategy, size.servers, from)) return error;
  if (llvm::Error error = checkAsync(strategy, size, from)) return error;
  llvm::Expected<Mesh> mesh = meshFor(strategy, size.trainers);
  if (!mesh) return mesh.takeError();
  if (llvm::Error error = checkSwitches(strategy, *mesh)) return error;
  if (llvm::Error error = checkMesh(strategy, *mesh, size, from)) return error;
  if (strategy.split_method() != "RoundRobin" && strategy.split_method() != "HashName")
    return refuse("split_method must be RoundRobin or HashName, not '{}'", strategy.split_method());
  // A process without servers has nobody to be out of step with.
  const JobMode mode = size.servers > 0 ? modeOf(strategy) : JobMode::Sync;
  const bool isAsync = mode != JobMode::Sync;
  const bool isHybrid = size.servers > 0 && strategy.hybrid();
  const bool syncsBatchNorm =
      strategy.sync_batch_norm() && size.devices * (isAsync ? 1 : mesh->replicas()) > 1;
  const proto::GradientMergeConfig &merge = strategy.gradient_merge_configs();
  if (strategy.conv_workspace_size_limit() < 0)
    return refuse("conv_workspace_size_limit cannot be negative");
  std::string problems;
  const auto addOwn = [&](const pb::RepeatedPtrField<std::string> &pipelines) {
    for (const std::string &text : pipelines) {
      llvm::raw_string_ostream stream(problems);
      if (problems.empty() && failed(mlir::parsePassPipeline(text, pm, stream))) stream << " ";
    }
  };
  const proto::UserPasses &own = strategy.passes();
  if (from == Stage::Forward) {
    pm.addPass(createSimplifyForward());
    addOwn(own.before_autodiff());
    if (strategy.gradient_merge() && merge.avg() && merge.k_steps() > 1)
      pm.addPass(createFindMeans());
    // The micro-batches of a pipeline never meet.
    if (size.devices * (isAsync ? 1 : size.trainers) > 1 && mesh->pipeline() == 1)
      pm.addPass(createGatherSamples());
    if (mesh->dividesModel()) addMeshPasses(pm, strategy, *mesh);
    pm.addPass(createAutodiff());
    if (mesh->pipeline() > 1) pm.addPass(createDensifyGradients({.strategy = "pipeline"}));
    addGradientPasses(pm, strategy, syncsBatchNorm);
    addOwn(own.after_autodiff());
  } else if (from < Stage::Replicated && syncsBatchNorm) {
    pm.addPass(createSyncBatchNorm());
  }
  if (from < Stage::Optimized)
    pm.addPass(createApplyOptimizer({.localNorms = isHybrid || (isAsync && mode != JobMode::Geo)}));
  if (from < Stage::Replicated) {
    addOwn(own.after_optimizer());
    const bool isAlone = size.trainers == 1 && size.servers == 0;
    pm.addPass(createInsertAllReduce({.trainers = size.devices * size.trainers,
                                      .lockstep = isAsync || isAlone ? size.devices : 0,
                                      .hierarchical = strategy.use_hierarchical_allreduce()}));
    if (mesh->dividesModel()) pm.addPass(createBindAxes());
    addExchangePasses(pm, strategy);
    addOwn(own.after_allreduce());
  }
  if (from < Stage::Split) {
    if (strategy.amp() || from != Stage::Forward) pm.addPass(createSkipOverflow());
    if (const proto::ShardingConfig &shards = strategy.sharding_configs(); mesh->sharding() > 1)
      pm.addPass(createSharding({shards.stage(), shards.segment_broadcast_mb()}));
    pm.addPass(createSplitRoles({.mode = mode,
                                 .hybrid = isHybrid,
                                 .hashNames = strategy.split_method() == "HashName",
                                 .servers = size.servers,
                                 .sliceVars = strategy.slice_var_up(),
                                 .minBlockSize = strategy.min_block_size()}));
    if (const proto::PipelineConfig &stages = strategy.pipeline_configs(); mesh->pipeline() > 1)
      pm.addPass(createSplitStages({stages.accumulate_steps(), stages.schedule_mode() != "1F1B",
                                    stages.micro_batch_size()}));
    if (isAsync) pm.addPass(createDesynchronize(optionsOf(strategy.a_sync_configs())));
    if (strategy.gradient_merge())
      pm.addPass(createGradientMerge({.steps = merge.k_steps(), .average = merge.avg()}));
    if (strategy.fp16_allreduce()) pm.addPass(createFp16AllReduce());
    if (strategy.fuse_all_reduce_ops()) {
      pm.addPass(createCoalesceCollectives({.bucketMegabytes = strategy.fuse_grad_size_in_mb()}));
    }
    pm.addPass(createAssignRings({.rings = strategy.nccl_comm_num()}));
  }
  addOwn(own.after_split());
  pm.addPass(createVerifyRoles());
  if (problems.empty()) return llvm::Error::success();
  return refuse("cannot add the strategy's passes: {}", StringRef(problems).trim().str());
}

}  // namespace fleet::passes
