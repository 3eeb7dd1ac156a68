// fleet-exec: runs a plan that `fleet-train --emit_plan` wrote. It links the runtime alone.

#include "runtime/train/run_plan.h"
#include "tools/support/command.h"

int main(int argc, char **argv) {
  namespace training = fleet::training;
  fleet::RunOptions flags;
  std::string file;
  training::Command command(
      "fleet-exec", "Runs a saved plan. Flags override those that the plan was emitted with.");
  command.positional("plan", file, "The plan's file");
  training::describe(flags, command);
  return command.run(argc, argv, [&] {
    command.refuse({"seq_len"}, "on a plan; give it with --emit_plan");
    const auto load = [&] { return fleet::Plan::load(file); };
    return training::exitStatusOf(training::runPlan(training::roleOf(flags), flags, load));
  });
}
