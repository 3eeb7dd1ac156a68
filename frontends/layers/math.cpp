// Activations and arithmetic.

#include "frontends/layers/layer.h"

namespace fleet {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

constexpr double kLeakySlope = 0.02;

Expr leaky(const Expr &x, double slope) {
  const Expr negative = compare(x, Predicate::Lt, 0.0);
  return x.builder().select(negative, x * slope, x);
}

template <typename Op, typename... Settings>
Variable unary(StringRef kind, const Variable &x, const Where &where, Settings... settings) {
  Layer layer(kind, where);
  return layer.finish(layer.b.apply<Op>(layer.floats(x), settings...));
}

/// A number takes the type of `other`.
Value valueOf(Layer &layer, const Operand &operand, const Operand &other) {
  if (operand.variable) return layer.use(*operand.variable);
  return layer.constant(operand.number, {},
                        other.variable ? other.variable->dtype() : DType::Float32);
}

/// Gives the values that are not of rank 0 one shape, as NumPy would. If `axis` is not negative,
/// the last value's dimensions begin at that one of the first.
void broadcast(Layer &layer, llvm::MutableArrayRef<Value> values, int axis = -1) {
  auto shapes = llvm::map_to_vector(values, [](Value value) { return shapeOf(value); });
  const std::string given = describe(shapes.front()) + " and " + describe(shapes.back());
  if (axis < -1) layer.refuse("the axis counts from 0, or is -1, but it is {}", axis);
  if (axis >= 0) {
    if (axis + shapes.back().size() > shapes.front().size()) {
      layer.refuse("shapes {} do not line up at axis {}", given, axis);
    }
    shapes.back().resize(shapes.front().size() - axis, 1);
  }
  Extents common;
  for (const Extents &shape : shapes) {
    while (common.size() < shape.size()) common.insert(common.begin(), 1);
    for (auto [total, own] : llvm::zip(llvm::reverse(common), llvm::reverse(shape))) {
      if (total != 1 && own != 1 && total != own) layer.refuse("shapes {} do not match", given);
      if (own != 1) total = own;
    }
  }
  for (auto [value, shape] : llvm::zip_equal(values, shapes)) {
    if (typeOf(value).getRank() > 0)
      value = broadcastTo(layer.b, layer.b.reshape(value, shape), common);
  }
}

std::array<Value, 2> pairUp(Layer &layer, const Operand &x, const Operand &y, int axis = -1) {
  std::array<Value, 2> values = {valueOf(layer, x, y), valueOf(layer, y, x)};
  if (dtypeOf(values[0]) != dtypeOf(values[1])) {
    layer.refuse<DTypeError>("cannot mix {} and {}; cast one of them",
                             to_string(dtypeOf(values[0])), to_string(dtypeOf(values[1])));
  }
  broadcast(layer, values, axis);
  return values;
}

template <typename Op>
Variable binary(StringRef kind, const Operand &x, const Operand &y,
                const layers::ElementwiseOptions &options) {
  Layer layer(kind, x.where);
  const std::array<Value, 2> values = pairUp(layer, x, y, options.axis);
  const DType dtype = dtypeOf(values[0]);
  if (dtype != DType::Float32 &&
      (llvm::is_one_of<Op, DivOp, PowOp>::value || options.act != Act::None)) {
    layer.refuse<DTypeError>("the operands must be float32, not {}; cast them first",
                             to_string(dtype));
  }
  return layer.finish(activate(layer, layer.infer<Op>(values), options.act));
}

Variable comparison(StringRef kind, Predicate predicate, const Operand &x, const Operand &y) {
  Layer layer(kind, x.where);
  const std::array<Value, 2> values = pairUp(layer, x, y);
  const mlir::NamedAttribute attribute("predicate",
                                       PredicateAttr::get(layer.b.getContext(), predicate));
  return layer.finish(layer.infer<CompareOp>(values, attribute));
}

/// Dimensions before the last two broadcast. Only a `y` that is one matrix goes to a library.
Expr multiplyStacks(Layer &layer, Expr x, Expr y, const layers::MatmulOptions &options) {
  Builder &b = layer.b;
  const auto transposed = [&](const Expr &stack) {
    SmallVector<int64_t> order = otherDims({}, stack.shape().size());
    std::swap(order.back(), order[order.size() - 2]);
    return b.transpose(stack, order);
  };
  if (options.transpose_x) x = transposed(x);
  Extents left = x.shape();
  Extents right = y.shape();
  if (options.transpose_y) std::swap(right.back(), right[right.size() - 2]);
  if (left.back() != right[right.size() - 2])
    layer.refuse("cannot multiply {} by {}", describe(left), describe(right));
  if (right.size() == 2) {
    const Expr rows = b.reshape(x, {product(ArrayRef(left).drop_back()), left.back()});
    left.back() = right.back();
    return b.reshape(b.apply<MatmulOp>(rows, y, false, options.transpose_y), left);
  }
  left.push_back(1);
  right.insert(right.end() - 2, 1);
  const Expr columns = b.reshape(options.transpose_y ? transposed(y) : y, right);
  std::array<Value, 2> factors = {b.reshape(x, left), columns};
  broadcast(layer, factors);
  return b.sum(b(factors[0]) * b(factors[1]), typeOf(factors[0]).getRank() - 2);
}

}  // namespace

