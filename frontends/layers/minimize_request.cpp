// Writes an optimizer into the program's `fleet.minimize`.

#include "fleet/gradients.h"
#include "frontends/layers/layer.h"
#include "passes/analysis/optimizers.h"

namespace fleet::frontend {
namespace {

using Names = std::vector<std::string>;

mlir::ArrayAttr namesAttr(Builder &b, const Names &names) {
  return b.getStrArrayAttr(llvm::to_vector_of<StringRef>(names));
}

/// The parameters that a gradient of `loss` can reach, in the order of their declarations.
Names parametersBehind(const Graph &graph, Value loss, ArrayRef<StringRef> stopped) {
  const auto stops = [&](Operation *user) {
    auto name = dyn_cast<NameOp>(user);
    return name && (name.getStopGradient() || llvm::is_contained(stopped, name.getLabel()));
  };
  llvm::StringSet<> read;
  llvm::SetVector<Value> reached;
  reached.insert(loss);
  for (size_t next = 0; next < reached.size(); ++next) {
    const Value value = reached[next];
    if (!isa<mlir::FloatType>(denseType(value.getType()).getElementType()) ||
        llvm::any_of(value.getUsers(), stops))
      continue;
    value.getDefiningOp()->walk([&](ReadOp op) { read.insert(op.getVar()); });
    reached.insert_range(valuesUsedBy(value.getDefiningOp()));
  }
  Names names;
  for (VarOp var : graph.source().getOps<VarOp>()) {
    if (var.getKind() == VarKind::Parameter && read.contains(var.getName()) &&
        !llvm::is_contained(stopped, var.getName()))
      names.push_back(var.getName().str());
  }
  return names;
}

void requireVariables(Layer &layer, const Names &names) {
  for (const std::string &name : names) {
    if (!layer.graph().source().lookupSymbol<VarOp>(name))
      layer.refuse("'{}' is not a parameter of the loss's program", name);
  }
}

Names trainedBy(Layer &layer, const Optimizer &optimizer, Value loss) {
  for (const std::string &name : optimizer.no_grad_set) {
    if (!layer.graph().source().lookupSymbol<VarOp>(name) && !layer.graph().findName(name))
      layer.refuse("no_grad_set has '{}', which is no variable of the loss's program", name);
  }
  Names names =
      parametersBehind(layer.graph(), loss, llvm::to_vector_of<StringRef>(optimizer.no_grad_set));
  if (!optimizer.parameters) return names;
  requireVariables(layer, *optimizer.parameters);
  const DenseSet<StringRef> chosen(optimizer.parameters->begin(), optimizer.parameters->end());
  std::erase_if(names, [&](const std::string &name) { return !chosen.contains(name); });
  return names;
}

Attribute describeGroup(Layer &layer, const ParameterGroup &group) {
  Builder &b = layer.b;
  requireVariables(layer, group.parameters);
  mlir::NamedAttrList entries;
  entries.set(passes::kParametersKey, namesAttr(b, group.parameters));
  if (group.learning_rate != 1) entries.set("rate", b.getF64FloatAttr(group.learning_rate));
  if (group.regularization)
    entries.set("regularizer", toAttribute(b.getContext(), toRule(*group.regularization)));
  if (group.grad_clip) entries.set("clip", toAttribute(b.getContext(), group.grad_clip->rule));
  mlir::NamedAttrList own = toAttribute(b.getContext(), {"", group.settings});
  own.erase("kind");
  if (!own.empty()) entries.set("optimizer", own.getDictionary(b.getContext()));
  return entries.getDictionary(b.getContext());
}

/// A rate that differs from an earlier optimizer's gets a variable of its own.
Attribute describeSchedule(Layer &layer, const LearningRate &rate,
                           ArrayRef<passes::OptimizerEntry> earlier) {
  Builder &b = layer.b;
  mlir::NamedAttrList schedule = toAttribute(b.getContext(), rate.rule);
  if (rate.computed) {
    if (product(layer.floats(*rate.computed).shape()) != 1) {
      layer.refuse(
          "the learning rate '{}' must be one number; if it is an input, declare it with "
          "batched=False",
          rate.computed->name());
    }
    schedule.set("name", b.getStringAttr(rate.computed->name()));
  }
  const auto numberOf = [](const mlir::NamedAttrList &entries) {
    const auto number = llvm::dyn_cast_if_present<mlir::FloatAttr>(entries.get("number"));
    return number ? number.getValueAsDouble() : 0;
  };
  const auto clashes = [&](const passes::OptimizerEntry &other) {
    const auto own = other.settings.getAs<mlir::DictionaryAttr>("schedule");
    return numberOf(own) == numberOf(schedule) && own != schedule.getDictionary(b.getContext());
  };
  while (llvm::any_of(earlier, clashes))
    schedule.set("number", b.getF64FloatAttr(numberOf(schedule) + 1));
  return schedule.getDictionary(b.getContext());
}

mlir::NamedAttrList describeOptimizer(Layer &layer, const Optimizer &optimizer,
                                      ArrayRef<passes::OptimizerEntry> earlier) {
  Builder &b = layer.b;
  mlir::NamedAttrList settings;
  settings.set("optimizer", toAttribute(b.getContext(), optimizer.rule));
  settings.set("schedule", describeSchedule(layer, optimizer.learning_rate, earlier));
  if (optimizer.grad_clip)
    settings.set("clip", toAttribute(b.getContext(), optimizer.grad_clip->rule));
  if (optimizer.regularization)
    settings.set("regularizer", toAttribute(b.getContext(), toRule(*optimizer.regularization)));
  Names stopped = optimizer.no_grad_set;
  std::erase_if(stopped, [&](const std::string &name) {
    return layer.graph().source().lookupSymbol(name) != nullptr;
  });
  if (!stopped.empty()) settings.set(passes::kStoppedKey, namesAttr(b, stopped));
  const auto groups = llvm::map_to_vector(
      optimizer.groups, [&](const ParameterGroup &group) { return describeGroup(layer, group); });
  if (!groups.empty()) settings.set(passes::kGroupsKey, b.getArrayAttr(groups));
  return settings;
}

/// Adds an optimizer, which trains `trained`, to those that the program has.
void addOptimizer(Layer &layer, MinimizeOp minimize, const Optimizer &optimizer,
                  const Variable &loss, const Names &trained) {
  Builder &b = layer.b;
  FailureOr<SmallVector<passes::OptimizerEntry>> earlier;
  layer.graph().check([&] { return earlier = passes::optimizersOf(minimize); });
  mlir::NamedAttrList all = minimize.getSettings();
  if (!all.get(passes::kParametersKey)) {
    passes::OptimizerEntry &first = earlier->front();
    Names own = parametersBehind(layer.graph(), minimize.getLoss(), first.stopped);
    std::erase_if(own, [&](const std::string &name) { return !first.parameters.contains(name); });
    all.set(passes::kParametersKey, namesAttr(b, own));
    first.parameters.clear();
    first.parameters.insert_range(own);
  }
  for (const passes::OptimizerEntry &other : *earlier) {
    for (const std::string &name : trained) {
      if (!other.parameters.contains(name)) continue;
      layer.refuse(
          "the program is already minimized for '{}'; give each optimizer its own parameters",
          name);
    }
  }
  mlir::NamedAttrList settings = describeOptimizer(layer, optimizer, *earlier);
  settings.set(passes::kParametersKey, namesAttr(b, trained));
  if (loss.name() != layer.graph().text(kLossAttr))
    settings.set(passes::kLossKey, b.getStringAttr(loss.name()));
  SmallVector<Attribute> others;
  if (const Attribute known = all.get(passes::kOthersKey))
    llvm::append_range(others, cast<mlir::ArrayAttr>(known));
  others.push_back(settings.getDictionary(b.getContext()));
  all.set(passes::kOthersKey, b.getArrayAttr(others));
  layer.commit();
  minimize.setSettingsAttr(all.getDictionary(b.getContext()));
  minimize->setLoc(b.loc);
  minimize->moveBefore(b.getBlock(), b.getBlock()->end());
}

}  // namespace

void requestMinimize(const Optimizer &optimizer, const Variable &loss, const Where &where) {
  Layer layer("minimize", where, Access::graph(loss));
  Graph &graph = layer.graph();
  if (graph.isForTest() || stageOf(graph.source()) != Stage::Forward)
    layer.refuse("the program is already minimized, or is a clone for testing");
  if (!isa<FuncOp>(graph.block->getParentOp()))
    layer.refuse("it cannot be called in a branch or in a loop");
  const Expr value = layer.floats(loss);
  if (product(value.shape()) != 1) {
    layer.refuse("the loss must be one number, but '{}' has shape {}; take its mean", loss.name(),
                 describe(value.shape()));
  }
  const Names trained = trainedBy(layer, optimizer, value);
  const MinimizeOp minimize = graph.findMinimize();
  const bool isChosen = minimize || optimizer.parameters || !optimizer.no_grad_set.empty();
  if (isChosen && trained.empty())
    layer.refuse("the loss '{}' depends on none of the optimizer's parameters", loss.name());
  if (minimize) return addOptimizer(layer, minimize, optimizer, loss, trained);
  mlir::NamedAttrList settings = describeOptimizer(layer, optimizer, {});
  if (isChosen) settings.set(passes::kParametersKey, namesAttr(layer.b, trained));
  layer.b.make<MinimizeOp>(layer.b.reshape(value, {}),
                           settings.getDictionary(layer.b.getContext()));
  layer.commit();
  graph.source()->setAttr(kLossAttr, layer.b.getStringAttr(loss.name()));
}

}  // namespace fleet::frontend

