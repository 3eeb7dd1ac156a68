#include <numbers>

#include "frontends/layers/layer.h"

namespace fleet {
namespace initializer {
namespace {

using Kind = Initializer::Kind;

/// Keeps the sign, so that a negative spread is refused where it is used.
double squared(double spread) { return spread * std::abs(spread); }

}  // namespace

Initializer Constant(double value) { return {Kind::Constant, value}; }

Initializer Uniform(double low, double high) {
  return {Kind::Uniform, (low + high) / 2, squared(high - low) / 12};
}

Initializer Normal(double loc, double scale) { return {Kind::Normal, loc, squared(scale)}; }

Initializer Xavier(bool uniform) {
  return {uniform ? Kind::Uniform : Kind::Normal, 0, 1, Initializer::Fan::Mean};
}

Initializer MSRA(bool uniform) {
  return {uniform ? Kind::Uniform : Kind::Normal, 0, 2, Initializer::Fan::In};
}

}  // namespace initializer

namespace frontend {
namespace {

/// A matrix is [inputs, outputs], and a filter [outputs, inputs, ...].
double fanOf(RankedTensorType type, Initializer::Fan fan) {
  if (fan == Initializer::Fan::None || type.getRank() == 0) return 1;
  const auto elements = static_cast<double>(type.getNumElements());
  if (type.getRank() == 1) return elements;
  const unsigned outputs = type.getRank() == 2 ? 1 : 0;
  const double in = elements / static_cast<double>(type.getDimSize(outputs));
  const double out = elements / static_cast<double>(type.getDimSize(1 - outputs));
  return fan == Initializer::Fan::In ? in : (in + out) / 2;
}

}  // namespace

Value buildInitializer(Builder &b, const Initializer &initializer, RankedTensorType type,
                       StringRef name) {
  if (initializer.kind == Initializer::Kind::Constant) return b.constant(initializer.mean, type);
  const auto draw = [&](const llvm::Twine &stream) {
    return b.apply<RandomOp>(type, b.apply<RandomKeyOp>(stream.str()), "0");
  };
  const double variance = initializer.variance / fanOf(type, initializer.fan);
  if (initializer.kind == Initializer::Kind::Uniform) {
    const double width = std::sqrt(12 * variance);
    return draw(name) * width + (initializer.mean - width / 2);
  }
  // The Box-Muller transform.
  const Expr radius = b.sqrt(b.log(1.0 - draw(name)) * (-2 * variance));
  return radius * b.apply<CosOp>(draw(name + "/angle") * (2 * std::numbers::pi)) + initializer.mean;
}

TableAttr describeRows(const Initializer &initializer, RankedTensorType type, StringRef name,
                       const Hashed &hashed) {
  const bool isRandom = initializer.kind != Initializer::Kind::Constant;
  const double deviation =
      isRandom ? std::sqrt(initializer.variance / fanOf(type, initializer.fan)) : 0;
  return TableAttr::get(type.getContext(), name, initializer.mean, deviation,
                        initializer.kind == Initializer::Kind::Normal, hashed.admit,
                        hashed.maxBytes, false);
}

}  // namespace frontend
}  // namespace fleet