Expr frontend::broadcastTo(Builder &b, Value x, ArrayRef<Extent> shape) {
  Extents kept;
  SmallVector<int64_t> dims;
  int64_t dim = std::ssize(shape) - typeOf(x).getRank();
  for (const Extent &size : shapeOf(x)) {
    if (size == shape[dim]) {
      kept.push_back(size);
      dims.push_back(dim);
    }
    ++dim;
  }
  return b.expand(b.reshape(x, kept), shape, dims);
}

Expr frontend::activate(Layer &layer, Value x, Act act) {
  Builder &b = layer.b;
  switch (act) {
    case Act::None:
      break;
    case Act::LeakyRelu:
      return leaky(b(x), kLeakySlope);
    case Act::Softmax:
      return b.apply<SoftmaxOp>(x);
#define FLEET_PLAIN(name, Name) \
  case Act::Name:               \
    return b.apply<Name##Op>(x);
#define FLEET_WITH(name, Name, Type, setting, usual) \
  case Act::Name:                                    \
    return b.apply<Name##Op>(x, usual);
      FLEET_ELEMENTWISE_OPS(FLEET_PLAIN, FLEET_WITH)
#undef FLEET_PLAIN
#undef FLEET_WITH
  }
  return b(x);
}

Variable operator+(const Operand &x, const Operand &y) { return layers::elementwise_add(x, y); }
Variable operator-(const Operand &x, const Operand &y) { return layers::elementwise_sub(x, y); }
Variable operator*(const Operand &x, const Operand &y) { return layers::elementwise_mul(x, y); }
Variable operator/(const Operand &x, const Operand &y) { return layers::elementwise_div(x, y); }
Variable operator-(const Operand &x) { return layers::elementwise_mul(x, -1.0); }

