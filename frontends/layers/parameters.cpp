// The settings of parameters that exist, and weight normalisation.

#include "fleet/parameters.h"

#include "frontends/layers/layer.h"
#include "passes/training/parameter_marks.h"

namespace fleet {
namespace frontend {
namespace {

VarOp declarationOf(const Variable &parameter) {
  VarOp var = findVariable(*Access::graph(parameter), parameter.name());
  if (!var) throw CompileError(fmt::format("'{}' is not a parameter", parameter.name()));
  return var;
}

/// A builder for the first value of `var`, which takes the place of the one that it has.
Builder restart(const Layer &layer, VarOp var) {
  Block *startup = findFunc(layer.graph().source(), kStartup).getBody();
  const auto symbol = mlir::FlatSymbolRefAttr::get(var.getSymNameAttr());
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*startup))) {
    if (Tags::of(&op).serves == symbol && op.use_empty()) op.erase();
  }
  return {startup, layer.b.loc, {.serves = symbol}};
}

void reinitialize(Layer &layer, VarOp var, const Initializer &first) {
  const auto type = cast<RankedTensorType>(var.getType());
  const TableAttr table = var.getTableAttr();
  requireFitting(layer, first, type, var.getName(), static_cast<bool>(table));
  layer.graph().initializers[var.getName()] = first;
  if (table) {
    var.setTableAttr(
        describeRows(first, type, var.getName(), {table.getAdmit(), table.getMaxBytes()}));
    return;
  }
  Builder init = restart(layer, var);
  init.write(var, buildInitializer(init, first, type, var.getName()));
}

/// The dimensions over which each norm of `x` runs.
SmallVector<int64_t> normedDims(const Layer &layer, Value x, std::optional<int> dim) {
  SmallVector<int64_t> kept;
  if (dim) kept.push_back(layer.dim(x, *dim));
  return otherDims(kept, shapeOf(x).size());
}

Expr scaledTo(Layer &layer, const Expr &direction, Value lengths, std::optional<int> dim) {
  Builder &b = layer.b;
  const SmallVector<int64_t> dims = normedDims(layer, direction, dim);
  const Expr norms = b.sqrt(b.sum(direction * direction, dims));
  if (product(shapeOf(lengths)) != product(norms.shape())) {
    layer.refuse("a weight of {} has norms of {}, not of {}", describe(direction.shape()),
                 describe(norms.shape()), describe(shapeOf(lengths)));
  }
  return direction * b.spread(b.reshape(lengths, norms.shape()) / norms, direction.shape(), dims);
}

/// Reads the parameter of `attr`. If that is new, it starts with the norms of `direction`.
Expr lengthsFor(Layer &layer, Expr direction, ParamAttr attr, std::optional<int> dim,
                const Shape &shape) {
  const StringRef source = direction.getDefiningOp<ReadOp>().getVar();
  const auto first = layer.graph().initializers.find(source);
  if (first == layer.graph().initializers.end())
    layer.refuse("'{}' was loaded, so its first norms are not known", source.str());
  const Initializer initializer = first->second;
  const bool isNew = !findVariable(layer.graph(), attr.name);
  attr.initializer = initializer::Constant();
  const Expr lengths = layer.parameter(attr, "w", shape, *attr.initializer);
  if (!isNew) return lengths;
  const VarOp var = findVariable(layer.graph(), attr.name);
  Builder init = restart(layer, var);
  // The direction is drawn again, since a server may hold the lengths without it.
  const Expr drawn = init(buildInitializer(init, initializer, typeOf(direction), source));
  const Expr norms = init.sqrt(init.sum(drawn * drawn, normedDims(layer, direction, dim)));
  init.write(var, init.reshape(norms, lengths.shape()));
  return lengths;
}

}  // namespace

VarOp findVariable(const Graph &graph, StringRef name) {
  if (graph.block != nullptr) return graph.source().lookupSymbol<VarOp>(name);
  for (RoleOp role : graph.source().getOps<RoleOp>()) {
    if (role.getGroup() == kTrainers)
      return llvm::dyn_cast_or_null<VarOp>(mlir::SymbolTable::lookupSymbolIn(role, name));
  }
  return nullptr;
}

Expr normedParameter(Layer &layer, const ParamAttr &attr, const std::string &name,
                     const Shape &shape, const Initializer &fallback) {
  const std::optional<int> dim = attr.weight_norm.value_or(WeightNorm()).dim;
  ParamAttr part = attr;
  part.weight_norm.reset();
  part.name = name + "_v";
  const Expr direction = layer.parameter(part, "w", shape, fallback);
  Shape kept(shape.size(), 1);
  if (dim) kept[layer.dim(direction, *dim)] = shape[layer.dim(direction, *dim)];
  part.name = name + "_g";
  return scaledTo(layer, direction, lengthsFor(layer, direction, part, dim, kept), dim);
}

}  // namespace frontend

