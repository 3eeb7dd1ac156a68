// The layers, with the arguments that `fluid.layers` gives them. Those that could be taken by
// position for one of Paddle's that Fleet lacks are keywords.

#include "fleet/lists.h"
#include "frontends/python/define.h"
#include "frontends/python/parameters.h"
#include "runtime/base/fail.h"

namespace fleet::python {
namespace {

using V = const Variable &;
using Vs = const std::vector<Variable> &;
using Text = const Maybe<std::string> &;
using Int = std::int64_t;
using Pair = const std::variant<Int, std::pair<Int, Int>> &;
using Axes = const Maybe<std::variant<int, std::vector<int>>> &;
using Either = const std::variant<Variable, double> &;
/// False is for a bias that is left out.
using Attr = const Maybe<std::variant<bool, std::string, ParamAttr, Initializer>> &;

template <typename T>
T choose(const std::string &given, std::initializer_list<std::pair<std::string_view, T>> choices) {
  std::string known;
  for (const auto &[name, value] : choices) {
    if (std::ranges::equal(name, given, {}, {}, tolower)) return value;
    known += fmt::format("{}'{}'", known.empty() ? "" : ", ", name);
  }
  fail("{}:{}: '{}' is none of {}", here().file_name(), here().line(), given, known);
}

Act actOf(Text name) {
  if (!name) return Act::None;
#define FLEET_CHOICE(name, Name, ...) {#name, Act::Name},
  return choose<Act>(*name, {{"leaky_relu", Act::LeakyRelu},
                             {"softmax", Act::Softmax},
                             FLEET_ELEMENTWISE_OPS(FLEET_CHOICE, FLEET_CHOICE)});
#undef FLEET_CHOICE
}

layers::PoolType poolingOf(const std::string &type) {
  using enum layers::PoolType;
  return choose<layers::PoolType>(type, {{"max", Max}, {"avg", Avg}});
}

layers::Size2d sizeOf(Pair size) {
  return size.index() == 0 ? layers::Size2d(std::get<0>(size))
                           : std::make_from_tuple<layers::Size2d>(std::get<1>(size));
}

std::vector<int> axesOf(Axes axes) {
  if (!axes) return {};
  return axes->index() == 0 ? std::vector{std::get<0>(*axes)} : std::get<1>(*axes);
}

Operand either(Either x) {
  return std::visit([](const auto &own) { return Operand(own, here()); }, x);
}

/// A layer's `name` begins those of its parameters.
Maybe<ParamAttr> optionalAttr(Attr given, Text layer, const char *suffix) {
  ParamAttr attr;
  if (given) {
    if (const auto *wanted = std::get_if<bool>(&*given); wanted != nullptr && !*wanted)
      return std::nullopt;
    if (const auto *name = std::get_if<std::string>(&*given)) attr.name = *name;
    if (const auto *whole = std::get_if<ParamAttr>(&*given)) attr = *whole;
    if (const auto *first = std::get_if<Initializer>(&*given)) attr.initializer = *first;
  }
  if (attr.name.empty() && layer) attr.name = unique_name::generate(*layer + suffix);
  return attr;
}

ParamAttr attrOf(Attr given, Text layer = {}, const char *suffix = ".w") {
  if (const Maybe<ParamAttr> attr = optionalAttr(given, layer, suffix)) return *attr;
  const bool isBias = std::string_view(suffix) == ".b";
  refuseArgument("layer", isBias ? "bias_attr" : "param_attr",
                 "None, a ParamAttr, a name or an initializer", Py_False);
}

/// Defines layers that give one variable, which `name` names as Paddle does.
struct Layers {
  /// `layer` takes `Args` and the line.
  template <typename... Args>
  void plain(const char *title, auto layer, const auto &...names) {
    named<Args...>(title, [layer](Args... args, Text) { return layer(args..., here()); }, names...);
  }

  /// `layer` takes `Args` and the name.
  template <typename... Args>
  void named(const char *title, auto layer, const auto &...names) {
    const auto call = [layer](Args... args, Text name) {
      const Variable result = layer(args..., name);
      return name ? layers::named(result, unique_name::generate(*name + ".tmp"), here()) : result;
    };
    def(title, call, names..., "name"_a = nb::none());
  }

  void def(const char *title, auto call, const auto &...names) {
    m.def(title, call, names..., nb::call_guard<Turn>());
  }

