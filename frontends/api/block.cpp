#include "fleet/block.h"

#include "frontends/api/graph.h"
#include "ir/payload.h"
#include "mlir/IR/Verifier.h"
#include "runtime/base/fail.h"

namespace fleet {
namespace frontend {
namespace {

/// The trainers' role, or the module of a program that has no roles.
Operation *ownerIn(ModuleOp module) {
  for (RoleOp role : module.getOps<RoleOp>()) {
    if (role.getGroup() == kTrainers) return role;
  }
  return module;
}

std::string nameOf(Value value) {
  for (Operation *user : value.getUsers()) {
    if (auto write = dyn_cast<WriteOp>(user)) return write.getVar().str();
  }
  if (NameOp name = findName(value)) return name.getLabel().str();
  auto read = value.getDefiningOp<ReadOp>();
  return read ? read.getVar().str() : "";
}

std::optional<OpDesc::Attribute> describeAttribute(Attribute attribute) {
  using Result = std::optional<OpDesc::Attribute>;
  return llvm::TypeSwitch<Attribute, Result>(attribute)
      .Case([](mlir::UnitAttr) { return true; })
      .Case([](mlir::IntegerAttr number) { return number.getValue().getSExtValue(); })
      .Case([](mlir::FloatAttr number) { return number.getValueAsDouble(); })
      .Case([](mlir::StringAttr text) { return text.str(); })
      .Case([](mlir::FlatSymbolRefAttr symbol) { return symbol.getValue().str(); })
      .Case([](mlir::DenseI64ArrayAttr list) { return list.asArrayRef().vec(); })
      .Default(std::nullopt);
}

OpDesc describeOp(Operation *op) {
  const Tags tags = Tags::of(op);
  OpDesc desc{.type = op->getName().stripDialect().str(),
              .role = static_cast<fleet::OpRole>(tags.role),
              .role_var = tags.serves ? tags.serves.getValue().str() : ""};
  for (const Value input : op->getOperands()) desc.inputs.push_back(nameOf(input));
  for (const Value output : op->getResults()) desc.outputs.push_back(nameOf(output));
  for (const mlir::NamedAttribute entry : op->getAttrDictionary()) {
    const std::optional<OpDesc::Attribute> value = describeAttribute(entry.getValue());
    if (value && !entry.getNameDialect()) desc.attrs[entry.getName().str()] = *value;
  }
  if (const auto kind = op->getAttrOfType<ReductionAttr>("kind"))
    desc.attrs["kind"] = stringifyEnum(kind.getValue()).str();
  if (auto comparison = dyn_cast<CompareOp>(op))
    desc.attrs["predicate"] = stringifyEnum(comparison.getPredicate()).str();
  return desc;
}

/// Converts an OpDesc's attribute to MLIR. Returns null for a flag that is not set.
Attribute makeAttribute(Builder &b, StringRef key, const OpDesc::Attribute &value) {
  const auto fromText = [&](const std::string &text) -> Attribute {
    if (const auto kind = symbolizeReduction(text); kind && key == "kind")
      return ReductionAttr::get(b.getContext(), *kind);
    if (const auto test = symbolizePredicate(text); test && key == "predicate")
      return PredicateAttr::get(b.getContext(), *test);
    if (key == "group" || key == "peer") return mlir::FlatSymbolRefAttr::get(b.getContext(), text);
    return b.getStringAttr(text);
  };
  return std::visit(
      llvm::makeVisitor([&](bool flag) -> Attribute { return flag ? b.getUnitAttr() : nullptr; },
                        [&](int64_t number) -> Attribute { return b.getI64IntegerAttr(number); },
                        [&](double number) -> Attribute { return b.getF64FloatAttr(number); },
                        [&](const std::vector<int64_t> &list) -> Attribute {
                          return b.getDenseI64ArrayAttr(list);
                        },
                        fromText),
      value);
}

/// Builds the op of a description at the end of a function, with the reads and writes around it.
class Appender {
 public:
  Appender(FuncOp function, const OpDesc &desc, Location loc)
      : function_(function), desc_(desc), b_(function.getBody(), loc) {
    b_.tags.role = static_cast<ir::OpRole>(desc.role);
    if (!desc.role_var.empty())
      b_.tags.serves = mlir::FlatSymbolRefAttr::get(b_.getContext(), desc.role_var);
  }

  LogicalResult run() {
    const auto name = mlir::RegisteredOperationName::lookup("fleet." + desc_.type, b_.getContext());
    if (!name) return mlir::emitError(b_.loc, "there is no op '") << desc_.type << "'";
    mlir::OperationState state(b_.loc, *name);
    if (failed(addInputs(state)) || failed(addAttributes(*name, state))) return failure();
    for (const std::string &output : desc_.outputs) {
      VarOp var = findVar(function_, output);
      state.addTypes(var ? Type(var.getType()) : b_.getNoneType());
    }
    Operation *op = b_.create(state);
    b_.tags.applyTo(op);
    if (failed(verifyAllButResults(op)) || failed(reinferTypes(op)) || failed(mlir::verify(op)))
      return failure();
    for (const auto [output, result] : llvm::zip_equal(desc_.outputs, op->getResults())) {
      if (const VarOp var = findVar(function_, output)) {
        b_.write(var, result);
      } else {
        b_.make<NameOp>(output, result, false, nullptr);
      }
    }
    return mlir::verify(function_->getParentOfType<ModuleOp>());
  }

