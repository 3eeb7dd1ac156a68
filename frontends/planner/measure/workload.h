#pragma once

#include "fleet/run_options.h"
#include "frontends/planner/search.h"

namespace fleet::planner {

/// The batch size of `options`, and the lengths of the reader's generated samples. Some of those
/// are shorter than `seq_len`.
[[nodiscard]] Workload workloadOf(const frontend::Graph &graph, const RunOptions &options);

/// Makes the cluster's device as fast as it has been measured on this program.
void calibrate(const frontend::Graph &graph, const Request &request, double examplesPerSecond,
               proto::Cluster &cluster);

}  // namespace fleet::planner
