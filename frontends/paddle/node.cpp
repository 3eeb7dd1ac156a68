#include "frontends/paddle/node.h"

#include "fleet/indexing_layers.h"
#include "frontends/paddle/attributes.h"

namespace fleet::paddle {
namespace {

constexpr size_t kMostDims = 16;
/// Products of two such sizes cannot overflow.
constexpr int64_t kLargestSize = std::numeric_limits<int32_t>::max();

std::vector<std::string> argumentsOf(const google::protobuf::RepeatedPtrField<OpDesc::Slot> &slots,
                                     StringRef name) {
  for (const OpDesc::Slot &slot : slots) {
    if (slot.name() == name) return {slot.arguments().begin(), slot.arguments().end()};
  }
  return {};
}

int narrowed(int64_t axis) {
  return static_cast<int>(std::clamp(axis, -kLargestSize, kLargestSize));
}

/// The integers in a tensor, if they are saved with the model or the compiler can work them out.
std::optional<SizeList> foldedSizes(const Import &whole, const std::string &name) {
  const auto saved = whole.model.weights.find(name);
  if (saved != whole.model.weights.end() && saved->second.dtype() == DType::Int64) {
    SizeList sizes;
    for (const int64_t size : saved->second.values<int64_t>()) sizes.emplace_back(narrowed(size));
    return sizes;
  }
  const auto found = whole.known.find(name);
  if (found == whole.known.end()) return std::nullopt;
  const std::optional<Variable> &variable = found->second.variable;
  return variable ? layers::known_sizes(*variable) : std::nullopt;
}

}  // namespace

Known knownAs(const Import &whole, const std::string &name) {
  const auto found = whole.known.find(name);
  const auto var = whole.declared.find(name);
  if (found != whole.known.end()) return found->second;
  if (var != whole.declared.end() && isTensorArray(*var->second)) return {.array = TensorArray()};
  return {};
}

Node::Node(Import &whole, const OpDesc &op)
    : whole(whole), op(op), where(whole.file.c_str(), op.number()), layer(op.type(), where) {
  for (const OpDesc::Attribute &each : op.attrs()) {
    if (each.has_var() || !each.vars().empty())
      refuse("attribute '{}' is a variable, where Fleet needs a constant", each.name());
    if (each.has_scalar() || !each.scalars().empty())
      refuse("attribute '{}' is a complex number, which Fleet lacks", each.name());
  }
}

const OpDesc::Attribute &Node::attribute(StringRef name) const {
  ignore(name);
  for (const OpDesc::Attribute &each : op.attrs()) {
    if (each.name() == name) return each;
  }
  return OpDesc::Attribute::default_instance();
}

int64_t Node::integer(StringRef name, int64_t fallback) const {
  const OpDesc::Attribute &own = attribute(name);
  if (own.has_i()) return own.i();
  if (own.has_l()) return own.l();
  return own.has_b() ? own.b() : fallback;
}

int Node::axis(StringRef name, int fallback) const { return narrowed(integer(name, fallback)); }

double Node::number(StringRef name, double fallback) const {
  const OpDesc::Attribute &own = attribute(name);
  if (own.has_f()) return own.f();
  if (own.has_d()) return own.d();
  return own.has_i() || own.has_l() ? static_cast<double>(integer(name, 0)) : fallback;
}

std::string Node::text(StringRef name, StringRef fallback) const {
  return attribute(name).has_s() ? attribute(name).s() : fallback.str();
}

Shape Node::integers(StringRef name) const {
  const OpDesc::Attribute &own = attribute(name);
  Shape values(own.ints().begin(), own.ints().end());
  llvm::append_range(values, own.longs());
  return values;
}

std::vector<int> Node::axes(StringRef name) const {
  std::vector<int> values;
  for (const int64_t axis : integers(name)) values.push_back(narrowed(axis));
  return values;
}

std::vector<double> Node::numbers(StringRef name) const {
  const OpDesc::Attribute &own = attribute(name);
  std::vector<double> values(own.floats().begin(), own.floats().end());
  llvm::append_range(values, own.doubles());
  return values;
}

DType Node::dtype(StringRef name, DType fallback) const {
  const int64_t type = integer(name, -1);
  if (type != -1 && !dtypeOfNumber(type)) refuse("Fleet lacks Paddle's type {}", type);
  return dtypeOfNumber(type).value_or(fallback);
}

Extents Node::extents(StringRef name, ArrayRef<StringRef> slots) const {
  ignore(name);
  ignore(slots);
  Extents values;
  for (const StringRef slot : slots) {
    for (const auto [index, argument] : llvm::enumerate(inputs(slot))) {
      if (const std::optional<Sizes> given = sizes(slot, index)) {
        values.append(given->values);
        continue;
      }
      const std::optional<SizeList> folded = foldedSizes(whole, argument);
      if (!folded)
        refuse("'{}' depends on the data, where Fleet needs what follows from shapes", argument);
      values.append(extentsOf(*folded));
    }
    if (has(slot)) return values;
  }
  for (const int size : axes(name)) values.push_back(size);
  return values;
}

bool Node::followFromShapes(ArrayRef<StringRef> slots) const {
  return llvm::all_of(slots, [&](StringRef slot) {
    return llvm::all_of(inputs(slot), [&](const std::string &name) {
      return knownAs(whole, name).sizes || foldedSizes(whole, name);
    });
  });
}

std::vector<Position> Node::positions(StringRef name, ArrayRef<StringRef> slots) {
  std::vector<Position> found;
  if (followFromShapes(slots)) {
    for (const Extent &size : extents(name, slots))
      found.push_back({{size}, layers::size_value(Access::size(size), where)});
    return found;
  }
  ignore(name);
  ignore(slots);
  for (const Variable &x : all(*llvm::find_if(slots, [&](StringRef slot) { return has(slot); }))) {
    const Expr given = layer.use(x, DType::Int64);
    const Extent count = product(given.shape());
    if (!count.isStatic() || std::cmp_greater(count.constant(), kMostDims))
      refuse("shape {} is not that of a few positions", describe(given.shape()));
    for (int64_t index = 0; index < count.constant(); ++index) {
      const Variable one =
          count == 1 ? layers::reshape(x, {}, where)
                     : layers::subscript(layers::reshape(x, {-1}, where), {Size(index)}, where);
      found.push_back({Linear::of(given, index), one});
    }
  }
  return found;
}

Shape Node::constants(StringRef name, ArrayRef<StringRef> slots) const {
  Shape values;
  for (const Extent &each : extents(name, slots)) {
    if (!each.isStatic())
      refuse("'{}' cannot be {}; state the inputs' shapes", name.str(), each.str());
    values.push_back(each.constant());
  }
  return values;
}

void Node::forbid(ArrayRef<StringRef> slots) const {
  for (const StringRef slot : slots) {
    if (has(slot)) refuse("its input {} is not supported", slot.str());
  }
}

void Node::ignore(ArrayRef<StringRef> names) const {
  for (const StringRef name : names) read_.emplace(name);
}

void Node::requireAllRead() const {
  for (const OpDesc::Slot &slot : op.inputs()) {
    if (!read_.contains(slot.name())) forbid(StringRef(slot.name()));
  }
  for (const OpDesc::Attribute &each : op.attrs()) {
    if (!read_.contains(each.name()) && !hasNoEffect(each))
      refuse("its attribute '{}' is set, and is not supported", each.name());
  }
}

int Node::withinRows(int axis) {
  if (hasLod() && layer.dim(value(), axis) == 0)
    refuse("it mixes the rows of a tensor with a LoD, which only sequence ops can");
  return axis;
}

Tensor Node::statedValues() const {
  const OpDesc::Attribute &own = attribute("values");
  std::vector<double> floats = numbers("values");
  Shape integral = integers("values");
  for (const StringRef name : {"fp32_values", "fp64_values"})
    llvm::append_range(floats, numbers(name));
  for (const StringRef name : {"int32_values", "int64_values"})
    llvm::append_range(integral, integers(name));
  llvm::append_range(integral, attribute("bool_values").bools());
  llvm::append_range(integral, own.bools());
  const auto count = static_cast<int64_t>(floats.empty() ? integral.size() : floats.size());
  const Shape shape = attribute("shape").has_name() ? constants("shape", {}) : Shape{count};
  if (product(layer.extents(shape)) != count)
    refuse("its values do not fill shape {}", to_string(shape));
  if (floats.empty()) return {shape, integral};
  if (dtype("dtype", DType::Float32) == DType::Float32)
    return {shape, std::vector<float>(floats.begin(), floats.end())};
  integral.clear();
  for (const double number : floats) integral.push_back(std::llround(number));
  return {shape, integral};
}

std::vector<std::string> Node::inputs(StringRef slot) const {
  ignore(slot);
  return argumentsOf(op.inputs(), slot);
}

std::string Node::input(StringRef slot, size_t index) const {
  const std::vector<std::string> names = inputs(slot);
  if (index >= names.size()) refuse("it lacks an input {}", slot.str());
  return names[index];
}

std::vector<std::string> Node::outputs(StringRef slot) const {
  return argumentsOf(op.outputs(), slot);
}

std::string Node::output(StringRef slot, size_t index) const {
  const std::vector<std::string> names = outputs(slot);
  return index < names.size() ? names[index] : "";
}

std::optional<Sizes> Node::sizes(StringRef slot, size_t index) const {
  const auto found = whole.known.find(input(slot, index));
  return found == whole.known.end() ? std::nullopt : found->second.sizes;
}

Variable Node::materialize(const std::string &name) {
  if (const std::optional<Sizes> &given = whole.known[name].sizes) {
    SmallVector<Value> parts;
    for (const Extent &size : given->values) {
      const Expr one = size.isStatic()
                           ? layer.constant(static_cast<double>(size.constant()), {}, DType::Int64)
                           : sizeOf(b, size);
      parts.push_back(given->isScalar ? one : b.reshape(one, Extent(1)));
    }
    return layer.lend(b.concat(parts, 0));
  }
  const auto var = whole.declared.find(name);
  if (var == whole.declared.end() || !isParameter(*var->second))
    refuse("nothing that Fleet imports computes its input '{}'", name);
  const Shape shape = declaredShape(*var->second);
  const auto saved = whole.model.weights.find(name);
  if (saved != whole.model.weights.end() && saved->second.dtype() != DType::Float32)
    return layer.lend(table(name, saved->second));
  if (shape.size() > kMostDims) refuse("'{}' has over {} dimensions", name, kMostDims);
  const Initializer first = shape.size() > 1 ? initializer::Xavier() : initializer::Constant();
  return layer.lend(
      layer.parameter({.name = name, .trainable = !whole.fixed.contains(name)}, "w", shape, first));
}

Expr Node::table(const std::string &name, const Tensor &values) {
  whole.model.weights[name] = values;
  const auto type =
      tensorType(layer.extents(values.shape()), elementType(b.getContext(), values.dtype()));
  return b.read(layer.variable(VarKind::Buffer, name, type, initializer::Constant()));
}

Variable Node::named(const std::string &name) {
  if (knownAs(whole, name).array) refuse("'{}' is a tensor array, where it needs a tensor", name);
  Known &known = whole.known[name];
  if (known.range) refuse("the length of the range '{}' depends on the data", name);
  if (!known.variable) known.variable = materialize(name);
  if (known.mask) mask_ = known.mask;
  return *known.variable;
}

bool Node::hasLod(StringRef slot) const {
  const auto found = whole.known.find(input(slot, 0));
  return found != whole.known.end() && found->second.mask;
}

Variable Node::filled(StringRef slot, double filler) {
  if (!hasLod(slot)) return in(slot);
  const Expr rows = value(slot);
  return layer.lend(b.select(b.expand(presentRows(slot), rows.shape(), 0), rows, filler));
}

Expr Node::presentRows(StringRef slot) {
  const Extent rows = value(slot).shape()[0];
  const std::optional<Variable> &mask = whole.known[input(slot, 0)].mask;
  return mask ? b.reshape(layer.use(*mask), rows) : layer.constant(1, rows, DType::Bool);
}

std::vector<Variable> Node::all(StringRef slot) {
  std::vector<Variable> variables = {in(slot)};
  for (const size_t count = inputs(slot).size(); variables.size() < count;)
    variables.push_back(in(slot, variables.size()));
  return variables;
}

std::pair<Shape, ParamAttr> Node::parameter(StringRef slot, size_t rank) const {
  const std::string name = input(slot, 0);
  const auto var = whole.declared.find(name);
  if (var == whole.declared.end() || !isParameter(*var->second) ||
      declaredShape(*var->second).size() != rank)
    refuse("'{}' must be a parameter of {} dimension(s)", name, rank);
  return {declaredShape(*var->second), {.name = name, .trainable = !whole.fixed.contains(name)}};
}

std::pair<Variable, Variable> Node::sequences(StringRef slot) {
  mask_.reset();
  const Expr rows = value(slot);
  if (!mask_) refuse("'{}' has no LoD", input(slot, 0));
  const Variable mask = *std::exchange(mask_, std::nullopt);
  Extents shape = layer.use(mask).shape();
  llvm::append_range(shape, llvm::drop_begin(rows.shape()));
  return {layer.lend(b.reshape(rows, shape)), mask};
}

void Node::out(const Variable &result, StringRef slot, size_t index) {
  const Extents shape = layer.bounded(layer.use(result).shape());
  if (shape.size() > kMostDims) refuse("its result has over {} dimensions", kMostDims);
  if (mask_ && (shape.empty() || shape[0] != product(layer.use(*mask_).shape())))
    refuse("it mixes the rows of a tensor with a LoD, which only sequence ops can");
  whole.known[output(slot, index)] = {.variable = result, .mask = mask_};
}

void Node::out(const Sizes &result, StringRef slot) {
  const auto isSmall = [](const Extent &size) {
    return llvm::all_of(size.terms(), [](const auto &term) {
      return std::abs(term.second) <= kLargestSize && term.first.size() <= kMostDims;
    });
  };
  if (result.values.empty() || result.values.size() > kMostDims ||
      !llvm::all_of(result.values, isSmall))
    refuse("{} is not a shape", describe(result.values));
  whole.known[output(slot)] = {
      .sizes = Sizes{result.values, result.isScalar && result.values.size() == 1}};
}

void Node::outAlias(const std::string &name) {
  const Known known = knownAs(whole, name);
  if (!known.sizes && !known.array && !known.range) named(name);
  whole.known[output("Out")] = knownAs(whole, name);
}

void Node::outSequences(const Variable &result, const Variable &mask, StringRef slot) {
  mask_ = mask;
  out(layers::flatten(result, 0, 1, where), slot);
}

Expr Node::reshaped(const Expr &x, Extents shape) {
  const std::string stated = describe(shape);
  const Extents old = x.shape();
  Extent *open = llvm::find(shape, Extent(-1));
  if (open != shape.end()) *open = 1;
  for (auto [size, kept] : llvm::zip(shape, old)) {
    if (size == 0) size = kept;
  }
  const std::optional<Extent> rest = product(old).divide(product(layer.bounded(shape)));
  if (!rest || (open == shape.end() && *rest != 1)) {
    if (!product(old).usesOpen()) refuse("shape {} cannot become {}", describe(old), stated);
    if (open != shape.end()) *open = -1;  // Only a step can tell whether the sizes fit.
    return layer.use(layers::reshape_to(layer.lend(x), sizesOf(shape), where));
  }
  if (open != shape.end()) *open = *rest;
  return b.reshape(x, shape);
}

}  // namespace fleet::paddle
