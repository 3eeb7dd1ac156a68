#include "tools/support/flags.h"

#include <limits>

#include "fleet/models.h"
#include "runtime/core/device_group.h"
#include "tools/support/settings.h"

namespace fleet::training {
namespace {

constexpr std::int64_t kMostProcesses = 4096;
constexpr std::int64_t kMostClasses = 1 << 24;
constexpr std::int64_t kLargestImage = 8192;
constexpr std::int64_t kWidestBeam = 64;

}  // namespace

void OptimizerFlags::declare(Command &command) {
  command.section("Optimizer (default: the model's or the program's own)");
  command.choice("optimizer", optimizer, "", optimizerKinds());
  command.number("learning_rate", learningRate, "The rate, or the first rate of a decay");
  command.number("momentum", momentum, momentumHelp());
  command.choice("learning_rate_decay_method", decayMethod, "",
               {"exponential", "natural_exp", "inverse_time", "polynomial", "piecewise", "cosine"});
  command.number("decay_steps", decaySteps,
                 "The period of a decay (default: 1000; for cosine, the run's length)");
  command.number("decay_rate", decayRate,
                 "Its factor, but for polynomial and cosine (default: 0.5)");
  command.numbers("decay_boundaries", decayBoundaries, "The steps at which piecewise applies it");
  command.choice("weight_decay_regularizer_method", regularizerMethod, "", {"L1", "L2"});
  command.number("weight_decay", weightDecay, "The regularizer's coefficient (default: 0.0001)");
  command.choice("gradient_clip_method", clipMethod, "", {"Value", "Norm", "GlobalNorm"});
  command.number("gradient_clip", clip, "The largest value or norm (default: 1)");
}

void ProgramFlags::declare(Command &command) {
  command.section("Program");
  std::vector<std::string> names;
  for (const auto &[name, make] : models::by_name()) names.push_back(name);
  command.choice("model", model, "A predefined model; with --program, only its reader", names);
  command.choice("model_size", modelSize, "Default: that of its config, or base, the published one",
                 {"tiny", "mini", "base", "medium", "large", "xl"});
  command.text("model_config", modelConfig,
               "A config.json or its folder, for the architecture (default: that of --init_from)");
  command.choice("data_set", dataSet, "Sets the classes of a model of images (default: flowers)",
                 {"cifar10", "flowers", "imagenet"});
  command.choice("task", task, "For bert (default: pretrain)", {"pretrain", "classify"});
  command.integer("class_num", classNum, 1, kMostClasses, "The model's classes");
  command.integer("vocab_size", vocabSize, 2, kMostClasses, "Its words or characters");
  command.integer("image_size", imageSize, 1, kLargestImage,
                  "The side of its images, or the width of its lines");
  command.integer("beam_size", beamSize, 1, kWidestBeam, "The hypotheses of a translation");
  command.number("dropout", dropout, "Replaces each of its rates");
  command.text(
      "freeze", freeze,
      "Do not train the parameters whose names begin with one of these, separated by commas");
  command.flag("is_distributed", isDistributed, "The table of ctr or tdm takes any 64-bit id");
  command.choice("text_format", textFormat,
                 "Of files of rows (default: the model's or program's own)",
                 {"criteo", "multi_slot", "slot_value", "values"});
  command.text("program", program, "A program's text, before or after minimize");
  command.integer("seed", seed, 0, std::numeric_limits<std::int64_t>::max(),
                  "For initial values, dropout and the order of samples (default: 0)");
  command.text("strategy", strategy, "A DistributedStrategy in protobuf text");
  command.flag("amp", amp, "Multiply in half precision, by default bfloat16");
  command.flag("tf32", tf32, "On a GPU, multiply f32 as TF32");
  command.integer("gradient_merge", gradientMerge, 1, std::numeric_limits<int>::max(),
                  "Steps for each update");
  command.choice("sync_mode", syncMode, "How trainers work with servers (default: sync)",
                 {"sync", "half_async", "async", "geo", "geo_async"});
  command.flag("async_mode", asyncMode, "The same as --sync_mode async");
  command.integer("max_staleness", maxStaleness, 1, std::numeric_limits<int>::max(),
                  "The most steps of any trainer that asynchronous parameters may lack");
  command.flag("hybrid", hybrid,
               "Keep only sparse embeddings on the servers, and all-reduce the rest");
  command.flag("no_split_var", noSplitVar, "Keep each parameter whole on one server");
  command.integer("gpus", gpus, 1, runtime::kMostDevices,
                  "Devices in each trainer; on the CPU, replicas");
  command.integer("parallel", parallel, 0, 1,
                  "With 1, all devices: on the CPU, one for each thread");
  optimizer.declare(command);
  command.choice("error_clip_method", errorClipMethod, "Clip the gradient of every layer's result",
                 {"Value"});
  command.number("error_clip", errorClip, "Its largest value (default: 1)");

  command.section("Compiling");
  command.flag("check_nan_inf", checkNanInf,
               "Name the op that a NaN or an infinity comes from; slow, and only on the CPU");
  command.text("dump_ir", dumpIr,
               "Write the program after each pass, and each role's, to this folder");
  command.text("emit_program", emitProgram, "Write the program before minimize, and exit");
  command.text("emit_plan", emitPlan, "Write the plan for fleet-exec, and exit");
  command.integer("worker_num", workerNum, 1, kMostProcesses,
                  "The trainers of that plan (default: by the environment)");
  command.integer("server_num", serverNum, 0, kMostProcesses, "Its servers");
}

}  // namespace fleet::training
