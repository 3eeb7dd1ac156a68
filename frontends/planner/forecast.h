#pragma once

// Predicts a job's step by playing the plans of its roles against each other.

#include "frontends/api/graph.h"
#include "frontends/planner/costs.h"

namespace fleet::planner {

struct Workload {
  std::int64_t batchSize = 1;  ///< The samples of each trainer in one step.
  runtime::OpenSizes lengths = runtime::OpenSizes();
};

struct Forecast {
  /// One process of a role.
  struct Role {
    std::string name;
    bool isServer = false;
    int first = 0;
    int count = 0;
    double computeSeconds = 0;
    double parameterBytes = 0, stateBytes = 0, arenaBytes = 0;
    double peakBytes = 0;  ///< Includes messages, and the memory that the process itself needs.
    /// The bytes that one step sends: `sent` by the receiving role, and `collectives` by the
    /// collective and its group.
    std::map<std::string, double> sent, collectives;
  };

  std::vector<Role> roles;
  double stepSeconds = 0;  ///< The time of a step. It is the mean if only some steps update.
  /// The most memory that one process lacks, or 0 if all processes fit.
  double excessBytes = 0;

  [[nodiscard]] double peakOfTrainers() const;
};

/// Predicts a step of `source` under `distribution`. Throws a CompileError if the distribution
/// cannot be applied.
[[nodiscard]] Forecast forecast(const frontend::Graph &source,
                                const frontend::Distribution &distribution,
                                const proto::Cluster &cluster, const Workload &workload);

}  // namespace fleet::planner