namespace fleet {

std::vector<std::string> Optimizer::trained_by(const Variable &loss, Where where) const {
  frontend::Layer layer("minimize", where, frontend::Access::graph(loss));
  return frontend::trainedBy(layer, *this, layer.floats(loss));
}

Variable loss_with_gradients(const std::vector<std::pair<std::string, Variable>> &gradients,
                             Where where) {
  if (gradients.empty())
    frontend::Layer("apply_gradients", where).refuse("there must be a gradient to apply");
  frontend::Layer layer("apply_gradients", where, frontend::Access::graph(gradients[0].second));
  ir::Builder &b = layer.b;
  std::optional<ir::Expr> total;
  for (const auto &[name, gradient] : gradients) {
    frontend::requireVariables(layer, {name});
    auto var = layer.graph().source().lookupSymbol<ir::VarOp>(name);
    const ir::Expr given = layer.floats(gradient);
    if (var.getTable()) layer.refuse("the gradient of the hash table '{}' cannot be changed", name);
    if (given.getType() != var.getType()) {
      layer.refuse("'{}' is {}, but its gradient is {}", name,
                   ir::describe(ir::shapeOf(var.getType())), ir::describe(given.shape()));
    }
    const ir::Expr fixed = b.apply<ir::ReshapeOp>(given.getType(), given);
    layer.graph().addName(b.make<ir::NameOp>(layer.nameOr({}, "gradient"), fixed, true, nullptr));
    const ir::Expr term = b.sumAll(b.read(var) * fixed);
    total = total ? *total + term : term;
  }
  return layer.finish(*total);
}

}  // namespace fleet
