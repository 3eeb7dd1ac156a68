#pragma once

#include "fleet/run_options.h"
#include "frontends/api/graph.h"

namespace fleet::checking {

struct CheckOptions {
  DistributedStrategy strategy;
  passes::JobSize size;
  int devices = 1;            ///< Of each trainer.
  std::filesystem::path job;  ///< Roles to check, in place of those that the strategy gives.
  RunOptions run;             ///< Its batch size, iterations, sequence length and tree count.
  std::optional<double> tolerance;
};

/// Runs every role of the job in this process, beside the program for one process. Prints whether
/// they agree and, if not, where the difference comes from.
[[nodiscard]] bool check(std::shared_ptr<frontend::Graph> source, const CheckOptions &options);

}  // namespace fleet::checking
