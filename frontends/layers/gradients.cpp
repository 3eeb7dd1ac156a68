#include "fleet/gradients.h"

#include "frontends/layers/layer.h"
#include "passes/training/gradients_of.h"

namespace fleet {
namespace frontend {
namespace {

using GradientSource = passes::GradientRequest::Source;

GradientSource sourceOf(Value value) {
  auto read = value.getDefiningOp<ReadOp>();
  const bool isOfModel = read && findVar(read, read.getVar()).getKind() != VarKind::State;
  return isOfModel ? GradientSource{.var = read.getVar()} : GradientSource{.value = value};
}

GradientSource sourceNamed(Layer &layer, const std::string &name) {
  if (auto var = layer.graph().source().lookupSymbol<VarOp>(name)) return {.var = var.getName()};
  NameOp given = layer.graph().findName(name);
  if (!given) layer.refuse("the program has no variable '{}'", name);
  return sourceOf(given.getValue());
}

/// Builds the gradients, and names each after the one of `names` that it belongs to.
std::vector<std::optional<Variable>> addGradients(Layer &layer, const std::shared_ptr<Graph> &owner,
                                                  passes::GradientRequest request,
                                                  const std::vector<std::string> &names,
                                                  const std::vector<std::string> &stopped) {
  Graph &graph = *owner;
  for (const std::string &name : stopped) request.stopped.push_back(sourceNamed(layer, name));
  Block *block = layer.b.getBlock();
  Operation *last = &block->back();
  const Location loc = layer.b.loc;
  FailureOr<SmallVector<Value>> values;
  graph.check([&] { return values = passes::buildGradients(layer.b, request); });
  layer.b.loc = loc;

  std::vector<std::optional<Variable>> results;
  for (auto [name, value] : llvm::zip_equal(names, *values)) {
    if (!value) {
      results.emplace_back();
      continue;
    }
    if (auto var = graph.source().lookupSymbol<VarOp>(name); var && var.getTable()) {
      layer.refuse("'{}' is a hash table, whose gradient only minimize can use; leave it out",
                   name);
    }
    std::string label = gradientName(name);
    if (graph.findName(label)) label = graph.uniqueName(label);
    // A value of its own lets this gradient be stopped alone.
    const Value own =
        ir::findName(value) ? layer.b.apply<ReshapeOp>(value.getType(), value) : value;
    graph.addName(layer.b.make<NameOp>(label, own, false, nullptr));
    results.emplace_back(Access::variable(owner, label));
  }
  // A derivative also builds the gradients of operands that need none.
  for (Operation *op = &block->back(); op != last;) {
    Operation *each = std::exchange(op, op->getPrevNode());
    if (mlir::isOpTriviallyDead(each)) each->erase();
  }
  layer.commit();
  return results;
}

}  // namespace
}  // namespace frontend

std::vector<std::optional<Variable>> gradients(const std::vector<Variable> &targets,
                                               const std::vector<VariableOrName> &inputs,
                                               const GradientOptions &options, Where where) {
  const auto graph = targets.empty() ? frontend::mainGraphOf(default_main_program())
                                     : frontend::Access::graph(targets.front());
  frontend::Layer layer("gradients", where, graph);
  const auto &given = options.target_gradients;
  if (targets.empty()) layer.refuse("there must be a target");
  if (!given.empty() && given.size() != targets.size())
    layer.refuse("there are {} targets, but {} target_gradients", targets.size(), given.size());
  passes::GradientRequest request;
  for (const auto &[number, target] : llvm::enumerate(targets)) {
    const ir::Expr value = layer.floats(target);
    const bool isGiven = !given.empty() && given[number];
    const ir::Expr seed =
        isGiven ? layer.floats(*given[number]) : layer.b.constant(1, value.getType());
    if (seed.getType() != value.getType()) {
      layer.refuse("the target '{}' is {}, but its gradient is {}", target.name(),
                   ir::describe(value.shape()), ir::describe(seed.shape()));
    }
    request.targets.push_back(value);
    request.seeds.push_back(seed);
  }
  std::vector<std::string> names;
  for (const VariableOrName &input : inputs) {
    const auto *variable = std::get_if<Variable>(&input);
    const std::string &name = variable ? variable->name() : std::get<std::string>(input);
    const frontend::GradientSource source =
        variable ? frontend::sourceOf(layer.use(*variable)) : frontend::sourceNamed(layer, name);
    request.inputs.push_back(source);
    names.push_back(source.value ? name : source.var.str());
  }
  return frontend::addGradients(layer, graph, request, names, options.no_grad_set);
}

std::vector<std::pair<std::string, Variable>> append_backward(
    const Variable &loss, const std::optional<std::vector<std::string>> &parameters,
    const std::vector<std::string> &no_grad_set, Where where) {
  frontend::Layer layer("append_backward", where, frontend::Access::graph(loss));
  const ir::Expr value = layer.floats(loss);
  passes::GradientRequest request{.targets = {value},
                                  .seeds = {layer.b.constant(1, value.getType())}};
  std::vector<std::string> names = parameters.value_or(std::vector<std::string>());
  for (ir::VarOp var : layer.graph().source().getOps<ir::VarOp>()) {
    if (var.getKind() != ir::VarKind::Parameter) {
      std::erase(names, var.getName());
    } else if (!parameters) {
      names.push_back(var.getName().str());
    }
  }
  for (const std::string &name : names)
    request.inputs.push_back(frontend::sourceNamed(layer, name));
  std::vector<std::pair<std::string, Variable>> pairs;
  const auto found =
      frontend::addGradients(layer, frontend::Access::graph(loss), request, names, no_grad_set);
  for (const auto &[name, gradient] : llvm::zip_equal(names, found)) {
    if (gradient) pairs.emplace_back(name, *gradient);
  }
  return pairs;
}

}  // namespace fleet
