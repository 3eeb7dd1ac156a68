// Activations, arithmetic, products and reductions.

#include <numbers>

#include "frontends/paddle/node.h"

namespace fleet::paddle {
namespace {

void addActivations(Converters &converters) {
  using Unary = Variable (*)(const Variable &, Where);
  for (const auto &[type, layer] :
       std::initializer_list<std::pair<const char *, Unary>>{{"abs", layers::abs},
                                                             {"cos", layers::cos},
                                                             {"erf", layers::erf},
                                                             {"exp", layers::exp},
                                                             {"floor", layers::floor},
                                                             {"relu", layers::relu},
                                                             {"sigmoid", layers::sigmoid},
                                                             {"square", layers::square},
                                                             {"tanh", layers::tanh},
                                                             {"mean", layers::mean}}) {
    converters[type] = [layer = layer](Node &n) { n.out(layer(n.in(), n.where)); };
  }
  for (const auto &[type, layer] : std::initializer_list<std::pair<const char *, Unary>>{
           {"softmax", layers::softmax}, {"log_softmax", layers::log_softmax}}) {
    converters[type] = [layer = layer](Node &n) {
      n.out(layers::along(
          n.in(), n.axisWithinRows(), [&](const Variable &x) { return layer(x, n.where); },
          n.where));
    };
  }
  converters["ceil"] = [](Node &n) { n.out(-n.b.floor(-n.floats())); };
  // The next ops have a pole, or no value, at numbers that the padding of a LoD may hold.
  const auto safe = [](Node &n) { return n.layer.floats(n.filled("X", 1)); };
  converters["log"] = [=](Node &n) { n.out(n.b.log(safe(n))); };
  converters["sqrt"] = [=](Node &n) { n.out(n.b.sqrt(safe(n))); };
  converters["reciprocal"] = [=](Node &n) { n.out(1.0 / safe(n)); };
  converters["rsqrt"] = [=](Node &n) { n.out(1.0 / n.b.sqrt(safe(n))); };
  converters["sin"] = [](Node &n) { n.out(n.b.apply<CosOp>(n.floats() - std::numbers::pi / 2)); };
  converters["softsign"] = [](Node &n) {
    n.out(n.floats() / (1.0 + maximum(n.floats(), -n.floats())));
  };
  converters["pow"] = [=](Node &n) {
    n.forbid({"FactorTensor"});
    n.out(power(safe(n), n.number("factor", 1)));
  };
  converters["gelu"] = [](Node &n) { n.out(layers::gelu(n.in(), n.flag("approximate"), n.where)); };
  converters["elu"] = [](Node &n) { n.out(layers::elu(n.in(), n.number("alpha", 1), n.where)); };
  converters["leaky_relu"] = [](Node &n) {
    n.out(layers::leaky_relu(n.in(), n.number("alpha", 0.02), n.where));
  };
  converters["relu6"] = [](Node &n) {
    n.out(layers::clip(n.in(), 0, n.number("threshold", 6), n.where));
  };
  converters["brelu"] = [](Node &n) {
    n.out(layers::clip(n.in(), n.number("t_min", 0), n.number("t_max", 24), n.where));
  };
  converters["clip"] = [](Node &n) {
    n.forbid({"Min", "Max"});
    n.out(layers::clip(n.in(), n.number("min", 0), n.number("max", 0), n.where));
  };
  converters["swish"] = converters["silu"] = [](Node &n) {
    n.out(layers::swish(n.in(), n.number("beta", 1), n.where));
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
  converters["mish"] = [](Node &n) {
    n.out(layers::mish(n.in(), n.number("threshold", 20), n.where));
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

using Folder = std::function<std::optional<Extent>(const Extent &, const Extent &)>;

/// Folds an op on sizes. Returns false unless both operands and the result are sizes.
bool foldSizes(Node &n, const Folder &fold) {
  const std::optional<Sizes> x = n.sizes("X");
  const std::optional<Sizes> y = n.sizes("Y");
  if (!fold || !x || !y || y->values.size() != 1) return false;
  n.ignore({"axis"});
  Sizes result{.isScalar = x->isScalar && y->isScalar};
  for (const Extent &size : x->values) {
    const std::optional<Extent> folded = fold(size, y->values[0]);
    if (!folded) return false;
    result.values.push_back(*folded);
  }
  n.out(result);
  return true;
}

std::optional<Extent> quotient(const Extent &x, const Extent &y) {
  if (y == 0) return std::nullopt;
  return x.isStatic() && y.isStatic() ? x.constant() / y.constant() : x.divide(y);
}

std::optional<Extent> flooredQuotient(const Extent &x, const Extent &y) {
  if (y == 0 || !x.isStatic() || !y.isStatic()) return quotient(x, y);
  return llvm::divideFloorSigned(x.constant(), y.constant());
}

/// Aligns the operands for broadcasting: if the op has an axis, the operand of fewer dimensions
/// begins at that axis.
std::array<Variable, 2> aligned(Node &n, std::array<Variable, 2> operands) {
  if (n.axis() < -1) n.refuse("its axis cannot be {}", n.axis());
  const auto rankOf = [](const Variable &x) { return std::ssize(x.shape()); };
  const auto [shorter, longer] = std::ranges::minmax_element(operands, {}, rankOf);
  while (n.axis() >= 0 && n.axis() + rankOf(*shorter) < rankOf(*longer))
    *shorter = layers::unsqueeze(*shorter, -1, n.where);
  return operands;
}

void addPairs(Converters &converters) {
  using Binary = Variable (*)(const Operand &, const Operand &, const layers::ElementwiseOptions &);
  const auto add = [&](const std::string &name, Binary layer, const Folder &fold = {}) {
    converters["elementwise_" + name] = [=](Node &n) {
      if (foldSizes(n, fold)) return;
      const auto [x, y] = aligned(n, {name == "pow" ? n.filled("X", 1) : n.in("X"),
                                      name == "div" ? n.filled("Y", 1) : n.in("Y")});
      n.out(layer({x, n.where}, y, {}));
    };
  };
  add("add", layers::elementwise_add, std::plus<>());
  add("sub", layers::elementwise_sub, [](const Extent &x, const Extent &y) { return x + y * -1; });
  add("mul", layers::elementwise_mul, std::multiplies<>());
  add("div", layers::elementwise_div, quotient);
  add("max", layers::elementwise_max);
  add("min", layers::elementwise_min);
  add("pow", layers::elementwise_pow);
  converters["elementwise_floordiv"] = [](Node &n) {
    if (!foldSizes(n, flooredQuotient)) n.refuse("only sizes can be divided so");
  };

  using Comparison = Variable (*)(const Operand &, const Operand &);
  for (const auto &[type, layer] : std::initializer_list<std::pair<const char *, Comparison>>{
           {"equal", layers::equal},
           {"not_equal", layers::not_equal},
           {"less_than", layers::less_than},
           {"less_equal", layers::less_equal},
           {"greater_than", layers::greater_than},
           {"greater_equal", layers::greater_equal}}) {
    converters[type] = [layer = layer](Node &n) {
      const auto [x, y] = aligned(n, {n.in("X"), n.in("Y")});
      n.out(layer({x, n.where}, y));
    };
  }
  converters["logical_and"] = [](Node &n) { n.out(layers::where(n.operand("X"), n.in("Y"), 0.0)); };
  converters["logical_or"] = [](Node &n) { n.out(layers::where(n.operand("X"), 1.0, n.in("Y"))); };
  converters["logical_not"] = [](Node &n) {
    n.out(layers::where(n.operand("X"), 0.0, layers::fill_constant({}, 1, DType::Bool, n.where)));
  };
  // The bitwise ops take only booleans here, which is how Paddle 2's `&`, `|` and `~` use them.
  for (const std::string name : {"and", "or", "not"})
    converters["bitwise_" + name] = converters["logical_" + name];
  converters["where"] = [](Node &n) {
    n.out(layers::where(n.operand("Condition"), n.in("X"), n.in("Y")));
  };
  converters["sum"] = [](Node &n) {
    const std::vector<Variable> terms = n.all();
    Variable total = terms[0];
    for (const Variable &term : llvm::drop_begin(terms)) total = Operand(total, n.where) + term;
    n.out(total);
  };
}

void convertScale(Node &n) {
  n.forbid({"ScaleTensor"});
  const double factor = n.number("scale", 1);
  const double bias = n.number("bias", 0) * (n.flag("bias_after_scale", true) ? 1 : factor);
  const auto isInteger = [](double x) { return x == std::floor(x) && std::abs(x) <= kLongest; };
  std::optional<Sizes> sizes = n.sizes();
  if (!sizes || !isInteger(factor) || !isInteger(bias))
    return n.out(factor == 1 && bias == 0 ? n.in() : layers::scale(n.in(), factor, bias, n.where));
  for (Extent &size : sizes->values) size = size * std::llround(factor) + std::llround(bias);
  n.out(*sizes);
}

/// Paddle 1's product, which makes matrices of its operands.
void convertMul(Node &n) {
  const auto flattened = [&](StringRef slot, StringRef cut) {
    const Variable rows = layers::flatten(n.in(slot), n.axis(cut, 1), -1, n.where);
    return slot == "X" ? rows : layers::flatten(rows, 0, -2, n.where);
  };
  const Variable x = flattened("X", "x_num_col_dims");
  n.out(layers::matmul(x, flattened("Y", "y_num_col_dims"), {}, n.where));
}

void convertMatmul(Node &n) {
  Variable x = n.in("X");
  Variable y = n.in("Y");
  layers::MatmulOptions options{n.flag("transpose_X") || n.flag("trans_x"),
                                n.flag("transpose_Y") || n.flag("trans_y")};
  std::vector<int> added;
  if (x.shape().size() == 1) {
    std::tie(x, options.transpose_x) = std::pair(layers::unsqueeze(x, 0, n.where), false);
    added.push_back(-2);
  }
  if (y.shape().size() == 1) {
    std::tie(y, options.transpose_y) = std::pair(layers::unsqueeze(y, 1, n.where), false);
    added.push_back(-1);
  }
  Variable result = layers::matmul(x, y, options, n.where);
  if (!added.empty()) result = layers::squeeze(result, added, n.where);
  const double alpha = n.number("alpha", 1);
  n.out(alpha == 1 ? result : layers::scale(result, alpha, 0, n.where));
}

void convertCumsum(Node &n) {
  if (n.flag("flatten")) n.refuse("it needs an axis");
  n.out(layers::cumsum(n.in(), n.axisWithinRows(), {n.flag("exclusive"), n.flag("reverse")},
                       n.where));
}

void addReductions(Converters &converters) {
  using Reducer = Variable (*)(const Variable &, const layers::ReduceOptions &, Where);
  const auto add = [&](const char *type, Reducer layer) {
    converters[type] = [=](Node &n) {
      layers::ReduceOptions options{n.axes("dim"), n.flag("keep_dim")};
      if (n.flag("reduce_all")) options.dim.clear();
      const Variable x = layers::cast(n.in(), n.dtype("out_dtype", n.in().dtype()), n.where);
      const Variable y = layer(x, options, n.where);
      n.out(layers::cast(y, n.dtype("out_dtype", y.dtype()), n.where));
    };
  };
  add("reduce_sum", layers::reduce_sum);
  add("reduce_mean", layers::reduce_mean);
  add("reduce_max", layers::reduce_max);
  add("reduce_min", layers::reduce_min);
  converters["cumsum"] = convertCumsum;
  converters["arg_max"] = [](Node &n) {
    if (n.flag("flatten")) n.refuse("it needs an axis");
    n.ignore({"dtype"});  // All integers become int64.
    const Variable best = layers::argmax(n.in(), n.axis(), n.where);
    n.out(n.flag("keepdims") ? layers::unsqueeze(best, n.axis(), n.where) : best);
  };
  converters["top_k"] = converters["top_k_v2"] = [](Node &n) {
    if (!n.flag("largest", true) || n.layer.dim(n.value(), n.axis()) != n.layer.dim(n.value(), -1))
      n.refuse("only the largest along the last axis can be taken");
    n.ignore({"sorted"});  // The result is always sorted, which suits either value.
    const Shape k = n.constants("k", {"K"});
    const layers::TopK best = layers::topk(n.in(), k.empty() ? n.integer("k", 1) : k[0], n.where);
    n.out(best.values);
    n.out(best.indices, "Indices");
  };
  converters["norm"] = [](Node &n) {
    n.out(layers::l2_normalize(n.in(), n.axisWithinRows(1), n.number("epsilon", 1e-10), n.where));
  };
  converters["p_norm"] = [](Node &n) {
    if (n.number("porder", 2) != 2 || n.flag("asvector"))
      n.refuse("only the 2-norm along an axis is supported");
    // The epsilon keeps Paddle's gradient finite at 0. Fleet's square root has a finite gradient
    // there anyway.
    n.ignore({"epsilon"});
    const Variable squares = layers::square(n.in(), n.where);
    n.out(layers::sqrt(layers::reduce_sum(squares, {{n.axis()}, n.flag("keepdim")}, n.where),
                       n.where));
  };
  converters["cos_sim"] = [](Node &n) { n.out(layers::cos_sim(n.in("X"), n.in("Y"), n.where)); };
}

}  // namespace

void addArithmetic(Converters &converters) {
  addActivations(converters);
  addPairs(converters);
  addReductions(converters);
  converters["scale"] = convertScale;
  converters["mul"] = convertMul;
  converters["matmul"] = converters["matmul_v2"] = converters["bmm"] = convertMatmul;
  converters["cast"] = [](Node &n) {
    const DType dtype = n.dtype("out_dtype", DType::Float32);
    n.sizes() && dtype == DType::Int64 ? n.out(*n.sizes())
                                       : n.out(layers::cast(n.in(), dtype, n.where));
  };
  converters["dropout"] = [](Node &n) {
    n.ignore({"Seed"});
    const bool upscales = n.text("dropout_implementation") == "upscale_in_train";
    n.out(layers::dropout(n.in(), n.number("dropout_prob", 0.5), {.upscale_in_train = upscales},
                          n.where));
  };
}

}  // namespace fleet::paddle
