// The composed functions of tensors, on which `fleet.tensor` stands.

#include "fleet/algebra_layers.h"
#include "fleet/creation_layers.h"
#include "fleet/indexing_layers.h"
#include "fleet/math_layers.h"
#include "fleet/statistics_layers.h"
#include "frontends/python/define.h"

namespace fleet::python {

using Subscripts = std::vector<layers::Subscript>;

template <>
inline constexpr std::string_view kWords<layers::ScatterReduction> = "sum mean product max min";

/// A range is a tuple of its four fields, and a new axis is None.
template <>
Maybe<Subscripts> convert<Subscripts>(nb::handle value) {
  Subscripts items;
  for (const nb::handle item : value) {
    if (item.is_none()) {
      items.emplace_back(layers::NewAxis());
    } else if (item.is(nb::ellipsis())) {
      items.emplace_back(layers::Ellipsis());
    } else if (nb::isinstance<Variable>(item)) {
      items.emplace_back(nb::cast<Variable>(item));
    } else if (nb::isinstance<nb::tuple>(item)) {
      items.emplace_back(layers::Range{convertOrRefuse<Maybe<Size>>("slice", "start", item[0]),
                                       convertOrRefuse<Maybe<Size>>("slice", "stop", item[1]),
                                       convertOrRefuse<std::int64_t>("slice", "step", item[2]),
                                       nb::cast<Maybe<Variable>>(item[3])});
    } else {
      items.emplace_back(convertOrRefuse<Size>("getitem", "an index", item));
    }
  }
  return items;
}

namespace {

using namespace layers;  // NOLINT(google-build-using-namespace)
using Axes = std::vector<int>;

template <auto kLayer>
Variable arithmetic(const Operand &x, const Operand &y) {
  return kLayer(x, y, {});
}

template <auto kLayer, typename... Settings>
Variable reducing(const Variable &x, Settings... settings, const Axes &axes, bool keeps,
                  Where where) {
  return kLayer(x, settings..., {axes, keeps}, where);
}

void defineOperators(nb::module_ &m) {
  for (const auto &[title, layer] :
       std::initializer_list<std::pair<const char *, decltype(&equal)>>{
           {"add", arithmetic<elementwise_add>},
           {"subtract", arithmetic<elementwise_sub>},
           {"multiply", arithmetic<elementwise_mul>},
           {"divide", arithmetic<elementwise_div>},
           {"maximum", arithmetic<elementwise_max>},
           {"minimum", arithmetic<elementwise_min>},
           {"equal", equal},
           {"not_equal", not_equal},
           {"less_than", less_than},
           {"less_equal", less_equal},
           {"greater_than", greater_than},
           {"greater_equal", greater_equal}})
    define(m, title, layer, {"x", "y"});
  define(m, "power", power, {"x", "y"});
  define(m, "where", where, {"condition", "x", "y"});
}

void defineMath(nb::module_ &m) {
  using Unary = Variable (*)(const Variable &, Where);
  for (const auto &[title, layer] : std::initializer_list<std::pair<const char *, Unary>>{
           {"acos", layers::acos},       {"acosh", layers::acosh}, {"asin", layers::asin},
           {"asinh", layers::asinh},     {"atanh", layers::atanh}, {"ceil", layers::ceil},
           {"cosh", layers::cosh},       {"erfinv", erfinv},       {"frac", frac},
           {"is_finite", is_finite},     {"is_inf", is_inf},       {"is_nan", is_nan},
           {"lgamma", layers::lgamma},   {"log10", layers::log10}, {"log2", layers::log2},
           {"logical_not", logical_not}, {"magnitude", magnitude}, {"round", layers::round},
           {"rsqrt", layers::rsqrt},     {"sign", sign},           {"sinh", layers::sinh},
           {"tan", layers::tan},         {"to_float", to_float},   {"trunc", layers::trunc}})
    define(m, title, layer, {"x"});
  using Binary = Variable (*)(const Variable &, const Variable &, Where);
  for (const auto &[title, layer] :
       std::initializer_list<std::pair<const char *, Binary>>{{"atan2", layers::atan2},
                                                              {"fmax", layers::fmax},
                                                              {"fmin", layers::fmin},
                                                              {"gcd", gcd},
                                                              {"heaviside", heaviside},
                                                              {"hypot", layers::hypot},
                                                              {"lcm", lcm},
                                                              {"ldexp", layers::ldexp},
                                                              {"log_add_exp", log_add_exp},
                                                              {"logical_and", logical_and},
                                                              {"logical_or", logical_or},
                                                              {"logical_xor", logical_xor},
                                                              {"next_after", next_after},
                                                              {"truncate_divide", truncate_divide}})
    define(m, title, layer, {"x", "y"});
  define(m, "is_close", is_close, {"x", "y", "rtol", "atol", "equal_nan"});
  define(m, "logit", logit, {"x", "eps"});
  define(m, "lerp", lerp, {"x", "y", "weight"});
  define(m, "nan_to_num", nan_to_num, {"x", "nan", "posinf", "neginf"});
  define(m, "frexp", layers::frexp, {"x"});
  define(m, "polygamma", polygamma, {"x", "n"});
  define(m, "multivariate_lgamma", multivariate_lgamma, {"x", "p"});
  define(m, "bessel_i", bessel_i, {"x", "order", "scaled"});
}

void defineStatistics(nb::module_ &m) {
  using Reduction = Variable (*)(const Variable &, const Axes &, bool, Where);
  for (const auto &[title, layer] : std::initializer_list<std::pair<const char *, Reduction>>{
           {"reduce_prod", reducing<reduce_prod>},
           {"reduce_max_to_each", reducing<reduce_max_to_each>},
           {"reduce_min_to_each", reducing<reduce_min_to_each>},
           {"reduce_all", reducing<reduce_all>},
           {"reduce_any", reducing<reduce_any>},
           {"log_sum_exp", reducing<log_sum_exp>},
           {"nan_sum", reducing<nan_sum>},
           {"nan_mean", reducing<nan_mean>}})
    define(m, title, layer, {"x", "axis", "keepdim"});
  using With = Variable (*)(const Variable &, double, const Axes &, bool, Where);
  define(m, "variance", With{reducing<variance, double>}, {"x", "correction", "axis", "keepdim"});
  define(m, "vector_norm", With{reducing<vector_norm, double>}, {"x", "p", "axis", "keepdim"});
  define(m, "quantile",
         +[](const Variable &x, double share, bool skips, const Axes &axes, bool keeps, Where at) {
           return quantile(x, share, skips, {axes, keeps}, at);
         },
         {"x", "q", "skip_nan", "axis", "keepdim"});
  define(m, "renorm", renorm, {"x", "p", "axis", "max_norm"});
  define(m, "arg_extreme", arg_extreme, {"x", "axis", "largest"});
  define(m, "sort", sort, {"x", "axis", "descending", "k"});
  define(m, "kth_value", kth_value, {"x", "k", "axis"});
  define(m, "mode", mode, {"x", "axis"});
  define(m, "search_sorted", search_sorted, {"sorted_sequence", "values", "right"});
  define(m, "histogram", histogram, {"input", "bins", "min", "max"});
  define(m, "running_extreme", running_extreme, {"x", "axis", "largest"});
  define(m, "difference", difference, {"x", "axis"});
  define(m, "trapezoids", trapezoids, {"y", "dx", "axis"});
}

void defineIndexing(nb::module_ &m) {
  define(m, "move_axes", move_axes, {"x", "source", "destination"});
  define(m, "flip", flip, {"x", "axis"});
  define(m, "roll", roll, {"x", "shifts", "axis"});
  define(m, "repeat", repeat, {"x", "repeat_times"});
  define(m, "repeat_each", repeat_each, {"x", "repeats", "axis"});
  define(m, "split_into", split_into, {"x", "num_or_sections", "axis"});
  define(m, "tril", tril, {"x", "diagonal"});
  define(m, "triu", triu, {"x", "diagonal"});
  define(m, "diagonal", diagonal, {"x", "offset", "axis1", "axis2"});
  define(m, "set_diagonal", set_diagonal, {"x", "y", "offset", "axis1", "axis2"});
  define(m, "diagonal_matrix", diagonal_matrix, {"x", "offset", "padding_value"});
  define(m, "gather_nd", gather_nd, {"x", "index"});
  define(m, "scatter_nd", scatter_nd, {"x", "index", "updates", "combine"});
  define(m, "scatter_reduce", scatter_reduce,
         {"arr", "indices", "values", "axis", "reduce", "include_self"});
  define(m, "subscript", subscript, {"x", "indices"});
  define(m, "set_subscript", set_subscript, {"x", "indices", "values", "combine"});
}

void defineCreation(nb::module_ &m) {
  define(m, "progression", progression, {"start", "step", "count", "dtype"});
  define(m, "linspace", linspace, {"start", "stop", "num"});
  define(m, "eye", eye, {"num_rows", "num_columns", "dtype"});
  define(m, "meshgrid", meshgrid, {"args"});
  define(m, "vandermonde", vandermonde, {"x", "n"});
  define(m, "random_between", random_between, {"shape", "min", "max"});
  define(m, "random_around", random_around, {"shape", "mean", "std"});
  define(m, "random_integers", random_integers, {"shape", "low", "high"});
  define(m, "random_permutation", random_permutation, {"n"});
  define(m, "random_bernoulli", random_bernoulli, {"x"});
  define(m, "random_poisson", random_poisson, {"x"});
  define(m, "random_choice", random_choice, {"x", "num_samples", "replacement"});
}

void defineAlgebra(nb::module_ &m) {
  define(m, "tensordot", tensordot, {"x", "y", "x_axes", "y_axes"});
  define(m, "kron", kron, {"x", "y"});
  define(m, "cross", cross, {"x", "y", "axis"});
  define(m, "row_distances", row_distances, {"x", "y", "p", "by_product"});
  define(m, "matrix_power", matrix_power, {"x", "n"});
  define(m, "covariance", covariance, {"x", "ddof"});
  define(m, "correlation", correlation, {"x"});
}

const Definitions kFunctions("functions", [](nb::module_ &m) {
  for (const auto fill : {defineOperators, defineMath, defineStatistics, defineIndexing,
                          defineCreation, defineAlgebra})
    fill(m);
  // Like every function of `define`, it gives its result the `name`.
  define(m, "same", +[](const Variable &x) { return x; }, {"x"});
  m.def("line", [] { return std::pair(here().file_name(), here().line()); });
});

}  // namespace
}  // namespace fleet::python
