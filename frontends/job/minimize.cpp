// `minimize`, which splits the program for this process's job at once.

#include "fleet/error.h"
#include "frontends/job/dumps.h"
#include "frontends/job/member.h"
#include "frontends/planner/search.h"
#include "llvm/Support/ScopedPrinter.h"

namespace fleet {

void Optimizer::minimize(const Variable &loss, Where where) const {
  frontend::requireLoneTrainer(frontend::placeOf(where));
  frontend::minimize(*this, loss, {.plainPlace = frontend::placeOf(where)}, where);
}

void Optimizer::minimize_locally(const Variable &loss, Where where) const {
  frontend::minimize(*this, loss, {}, where);
}

namespace frontend {
namespace {

void claimRate(Graph &graph, const Where &where) {
  const auto schedule = graph.findMinimize().getSettings().getAs<mlir::DictionaryAttr>("schedule");
  const auto number = schedule.getAs<mlir::FloatAttr>("number");
  graph.claims.addRate(fmt::format("learning_rate_{}", number ? number.getValueAsDouble() : 0),
                       placeOf(where), llvm::to_string(schedule),
                       schedule.getAs<mlir::StringAttr>("kind") == "constant");
}

}  // namespace

void requireLoneTrainer(const std::string &place) {
  const int trainers = currentRole().worker_num();
  if (trainers <= 1) return;
  throw CompileError(fmt::format(
      "{}: minimize: each of the job's {} trainers would train a separate model; call "
      "distributed_optimizer(optimizer).minimize to train one together, or minimize_locally for a "
      "model that is meant to be this process's own",
      place, trainers));
}

void minimize(const Optimizer &optimizer, const Variable &loss, const Distribution &distribution,
              const Where &where) {
  Graph &graph = *Access::graph(loss);
  const mlir::DictionaryAttr attributes = graph.source()->getAttrDictionary();
  requestMinimize(optimizer, loss, where);
  try {
    planner::distribute(graph, distribution);
    graph.isDumped = false;
    if (currentRole().is_first_worker()) dumpAsAsked(graph);
    graph.runnable();
  } catch (const CompileError &) {
    graph.findMinimize().erase();
    graph.source()->setAttrs(attributes);
    graph.distribute(std::nullopt);
    throw;
  }
  claimRate(graph, where);
}

}  // namespace frontend
}  // namespace fleet
