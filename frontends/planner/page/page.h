#pragma once

#include "frontends/planner/search.h"

namespace fleet::planner {

/// One HTML page, which loads nothing, about the first candidate of a ranking. `trace` is the file
/// that `fleet-train --profile` has written for that job, or empty.
[[nodiscard]] std::string writePage(const frontend::Graph &source, const Ranking &ranking,
                                    const std::string &title, const std::string &trace);

/// Says why `candidate` ranks below `first`, or that it is the chosen one.
[[nodiscard]] std::string verdictOn(const Candidate &candidate, const Candidate &first);

}  // namespace fleet::planner
