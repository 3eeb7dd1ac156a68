// fleet-plan: predicts a job's time and memory, and chooses its strategy.

#include <google/protobuf/text_format.h>

#include "frontends/api/measures.h"
#include "frontends/planner/measure/measure.h"
#include "frontends/planner/measure/workload.h"
#include "frontends/planner/page/page.h"
#include "runtime/base/fail.h"
#include "runtime/base/files.h"
#include "runtime/cpu/threads.h"
#include "runtime/cuda/gpus.h"
#include "tools/support/compiling.h"
#include "tools/support/program.h"

namespace fleet::planner {
namespace {

constexpr std::size_t kShownCandidates = 8;

struct PlanFlags {
  training::ProgramFlags program;
  RunOptions run;
  std::string cluster, measure, output, report, trace;
  std::optional<double> examplesPerSecond;
  bool predict = false, allowLossy = false;

  void declare(training::Command &command) {
    program.declare(command);
    command.section("Planning");
    command.text("cluster", cluster,
                 "The file that describes it (default: one host of common CPUs)");
    command.integer("batch_size", run.batch_size, 1, 1 << 24, "Samples per device (default: 32)");
    command.integer("seq_len", run.seq_len, 1, runtime::kLongest, "The length of all sequences");
    command.text("tree_path", run.tree_path, "The folder of tdm's tree");
    command.number("examples_per_s", examplesPerSecond,
                   "What one device alone achieves; it scales the device's rates");
    command.flag("allow_lossy", allowLossy,
                 "Also try AMP, fp16_allreduce and smaller batches for batch norm");
    command.flag("predict", predict, "Only predict the strategy as it is given");
    command.text("output", output, "Write the chosen strategy to this file");
    command.text("report", report, "Write a page about the job to this HTML file");
    command.text("trace", trace, "Set the trace of --profile beside the report's predictions");
    command.section("Measuring");
    command.text("measure", measure,
                 "Describe the job's processes and links in this file, and exit");
    command.choice("device", run.device, "Default: the GPU if there is one", {"CPU", "GPU"});
    command.integer("threads", run.threads, 1, runtime::kMostThreads,
                    "Default: a share of the cores");
  }
};

void measure(const PlanFlags &flags) {
  const bool onGpu =
      flags.run.device.empty() ? runtime::countGpus() > 0 : flags.run.device == "GPU";
  const std::optional<proto::Cluster> cluster = measureCluster(
      training::roleOf(flags.run), onGpu, static_cast<int>(flags.run.threads.value_or(0)));
  std::string text;
  if (cluster && google::protobuf::TextFormat::PrintToString(*cluster, &text))
    writeFile(flags.measure, text);
}

void show(const Ranking &ranking, double examples) {
  fmt::print("{:>12} {:>12} {:>10}  strategy (predicted, not measured)\n", "ms/batch", "examples/s",
             "MiB");
  for (const Candidate &each :
       std::span(ranking.simulated).first(std::min(ranking.simulated.size(), kShownCandidates))) {
    const std::string figures =
        each.forecast
            ? fmt::format("{:12.2f} {:12.0f} {:10.1f}", each.seconds() * 1e3,
                          examples / each.seconds(), each.forecast->peakOfTrainers() / 0x1p20)
            : "";
    const bool isOnly = ranking.considered == 1 && each.fits();
    fmt::print("{:36}  {}{}\n", figures, each.summary,
               isOnly ? "" : ": " + verdictOn(each, ranking.simulated[0]));
  }
  if (ranking.considered > 1)
    fmt::print("simulated the {} most promising of {} layouts\n", ranking.simulated.size(),
               ranking.considered);
}

void choose(const PlanFlags &flags) {
  const std::shared_ptr<frontend::Graph> graph = training::loadGraph(flags.program, flags.run);
  if (ir::stageOf(graph->source()) != ir::Stage::Forward)
    fail("planning needs a program that has not been differentiated");
  frontend::nameLoss(*graph);
  proto::Cluster cluster = readCluster(flags.cluster);
  cluster.set_trainers(static_cast<int>(flags.program.workerNum.value_or(cluster.trainers())));
  cluster.set_servers(static_cast<int>(flags.program.serverNum.value_or(cluster.servers())));
  Request request{.base = training::strategyOf(flags.program, *graph),
                  .allowsLossy = flags.allowLossy};
  request.workload = workloadOf(*graph, flags.run);
  if (std::exchange(request.base.auto_plan, false) && flags.predict)
    fail("--predict needs a strategy that is chosen already, not auto: true");
  request.base.auto_configs = {};
  if (flags.examplesPerSecond) calibrate(*graph, request, *flags.examplesPerSecond, cluster);

  Ranking ranking{.considered = 1};
  if (flags.predict) {
    const frontend::Distribution given{request.base, {cluster.trainers(), cluster.servers()}};
    ranking.simulated.push_back({.summary = "as given",
                                 .distribution = given,
                                 .forecast = forecast(*graph, given, cluster, request.workload)});
  } else {
    ranking = search(*graph, cluster, request);
  }
  show(ranking, static_cast<double>(request.workload.batchSize * cluster.trainers()));
  if (!flags.report.empty())
    writeFile(flags.report,
              writePage(*graph, ranking,
                        flags.program.program.empty() ? flags.program.model : flags.program.program,
                        flags.trace));
  const Candidate &best = bestOf(ranking);
  if (flags.predict) return;
  if (!flags.output.empty()) best.distribution.strategy.save_to_prototxt(flags.output);
  fmt::print("run it on {} trainer(s) and {} server(s), with --batch_size {}\n", cluster.trainers(),
             best.distribution.size.servers, request.workload.batchSize / best.mergedSteps);
}

}  // namespace
}  // namespace fleet::planner

int main(int argc, char **argv) {
  fleet::planner::PlanFlags flags;
  fleet::training::Command command("fleet-plan",
                                   "Predicts a job's time and memory, and chooses its strategy");
  flags.declare(command);
  return command.run(argc, argv, [&] {
    command.refuse(
        {"emit_program", "emit_plan", "dump_ir", "check_nan_inf", "tf32", "parallel", "gpus"},
        "on a plan");
    if (flags.report.empty()) command.refuse({"trace"}, "without --report");
    if (flags.predict) command.refuse({"allow_lossy", "output"}, "with --predict");
    if (flags.measure.empty()) {
      command.refuse({"device", "threads"},
                     "without --measure; the cluster's file describes the devices");
      fleet::planner::choose(flags);
    } else {
      command.refuse(
          {"model", "program", "strategy", "cluster", "batch_size", "seq_len", "worker_num",
           "server_num", "examples_per_s", "allow_lossy", "predict", "output", "report"},
          "with --measure");
      fleet::planner::measure(flags);
    }
    return EXIT_SUCCESS;
  });
}
