#pragma once

// Predicts a job's step by playing the plans of its roles against each other.

#include "frontends/api/graph.h"
#include "frontends/planner/costs.h"

namespace fleet::planner {

struct Workload {
  std::int64_t batchSize = 1;  ///< Of each trainer, in one step.
  std::array<std::int64_t, 4> lengths = {1, 1, 1, 1};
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
    double peakBytes = 0;  ///< With messages, and what the process itself needs.
    /// The bytes of a step, by the role that they go to, or by a collective and its group.
    std::map<std::string, double> sent, collectives;
  };

  std::vector<Role> roles;
  double stepSeconds = 0;  ///< The mean, if only some steps update.
  /// The most that one process lacks. Zero if all fit.
  double excessBytes = 0;

  [[nodiscard]] double peakOfTrainers() const;
};

/// For `source` under that distribution. Throws a CompileError if that cannot apply.
[[nodiscard]] Forecast forecast(const frontend::Graph &source,
                                const frontend::Distribution &distribution,
                                const proto::Cluster &cluster, const Workload &workload);

}  // namespace fleet::planner
