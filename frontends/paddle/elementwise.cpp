// Functions of one tensor that work element by element, and activations.

#include "fleet/activation_layers.h"
#include "fleet/math_layers.h"
#include "frontends/paddle/node.h"

namespace fleet::paddle {
namespace {

using Unary = Variable (*)(const Variable &, Where);
using UnaryLayers = std::initializer_list<std::pair<const char *, Unary>>;

void addFunctions(Converters &converters) {
  for (const auto &[type, layer] : UnaryLayers{{"abs", layers::magnitude},
                                               {"asinh", layers::asinh},
                                               {"atan", layers::atan},
                                               {"bitwise_not", layers::bitwise_not},
                                               {"ceil", layers::ceil},
                                               {"cos", layers::cos},
                                               {"cosh", layers::cosh},
                                               {"erf", layers::erf},
                                               {"exp", layers::exp},
                                               {"expm1", layers::expm1},
                                               {"floor", layers::floor},
                                               {"isfinite_v2", layers::is_finite},
                                               {"isinf_v2", layers::is_inf},
                                               {"isnan_v2", layers::is_nan},
                                               {"logical_not", layers::logical_not},
                                               {"logsigmoid", layers::log_sigmoid},
                                               {"relu", layers::relu},
                                               {"sigmoid", layers::sigmoid},
                                               {"sign", layers::sign},
                                               {"sin", layers::sin},
                                               {"sinh", layers::sinh},
                                               {"softsign", layers::softsign},
                                               {"square", layers::square},
                                               {"tan", layers::tan},
                                               {"tanh", layers::tanh},
                                               {"tanh_shrink", layers::tanh_shrink},
                                               {"trunc", layers::trunc}}) {
    converters[type] = [layer = layer](Node &n) { n.out(layer(n.in(), n.where)); };
  }
  // The next ops have a pole, or no value, at numbers that the padding of a LoD may hold.
  constexpr double kHarmless = 0.5;
  for (const auto &[type, layer] : UnaryLayers{{"acos", layers::acos},
                                               {"asin", layers::asin},
                                               {"atanh", layers::atanh},
                                               {"erfinv", layers::erfinv},
                                               {"lgamma", layers::lgamma},
                                               {"log", layers::log},
                                               {"log10", layers::log10},
                                               {"log1p", layers::log1p},
                                               {"log2", layers::log2},
                                               {"rsqrt", layers::rsqrt},
                                               {"sqrt", layers::sqrt}}) {
    converters[type] = [layer = layer](Node &n) {
      n.out(layer(n.filled("X", kHarmless), n.where));
    };
  }
  converters["acosh"] = [](Node &n) { n.out(layers::acosh(n.filled("X", 2), n.where)); };
  converters["digamma"] = [](Node &n) { n.out(layers::polygamma(n.filled("X", 1), 0, n.where)); };
  converters["reciprocal"] = [](Node &n) { n.out(1.0 / n.layer.floats(n.filled("X", 1))); };
  converters["pow"] = [](Node &n) {
    n.forbid({"FactorTensor"});
    n.out(layers::power(n.filled("X", 1), n.number("factor", 1), n.where));
  };
  converters["round"] = [](Node &n) {
    const Variable away = layers::round(n.in(), n.where);
    if (!n.flag("to_even") || away.dtype() != DType::Float32) return n.out(away);
    const Expr x = n.floats();
    const Expr even = n.layer.use(layers::round(n.layer.lend(x * 0.5), n.where)) * 2.0;
    n.out(n.b.select(compare(x - n.b.floor(x), Predicate::Eq, 0.5), even, n.layer.use(away)));
  };
  converters["clip"] = [](Node &n) {
    const Variable x = n.in();
    if (x.dtype() == DType::Float32 && !n.has("Min") && !n.has("Max"))
      return n.out(layers::clip(x, n.number("min", 0), n.number("max", 0), n.where));
    const auto bound = [&](StringRef slot, StringRef name) {
      constexpr double kWidest = 9e18;
      const double stated = std::clamp(n.number(name, 0), -kWidest, kWidest);
      const Variable given = n.has(slot) ? layers::squeeze(n.in(slot), {}, n.where)
                                         : layers::full({}, stated, DType::Float32, n.where);
      return Operand(layers::cast(given, x.dtype(), n.where), n.where);
    };
    const Variable raised = layers::elementwise_max({x, n.where}, bound("Min", "min"));
    n.out(layers::elementwise_min({raised, n.where}, bound("Max", "max")));
  };
}

void addActivations(Converters &converters) {
  converters["softmax"] = [](Node &n) {
    n.out(layers::softmax_along(n.in(), n.axisWithinRows(), n.where));
  };
  converters["log_softmax"] = [](Node &n) {
    n.out(layers::log_softmax_along(n.in(), n.axisWithinRows(), n.where));
  };
  using Tuned = Variable (*)(const Variable &, double, Where);
  const auto add = [&](const char *type, Tuned layer, const char *setting, double usual) {
    converters[type] = [=](Node &n) { n.out(layer(n.in(), n.number(setting, usual), n.where)); };
  };
  add("celu", layers::celu, "alpha", 1);
  add("elu", layers::elu, "alpha", 1);
  add("hard_shrink", layers::hard_shrink, "threshold", 0.5);
  add("leaky_relu", layers::leaky_relu, "alpha", 0.02);
  add("mish", layers::mish, "threshold", 20);
  add("silu", layers::swish, "beta", 1);
  add("softshrink", layers::soft_shrink, "lambda", 0.5);
  add("swish", layers::swish, "beta", 1);
  add("thresholded_relu", layers::thresholded_relu, "threshold", 1);
  converters["selu"] = [](Node &n) {
    n.out(layers::selu(n.in(), n.number("scale", 1.0507009873554805),
                       n.number("alpha", 1.6732632423543772), n.where));
  };
  converters["gelu"] = [](Node &n) { n.out(layers::gelu(n.in(), n.flag("approximate"), n.where)); };
  converters["relu6"] = [](Node &n) {
    n.out(layers::clip(n.in(), 0, n.number("threshold", 6), n.where));
  };
  converters["brelu"] = [](Node &n) {
    n.out(layers::clip(n.in(), n.number("t_min", 0), n.number("t_max", 24), n.where));
  };
  converters["hard_sigmoid"] = [](Node &n) {
    n.out(layers::hard_sigmoid(n.in(), n.number("slope", 0.2), n.number("offset", 0.5), n.where));
  };
  converters["hard_swish"] = [](Node &n) {
    n.out(layers::hard_swish(n.in(), n.number("threshold", 6), n.number("scale", 6),
                             n.number("offset", 3), n.where));
  };
  converters["softplus"] = [](Node &n) {
    n.out(layers::softplus(n.in(), n.number("beta", 1), n.number("threshold", 20), n.where));
  };
  converters["prelu"] = [](Node &n) {
    const bool byChannel = !n.text("data_format").ends_with("C") && n.text("mode") == "channel";
    const Variable slopes =
        n.text("mode") == "element" ? n.in("Alpha") : layers::reshape(n.in("Alpha"), {-1}, n.where);
    const Variable below =
        layers::elementwise_mul(n.operand("X"), slopes, {.axis = byChannel ? 1 : -1});
    n.out(layers::where({layers::greater_than(n.operand("X"), 0.0), n.where}, n.in(), below));
  };
}

}  // namespace

void addElementwise(Converters &converters) {
  addFunctions(converters);
  addActivations(converters);
}

}  // namespace fleet::paddle
