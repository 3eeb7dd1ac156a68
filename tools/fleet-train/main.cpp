// fleet-train: compiles a model or a program for this process's role, and trains it.

#include "runtime/fail.h"
#include "runtime/files.h"
#include "runtime/plan/plan_file.h"
#include "tools/fleet-train/compile.h"
#include "tools/training/train.h"

namespace fleet::training {
namespace {

void run(const ProgramFlags &program, const RunFlags &flags) {
  if (program.emitPlan.empty() && (program.workerNum || program.serverNum)) {
    fail("--worker_num and --server_num are for --emit_plan; fleetrun starts a job");
  }
  if (!program.emitProgram.empty()) return writeFile(program.emitProgram, programText(program));
  const RoleMaker role = flags.role();
  if (!program.emitPlan.empty()) {
    return runtime::savePlan(compilePlan(program, flags, role), program.emitPlan);
  }
  checkOutputs(flags, role);
  runPlan(compilePlan(program, flags, role), role, flags);
}

}  // namespace
}  // namespace fleet::training

int main(int argc, char **argv) {
  namespace training = fleet::training;
  training::RunFlags flags;
  training::ProgramFlags program;
  training::Command command("fleet-train",
                            "Trains a model, in the role that the environment gives");
  program.declare(command);
  flags.declare(command);
  return command.run(argc, argv, [&] { training::run(program, flags); });
}