std::vector<Variable> all_parameters(const Program &program) {
  const frontend::ProgramState &state = frontend::Access::state(program);
  std::vector<Variable> all;
  llvm::StringSet<> seen;
  for (const auto &graph : state.graph ? std::vector{state.graph} : state.starts) {
    graph->source().walk([&](ir::VarOp var) {
      const std::string name = var.getName().str();
      if ((var.getKind() == ir::VarKind::Parameter || graph->frozen.contains(name)) &&
          (graph->block != nullptr || frontend::findVariable(*graph, name)) &&
          seen.insert(name).second)
        all.push_back(frontend::Access::variable(graph, name));
    });
  }
  return all;
}

std::optional<Variable> find_stored(const Program &program, const std::string &name) {
  const auto &graph = frontend::Access::state(program).graph;
  if (!graph || !frontend::findVariable(*graph, name)) return std::nullopt;
  return frontend::Access::variable(graph, name);
}

ParamAttr settings_of(const Variable &parameter) {
  ir::VarOp var = frontend::declarationOf(parameter);
  ParamAttr attr{.name = parameter.name(),
                 .learning_rate = var.getRate().value_or(1),
                 .trainable = var.getKind() == ir::VarKind::Parameter,
                 .need_clip = !var->hasAttr(passes::kUnclippedAttr)};
  const auto &initializers = frontend::Access::graph(parameter)->initializers;
  if (initializers.contains(attr.name)) attr.initializer = initializers.at(attr.name);
  if (const mlir::DictionaryAttr rule = var.getRegularizerAttr()) {
    const auto kind = rule.getAs<mlir::StringAttr>("kind");
    const auto coeff = rule.getAs<mlir::FloatAttr>("coeff");
    attr.regularizer = {kind && kind == "l1" ? Regularizer::Kind::L1 : Regularizer::Kind::L2,
                        coeff ? coeff.getValueAsDouble() : 0};
  }
  return attr;
}

void change_settings(const Variable &parameter, const ParamAttr &changes, Where where) {
  frontend::Layer layer("parameter", where, frontend::Access::graph(parameter));
  frontend::Graph &graph = layer.graph();
  ir::VarOp var = frontend::declarationOf(parameter);
  const std::string &name = parameter.name();
  if (!changes.name.empty() || changes.weight_norm)
    layer.refuse("'{}' exists, and cannot get another name or a weight norm", name);
  const bool isTrained = var.getKind() == ir::VarKind::Parameter;
  const bool trains = changes.trainable.value_or(isTrained);
  if (graph.trains() &&
      (trains != isTrained || changes.learning_rate || changes.regularizer || changes.need_clip))
    layer.refuse("how '{}' is trained must be set before minimize", name);
  if (trains && parameter.dtype() != DType::Float32) {
    layer.refuse<DTypeError>("'{}' is {}, and only a float32 parameter can be trained", name,
                             to_string(parameter.dtype()));
  }
  const double rate = changes.learning_rate.value_or(1);
  if (!std::isfinite(rate) || rate < 0)
    layer.refuse("a parameter's learning_rate cannot be {}", rate);

  if (changes.initializer) frontend::reinitialize(layer, var, *changes.initializer);
  if (changes.trainable) {
    var.setKind(trains ? ir::VarKind::Parameter : ir::VarKind::Buffer);
    graph.frozen.insert(name);
  }
  if (changes.learning_rate) var.setRateAttr(rate == 1 ? nullptr : layer.b.getF64FloatAttr(rate));
  if (changes.regularizer) {
    var.setRegularizerAttr(
        frontend::toAttribute(var.getContext(), frontend::toRule(*changes.regularizer)));
  }
  if (changes.need_clip == true) var->removeAttr(passes::kUnclippedAttr);
  if (changes.need_clip == false) var->setAttr(passes::kUnclippedAttr, layer.b.getUnitAttr());
  layer.commit();
}

namespace layers {

Variable create_lengths(const Variable &direction, std::optional<int> dim, const std::string &name,
                        Where where) {
  frontend::Layer layer("weight_norm", where, frontend::Access::graph(direction));
  const ir::Expr weight = layer.b.read(frontend::declarationOf(direction));
  ParamAttr attr = settings_of(direction);
  attr.name = name;
  const Shape shape = dim ? Shape{direction.shape()[layer.dim(weight, *dim)]} : Shape();
  return layer.finish(frontend::lengthsFor(layer, weight, attr, dim, shape), name);
}

Variable with_lengths(const Variable &direction, const Variable &lengths, std::optional<int> dim,
                      Where where) {
  frontend::Layer layer("weight_norm", where);
  const ir::Expr weight = layer.floats(direction);
  return layer.finish(frontend::scaledTo(layer, weight, layer.floats(lengths), dim));
}

}  // namespace layers
}  // namespace fleet
