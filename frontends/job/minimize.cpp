// `minimize`, which splits the program for this process's job at once.

#include "fleet/error.h"
#include "frontends/job/dumps.h"
#include "frontends/job/member.h"
#include "frontends/planner/search.h"
#include "llvm/Support/ScopedPrinter.h"
#include "passes/analysis/optimizers.h"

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
  mlir::DictionaryAttr newest = graph.findMinimize().getSettings();
  if (const auto others = newest.getAs<mlir::ArrayAttr>(passes::kOthersKey))
    newest = cast<mlir::DictionaryAttr>(others.getValue().back());
  const auto schedule = newest.getAs<mlir::DictionaryAttr>("schedule");
  const auto number = schedule.getAs<mlir::FloatAttr>("number");
  graph.claims.addRate(fmt::format("learning_rate_{}", number ? number.getValueAsDouble() : 0),
                       placeOf(where), llvm::to_string(schedule),
                       schedule.getAs<mlir::StringAttr>("kind") == "constant");
}

bool isSameJob(const Distribution &one, const Distribution &other) {
  return one.size.trainers == other.size.trainers && one.size.servers == other.size.servers &&
         (other.strategy.auto_plan ||
          toProto(one.strategy).SerializeAsString() == toProto(other.strategy).SerializeAsString());
}

/// Refuses the strategies that cannot carry out these settings of a `fleet.minimize`.
void checkStrategy(mlir::DictionaryAttr settings, const DistributedStrategy &strategy,
                   const Where &where) {
  if (!strategy.gradient_merge || strategy.gradient_merge_configs.avg) return;
  const auto stopAtComputed = [](mlir::DictionaryAttr entries) {
    return mlir::WalkResult(failure(entries.getAs<mlir::StringAttr>("name") ||
                                    entries.getAs<mlir::StringAttr>("steps")));
  };
  if (!settings.walk(stopAtComputed).wasInterrupted()) return;
  throw CompileError(placeOf(where) +
                     ": gradient_merge with avg: false would add up the learning rate or the "
                     "thres_steps that the program computes; use a schedule or a number");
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

void changeMinimize(Graph &graph, const Where &where, llvm::function_ref<void()> change) {
  const mlir::DictionaryAttr attributes = graph.source()->getAttrDictionary();
  const std::optional<Distribution> distribution = graph.distribution();
  MinimizeOp earlier = graph.findMinimize();
  const mlir::DictionaryAttr settings = earlier ? earlier.getSettings() : nullptr;
  const Location loc = earlier ? earlier.getLoc() : graph.locate(where);
  try {
    change();
    graph.touch();
    checkStrategy(graph.findMinimize().getSettings(),
                  graph.distribution().value_or(Distribution()).strategy, where);
    graph.isDumped = false;
    if (currentRole().is_first_worker()) dumpAsAsked(graph);
    graph.runnable();
  } catch (const CompileError &) {
    if (earlier) {
      earlier.setSettingsAttr(settings);
      earlier->setLoc(loc);
    } else if (MinimizeOp added = graph.findMinimize()) {
      added.erase();
    }
    graph.source()->setAttrs(attributes);
    graph.distribute(distribution);
    throw;
  }
}

void minimize(const Optimizer &optimizer, const Variable &loss, const Distribution &distribution,
              const Where &where) {
  Graph &graph = *Access::graph(loss);
  const std::optional<Distribution> &earlier = graph.distribution();
  if (graph.findMinimize() && earlier && !isSameJob(*earlier, distribution)) {
    throw CompileError(placeOf(where) +
                       ": minimize: the program is already minimized with another strategy; give "
                       "all its optimizers the same");
  }
  changeMinimize(graph, where, [&] {
    requestMinimize(optimizer, loss, where);
    planner::distribute(graph, distribution);
  });
  claimRate(graph, where);
}

}  // namespace frontend
}  // namespace fleet
