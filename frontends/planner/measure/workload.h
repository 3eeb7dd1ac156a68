#pragma once

#include "fleet/run_options.h"
#include "frontends/planner/search.h"

namespace fleet::planner {

/// The batch size of `options`, and the lengths of the reader's generated samples. Some generated
/// samples are shorter than `seq_len`.
[[nodiscard]] Workload workloadOf(const frontend::Graph &graph, const RunOptions &options);

/// Scales the rates of the cluster's trainer device, so that one trainer is predicted to run this
/// program at the measured `examplesPerSecond`.
void calibrate(const frontend::Graph &graph, const Request &request, double examplesPerSecond,
               proto::Cluster &cluster);

}  // namespace fleet::planner
