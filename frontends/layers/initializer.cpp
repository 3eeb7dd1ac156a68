#include <numbers>

#include "frontends/layers/layer.h"
#include "runtime/base/fail.h"

namespace fleet {

bool Initializer::Array::operator==(const Array &other) const {
  return tensor.dtype() == other.tensor.dtype() &&
         std::ranges::equal(tensor.bytes(), other.tensor.bytes());
}

namespace initializer {
namespace {

using Kind = Initializer::Kind;

/// Keeps the sign, so that a negative spread is refused where it is used.
double squared(double spread) { return spread * std::abs(spread); }

std::optional<Initializer> &globalFor(bool isBias) {
  static std::optional<Initializer> weight, bias;
  return isBias ? bias : weight;
}

}  // namespace

Initializer Constant(double value) { return {Kind::Constant, value}; }

Initializer Uniform(double low, double high) {
  return {Kind::Uniform, (low + high) / 2, squared(high - low) / 12};
}

Initializer Normal(double loc, double scale) { return {Kind::Normal, loc, squared(scale)}; }

Initializer TruncatedNormal(double loc, double scale) {
  return {Kind::TruncatedNormal, loc, squared(scale)};
}

Initializer Xavier(bool uniform, std::optional<double> fan_in, std::optional<double> fan_out) {
  return {uniform ? Kind::Uniform : Kind::Normal, 0, 1, Initializer::Fan::Mean, fan_in, fan_out};
}

Initializer MSRA(bool uniform, std::optional<double> fan_in, std::optional<double> gain) {
  return {uniform ? Kind::Uniform : Kind::Normal, 0, gain ? squared(*gain) : 2,
          Initializer::Fan::In, fan_in};
}

Initializer Assign(const Tensor &values) {
  return {.kind = Kind::Assign, .array = Initializer::Array{values.clone()}};
}

Initializer Bilinear() { return {Kind::Bilinear}; }

Initializer Dirac(std::int64_t groups) { return {.kind = Kind::Dirac, .groups = groups}; }

Initializer Orthogonal(double gain) { return {.kind = Kind::Orthogonal, .gain = gain}; }

double calculate_gain(const std::string &nonlinearity, double slope) {
  if (nonlinearity == "relu") return std::numbers::sqrt2;
  if (nonlinearity == "leaky_relu") return std::sqrt(2 / (1 + slope * slope));
  if (nonlinearity == "tanh") return 5.0 / 3;
  if (nonlinearity == "selu") return 0.75;
  llvm::StringRef layer = nonlinearity;
  layer.consume_back("_transpose");
  if (nonlinearity == "linear" || nonlinearity == "sigmoid" ||
      llvm::is_contained({"conv1d", "conv2d", "conv3d"}, layer))
    return 1;
  fail(
      "there is no gain for '{}', but for linear, sigmoid, tanh, relu, leaky_relu, selu, and "
      "convolutions such as conv2d",
      nonlinearity);
}

void set_global(const std::optional<Initializer> &weight, const std::optional<Initializer> &bias) {
  globalFor(false) = weight;
  globalFor(true) = bias;
}

std::optional<Initializer> global(bool is_bias) { return globalFor(is_bias); }

}  // namespace initializer

namespace frontend {
namespace {

/// A matrix is [inputs, outputs], and a filter [outputs, inputs, ...].
double fanOf(RankedTensorType type, const Initializer &initializer) {
  if (initializer.fan == Initializer::Fan::None) return 1;
  const int64_t outputs = type.getRank() == 2 ? 1 : 0;
  const auto elementsFor = [&](int64_t dim) {
    const int64_t count = type.getNumElements() / (type.getRank() < 2 ? 1 : type.getDimSize(dim));
    return static_cast<double>(count);
  };
  const double in = initializer.fan_in.value_or(elementsFor(outputs));
  const double out = initializer.fan_out.value_or(elementsFor(1 - outputs));
  return initializer.fan == Initializer::Fan::In ? in : (in + out) / 2;
}

Expr drawUniform(Builder &b, RankedTensorType type, const llvm::Twine &stream) {
  return b.apply<RandomOp>(type, b.apply<RandomKeyOp>(stream.str()), "0");
}

/// The Box-Muller transform.
Expr drawNormal(Builder &b, RankedTensorType type, StringRef stream, double variance) {
  const Expr radius = b.sqrt(b.log(1.0 - drawUniform(b, type, stream)) * (-2 * variance));
  return radius * b.apply<CosOp>(drawUniform(b, type, stream + "/angle") * (2 * std::numbers::pi));
}

/// Standard normal numbers in [-2, 2], by inverting the distribution function.
Expr drawTruncated(Builder &b, RankedTensorType type, StringRef stream) {
  constexpr int kNewtonSteps = 5;  // They reach float32's precision at the ends too.
  constexpr double kHalfRootPi = 0.5 / std::numbers::inv_sqrtpi;
  const Expr wanted = (drawUniform(b, type, stream) * 2.0 - 1.0) * std::erf(std::numbers::sqrt2);
  Expr root = wanted * kHalfRootPi;
  for (int step = 0; step < kNewtonSteps; ++step) {
    const Expr error = b.apply<ErfOp>(root) - wanted;
    root = root - error * b.exp(root * root) * kHalfRootPi;
  }
  return minimum(maximum(root * std::numbers::sqrt2, -2.0), 2.0);
}

/// The orthogonal factor of a normal matrix, which is uniform among such matrices. Each step of
/// Newton and Schulz moves all singular values toward 1, and the first steps are stretched so that
/// values from 10⁻⁹ on arrive.
Expr drawOrthogonal(Builder &b, RankedTensorType type, StringRef stream) {
  constexpr int kStretchedSteps = 24;
  constexpr int kSteps = 32;
  constexpr double kStretch = 1.6;
  const int64_t rows = type.getDimSize(0);
  const int64_t columns = type.getNumElements() / rows;
  Expr x = drawNormal(b, tensorType({rows, columns}, b.getF32Type()), stream, 1);
  x = x / b.sqrt(b.sumAll(x * x));
  const bool isTall = rows > columns;
  for (int step = 0; step < kSteps; ++step) {
    if (step < kStretchedSteps) x = x * kStretch;
    const Expr gram = b.apply<MatmulOp>(x, x, isTall, !isTall);
    const Expr cubed = b.apply<MatmulOp>(isTall ? x : gram, isTall ? gram : x, false, false);
    const Expr grown = x * 1.5;
    x = grown - cubed * 0.5;
  }
  return b.reshape(x, shapeOf(type));
}

Expr bilinearFilters(Builder &b, RankedTensorType type) {
  const auto side = static_cast<double>(type.getDimSize(3));
  const double factor = std::ceil(side / 2);
  const double centre = (2 * factor - 1 - std::fmod(factor, 2)) / (2 * factor);
  const auto weigh = [&](const Expr &place) {
    const Expr offset = place / factor - centre;
    return 1.0 - maximum(offset, -offset);
  };
  const Expr column = b.toFloats(b.iota(shapeOf(type), 3));
  const Expr row = b.toFloats(b.iota(shapeOf(type), 2));
  const Expr across = weigh(column);
  // Paddle's row is the element's number over the side, and is not rounded.
  return across * weigh(row + column / side);
}

Expr diracFilters(Builder &b, RankedTensorType type, int64_t groups) {
  const auto place = [&](int64_t dim) { return b.toFloats(b.iota(shapeOf(type), dim)); };
  const int64_t perGroup = type.getDimSize(0) / groups;
  const Expr output = place(0);
  const Expr group = b.floor((output + 0.5) / static_cast<double>(perGroup));
  const Expr inGroup = output - group * static_cast<double>(perGroup);
  Expr isOne = compare(inGroup, Predicate::Eq, place(1));
  for (int64_t dim = 2; dim < type.getRank(); ++dim) {
    const int64_t middle = type.getDimSize(dim) / 2;
    isOne = both(isOne, compare(place(dim), Predicate::Eq, static_cast<double>(middle)));
  }
  return b.toFloats(isOne);
}

/// The first value of a float32 variable.
Expr firstFloats(Builder &b, const Initializer &initializer, RankedTensorType type,
                 StringRef stream) {
  using enum Initializer::Kind;
  const double variance = initializer.variance / fanOf(type, initializer);
  switch (initializer.kind) {
    case Uniform: {
      const double width = std::sqrt(12 * variance);
      return drawUniform(b, type, stream) * width + (initializer.mean - width / 2);
    }
    case TruncatedNormal:
      return drawTruncated(b, type, stream) * std::sqrt(variance) + initializer.mean;
    case Orthogonal:
      return drawOrthogonal(b, type, stream) * initializer.gain;
    case Bilinear:
      return bilinearFilters(b, type);
    case Dirac:
      return diracFilters(b, type, initializer.groups);
    default:
      return drawNormal(b, type, stream, variance) + initializer.mean;
  }
}

/// What `initializer` needs and `type` is not. Empty if it fits.
std::string unmetNeed(const Initializer &initializer, RankedTensorType type) {
  using enum Initializer::Kind;
  const int64_t rank = type.getRank();
  if (initializer.array && initializer.array->tensor.numel() != type.getNumElements())
    return "the shape " + to_string(initializer.array->tensor.shape());
  if (initializer.kind == Orthogonal && rank < 2) return "two or more dimensions";
  if (initializer.kind == Bilinear && (rank != 4 || type.getDimSize(2) != type.getDimSize(3)))
    return "four dimensions, of which the last two are equal";
  if (initializer.kind == Dirac && (rank < 3 || rank > 5)) return "three to five dimensions";
  if (initializer.kind == Dirac &&
      (initializer.groups < 1 || type.getDimSize(0) % initializer.groups != 0))
    return fmt::format("a first size that {} groups divide", initializer.groups);
  return {};
}

}  // namespace

void requireFitting(const Layer &layer, const Initializer &initializer, RankedTensorType type,
                    StringRef name, bool isHashed) {
  using enum Initializer::Kind;
  if (!std::isfinite(initializer.mean + initializer.variance + initializer.gain) ||
      initializer.variance < 0) {
    layer.refuse("the initializer of '{}' needs finite numbers, and a spread that is not negative",
                 name.str());
  }
  if (!std::isgreater(fanOf(type, initializer), 0))
    layer.refuse("the initializer of '{}' needs a fan above 0", name.str());
  if (const std::string need = unmetNeed(initializer, type); !need.empty()) {
    layer.refuse("the initializer of '{}' needs {}, but the shape is {}", name.str(), need,
                 describe(shapeOf(type)));
  }
  if (isHashed && (initializer.seed != 0 ||
                   !llvm::is_contained({Constant, Uniform, Normal}, initializer.kind))) {
    layer.refuse(
        "'{}' is_distributed, so its rows can start only from a constant, or from uniform or "
        "normal "
        "numbers with no seed of their own",
        name.str());
  }
}

Value buildInitializer(Builder &b, const Initializer &initializer, RankedTensorType type,
                       StringRef name) {
  if (initializer.kind == Initializer::Kind::Constant) return b.constant(initializer.mean, type);
  if (initializer.array) {
    const Expr given = b.reshape(arrayOf(b, initializer.array->tensor), shapeOf(type));
    if (given.getType() == type) return given;
    if (type.getElementType().isF32()) return b.toFloats(given);
    // Half floats convert only to and from float32.
    const bool isDirect =
        dtypeOf(given) == DType::Float32 ||
        (type.getElementType().isInteger() && typeOf(given).getElementType().isInteger());
    return b.convert(isDirect ? given : b.toFloats(given), type.getElementType());
  }
  const std::string stream =
      initializer.seed == 0 ? name.str() : fmt::format("seed/{}", initializer.seed);
  const Expr floats =
      firstFloats(b, initializer, tensorType(shapeOf(type), b.getF32Type()), stream);
  return floats.getType() == type ? floats : b.convert(floats, type.getElementType());
}

TableAttr describeRows(const Initializer &initializer, RankedTensorType type, StringRef name,
                       const Hashed &hashed) {
  const bool isRandom = initializer.kind != Initializer::Kind::Constant;
  const double deviation =
      isRandom ? std::sqrt(initializer.variance / fanOf(type, initializer)) : 0;
  return TableAttr::get(type.getContext(), name, initializer.mean, deviation,
                        initializer.kind == Initializer::Kind::Normal, hashed.admit,
                        hashed.maxBytes, false);
}

}  // namespace frontend
}  // namespace fleet