  nb::module_ m;
};

void bindInputs(Layers &l) {
  l.def(
      "data",
      [](const std::string &name, const Shape &shape, DType dtype, int lodLevel,
         Maybe<Int> maxLength) {
        if (lodLevel == 0 && maxLength)
          fail("'{}' has a max_length, which needs lod_level=1", name);
        if (lodLevel == 0) return layers::data(name, shape, dtype, here());
        if (lodLevel != 1) fail("'{}' can have a LoD of only one level", name);
        if (!maxLength) {
          const bool hasBatch = !shape.empty() && shape[0] == -1;
          return layers::lod_data(name, {shape.begin() + (hasBatch ? 1 : 0), shape.end()}, dtype,
                                  here());
        }
        if (dtype != DType::Int64 || std::ranges::any_of(shape, [](Int size) { return size > 1; }))
          fail("'{}' can have a max_length only if it is a list of int64 ids", name);
        return layers::ragged_data(name, *maxLength, here());
      },
      "name"_a, "shape"_a, nb::kw_only(), "dtype"_a = "float32", "lod_level"_a = 0,
      "max_length"_a = nb::none());
  l.def(
      "sequence_data",
      [](const std::string &name, const Shape &shape, DType dtype, const Maybe<Variable> &like) {
        return layers::sequence_data(name, {shape, dtype, like}, here());
      },
      "name"_a, "shape"_a = nb::tuple(), "dtype"_a = "int64", "like"_a = nb::none());
  l.def("create_parameter", createParameter, "shape"_a, "dtype"_a, "name"_a = nb::none(),
        "attr"_a = nb::none(), "is_bias"_a = false, "default_initializer"_a = nb::none());
  l.plain<const Shape &, DType, double>(
      "fill_constant",
      [](const Shape &shape, DType dtype, double value, Where where) {
        return layers::fill_constant(shape, value, dtype, where);
      },
      "shape"_a, "dtype"_a, "value"_a);
  l.plain<V, int>("positions", layers::positions, "like"_a, "axis"_a);
}

void bindNetworks(Layers &l) {
  const auto weight = "param_attr"_a = nb::none();
  const auto bias = "bias_attr"_a = nb::none();
  const auto act = "act"_a = nb::none();
  using Inputs = const std::variant<Variable, std::vector<Variable>> &;
  l.named<Inputs, Int, int, Attr, Attr, Text>(
      "fc",
      [](Inputs x, Int size, int kept, Attr w, Attr b, Text act, Text name) {
        const layers::FcOptions options{actOf(act), kept, attrOf(w, name),
                                        optionalAttr(b, name, ".b")};
        return std::visit(
            [&](const auto &input) { return layers::fc(input, size, options, here()); }, x);
      },
      "input"_a, "size"_a, "num_flatten_dims"_a = 1, weight, bias, act);
  const auto convolution = [&](const char *title, decltype(&layers::conv2d) layer,
                               const auto &...names) {
    l.named<V, Int, Pair, Pair, Pair, Pair, Maybe<Int>, Attr, Attr, Text>(
        title,
        [layer](V x, Int filters, Pair size, Pair stride, Pair padding, Pair dilation,
                Maybe<Int> groups, Attr w, Attr b, Text act, Text name) {
          return layer(x, filters, sizeOf(size),
                       {sizeOf(stride), sizeOf(padding), sizeOf(dilation), actOf(act),
                        attrOf(w, name), optionalAttr(b, name, ".b"), groups.value_or(1)},
                       here());
        },
        "input"_a, "num_filters"_a, names...);
  };
  convolution("conv2d", layers::conv2d, "filter_size"_a, "stride"_a = 1, "padding"_a = 0,
              "dilation"_a = 1, "groups"_a = nb::none(), weight, bias, nb::kw_only(), act);
  convolution("conv2d_transpose", layers::conv2d_transpose, nb::kw_only(), "filter_size"_a,
              "stride"_a = 1, "padding"_a = 0, "dilation"_a = 1, "groups"_a = nb::none(), weight,
              bias, act);
  l.plain<V, Pair, const std::string &, Pair, Pair, bool, bool, bool>(
      "pool2d",
      [](V x, Pair size, const std::string &type, Pair stride, Pair padding, bool global, bool ceil,
         bool exclusive, Where where) {
        return layers::pool2d(x,
                              {sizeOf(size), poolingOf(type), sizeOf(stride), sizeOf(padding),
                               global, ceil, exclusive},
                              where);
      },
      "input"_a, "pool_size"_a = -1, "pool_type"_a = "max", "pool_stride"_a = 1,
      "pool_padding"_a = 0, "global_pooling"_a = false, nb::kw_only(), "ceil_mode"_a = false,
      "exclusive"_a = true);
  l.plain<V, Pair, const std::string &>(
      "adaptive_pool2d",
      [](V x, Pair size, const std::string &type, Where where) {
        return layers::adaptive_pool2d(x, sizeOf(size), poolingOf(type), where);
      },
      "input"_a, "pool_size"_a, "pool_type"_a = "max");
  l.named<V, Text, bool, double, double, Attr, Attr, Text, Text>(
      "batch_norm",
      [](V x, Text act, bool isTest, double momentum, double epsilon, Attr w, Attr b, Text mean,
         Text variance, Text name) {
        const auto nameOr = [&](Text own) { return own ? *own : attrOf({}, name).name; };
        return layers::batch_norm(x,
                                  {actOf(act), isTest, momentum, epsilon, attrOf(w, name),
                                   attrOf(b, name, ".b"), nameOr(mean), nameOr(variance)},
                                  here());
      },
      "input"_a, act, "is_test"_a = false, "momentum"_a = 0.9, "epsilon"_a = 1e-5, weight, bias,
      nb::kw_only(), "moving_mean_name"_a = nb::none(), "moving_variance_name"_a = nb::none());
  l.named<V, bool, bool, int, double, Attr, Attr, Text>(
      "layer_norm",
      [](V x, bool scales, bool shifts, int first, double epsilon, Attr w, Attr b, Text act,
         Text name) {
        if (!scales || !shifts) throw nb::value_error("layer_norm always has a scale and a shift");
        const Variable y =
            layers::layer_norm(layers::flatten(x, first, -1, here()),
                               {epsilon, attrOf(w, name), attrOf(b, name, ".b")}, here());
        Shape shape = x.shape();
        std::ranges::replace(shape, -1, 0);
        const Variable result = layers::reshape(y, shape, here());
        return act ? layers::elementwise_add({result, here()}, 0.0, {.act = actOf(act)}) : result;
      },
      "input"_a, "scale"_a = true, "shift"_a = true, "begin_norm_axis"_a = 1, "epsilon"_a = 1e-5,
      weight, bias, act);
  l.named<V, const Shape &, bool, bool, Maybe<Int>, Attr, DType, int, Int>(
      "embedding",
      [](V ids, const Shape &size, bool sparse, bool distributed, Maybe<Int> padding, Attr w,
         DType dtype, int admit, Int bytes, Text name) {
        if (dtype != DType::Float32)
          refuseArgument("embedding", "dtype", "float32", nb::cast(dtype));
        return layers::embedding(
            ids, size, {sparse, distributed, padding, attrOf(w, name), admit, bytes}, here());
      },
      "input"_a, "size"_a, "is_sparse"_a = false, "is_distributed"_a = false,
      "padding_idx"_a = nb::none(), weight, "dtype"_a = "float32", nb::kw_only(),
      "admit_after"_a = 1, "max_bytes"_a = 0);
  l.plain<V, double, bool, const std::string &>(
      "dropout",
      [](V x, double rate, bool isTest, const std::string &mode, Where where) {
        const bool upscales = choose<bool>(mode, {{"downgrade_in_infer", false},
                                                  {"downscale_in_infer", false},
                                                  {"upscale_in_train", true}});
        return layers::dropout(x, rate, {isTest, upscales}, where);
      },
      "x"_a, "dropout_prob"_a, "is_test"_a = false, nb::kw_only(),
      "dropout_implementation"_a = "downgrade_in_infer");
  l.plain<V, Pair, bool, bool, bool>(
      "resize",
      [](V x, Pair size, bool bilinear, bool corners, bool half, Where where) {
        return layers::resize(x, sizeOf(size), {bilinear, corners, half}, where);
      },
      "input"_a, "size"_a, "bilinear"_a = false, "align_corners"_a = false, "half_pixel"_a = true);
}

void bindSequences(Layers &l) {
  using Mask = const Maybe<Variable> &;
  l.plain<V, const std::string &>(
      "sequence_pool",
      [](V x, const std::string &type, Where where) {
        using enum layers::SequencePool;
        return layers::sequence_pool(x,
                                     choose<layers::SequencePool>(type, {{"sum", Sum},
                                                                         {"average", Average},
                                                                         {"sqrt", Sqrt},
                                                                         {"max", Max},
                                                                         {"first", First},
                                                                         {"last", Last}}),
                                     where);
      },
      "input"_a, "pool_type"_a);
  for (const auto &[title, layer] :
       {std::pair("lstm", &layers::lstm), std::pair("gru", &layers::gru)}) {
    l.def(
        title,
        [layer = layer](V x, Int size, Mask mask, bool reverse, Text name,
                        Maybe<Initializer> first) {
          const auto [output, last] =
              layer(x, size, {mask, reverse, {name.value_or(""), first}}, here());
          return std::pair(output, last);
        },
        "input"_a, "size"_a, "mask"_a = nb::none(), "is_reverse"_a = false, "name"_a = nb::none(),
        "initializer"_a = nb::none());
  }
  using Results = std::pair<layers::Variables, layers::Variables>;
  l.def(
      "scan",
      [](Vs inputs, Vs initial,
         const std::function<nb::object(layers::Variables, layers::Variables)> &step, Mask mask,
         bool reverse) {
        const auto [outputs, states] = layers::scan(
            inputs, initial,
            [&](Vs slices, Vs before) {
              const nb::object given = step(slices, before);
              Results results;
              if (!nb::try_cast(given, results))
                refuseArgument("scan", "the result of step", "a pair of lists of Variables", given);
              return layers::ScanResult{results.first, results.second};
            },
            {mask, reverse}, here());
        return Results(outputs, states);
      },
      "inputs"_a, "initial"_a, "step"_a, "mask"_a = nb::none(), "is_reverse"_a = false);
  l.plain<V, V, V, Int, Mask, bool, double>(
      "scaled_dot_product_attention",
      [](V queries, V keys, V values, Int heads, Mask mask, bool causal, double dropout,
         Where where) {
        return layers::scaled_dot_product_attention(queries, keys, values,
                                                    {heads, mask, causal, dropout}, where);
      },
      "queries"_a, "keys"_a, "values"_a, "num_heads"_a = 1, "mask"_a = nb::none(),
      "causal"_a = false, "dropout_rate"_a = 0.0);
  l.plain<V, V, Int, Mask, bool>(
      "ctc_loss",
      [](V logits, V label, Int blank, Mask mask, bool zeroInfinity, Where where) {
        return layers::ctc_loss(logits, label, {blank, mask, zeroInfinity}, where);
      },
      "logits"_a, "label"_a, "blank"_a = 0, "mask"_a = nb::none(), "zero_infinity"_a = false);
  l.plain<V, Int, Mask>(
      "ctc_greedy_decoder",
      [](V logits, Int blank, Mask mask, Where where) {
        return layers::ctc_greedy_decoder(logits, {blank, mask}, where);
      },
      "input"_a, "blank"_a, "mask"_a = nb::none());
  l.def(
      "tdm_sampler",
      [](V items, const Shape &others, const Shape &sizes, Int leaves, bool positive) {
        const auto [nodes, labels, mask] =
            layers::tdm_sampler(items, others, sizes, leaves, positive, here());
        return std::tuple(nodes, labels, mask);
      },
      "x"_a, "neg_samples_num_list"_a, "layer_node_num_list"_a, "leaf_node_num"_a,
      "output_positive"_a = true);
  l.def(
      "tdm_child",
      [](V nodes, Int count, Int children) {
        const auto [found, isLeaf] = layers::tdm_child(nodes, count, children, here());
        return std::pair(found, isLeaf);
      },
      "x"_a, "node_nums"_a, "child_nums"_a);
}

void bindElementwise(Layers &l) {
#define FLEET_PLAIN(name, Name) l.plain<V>(#name, &layers::name, "x"_a);
#define FLEET_WITH(name, Name, Type, setting, usual) \
  l.plain<V, Type>(#name, &layers::name, "x"_a, nb::arg(#setting) = (usual));
  FLEET_ELEMENTWISE_OPS(FLEET_PLAIN, FLEET_WITH)
#undef FLEET_PLAIN
#undef FLEET_WITH
}

void bindArithmetic(Layers &l) {
  l.plain<V>("abs", &layers::abs, "x"_a);
  l.plain<V>("mean", &layers::mean, "x"_a);
  l.plain<V>("square", &layers::square, "x"_a);
  l.plain<V, int>("softmax", layers::softmax_along, "input"_a, nb::kw_only(), "axis"_a = -1);
  l.plain<V, int>("log_softmax", layers::log_softmax_along, "input"_a, nb::kw_only(),
                  "axis"_a = -1);
  l.plain<V, double>("leaky_relu", &layers::leaky_relu, "x"_a, "alpha"_a = 0.02);
  l.plain<V, double>("elu", &layers::elu, "x"_a, "alpha"_a = 1.0);
  l.plain<V, double>("swish", &layers::swish, "x"_a, "beta"_a = 1.0);
  l.plain<V, double, double>("softplus", &layers::softplus, "x"_a, "beta"_a = 1.0,
                             "threshold"_a = 20.0);
  l.plain<V, double, double>("scale", &layers::scale, "x"_a, "scale"_a = 1.0, "bias"_a = 0.0);
  l.plain<V, double, double>("clip", &layers::clip, "x"_a, "min"_a, "max"_a);
  l.plain<V, double, double>("hard_sigmoid", &layers::hard_sigmoid, "x"_a, "slope"_a = 0.2,
                             "offset"_a = 0.5);
  l.plain<V, double, double, double>("hard_swish", layers::hard_swish, "x"_a, "threshold"_a = 6.0,
                                     "scale"_a = 6.0, "offset"_a = 3.0);
  l.plain<V, DType>("cast", layers::cast, "x"_a, "dtype"_a);

  using Binary = decltype(&layers::elementwise_add);
  for (const auto &[title, layer] : std::initializer_list<std::pair<const char *, Binary>>{
           {"elementwise_add", layers::elementwise_add},
           {"elementwise_sub", layers::elementwise_sub},
           {"elementwise_mul", layers::elementwise_mul},
           {"elementwise_div", layers::elementwise_div},
           {"elementwise_max", layers::elementwise_max},
           {"elementwise_min", layers::elementwise_min},
           {"elementwise_pow", layers::elementwise_pow}}) {
    l.plain<V, Either, int, Text>(
        title,
        [layer = layer](V x, Either y, int axis, Text act, Where where) {
          return layer({x, where}, either(y), {axis, actOf(act)});
        },
        "x"_a, "y"_a, "axis"_a = -1, "act"_a = nb::none());
  }
  for (const auto &[title, layer] :
       std::initializer_list<std::pair<const char *, decltype(&layers::equal)>>{
           {"equal", layers::equal},
           {"not_equal", layers::not_equal},
           {"less_than", layers::less_than},
           {"less_equal", layers::less_equal},
           {"greater_than", layers::greater_than},
           {"greater_equal", layers::greater_equal}}) {
    l.plain<V, Either>(
        title, [layer = layer](V x, Either y, Where where) { return layer({x, where}, either(y)); },
        "x"_a, "y"_a);
  }
  l.plain<V, Either, Either>(
      "where",
      [](V condition, Either x, Either y, Where where) {
        return layers::where({condition, where}, either(x), either(y));
      },
      "condition"_a, "x"_a, "y"_a);
  l.plain<V, V, bool, bool>(
      "matmul",
      [](V x, V y, bool turnsX, bool turnsY, Where where) {
        return layers::matmul(x, y, {turnsX, turnsY}, where);
      },
      "x"_a, "y"_a, "transpose_x"_a = false, "transpose_y"_a = false);
}

void bindShapes(Layers &l) {
  l.plain<Vs, int>("concat", &layers::concat, "input"_a, "axis"_a = 0);
  l.plain<Vs, int>("stack", &layers::stack, "x"_a, "axis"_a = 0);
  l.plain<V, const Shape &>("reshape", &layers::reshape, "x"_a, "shape"_a);
  l.plain<V, const Shape &>("tile", &layers::tile, "x"_a, "repeat_times"_a);
  l.plain<V, const Shape &, double>("pad", layers::pad, "x"_a, "paddings"_a, "pad_value"_a = 0.0);
  l.plain<V, const std::vector<int> &>("transpose", layers::transpose, "x"_a, "perm"_a);
  l.plain<V, int, int>("flatten_range", layers::flatten, "x"_a, "start_axis"_a = 0,
                       "stop_axis"_a = -1);
  l.plain<V, Int, bool>("one_hot", layers::one_hot, "input"_a, "depth"_a,
                        "allow_out_of_range"_a = false);
  l.plain<V, V>("take", &layers::take, "x"_a, "positions"_a);
  l.plain<V, int>("argmax", layers::argmax, "x"_a, "axis"_a = 0);
  l.plain<V, int, double>("l2_normalize", layers::l2_normalize, "x"_a, "axis"_a,
                          "epsilon"_a = 1e-12);
  l.plain<V, Axes>(
      "squeeze",
      [](V x, Axes axes, Where where) { return layers::squeeze(x, axesOf(axes), where); },
      "input"_a, "axes"_a.none());
  l.plain<V, Axes>(
      "unsqueeze",
      [](Variable x, Axes axes, Where where) {
        for (const int axis : axesOf(axes)) x = layers::unsqueeze(x, axis, where);
        return x;
      },
      "input"_a, "axes"_a);
  l.plain<V, const std::vector<int> &, const Shape &, const Shape &>(
      "slice",
      [](Variable x, const std::vector<int> &axes, const Shape &starts, const Shape &ends,
         Where where) {
        if (starts.size() != axes.size() || ends.size() != axes.size())
          fail("{}:{}: slice: each axis needs a start and an end", where.file_name(), where.line());
        for (std::size_t i = 0; i < axes.size(); ++i)
          x = layers::slice(x, axes[i], starts[i], ends[i], where);
        return x;
      },
      "input"_a, "axes"_a, "starts"_a, "ends"_a);
  l.def(
      "split",
      [](V x, const std::variant<Int, Shape> &parts, int axis) {
        return parts.index() == 0 ? layers::chunk(x, std::get<0>(parts), axis, here())
                                  : layers::split(x, std::get<1>(parts), axis, here());
      },
      "input"_a, "num_or_sections"_a, "dim"_a = -1);
  l.def(
      "topk",
      [](V x, Int k) {
        const auto [values, indices] = layers::topk(x, k, here());
        return std::pair(values, indices);
      },
      "input"_a, "k"_a);
  for (const auto &[title, layer] : {std::pair("reduce_sum", &layers::reduce_sum),
                                     std::pair("reduce_mean", &layers::reduce_mean),
                                     std::pair("reduce_max", &layers::reduce_max),
                                     std::pair("reduce_min", &layers::reduce_min)}) {
    l.plain<V, Axes, bool>(
        title,
        [layer = layer](V x, Axes dims, bool keeps, Where where) {
          return layer(x, {axesOf(dims), keeps}, where);
        },
        "input"_a, "dim"_a = nb::none(), "keep_dim"_a = false);
  }
  l.plain<V, int, bool, bool>(
      "cumsum",
      [](V x, int axis, bool exclusive, bool reverse, Where where) {
        return layers::cumsum(x, axis, {exclusive, reverse}, where);
      },
      "x"_a, "axis"_a = -1, "exclusive"_a = false, "reverse"_a = false);
}

void bindLosses(Layers &l) {
  const auto entropy = [&](const char *title, auto layer, const auto &scores) {
    l.plain<V, V, bool, Int>(
        title,
        [layer](V x, V label, bool soft, Int ignored, Where where) {
          return layer(x, label, {soft, ignored}, where);
        },
        scores, "label"_a, "soft_label"_a = false, "ignore_index"_a = -100);
  };
  entropy("cross_entropy", layers::cross_entropy, "input"_a);
  entropy("softmax_with_cross_entropy", layers::softmax_with_cross_entropy, "logits"_a);
  l.plain<V, V, Int>("sigmoid_cross_entropy_with_logits",
                     &layers::sigmoid_cross_entropy_with_logits, "x"_a, "label"_a,
                     "ignore_index"_a = -100);
  l.plain<V, V>("binary_cross_entropy", &layers::binary_cross_entropy, "input"_a, "label"_a);
  l.plain<V, V>("square_error_cost", &layers::square_error_cost, "input"_a, "label"_a);
  l.plain<V, V>("cos_sim", &layers::cos_sim, "X"_a, "Y"_a);
  l.plain<V, V, double>("log_loss", layers::log_loss, "input"_a, "label"_a, "epsilon"_a = 1e-4);
  l.plain<V, V, Int>("accuracy", layers::accuracy, "input"_a, "label"_a, "k"_a = 1);
}

}  // namespace

void bindLayers(nb::module_ m) {
  Layers all{std::move(m)};
  for (const auto bind : {bindInputs, bindNetworks, bindSequences, bindElementwise, bindArithmetic,
                          bindShapes, bindLosses})
    bind(all);
  // `nn.functional` takes all of this module, and so lists no op of the table.
  Layers elementwise{all.m.def_submodule("elementwise")};
  bindElementwise(elementwise);
}

}  // namespace fleet::python
