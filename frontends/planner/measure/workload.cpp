#include "frontends/planner/measure/workload.h"

#include "fleet/data_loader.h"
#include "frontends/job/compile.h"
#include "runtime/base/fail.h"
#include "runtime/train/data.h"

namespace fleet::planner {

void calibrate(const frontend::Graph &graph, const Request &request, double examplesPerSecond,
               proto::Cluster &cluster) {
  if (!std::isfinite(examplesPerSecond) || examplesPerSecond <= 0)
    fail("--examples_per_s must be a positive number");
  proto::Cluster alone = cluster;
  alone.set_trainers(1);
  const DistributedStrategy &base = request.base;
  const DistributedStrategy strategy{.amp = base.amp, .amp_configs = base.amp_configs};
  const double factor = forecast(graph, {strategy, {}}, alone, request.workload).stepSeconds *
                        examplesPerSecond / static_cast<double>(request.workload.batchSize);
  proto::Device &device = *cluster.mutable_trainer();
  device.set_product_gflops(device.product_gflops() * factor);
  device.set_attention_gflops(device.attention_gflops() * factor);
  device.set_memory_gb_per_s(device.memory_gb_per_s() * factor);
  device.set_launch_us(device.launch_us() / factor);
  if (device.has_half_product_gflops())
    device.set_half_product_gflops(device.half_product_gflops() * factor);
  if (device.has_winograd_gflops()) device.set_winograd_gflops(device.winograd_gflops() * factor);
}

Workload workloadOf(const frontend::Graph &graph, const RunOptions &options) {
  Workload workload{.batchSize = options.batch_size.value_or(AutoConfig().batch_size)};
  const plan::Function function =
      graph.clone(/*forTest=*/true)
          ->compile({.fetches = {graph.text(ir::kLossAttr)}}, {.withoutCode = true});
  std::vector<Tensor> batch;
  for (int feed = 0; feed < function.feeds_size(); ++feed) {
    const plan::Operand &operand = function.feeds(feed).operand();
    for (int dim = 0; dim < operand.shape_size(); ++dim) {
      const std::optional<plan::Dim> open = runtime::openSizeOf(operand.shape(dim));
      if (!open) continue;
      if (batch.empty()) {
        const plan::Run run = frontend::generatedRun(graph, options);
        batch = DataLoader(training::Data(run, function, 1, 1).reader().open_fake(1, 0),
                           {.batch_size = 1})
                    .batch(0);
      }
      workload.lengths.set(*open, batch[feed].shape()[dim]);
    }
  }
  return workload;
}

}  // namespace fleet::planner
