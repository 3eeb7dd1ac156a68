// fleet-check: runs every role of a job in this process, beside the program for one process.

#include "frontends/checker/check.h"
#include "mlir/Tools/Plugins/PassPlugin.h"
#include "runtime/base/fail.h"
#include "runtime/core/binding.h"
#include "tools/support/compiling.h"
#include "tools/support/program.h"

namespace fleet::checking {
namespace {

constexpr int kDiffersStatus = 3;

struct CheckFlags {
  training::ProgramFlags program;
  RunOptions run;
  std::string job, plugin;
  std::optional<double> tolerance;

  void declare(training::Command &command) {
    program.declare(command);
    command.section("Checking");
    command.text("job", job, "The roles to check, such as an edited dump (default: compile them)");
    command.text("load_pass_plugin", plugin, "A library with passes that the strategy names");
    command.integer("batch_size", run.batch_size, 1, 1 << 16, "Samples per device (default: 3)");
    command.integer("iterations", run.iterations, 1, 1000, "Steps (default: 3 updates)");
    command.integer("seq_len", run.seq_len, 1, runtime::kLongest, "The longest sequence");
    command.text("tree_path", run.tree_path, "The folder of tdm's tree");
    command.number("tolerance", tolerance, "For elements up to 1 (default: 1e-5)");
  }
};

void loadPasses(const std::string &file) {
  llvm::Expected<mlir::PassPlugin> plugin = mlir::PassPlugin::load(file);
  if (!plugin) fail("cannot load {}: {}", file, llvm::toString(plugin.takeError()));
  plugin->registerPassRegistryCallbacks();
}

int run(const CheckFlags &flags) {
  const std::shared_ptr<frontend::Graph> source = training::loadGraph(flags.program, flags.run);
  const CheckOptions options{.strategy = training::strategyOf(flags.program, *source),
                             .size = {static_cast<int>(flags.program.workerNum.value_or(2)),
                                      static_cast<int>(flags.program.serverNum.value_or(0))},
                             .devices = static_cast<int>(flags.program.gpus.value_or(1)),
                             .job = flags.job,
                             .run = flags.run,
                             .tolerance = flags.tolerance};
  return check(source, options) ? EXIT_SUCCESS : kDiffersStatus;
}

}  // namespace
}  // namespace fleet::checking

int main(int argc, char **argv) {
  fleet::checking::CheckFlags flags;
  fleet::training::Command command("fleet-check",
                                   "Checks that a job computes what one process does");
  flags.declare(command);
  return command.run(argc, argv, [&] {
    command.refuse({"emit_program", "emit_plan", "dump_ir", "check_nan_inf", "tf32", "parallel"},
                   "on a check");
    if (!flags.job.empty())
      command.refuse({"worker_num", "server_num"}, "with --job, which has its own");
    fleet::passes::registerPipelines();
    if (!flags.plugin.empty()) fleet::checking::loadPasses(flags.plugin);
    return fleet::checking::run(flags);
  });
}
