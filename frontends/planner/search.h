#pragma once

// Chooses a strategy: rough estimates rank all layouts, and the most promising are simulated.

#include "frontends/planner/forecast.h"

namespace fleet::planner {

struct Request {
  DistributedStrategy base;  ///< What each candidate adds to.
  Workload workload;         ///< Its batch is that of one update.
  bool allowsLossy = false;
  /// The job is there already, so all its servers serve and its steps keep their batches.
  bool isJobFixed = false;
};

struct Candidate {
  std::string summary;  ///< Such as "sharding stage 3 over 4 + recompute".
  frontend::Distribution distribution;
  int mergedSteps = 1;  ///< Into which it divides the batch.
  std::optional<Forecast> forecast;
  std::string refusal;  ///< Why it has no forecast.

  [[nodiscard]] bool fits() const { return forecast && forecast->excessBytes == 0; }
  [[nodiscard]] double seconds() const {
    return forecast ? forecast->stepSeconds * mergedSteps : INFINITY;
  }
};

struct Ranking {
  std::vector<Candidate> simulated;  ///< The fastest that fits comes first.
  std::size_t considered = 0;
};

[[nodiscard]] Ranking search(const frontend::Graph &source, const proto::Cluster &cluster,
                             const Request &request);
/// The first of a ranking. Throws a CompileError that says what would work if it does not fit.
[[nodiscard]] const Candidate &bestOf(const Ranking &ranking);

/// Gives `graph` its distribution. For a strategy with `auto`, that is the best that a search
/// finds.
void distribute(frontend::Graph &graph, frontend::Distribution distribution);

}  // namespace fleet::planner
