// Arithmetic, products and reductions.

#include "fleet/math_layers.h"
#include "fleet/statistics_layers.h"
#include "frontends/paddle/node.h"

namespace fleet::paddle {
namespace {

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
  if (y.isStatic() && y.constant() > 0) return x.floorDivide(y.constant());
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
  add(
      "floordiv",
      [](const Operand &x, const Operand &y, const layers::ElementwiseOptions &) {
        return layers::floor_divide(x, y);
      },
      flooredQuotient);
  add("mod", [](const Operand &x, const Operand &y, const layers::ElementwiseOptions &) {
    return layers::remainder(x, y);
  });

  using Comparison = Variable (*)(const Operand &, const Operand &);
  for (const auto &[type, layer] : std::initializer_list<std::pair<const char *, Comparison>>{
           {"equal", layers::equal},
           {"not_equal", layers::not_equal},
           {"less_than", layers::less_than},
           {"less_equal", layers::less_equal},
           {"greater_than", layers::greater_than},
           {"greater_equal", layers::greater_equal},
           {"bitwise_and", layers::bitwise_and},
           {"bitwise_or", layers::bitwise_or},
           {"bitwise_xor", layers::bitwise_xor}}) {
    converters[type] = [layer = layer](Node &n) {
      const auto [x, y] = aligned(n, {n.in("X"), n.in("Y")});
      n.out(layer({x, n.where}, y));
    };
  }
  using Logical = Variable (*)(const Variable &, const Variable &, Where);
  for (const auto &[type, layer] : std::initializer_list<std::pair<const char *, Logical>>{
           {"logical_and", layers::logical_and},
           {"logical_or", layers::logical_or},
           {"logical_xor", layers::logical_xor}}) {
    converters[type] = [layer = layer](Node &n) { n.out(layer(n.in("X"), n.in("Y"), n.where)); };
  }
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

void outScaled(Node &n, double factor, double bias) {
  const auto isInteger = [](double x) { return x == std::floor(x) && std::abs(x) <= kLongest; };
  std::optional<Sizes> sizes = n.sizes();
  if (!sizes || !isInteger(factor) || !isInteger(bias))
    return n.out(factor == 1 && bias == 0 ? n.in() : layers::scale(n.in(), factor, bias, n.where));
  for (Extent &size : sizes->values) size = size * std::llround(factor) + std::llround(bias);
  n.out(*sizes);
}

void convertScale(Node &n) {
  if (n.has("ScaleTensor")) {
    n.ignore({"scale"});
    const Operand x = n.operand("X");
    const Variable factor =
        layers::cast(layers::squeeze(n.in("ScaleTensor"), {}, n.where), n.in().dtype(), n.where);
    const double bias = n.number("bias", 0);
    return n.out(n.flag("bias_after_scale", true) ? Operand(x * factor, n.where) + bias
                                                  : Operand(x + bias, n.where) * factor);
  }
  const double factor = n.number("scale", 1);
  const double bias = n.number("bias", 0) * (n.flag("bias_after_scale", true) ? 1 : factor);
  outScaled(n, factor, bias);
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
  const layers::MatmulOptions options{n.flag("transpose_X") || n.flag("trans_x"),
                                      n.flag("transpose_Y") || n.flag("trans_y")};
  Variable result = layers::matmul(n.in("X"), n.in("Y"), options, n.where);
  const double alpha = n.number(n.op.type() == "addmm" ? "Alpha" : "alpha", 1);
  if (alpha != 1) result = layers::scale(result, alpha, 0, n.where);
  if (n.op.type() == "linear_v2") result = n.operand("Bias") + result;
  if (n.op.type() == "addmm")
    result = Operand(result, n.where) + n.operand("Input") * n.number("Beta", 1);
  n.out(result);
}

/// X and the op's axis, or else all of X in one dimension if the op says to flatten it.
std::pair<Variable, int> alongAxis(Node &n) {
  if (!n.flag("flatten")) return {n.in(), n.axisWithinRows()};
  n.ignore({"axis"});
  n.withinRows(0);
  return {layers::flatten(n.in(), 0, -1, n.where), 0};
}

void convertExtreme(Node &n) {
  n.ignore({"dtype"});  // All integers become int64.
  const auto [x, axis] = alongAxis(n);
  const Variable best = layers::arg_extreme(x, axis, n.op.type() == "arg_max", n.where);
  if (!n.flag("keepdims")) return n.out(best);
  n.out(n.flag("flatten") ? layers::reshape(best, Shape(n.in().shape().size(), 1), n.where)
                          : layers::unsqueeze(best, axis, n.where));
}

void convertSort(Node &n) {
  n.ignore({"sorted", "stable"});  // The result is both, which suits either value.
  const bool takesSome = n.op.type() != "argsort";
  std::optional<Size> count;
  if (takesSome) {
    const Extents k = n.extents("k", {"K"});
    count = Access::size(k.empty() ? n.axis("k", 1) : k[0]);
  }
  const bool descends = takesSome ? n.flag("largest", true) : n.flag("descending");
  const std::vector<Variable> sorted =
      layers::sort(n.in(), n.axisWithinRows(), descends, count, n.where);
  n.out(sorted[0]);
  n.out(sorted[1], "Indices");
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
  add("reduce_max", layers::reduce_max_to_each);
  add("reduce_min", layers::reduce_min_to_each);
  add("reduce_amax", layers::reduce_max);
  add("reduce_amin", layers::reduce_min);
  add("reduce_prod", layers::reduce_prod);
  add("reduce_all", layers::reduce_all);
  add("reduce_any", layers::reduce_any);
  converters["mean"] = [](Node &n) { n.out(layers::mean(n.in(), n.where)); };
  converters["logsumexp"] = [](Node &n) {
    layers::ReduceOptions options{n.axes("axis"), n.flag("keepdim")};
    if (n.flag("reduce_all")) options.dim.clear();
    n.out(layers::log_sum_exp(n.in(), options, n.where));
  };
  converters["cumsum"] = [](Node &n) {
    const auto [x, axis] = alongAxis(n);
    n.out(layers::cumsum(x, axis, {n.flag("exclusive"), n.flag("reverse")}, n.where));
  };
  converters["cumprod"] = [](Node &n) {
    n.out(layers::cumulate(n.in(), n.withinRows(n.axis("dim")), layers::Cumulation::Product,
                           n.flag("reverse"), n.where));
  };
  converters["arg_max"] = converters["arg_min"] = convertExtreme;
  converters["top_k"] = converters["top_k_v2"] = converters["argsort"] = convertSort;
  converters["norm"] = [](Node &n) {
    n.out(layers::l2_normalize(n.in(), n.axisWithinRows(1), n.number("epsilon", 1e-10), n.where));
  };
  converters["p_norm"] = [](Node &n) {
    n.ignore({"epsilon"});  // It keeps Paddle's gradient finite at 0, as Fleet's is anyway.
    layers::ReduceOptions options{{n.axis()}, n.flag("keepdim")};
    if (n.flag("asvector")) options.dim.clear();
    n.out(layers::vector_norm(n.in(), n.number("porder", 2), options, n.where));
  };
  converters["dot"] = [](Node &n) {
    n.out(layers::reduce_sum(n.operand("X") * n.in("Y"), {{-1}}, n.where));
  };
  converters["cos_sim"] = [](Node &n) { n.out(layers::cos_sim(n.in("X"), n.in("Y"), n.where)); };
}

}  // namespace

void addArithmetic(Converters &converters) {
  addPairs(converters);
  addReductions(converters);
  converters["scale"] = convertScale;
  converters["increment"] = [](Node &n) { outScaled(n, 1, n.number("step", 1)); };
  converters["mul"] = convertMul;
  for (const char *type : {"matmul", "matmul_v2", "bmm", "linear_v2", "addmm"})
    converters[type] = convertMatmul;
  converters["einsum"] = [](Node &n) {
    n.out(layers::einsum(n.text("equation"), n.all("Operands"), n.where));
  };
  converters["cast"] = [](Node &n) {
    const DType dtype = n.dtype("out_dtype", DType::Float32);
    n.sizes() && dtype == DType::Int64 ? n.out(*n.sizes())
                                       : n.out(layers::cast(n.in(), dtype, n.where));
  };
  converters["dropout"] = [](Node &n) {
    n.ignore({"Seed"});
    const bool upscales = n.text("dropout_implementation") == "upscale_in_train";
    const double rate = n.number("dropout_prob", 0.5);
    if (n.whole.loops > 0) return outScaled(n, upscales ? 1 : 1 - rate, 0);
    n.out(layers::dropout(n.in(), rate, {.upscale_in_train = upscales}, n.where));
  };
}

}  // namespace fleet::paddle
