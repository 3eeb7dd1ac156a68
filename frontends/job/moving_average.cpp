#include "fleet/moving_average.h"

#include "frontends/job/member.h"
#include "frontends/layers/layer.h"
#include "passes/analysis/optimizers.h"
#include "passes/training/parameter_marks.h"
#include "runtime/base/fail.h"

namespace fleet {
namespace {

/// Has `change` work on the variables of `graph`, wherever they are. It sees those of the servers
/// only on the first trainer.
void changeVariables(frontend::Graph &graph, const Scope &own,
                     const std::function<void(runtime::WholeState &)> &change) {
  frontend::Member *member = graph.member.get();
  if (member != nullptr) member->keepSaves();
  if (member == nullptr || (member->role().server_num() == 0 && !graph.isDivided())) {
    runtime::VariableStore store;
    runtime::WholeState state(passes::describeHoldings(graph.runnable()), {}, own, store, nullptr);
    return change(state);
  }
  if (!member->isActive() || member->role().is_server()) {
    fail(
        "other processes hold parts of this model, so trainers must apply and restore its "
        "averages between the startup program and stop_worker()");
  }
  member->meet();
  std::optional<runtime::WholeModel> whole;
  if (graph.isDivided())
    whole.emplace(member->joinModel(own, runtime::WholeModel::Contents::ModelAndState));
  runtime::JobMembership &membership = member->membership();
  runtime::JobVariables &variables = member->session().variables();
  membership.asMember([&] {
    runtime::WholeState state =
        variables.wholeState(whole ? whole->holdings() : member->holdings(),
                             whole ? whole->scope() : own, membership.leads());
    change(state);
    if (whole) whole->giveBack();
    membership.poll(true);
    member->session().pullParameters(own);
    variables.forgetEdits();
    membership.poll(true);
  });
}

}  // namespace

void ExponentialMovingAverage::update(Where where) {
  frontend::Layer layer("ExponentialMovingAverage", where);
  frontend::Graph &graph = layer.graph();
  ir::MinimizeOp minimize = graph.findMinimize();
  if (!minimize) layer.refuse("update() must follow the optimizer's minimize");
  const mlir::DictionaryAttr before = minimize.getSettings();
  if (before.contains(passes::kAverageKey)) layer.refuse("the program already keeps averages");
  ir::Builder &b = layer.b;
  mlir::NamedAttrList average;
  average.set("decay", b.getF64FloatAttr(decay_));
  if (steps_) {
    const Variable steps = layer.finish(b.toFloats(layer.numbers(*steps_)));
    average.set("steps", b.getStringAttr(steps.name()));
  }
  mlir::NamedAttrList settings = before;
  settings.set(passes::kAverageKey, average.getDictionary(b.getContext()));
  frontend::changeMinimize(graph, where, [&] {
    minimize.setSettingsAttr(settings.getDictionary(b.getContext()));
    minimize->setLoc(b.loc);
  });
  layer.commit();
  program_ = default_main_program();
}

void ExponentialMovingAverage::apply(const Executor &executor) {
  if (!program_) fail("the program keeps no averages; call update() after minimize");
  std::map<std::string, Tensor> replaced = replaced_.value_or(std::map<std::string, Tensor>());
  const auto takeAverages = [&](runtime::WholeState &state) {
    llvm::StringSet<> names;
    for (const plan::Holding &variable : state.variables()) names.insert(variable.name());
    for (const plan::Holding &variable : state.variables()) {
      const std::string average = passes::averageName(variable.name());
      if (!names.contains(average)) continue;
      const Shape shape(variable.shape().begin(), variable.shape().end());
      // After two calls, restore() still goes back to the trained values.
      if (const auto [old, isNew] = replaced.try_emplace(variable.name(), DType::Float32, shape);
          isNew)
        state.read(variable.name(), 0, old->second);
      const Tensor value(DType::Float32, shape);
      state.read(average, 0, value);
      state.write(variable.name(), 0, value);
    }
  };
  changeVariables(*frontend::mainGraphOf(*program_), frontend::Access::engine(executor)->scope(),
                  takeAverages);
  replaced_ = std::move(replaced);
}

void ExponentialMovingAverage::restore(const Executor &executor) {
  if (!program_ || !replaced_) fail("restore() must follow apply()");
  const std::map<std::string, Tensor> replaced = *std::exchange(replaced_, std::nullopt);
  changeVariables(*frontend::mainGraphOf(*program_), frontend::Access::engine(executor)->scope(),
                  [&](runtime::WholeState &state) {
                    for (const auto &[name, value] : replaced) state.write(name, 0, value);
                  });
}

}  // namespace fleet