 private:
  /// Returns the verifier's first message, which is empty if the op's attributes, operands and
  /// results are of the right kinds.
  std::string firstProblemOf(Operation *op) {
    std::string problem;
    const mlir::ScopedDiagnosticHandler first(b_.getContext(), [&](mlir::Diagnostic &diagnostic) {
      if (problem.empty()) problem = diagnostic.str();
    });
    std::ignore = op->getName().verifyInvariants(op);
    return problem;
  }

  /// Inferring types needs the operands and the attributes, which are otherwise checked after it. A
  /// problem that stays the same whatever the results' types is not about the results.
  LogicalResult verifyAllButResults(Operation *op) {
    const std::string problem = firstProblemOf(op);
    if (problem.empty()) return success();
    const SmallVector<Type> types(op->getResultTypes());
    for (Value result : op->getResults()) result.setType(b_.getIndexType());
    const bool isAboutResults = firstProblemOf(op) != problem;
    for (auto [result, type] : llvm::zip_equal(op->getResults(), types)) result.setType(type);
    return isAboutResults ? success() : mlir::emitError(b_.loc, problem);
  }

  LogicalResult addInputs(mlir::OperationState &state) {
    for (const std::string &input : desc_.inputs) {
      Value value;
      for (NameOp name : function_.getOps<NameOp>())
        value = name.getLabel() == input ? name.getValue() : value;
      if (const VarOp var = findVar(function_, input)) value = b_.read(var);
      if (!value) return mlir::emitError(b_.loc, "the block has no variable '") << input << "'";
      state.addOperands(value);
    }
    return success();
  }

  LogicalResult addAttributes(mlir::RegisteredOperationName name, mlir::OperationState &state) {
    const auto takes = [&](StringRef key) {
      return llvm::is_contained(name.getAttributeNames(), b_.getStringAttr(key));
    };
    if (takes("group"))
      state.attributes.set("group", mlir::FlatSymbolRefAttr::get(b_.getContext(), kTrainers));
    if (takes(kPayloadsAttr))
      state.attributes.set(kPayloadsAttr,
                           b_.getStrArrayAttr(SmallVector<StringRef>(ArrayRef(desc_.inputs))));
    for (const auto &[key, value] : desc_.attrs) {
      if (!takes(key))
        return mlir::emitError(b_.loc, "'") << desc_.type << "' has no attribute '" << key << "'";
      if (const Attribute attribute = makeAttribute(b_, key, value))
        state.attributes.set(key, attribute);
    }
    return name.verifyInherentAttrs(state.attributes, [&] { return mlir::emitError(b_.loc); });
  }

  FuncOp function_;
  const OpDesc &desc_;
  Builder b_;
};

}  // namespace
}  // namespace frontend

Block Program::global_block() const {
  if (state_->graph) return {state_->graph, false};
  if (state_->starts.size() != 1)
    fail("a startup program has a block only if it has exactly one main program");
  return {state_->starts.front(), true};
}

std::vector<OpDesc> Block::ops() const {
  std::vector<OpDesc> ops;
  ir::FuncOp function =
      ir::findFunc(frontend::ownerIn(graph_->runnable()), is_startup_ ? ir::kStartup : ir::kMain);
  function.walk<mlir::WalkOrder::PreOrder>([&](mlir::Operation *op) {
    if (!llvm::isa<ir::FuncOp, ir::ReadOp, ir::WriteOp, ir::NameOp, ir::YieldOp>(op))
      ops.push_back(frontend::describeOp(op));
  });
  return ops;
}

std::map<std::string, Shape> Block::all_parameters() const {
  std::map<std::string, Shape> parameters;
  for (ir::VarOp var : frontend::ownerIn(graph_->source())->getRegion(0).getOps<ir::VarOp>()) {
    if (var.getKind() != ir::VarKind::Parameter) continue;
    parameters[var.getName().str()] = llvm::cast<mlir::ShapedType>(var.getType()).getShape().vec();
  }
  return parameters;
}

void Block::create_var(const std::string &name, const Shape &shape, double value, DType dtype,
                       Where where) const {
  if (std::ranges::any_of(shape, [](std::int64_t size) { return size < 1; })) {
    fail("variable '{}' cannot have shape {}", name, to_string(shape));
  }
  graph_->edit([&](mlir::ModuleOp module) {
    ir::FuncOp startup = ir::findFunc(frontend::ownerIn(module), ir::kStartup);
    ir::Builder b(startup);
    b.loc = graph_->locate(where);
    const auto type =
        mlir::RankedTensorType::get(shape, frontend::elementType(b.getContext(), dtype));
    const auto var = b.make<ir::VarOp>(ir::VarKind::State, name, type, mlir::FloatAttr(),
                                       mlir::DictionaryAttr());
    b.setInsertionPointToEnd(startup.getBody());
    b.write(var, b.constant(value, type));
    return mlir::verify(module);
  });
}

void Block::append_op(const OpDesc &op, Where where) const {
  graph_->edit([&](mlir::ModuleOp module) {
    const ir::FuncOp function =
        ir::findFunc(frontend::ownerIn(module), is_startup_ ? ir::kStartup : ir::kMain);
    return frontend::Appender(function, op, graph_->locate(where)).run();
  });
}

std::string unique_name::generate(const std::string &key) {
  return frontend::Access::state(default_main_program()).graph->uniqueName(key);
}

}  // namespace fleet
