// fleet-exec: runs a plan that `fleet-train --emit_plan` wrote. It links the runtime alone.

#include "runtime/plan/plan_file.h"
#include "tools/training/train.h"

int main(int argc, char **argv) {
  namespace training = fleet::training;
  training::RunFlags flags;
  std::string file;
  training::Command command(
      "fleet-exec", "Runs a saved plan. Flags override those that the plan was emitted with.");
  command.positional("plan", file, "The plan's file");
  flags.declare(command);
  return command.run(argc, argv, [&] {
    command.refuse({"seq_len"}, "on a plan; give it with --emit_plan");
    return training::runPlan(flags.role(), flags, [&] {
      fleet::plan::Plan plan = fleet::runtime::loadPlan(file);
      flags.applyTo(*plan.mutable_run());
      return plan;
    });
  });
}
