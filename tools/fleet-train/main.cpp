// fleet-train: compiles a model or a program for this process's role, and trains it.

#include "runtime/train/run_plan.h"
#include "tools/support/compiling.h"
#include "tools/support/program.h"

namespace fleet::training {
namespace {

int run(const Command &command, const ProgramFlags &program, const RunOptions &flags) {
  if (program.emitPlan.empty()) {
    command.refuse({"worker_num", "server_num"}, "without --emit_plan; fleetrun starts a job");
  }
  if (program.errorClipMethod.empty())
    command.refuse({"error_clip"}, "without --error_clip_method");
  if (program.model.empty()) {
    command.refuse({"model_size", "model_config", "data_set", "task", "class_num", "vocab_size",
                    "image_size", "beam_size", "dropout"},
                   "without --model");
  }
  if (!program.program.empty()) {
    command.refuse({"model_size", "model_config", "class_num", "vocab_size", "image_size",
                    "beam_size", "dropout"},
                   "with --program");
  }
  if (flags.infer_only) {
    command.refuse({"optimizer", "learning_rate", "learning_rate_decay_method", "momentum",
                    "freeze", "fresh", "gradient_merge", "weight_decay_regularizer_method",
                    "gradient_clip_method", "error_clip_method", "no_random", "skip_batch_num"},
                   "with --infer_only");
  }
  if (!program.emitProgram.empty()) {
    constexpr std::string_view kWhen = "with --emit_program, which stops before minimize";
    command.refuse({"dump_ir", "emit_plan", "target_cpu"}, kWhen);
    // The flags of a training command may stay when --emit_program is added to it.
    command.warn(
        {"strategy",       "amp",           "tf32",          "device",        "gradient_merge",
         "no_split_var",   "sync_mode",     "async_mode",    "max_staleness", "hybrid",
         "pipe_command",   "gpus",          "parallel",      "update_method", "data_path",
         "test_data_path", "use_fake_data", "no_random",     "batch_size",    "pass_num",
         "iterations",     "with_test",     "vocab_path",    "source_lang",   "target_lang",
         "batch_tokens",   "eval_steps",    "infer_only",    "fresh",         "max_bad_lines",
         "check_nan_inf",  "columns",       "optional_slots"},
        kWhen);
    command.warn(optionsOfOneRun(), kWhen);
    command.warn({"init_from"}, "with --emit_program, beyond that of --model_config");
    frontend::programOf(loadGraph(program, flags)).save(program.emitProgram);
    return EXIT_SUCCESS;
  }
  const RoleMaker role = roleOf(flags);
  const auto compile = [&] { return compileByFlags(program, flags, role); };
  if (program.emitPlan.empty()) return exitStatusOf(runPlan(role, flags, compile));
  command.refuse({"save_dir", "checkpoint_dir", "warm_start"},
                 "with --emit_plan; give it to fleet-exec");
  command.warn(optionsOfOneRun(), "with --emit_plan; give it to fleet-exec");
  compile().save(program.emitPlan);
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace fleet::training

int main(int argc, char **argv) {
  namespace training = fleet::training;
  fleet::RunOptions flags;
  training::ProgramFlags program;
  training::Command command("fleet-train",
                            "Trains a model, in the role that the environment gives");
  program.declare(command);
  training::describe(flags, command);
  return command.run(argc, argv, [&] { return training::run(command, program, flags); });
}