namespace layers {

#define FLEET_PLAIN(name, Name) \
  Variable name(const Variable &x, Where where) { return unary<Name##Op>(#name, x, where); }
#define FLEET_WITH(name, Name, Type, setting, usual)            \
  Variable name(const Variable &x, Type setting, Where where) { \
    return unary<Name##Op>(#name, x, where, setting);           \
  }
FLEET_ELEMENTWISE_OPS(FLEET_PLAIN, FLEET_WITH)
#undef FLEET_PLAIN
#undef FLEET_WITH

Variable softmax(const Variable &x, Where where) { return unary<SoftmaxOp>("softmax", x, where); }

Variable log_softmax(const Variable &x, Where where) {
  return unary<LogSoftmaxOp>("log_softmax", x, where);
}

Variable leaky_relu(const Variable &x, double alpha, Where where) {
  Layer layer("leaky_relu", where);
  return layer.finish(leaky(layer.floats(x), alpha));
}

Variable square(const Variable &x, Where where) {
  Layer layer("square", where);
  const Expr value = layer.floats(x);
  return layer.finish(value * value);
}

Variable abs(const Variable &x, Where where) {
  Layer layer("abs", where);
  const Expr value = layer.floats(x);
  return layer.finish(value * layer.b.apply<SignOp>(value));
}

Variable elementwise_add(const Operand &x, const Operand &y, const ElementwiseOptions &options) {
  return binary<AddOp>("elementwise_add", x, y, options);
}

Variable elementwise_sub(const Operand &x, const Operand &y, const ElementwiseOptions &options) {
  return binary<SubOp>("elementwise_sub", x, y, options);
}

Variable elementwise_mul(const Operand &x, const Operand &y, const ElementwiseOptions &options) {
  return binary<MulOp>("elementwise_mul", x, y, options);
}

Variable elementwise_div(const Operand &x, const Operand &y, const ElementwiseOptions &options) {
  return binary<DivOp>("elementwise_div", x, y, options);
}

Variable elementwise_max(const Operand &x, const Operand &y, const ElementwiseOptions &options) {
  return binary<MaxOp>("elementwise_max", x, y, options);
}

Variable elementwise_min(const Operand &x, const Operand &y, const ElementwiseOptions &options) {
  return binary<MinOp>("elementwise_min", x, y, options);
}

Variable elementwise_pow(const Operand &x, const Operand &y, const ElementwiseOptions &options) {
  return binary<PowOp>("elementwise_pow", x, y, options);
}

Variable less_than(const Operand &x, const Operand &y) {
  return comparison("less_than", Predicate::Lt, x, y);
}

Variable greater_than(const Operand &x, const Operand &y) {
  return comparison("greater_than", Predicate::Gt, x, y);
}

Variable less_equal(const Operand &x, const Operand &y) {
  return comparison("less_equal", Predicate::Le, x, y);
}

Variable greater_equal(const Operand &x, const Operand &y) {
  return comparison("greater_equal", Predicate::Ge, x, y);
}

Variable not_equal(const Operand &x, const Operand &y) {
  return comparison("not_equal", Predicate::Ne, x, y);
}

Variable equal(const Operand &x, const Operand &y) {
  return comparison("equal", Predicate::Eq, x, y);
}

Variable where(const Operand &condition, const Operand &x, const Operand &y) {
  Layer layer("where", condition.where);
  if (!condition.variable) layer.refuse("the condition must be a variable");
  const auto [left, right] = pairUp(layer, x, y);
  std::array<Value, 3> values = {layer.use(*condition.variable, DType::Bool), left, right};
  broadcast(layer, values);
  return layer.finish(layer.infer<SelectOp>(values));
}

Variable cast(const Variable &x, DType dtype, Where where) {
  Layer layer("cast", where);
  const Expr value = layer.use(x);
  if (dtypeOf(value) == dtype) return layer.finish(value);
  if (dtype == DType::Bool) return layer.finish(compare(value, Predicate::Ne, 0.0));
  return layer.finish(layer.b.convert(value, elementType(layer.b.getContext(), dtype)));
}

Variable matmul(const Variable &x, const Variable &y, const MatmulOptions &options, Where where) {
  Layer layer("matmul", where);
  const auto [fewest, most] =
      std::minmax({layer.use(x).shape().size(), layer.use(y).shape().size()});
  if (fewest >= 2 && most > 2)
    return layer.finish(multiplyStacks(layer, layer.floats(x), layer.floats(y), options));
  mlir::NamedAttrList flags;
  if (options.transpose_x) flags.set("transpose_lhs", layer.b.getUnitAttr());
  if (options.transpose_y) flags.set("transpose_rhs", layer.b.getUnitAttr());
  return layer.finish(layer.infer<MatmulOp>({layer.floats(x), layer.floats(y)}, flags.getAttrs()));
}

}  // namespace layers
}  // namespace fleet
