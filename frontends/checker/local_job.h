#pragma once

// A whole job in this process, with a thread for each trainer and server.

#include "frontends/api/graph.h"

namespace fleet::checking {

struct Value {
  Tensor tensor;
  bool isParameter = false;
  std::string parameter;  ///< For an optimizer's state, the parameter whose update uses it.
};

/// One trainer's view of the job's variables, whole and in the program's order.
using State = std::vector<std::pair<std::string, Value>>;
/// The first states, and those after each step, by trainer.
using History = std::vector<std::vector<State>>;

struct LocalRun {
  plan::Run run;  ///< Its batch size is that of all trainers together.
  int devices = 1;
};

/// Trains on generated samples, of which the last step has fewer. Throws the job's error.
[[nodiscard]] History runLocally(frontend::Graph &graph, const LocalRun &local);

}  // namespace fleet::checking
