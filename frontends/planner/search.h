#pragma once

// Chooses a strategy: rough estimates rank all layouts, and the most promising are simulated.

#include "frontends/planner/forecast.h"

namespace fleet::planner {

struct Request {
  DistributedStrategy base;  ///< The strategy that each candidate adds to.
  Workload workload;         ///< The workload, whose batch is the batch of one update.
  bool allowsLossy = false;
  /// Whether the job exists already, so that all its servers must be used and its steps keep their
  /// batches.
  bool isJobFixed = false;
};

struct Candidate {
  std::string summary;  ///< Such as "sharding stage 3 over 4 + recompute".
  frontend::Distribution distribution;
  int mergedSteps = 1;  ///< The number of merged steps into which the batch is divided.
  std::optional<Forecast> forecast;
  std::string refusal;  ///< Why the candidate has no forecast.

  [[nodiscard]] bool fits() const { return forecast && forecast->excessBytes == 0; }
  [[nodiscard]] double seconds() const {
    return forecast ? forecast->stepSeconds * mergedSteps : INFINITY;
  }
};

struct Ranking {
  std::vector<Candidate> simulated;  ///< The fastest candidate that fits comes first.
  std::size_t considered = 0;
};

[[nodiscard]] Ranking search(const frontend::Graph &source, const proto::Cluster &cluster,
                             const Request &request);
/// Returns the first candidate of a ranking. Throws a CompileError that says what would work if
/// that candidate does not fit.
[[nodiscard]] const Candidate &bestOf(const Ranking &ranking);

/// Gives `graph` its distribution. For a strategy with `auto`, a search chooses the best strategy.
void distribute(frontend::Graph &graph, frontend::Distribution distribution);

}  // namespace fleet::planner
