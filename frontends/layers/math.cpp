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
                        other.variable ? widened(other.variable->dtype()) : DType::Float32);
}

/// Gives the values that are not of rank 0 one shape, as NumPy would. If `axis` is not negative,
/// the last value's dimensions begin at that one of the first.
void broadcast(Layer &layer, llvm::MutableArrayRef<Value> values, int axis = -1) {
  SmallVector<Extents, 3> shapes(llvm::map_range(values, [](Value each) { return shapeOf(each); }));
  const std::string given = describe(shapes.front()) + " and " + describe(shapes.back());
  if (axis < -1) layer.refuse("the axis counts from 0, or is -1, but it is {}", axis);
  if (axis >= 0) {
    if (axis + shapes.back().size() > shapes.front().size()) {
      layer.refuse("shapes {} do not line up at axis {}", given, axis);
    }
    shapes.back().resize(shapes.front().size() - axis, 1);
  }
  const Extents common = layer.commonShape(shapes);
  for (auto [value, shape] : llvm::zip_equal(values, shapes)) {
    if (typeOf(value).getRank() > 0) value = layer.broadcast(layer.b.reshape(value, shape), common);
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

/// The operands, with booleans as int32.
std::pair<Expr, Expr> asNumbers(Builder &b, const std::array<Value, 2> &values) {
  const auto number = [&](Value x) {
    return dtypeOf(x) == DType::Bool ? b.convert(x, b.getI32Type()) : b(x);
  };
  const Expr first = number(values[0]);
  return {first, number(values[1])};
}

/// By repeated squaring. A negative exponent gives the quotient rounded toward zero.
Expr integerPower(const Expr &x, const Expr &exponent) {
  constexpr int kBits = 6;  // Any larger exponent overflows, unless `x` is -1, 0 or 1.
  Builder &b = x.builder();
  const auto bitOf = [&](const Expr &number, int bit) {
    return b.apply<AndOp>(number, b.constant(1 << bit, tensorType({}, typeOf(x).getElementType())));
  };
  const Expr isUsual =
      both(compare(exponent, Predicate::Ge, 0.0), compare(exponent, Predicate::Lt, 1 << kBits));
  const Expr bits = b.select(isUsual, exponent, bitOf(exponent, 0) + ((1 << kBits) - 2));
  Expr square = x;
  Expr result = b.select(compare(bitOf(bits, 0), Predicate::Ne, 0.0), x, 1.0);
  for (int bit = 1; bit < kBits; ++bit) {
    square = square * square;
    result = b.select(compare(bitOf(bits, bit), Predicate::Ne, 0.0), result * square, result);
  }
  const Expr vanishes =
      both(compare(exponent, Predicate::Lt, 0.0), compare(maximum(x, -x), Predicate::Gt, 1.0));
  return b.select(vanishes, 0.0, result);
}

template <typename Op>
Variable binary(StringRef kind, const Operand &x, const Operand &y,
                const layers::ElementwiseOptions &options = {}) {
  Layer layer(kind, x.where);
  const std::array<Value, 2> values = pairUp(layer, x, y, options.axis);
  const DType dtype = dtypeOf(values[0]);
  if (dtype != DType::Float32 && (std::is_same_v<Op, DivOp> || options.act != Act::None)) {
    layer.refuse<DTypeError>("the operands must be float32, not {}; cast them first",
                             to_string(dtype));
  }
  if (dtype == DType::Float32 && llvm::is_one_of<Op, AndOp, OrOp, XorOp>::value)
    layer.refuse<DTypeError>("the operands must be integers or booleans, not float32");
  if (dtype == DType::Bool && llvm::is_one_of<Op, AndOp, OrOp, XorOp>::value) {
    const Expr left = layer.b(values[0]);
    const Expr right = layer.b(values[1]);
    if (std::is_same_v<Op, XorOp>)
      return layer.finish(layer.b.select(left, inReverseOrder(right), right));
    return layer.finish(std::is_same_v<Op, AndOp> ? both(left, right) : either(left, right));
  }
  const auto [left, right] = asNumbers(layer.b, values);
  const bool raisesIntegers = std::is_same_v<Op, PowOp> && dtype != DType::Float32;
  const Expr result = raisesIntegers ? integerPower(left, right) : layer.b.apply<Op>(left, right);
  return layer.finish(activate(layer, withElementsOf(result, values[0]), options.act));
}

Variable comparison(StringRef kind, Predicate predicate, const Operand &x, const Operand &y) {
  Layer layer(kind, x.where);
  const auto [left, right] = asNumbers(layer.b, pairUp(layer, x, y));
  return layer.finish(compare(left, predicate, right));
}

/// The quotient rounded down, and what remains.
std::pair<Expr, Expr> divideDown(Layer &layer, const Operand &dividend, const Operand &divisor) {
  Builder &b = layer.b;
  const std::array<Value, 2> values = pairUp(layer, dividend, divisor);
  if (dtypeOf(values[0]) == DType::Bool) layer.refuse<DTypeError>("the operands must be numbers");
  const Expr x = b(values[0]);
  const Expr y = b(values[1]);
  if (dtypeOf(x) != DType::Float32) {
    const Expr quotient = b.apply<FloorDivOp>(x, y);
    return {quotient, b.select(compare(y, Predicate::Eq, 0.0), 0.0, x - quotient * y)};
  }
  // The division may round up to a whole number, which leaves a remainder of the wrong sign.
  const Expr guess = b.floor(x / y);
  const Expr left = x - guess * y;
  const Expr isOver =
      compare(b.select(compare(y, Predicate::Lt, 0.0), -left, left), Predicate::Lt, 0.0);
  return {b.select(isOver, guess - 1.0, guess), b.select(isOver, left + y, left)};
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

Expr frontend::softmaxAlong(const Expr &x, int64_t dim, bool logarithm) {
  Builder &b = x.builder();
  const mlir::IntegerAttr along =
      dim + 1 == std::ssize(x.shape()) ? nullptr : b.getI64IntegerAttr(dim);
  return logarithm ? b.apply<LogSoftmaxOp>(x, along) : b.apply<SoftmaxOp>(x, along);
}

Expr frontend::activate(Layer &layer, Value x, Act act) {
  Builder &b = layer.b;
  switch (act) {
    case Act::None:
      break;
    case Act::LeakyRelu:
      return leaky(b(x), kLeakySlope);
    case Act::Softmax:
      return softmaxAlong(b(x), layer.dim(x, -1));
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

Variable softmax(const Variable &x, Where where) { return softmax_along(x, -1, where); }
Variable log_softmax(const Variable &x, Where where) { return log_softmax_along(x, -1, where); }

Variable softmax_along(const Variable &x, int axis, Where where) {
  Layer layer("softmax", where);
  const Expr scores = layer.floats(x);
  return layer.finish(softmaxAlong(scores, layer.dim(scores, axis)));
}

Variable log_softmax_along(const Variable &x, int axis, Where where) {
  Layer layer("log_softmax", where);
  const Expr scores = layer.floats(x);
  return layer.finish(softmaxAlong(scores, layer.dim(scores, axis), /*logarithm=*/true));
}

Variable leaky_relu(const Variable &x, double alpha, Where where) {
  Layer layer("leaky_relu", where);
  return layer.finish(leaky(layer.floats(x), alpha));
}

Variable square(const Variable &x, Where where) {
  Layer layer("square", where);
  const Expr value = layer.numbers(x);
  return layer.finish(value * value);
}

Variable abs(const Variable &x, Where where) {
  Layer layer("abs", where);
  const Expr value = layer.numbers(x);
  if (dtypeOf(value) != DType::Float32) return layer.finish(maximum(value, -value));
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

Variable floor_divide(const Operand &x, const Operand &y) {
  Layer layer("floor_divide", x.where);
  return layer.finish(divideDown(layer, x, y).first);
}

Variable remainder(const Operand &x, const Operand &y) {
  Layer layer("remainder", x.where);
  return layer.finish(divideDown(layer, x, y).second);
}

Variable bitwise_and(const Operand &x, const Operand &y) {
  return binary<AndOp>("bitwise_and", x, y);
}
Variable bitwise_or(const Operand &x, const Operand &y) { return binary<OrOp>("bitwise_or", x, y); }
Variable bitwise_xor(const Operand &x, const Operand &y) {
  return binary<XorOp>("bitwise_xor", x, y);
}

Variable bitwise_not(const Variable &x, Where where) {
  Layer layer("bitwise_not", where);
  const Expr value = layer.use(x);
  if (dtypeOf(value) == DType::Float32)
    layer.refuse<DTypeError>("{} must hold integers or booleans", layer.called(x));
  return layer.finish(inReverseOrder(value));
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
  Expr value = layer.use(x);
  if (dtype == DType::Bool && dtypeOf(value) != dtype) value = compare(value, Predicate::Ne, 0.0);
  for (const DType next : {widened(dtype), dtype}) {
    if (dtypeOf(value) != next)
      value = layer.b.convert(value, elementType(layer.b.getContext(), next));
  }
  return layer.finish(layer.exactly(value));
}

}  // namespace layers
}  // namespace fleet
