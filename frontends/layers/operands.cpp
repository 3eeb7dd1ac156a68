// How a layer takes its variables: their values, their precision, and shapes that fit together.

#include "frontends/layers/layer.h"
#include "llvm/Support/ScopedPrinter.h"
#include "mlir/AsmParser/AsmParser.h"

namespace fleet::frontend {

//===-- Values ------------------------------------------------------------------------------===//

VarOp Layer::declarationOf(const Variable &variable) {
  const Graph &owner = *Access::graph(variable);
  if (NameOp name = owner.findName(variable.name())) {
    auto read = name.getValue().getDefiningOp<ReadOp>();
    if (!read) return {};
    const VarOp own = findVariable(*graph_, read.getVar());
    return own ? own : adopt(owner, findVariable(owner, read.getVar()));
  }
  if (const VarOp own = findVariable(*graph_, variable.name())) return own;
  const VarOp var = findVariable(owner, variable.name());
  return var ? adopt(owner, var) : var;
}

// Each program has a context of its own, so the declaration goes through its text.
VarOp Layer::adopt(const Graph &owner, VarOp var) {
  const auto copied = [&](Attribute attribute) {
    return mlir::parseAttribute(llvm::to_string(attribute), b.getContext());
  };
  const std::string name = var.getName().str();
  const auto type =
      cast<RankedTensorType>(cast<mlir::TypeAttr>(copied(var.getTypeAttr())).getValue());
  const auto startsOwner = [&](const std::shared_ptr<Graph> &graph) {
    return graph.get() == &owner;
  };
  const auto first = owner.initializers.find(name);
  VarOp own;
  // A startup program that is not the owner's must not reset the variable.
  if (first != owner.initializers.end() && !var.getTable() &&
      llvm::any_of(Access::state(default_startup_program()).starts, startsOwner)) {
    own = variable(var.getKind(), name, type, first->second);
  } else {
    Builder declarations(findFunc(graph_->source(), kStartup));
    declarations.loc = b.loc;
    own = declarations.make<VarOp>(var.getKind(), name, type, mlir::FloatAttr(),
                                   mlir::DictionaryAttr());
  }
  for (const mlir::NamedAttribute attribute : var->getAttrs())
    own->setAttr(attribute.getName().getValue(), copied(attribute.getValue()));
  if (owner.frozen.contains(name)) graph_->frozen.insert(name);
  return own;
}

Expr Layer::useStored(const Variable &variable) {
  // A clone has the names of its original.
  NameOp name = graph_->findName(variable.name());
  NameOp own = Access::graph(variable)->findName(variable.name());
  const bool isOfProgram =
      name && own && name->getContext() == own->getContext() && name.getLoc() == own.getLoc();
  const bool isVisible =
      isOfProgram && name->getParentRegion()->isAncestor(b.getBlock()->getParent());
  if (!isVisible || graph_->assigned.contains(variable.name())) {
    if (const VarOp var = declarationOf(variable)) return b.read(var);
  }
  if (!own) refuse("'{}' was made in a cond that was refused", variable.name());
  if (!isOfProgram) refuse("'{}' belongs to another program", variable.name());
  if (!isVisible) {
    refuse("'{}' was made in a branch of a cond or the step of a scan, and exists only there",
           variable.name());
  }
  return b(name.getValue());
}

Expr Layer::use(const Variable &variable) {
  const Expr value = useStored(variable);
  Layer &whole = whole_ != nullptr ? *whole_ : *this;
  if (!whole.parts_.contains(variable.name()))
    whole.precision_.used.insert(typeOf(value).getElementType());
  if (!isNarrow(value)) return value;
  return b.convert(value, elementType(b.getContext(), widened(dtypeOf(value))));
}

Expr Layer::useToMove(const Variable &variable) {
  Expr value = use(variable);
  auto widening = value.getDefiningOp<CastOp>();
  if (!widening || !isNarrow(widening.getInput()) || !widening.getInput().getDefiningOp<ReadOp>() ||
      widened(variable.dtype()) == variable.dtype())
    return value;
  return b(widening.getInput());
}

Value Layer::exactly(Value value) {
  (whole_ != nullptr ? *whole_ : *this).precision_.exact.insert(value);
  return value;
}

Value Layer::narrowed(Value value) {
  if (precision_.exact.contains(value) || !isa<RankedTensorType>(value.getType())) return value;
  const auto widensToIt = [&](Type element) {
    return widened(dtypeOf(tensorType({}, element))) == dtypeOf(value);
  };
  const auto sources = llvm::filter_to_vector(precision_.used, widensToIt);
  const bool staysWide = sources.size() != 1 || sources[0] == typeOf(value).getElementType();
  return staysWide ? value : b.convert(value, sources[0]);
}

Expr Layer::use(const Variable &variable, DType dtype) {
  const Expr value = use(variable);
  if (dtypeOf(value) != dtype) {
    refuse<DTypeError>("{} must be {}, not {}", called(variable), to_string(dtype),
                       to_string(variable.dtype()));
  }
  return value;
}

Expr Layer::use(const Variable &variable, DType dtype, size_t rank, StringRef form) {
  const Expr value = use(variable, dtype);
  if (value.shape().size() != rank)
    refuse("{} must be {}, not {}", called(variable), form.str(), describe(value.shape()));
  return value;
}

Expr Layer::numbers(const Variable &variable) {
  const Expr value = use(variable);
  if (dtypeOf(value) == DType::Bool) refuse<DTypeError>("{} must hold numbers", called(variable));
  return value;
}

Expr Layer::positions(const Variable &variable) {
  Expr value = useStored(variable);
  if (dtypeOf(value) == DType::UInt8) value = b.convert(value, b.getI32Type());
  if (dtypeOf(value) == DType::Int32) return b.toIndices(value);
  if (dtypeOf(value) == DType::Int64) return value;
  refuse<DTypeError>("{} must hold integers, not {}", called(variable), to_string(dtypeOf(value)));
}

std::string Layer::called(const Variable &variable) const {
  const bool isPart = whole_ != nullptr && whole_->parts_.contains(variable.name());
  return isPart ? "an input" : "'" + variable.name() + "'";
}

//===-- Shapes ------------------------------------------------------------------------------===//

std::optional<Extent> commonSize(const Extent &one, const Extent &other, bool isFirst) {
  if (one == other) return one;
  // Sizes that are equal only in a step with no samples do not match.
  const Extent gap =
      (one - other).substitute([](Dim dim) { return Extent(dim) + (dim == Dim::Batch ? 1 : 0); });
  if (gap.isAtLeast(1) || (gap * -1).isAtLeast(1)) return std::nullopt;
  if (one.uses(Dim::Batch) != other.uses(Dim::Batch)) {
    if (!isFirst) return std::nullopt;
    return one.uses(Dim::Batch) ? one : other;
  }
  // The plainer one says more.
  if (one.isStatic() || other.isStatic()) return one.isStatic() ? one : other;
  return other.str().size() < one.str().size() ? other : one;
}

Expr Layer::fit(Value x, ArrayRef<Extent> shape) {
  const Extents own = shapeOf(x);
  if (llvm::equal(own, shape)) return b(x);
  bool fits = own.size() == shape.size();
  for (size_t dim = 0; fits && dim < own.size(); ++dim)
    fits = commonSize(own[dim], shape[dim], dim == 0).has_value();
  if (!fits) refuse("shapes {} and {} do not match", describe(own), describe(shape));
  // A tensor that is filled with one number takes any shape.
  if (auto filled = x.getDefiningOp<ConstantOp>())
    return b.constant(filled.getValue(), tensorType(shape, typeOf(x).getElementType()));
  return b.assume(x, shape);
}

Extents Layer::commonShape(ArrayRef<Extents> shapes) const {
  size_t rank = 0;
  for (const Extents &shape : shapes) rank = std::max(rank, shape.size());
  Extents common(rank, 1);
  const Extents *widest = &shapes.front();
  for (const Extents &shape : shapes) {
    for (const auto [offset, own] : llvm::enumerate(shape)) {
      Extent &total = common[rank - shape.size() + offset];
      if (own == 1) continue;
      const std::optional<Extent> both =
          total == 1 ? own : commonSize(total, own, offset == 0 && shape.size() == rank);
      if (!both) refuse("shapes {} and {} do not match", describe(*widest), describe(shape));
      total = *both;
    }
    if (product(*widest) == 1) widest = &shape;
  }
  return common;
}

Expr Layer::broadcast(Value x, ArrayRef<Extent> shape) {
  Extents own = shapeOf(x);
  if (own.size() > shape.size())
    refuse("shape {} cannot be repeated to {}", describe(own), describe(shape));
  for (const auto [offset, size, wanted] : llvm::enumerate(own, shape.take_back(own.size()))) {
    if (size == 1) continue;
    if (!commonSize(size, wanted, offset == 0 && own.size() == shape.size()))
      refuse("shape {} cannot be repeated to {}", describe(shapeOf(x)), describe(shape));
    size = wanted;
  }
  return broadcastTo(b, fit(x, own), shape);
}

Expr moveDim(const Expr &x, int64_t from, int64_t to) {
  SmallVector<int64_t> order = otherDims(from, x.shape().size());
  order.insert(order.begin() + to, from);
  return x.builder().transpose(x, order);
}

//===-- Element types -----------------------------------------------------------------------===//

Expr inReverseOrder(const Expr &x) {
  if (dtypeOf(x) == DType::Bool) return compare(x.builder().toFloats(x), Predicate::Eq, 0.0);
  return dtypeOf(x) == DType::Float32 ? -x : -1.0 - x;
}

Expr asWideNumbers(const Expr &x) {
  const bool isShort = dtypeOf(x) == DType::Bool || dtypeOf(x) == DType::Int32;
  return isShort ? x.builder().toIndices(x) : x;
}

Expr withElementsOf(const Expr &x, Value original) {
  if (dtypeOf(x) == dtypeOf(original)) return x;
  if (dtypeOf(original) == DType::Bool) return compare(x, Predicate::Ne, 0.0);
  return x.builder().convert(x, typeOf(original).getElementType());
}

}  // namespace fleet::frontend
