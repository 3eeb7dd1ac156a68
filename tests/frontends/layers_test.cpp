// Layers against what PyTorch computes, as tests/reference/record.py recorded it.

#include <cmath>

#include "tests/support/fixture.h"

namespace fleet {
namespace {

using namespace layers;  // NOLINT(google-build-using-namespace)
using testing::ElementsAre;
using testing::FloatEq;

/// Gives a layer the recorded arguments of a case.
struct Arguments {
  /// A batch with a gradient.
  Variable x(const std::string &name = "x") { return fixture.samples(name, tensors.at(name)); }
  Variable input(const std::string &name) { return fixture.input(name, tensors.at(name)); }
  Variable w() { return fixture.parameter("w", tensors.at("w")); }
  ParamAttr attr(const std::string &name) { return fixture.given(name, tensors.at(name)); }
  std::optional<ParamAttr> bias() {
    return tensors.contains("b") ? std::optional(attr("b")) : std::nullopt;
  }

  Fixture &fixture;
  const Tensors &tensors;
};

using Recipe = std::function<Variable(Arguments)>;

Recipe convolution(int stride = 1, int padding = 0, int dilation = 1) {
  return [=](Arguments a) {
    const Shape &filter = a.tensors.at("w").shape();
    return conv2d(a.x(), filter[0], {filter[2], filter[3]},
                  {stride, padding, dilation, Act::None, a.attr("w"), a.bias()});
  };
}

Recipe pool(const Pool2dOptions &options) {
  return [=](Arguments a) { return pool2d(a.x(), options); };
}

Recipe normalization(bool isTest) {
  return [=](Arguments a) {
    return batch_norm(a.x(), {.is_test = isTest,
                              .param_attr = a.attr("w"),
                              .bias_attr = a.attr("b"),
                              .moving_mean_name = a.attr("mean").name,
                              .moving_variance_name = a.attr("variance").name});
  };
}

Recipe lookup(std::optional<std::int64_t> padding) {
  return [=](Arguments a) {
    return embedding(a.input("ids"), {8, 4}, {.padding_idx = padding, .param_attr = a.attr("w")});
  };
}

Recipe product(bool flipX, bool flipY) {
  return [=](Arguments a) {
    // A transposed x has no batch in front.
    return matmul(flipX ? a.fixture.parameter("x", a.tensors.at("x")) : a.x(), a.w(),
                  {flipX, flipY});
  };
}

Variable join(Arguments a) { return concat({a.x(), a.x("x2")}, 1); }

Variable logitLoss(Arguments a) {
  const Variable label = a.input("label");
  return softmax_with_cross_entropy(a.x(), label, {.soft_label = label.dtype() == DType::Float32});
}

const std::map<std::string, Recipe> kRecipes = {
    {"fc", [](auto a) { return fc(a.x(), 5, {.param_attr = a.attr("w"), .bias_attr = a.bias()}); }},
    {"fc_two_inputs",
     [](auto a) {
       a.fixture.given("w_0", a.tensors.at("w"));
       a.fixture.given("w_1", a.tensors.at("w2"));
       return fc({a.x(), a.x("x2")}, 5, {.param_attr = {.name = "w"}, .bias_attr = a.bias()});
     }},
    {"fc_flatten_2", [](auto a) { return fc(a.x(), 5, {Act::None, 2, a.attr("w"), a.bias()}); }},
    {"conv2d", convolution()},
    {"conv2d_stride_2_pad_1", convolution(2, 1)},
    {"conv2d_dilation_2", convolution(1, 0, 2)},
    {"conv2d_1x1_stride_2", convolution(2)},
    {"conv2d_one_channel", convolution()},
    {"conv2d_16_to_24_pad_1", convolution(1, 1)},
    {"max_pool_2_stride_2", pool({2, PoolType::Max, 2})},
    {"max_pool_3_stride_2_pad_1", pool({3, PoolType::Max, 2, 1})},
    {"max_pool_3_stride_2_ceil", pool({.pool_size = 3, .pool_stride = 2, .ceil_mode = true})},
    {"avg_pool_3_stride_2_pad_1", pool({3, PoolType::Avg, 2, 1})},
    {"avg_pool_3_stride_2_pad_1_inclusive", pool({3, PoolType::Avg, 2, 1, false, false, false})},
    {"avg_pool_3_stride_2_ceil", pool({3, PoolType::Avg, 2, 0, false, true})},
    {"avg_pool_3_stride_2_pad_1_ceil_inclusive",
     pool({3, PoolType::Avg, 2, 1, false, true, false})},
    {"global_avg_pool", pool({.pool_type = PoolType::Avg, .global_pooling = true})},
    {"global_max_pool", pool({.global_pooling = true})},
    {"batch_norm", normalization(false)},
    {"batch_norm_2d", normalization(false)},
    {"batch_norm_test", normalization(true)},
    {"embedding", lookup(std::nullopt)},
    {"embedding_padding_2", lookup(2)},
    {"concat_axis_1", join},
    {"concat_channels", join},
    {"relu", [](auto a) { return relu(a.x()); }},
    {"leaky_relu", [](auto a) { return leaky_relu(a.x()); }},
    {"sigmoid", [](auto a) { return sigmoid(a.x()); }},
    {"tanh", [](auto a) { return tanh(a.x()); }},
    {"add", [](auto a) { return a.x() + a.w(); }},
    {"sub", [](auto a) { return a.x() - a.w(); }},
    {"mul", [](auto a) { return a.x() * a.x("x2"); }},
    {"div", [](auto a) { return a.x() / a.x("x2"); }},
    {"matmul", product(false, false)},
    {"matmul_transpose_x", product(true, false)},
    {"matmul_transpose_y", product(false, true)},
    {"matmul_transpose_both", product(true, true)},
    {"softmax", [](auto a) { return softmax(a.x()); }},
    {"log_softmax", [](auto a) { return log_softmax(a.x()); }},
    {"cross_entropy", [](auto a) { return cross_entropy(a.x(), a.input("label")); }},
    {"softmax_with_cross_entropy", logitLoss},
    {"softmax_with_cross_entropy_ignored", logitLoss},
    {"softmax_with_cross_entropy_soft", logitLoss},
    {"mean", [](auto a) { return reshape(mean(a.x()), {1}); }},
    {"accuracy_top_1", [](auto a) { return reshape(accuracy(a.x(), a.input("label")), {1}); }},
    {"accuracy_top_3", [](auto a) { return reshape(accuracy(a.x(), a.input("label"), 3), {1}); }},
};

void expectRecorded(const std::string &name, const Tensors &tensors) {
  Fixture fixture;
  const Variable y = kRecipes.at(name)({fixture, tensors});
  if (const auto dy = tensors.find("dy"); dy != tensors.end()) {
    const Variable weights = y.shape().front() == -1 ? fixture.input("dy", dy->second)
                                                     : fixture.parameter("dy", dy->second);
    optimizer::SGD(0).minimize(reduce_sum(y * weights));
  }
  std::vector<Fetch> fetches = {y};
  std::vector<std::string> keys = {"y"};
  for (const auto &[key, tensor] : tensors) {
    if (!key.ends_with("@GRAD")) continue;
    keys.push_back(key);
    const bool isListed = name == "fc_two_inputs" && key.starts_with("w");
    fetches.emplace_back(!isListed ? key : key == "w@GRAD" ? "w_0@GRAD" : "w_1@GRAD");
  }
  fixture.start();
  const std::vector<Tensor> results = fixture.run(fetches);
  EXPECT_EQ(results[0].shape(), tensors.at("y").shape());
  for (std::size_t i = 0; i < keys.size(); ++i) {
    EXPECT_TRUE(isClose(results[i], tensors.at(keys[i]))) << "in " << keys[i];
  }
  for (const std::string statistic : {"mean", "variance"}) {
    if (!tensors.contains(statistic)) continue;
    const std::string after = tensors.contains(statistic + "_out") ? statistic + "_out" : statistic;
    EXPECT_TRUE(isClose(fixture.var(statistic), tensors.at(after))) << "in the " << statistic;
  }
}

TEST(Layers, EqualEveryRecordedCase) {
  const auto cases = recordedCases("layers.safetensors");
  EXPECT_EQ(cases.size(), kRecipes.size());
  for (const auto &[name, tensors] : cases) {
    SCOPED_TRACE(name);
    ASSERT_TRUE(kRecipes.contains(name)) << "the case is recorded, but not tested";
    expectRecorded(name, tensors);
  }
}

TEST(Layers, FunctionsFollowTheCLibraryOverTheirRange) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const std::vector<float> points = {-kInfinity, -200, -20,  -2.5, -1, -1e-4, 0,         1e-20,
                                     0.3,        1,    1.01, 7,    80, 200,   kInfinity, NAN};
  Fixture fixture;
  const Variable x = fixture.input("x", Tensor({std::ssize(points)}, points));
  const std::vector<std::pair<Variable, double (*)(double)>> functions = {
      {exp(x), std::exp},
      {log(x), std::log},
      {sqrt(x), std::sqrt},
      {tanh(x), std::tanh},
      {floor(x), std::floor},
      {abs(x), std::fabs},
      {sigmoid(x), [](double t) { return 1 / (1 + std::exp(-t)); }},
      {relu(x), [](double t) { return std::max(t, 0.0); }},
      {elementwise_pow(x, 3), [](double t) { return t * t * t; }}};
  for (const auto &[y, function] : functions) {
    const std::vector<float> results = valuesOf(fixture.run({y})[0]);
    for (std::size_t i = 0; i < points.size(); ++i) {
      const auto expected = static_cast<float>(function(points[i]));
      const float slack = std::isfinite(expected) ? 2e-6F * std::abs(expected) + 1e-37F : 0;
      EXPECT_THAT(results[i], testing::NanSensitiveFloatNear(expected, slack))
          << y.name() << " of " << points[i];
    }
  }
}

TEST(Layers, LossesStayFiniteOnExtremeScores) {
  Fixture fixture;
  const Variable scores =
      fixture.input("scores", Tensor({2, 2}, std::vector{1e3F, 0.F, 1e3F, 0.F}));
  const Variable label = fixture.input("label", column({0, 1}));
  const std::vector<Tensor> losses =
      fixture.run({softmax_with_cross_entropy(scores, label), cross_entropy(softmax(scores), label),
                   cross_entropy(scores / 1e3, label)});
  EXPECT_THAT(valuesOf(losses[0]), ElementsAre(0, 1e3));
  EXPECT_THAT(valuesOf(losses[1]), ElementsAre(0, 1e3));
  EXPECT_THAT(valuesOf(losses[2]), ElementsAre(0, FloatEq(1e20)));
}

TEST(Layers, ComputeWithIntegersAndBooleans) {
  Fixture fixture;
  const Variable n = fixture.input("n", column({-3, 0, (1L << 40) + 1}));
  const Variable x = fixture.input("x", Tensor({3, 1}, std::vector{-2.7F, 0.F, 2.7F}));
  const std::vector<Tensor> results =
      fixture.run({elementwise_max(n * 2 - 1, -5), cast(x, DType::Int32), cast(x, DType::Bool),
                   cast(greater_than(n, 0), DType::Float32), where(equal(n, 0), 7, x),
                   concat({n, fill_constant({-1, 1}, 9, DType::Int64)}, 1),
                   transpose(less_than(x, 0), {1, 0})});
  const auto elements = []<typename T>(std::span<T> all) {
    return std::vector<T>(all.begin(), all.end());
  };
  EXPECT_THAT(elements(results[0].values<std::int64_t>()), ElementsAre(-5, -1, (1L << 41) + 1));
  EXPECT_THAT(elements(results[1].values<std::int32_t>()), ElementsAre(-2, 0, 2));
  EXPECT_THAT(elements(results[2].values<bool>()), ElementsAre(true, false, true));
  EXPECT_THAT(valuesOf(results[3]), ElementsAre(0, 0, 1));
  EXPECT_THAT(valuesOf(results[4]), ElementsAre(-2.7F, 7, 2.7F));
  EXPECT_THAT(elements(results[5].values<std::int64_t>()),
              ElementsAre(-3, 9, 0, 9, (1L << 40) + 1, 9));
  EXPECT_THAT(elements(results[6].values<bool>()), ElementsAre(true, false, false));
}

}  // namespace
}  // namespace fleet
