// Every derivative against finite differences.

#include "tests/support/finite_differences.h"

namespace fleet {
namespace {

using namespace layers;  // NOLINT(google-build-using-namespace)
using testing::ElementsAre;
using testing::HasSubstr;

/// The gradients of `names` after `minimize`, joined.
std::vector<float> gradientsOf(Fixture &fixture, const Variable &loss,
                               const std::vector<std::string> &names) {
  optimizer::SGD(0).minimize(reduce_sum(loss));
  fixture.start();
  std::vector<float> joined;
  for (const std::string &name : names) {
    for (const float value : valuesOf(fixture.run({name + "@GRAD"})[0])) joined.push_back(value);
  }
  return joined;
}

Tensor row(const std::vector<float> &values) { return {{std::ssize(values)}, values}; }

TEST(Gradient, UnaryOps) {
  check({{-1, 19}}, [](Operands v) {
    const Variable &x = v[0];
    return concat({exp(x), log(x + 1.5), sqrt(x + 1.5), tanh(x * 2), cos(x * 4), relu(x),
                   leaky_relu(x, 0.3), sigmoid(x * 3), square(x), abs(x), -x, x * floor(x),
                   cast(x, DType::Float32), x * cast(cast(x + 3, DType::Int64), DType::Float32)},
                  1);
  });
}

TEST(Gradient, GeluAndErf) {
  check({{-1, 7}}, [](Operands v) {
    return concat({gelu(v[0] * 3), gelu(v[0] * 3, true), erf(v[0] * 2)}, 1);
  });
}

TEST(Gradient, LayerNorm) {
  Fixture fixture;
  const Variable x = fixture.samples("x", spaced({kBatch, 2, 5}, 1));
  expectGradients(fixture, layer_norm(x, {.param_attr = fixture.given("scale", spaced({5}, 2)),
                                          .bias_attr = fixture.given("bias", spaced({5}, 3))}));
}

TEST(Gradient, TakeWithRepeatedAndMissingPositions) {
  Fixture fixture;
  const Variable x = fixture.samples("x", spaced({kBatch, 4, 2}, 1));
  expectGradients(
      fixture,
      take(x, fixture.input(
                  "at", {{kBatch, 3}, std::vector<std::int64_t>{0, 0, 3, -1, 2, -1, 1, 2, 1}})));
}

TEST(Gradient, SlicesThatCoverOrOverlap) {
  check({{-1, 6}}, [](Operands v) {
    return slice(v[0], 1, 4, 6) * slice(v[0], 1, 0, 2) + exp(slice(v[0], 1, 2, 4));
  });
  check({{-1, 6}}, [](Operands v) {
    return slice(v[0], 1, 0, 3) * slice(v[0], 1, 3, 6) + exp(slice(v[0], 1, 0, 3));
  });
  check({{-1, 6}}, [](Operands v) { return slice(v[0], 1, 0, 3) * slice(v[0], 1, 2, 5); });
}

TEST(Gradient, GroupedAndDepthwiseConvolution) {
  for (const std::int64_t groups : {2, 4}) {
    Fixture fixture;
    const Variable x = fixture.samples("x", spaced({kBatch, 4, 3, 3}, 1));
    const ParamAttr filter = fixture.given("w", spaced({8, 4 / groups, 2, 2}, 2));
    expectGradients(
        fixture,
        conv2d(x, 8, 2, {.stride = 2, .padding = 1, .param_attr = filter, .groups = groups}));
  }
}

TEST(Gradient, BinaryOpsWithBroadcasting) {
  const std::vector<std::vector<Shape>> pairs = {
      {{-1, 5}, {-1, 5}}, {{-1, 2, 5}, {5}}, {{2, 1}, {-1, 2, 5}}, {{-1, 1, 5}, {-1, 2, 1}},
      {{-1, 5}, {}},      {{}, {4, 5}},      {{1}, {-1, 1}},       {{1, 3}, {2, 1}}};
  for (const std::vector<Shape> &shapes : pairs) {
    SCOPED_TRACE(to_string(shapes[0]) + " and " + to_string(shapes[1]));
    check(shapes, [](Operands v) {
      const Variable &x = v[0];
      const Variable y = v[1] * 0.71 + 0.013;
      return concat(
          {x + y, (x - y) * 2, x * y, x / (y + 2), elementwise_pow(x + 1.5, y),
           elementwise_max(x, y), elementwise_min(x, y) * 3, where(less_than(x, y), x * 5, y)},
          -1);
    });
  }
  check({{-1, 2, 5}, {2}}, [](Operands v) { return elementwise_mul(v[0], v[1], {.axis = 1}); });
  check({{-1, 4}}, [](Operands v) { return elementwise_pow(v[0], 3) + elementwise_pow(2, v[0]); });
}

TEST(Gradient, TiesAndZeros) {
  Fixture fixture;
  const Variable a = fixture.parameter("a", row({1, 2}));
  const Variable b = fixture.parameter("b", row({1, 2}));
  const Variable c = fixture.parameter("c", row({3, 1, 3}));
  const Variable d = fixture.parameter("d", row({0}));
  const Variable loss = reduce_sum(elementwise_max(a, b) + elementwise_min(a, b) * 2) +
                        reduce_max(c) + relu(d) + abs(d) + elementwise_pow(d, 2);
  EXPECT_THAT(gradientsOf(fixture, loss, {"a", "b", "c", "d"}),
              ElementsAre(0, 0, 3, 3, 0.5, 0, 0.5, 0));
}

TEST(Gradient, PowersOfZero) {
  Fixture fixture;
  const Variable base = fixture.parameter("base", row({0, 0, 0}));
  const Variable exponent = fixture.parameter("exponent", row({0, 1, 2}));
  EXPECT_THAT(gradientsOf(fixture, elementwise_pow(base, exponent), {"base", "exponent"}),
              ElementsAre(0, 1, 0, 0, 0, 0));
}

TEST(Gradient, Shapes) {
  check({{-1, 2, 6}}, [](Operands v) { return square(reshape(v[0], {0, 4, -1})); });
  check({{-1, 2, 6}}, [](Operands v) { return reshape(tanh(reshape(v[0], {-1})), {-1, 12}); });
  check({{-1, 2, 3, 4}}, [](Operands v) { return transpose(v[0], {0, 3, 1, 2}); });
  check({{2, 3, 4}}, [](Operands v) { return transpose(v[0], {1, 2, 0}); });
  check({{-1, 5}}, [](Operands v) { return transpose(exp(transpose(v[0], {1, 0})), {1, 0}); });
  check({{-1, 7, 2}}, [](Operands v) { return slice(v[0], 1, 1, 4) * slice(v[0], 1, -4, -1); });
  check({{5, 3}}, [](Operands v) { return slice(v[0], 0, 2, 100); });
  check({{-1, 2, 3}, {-1, 4, 3}}, [](Operands v) { return concat({v[0], v[1], v[0]}, 1); });
  check({{2, 3}, {1, 3}}, [](Operands v) { return concat({v[0], v[1]}); });
}

TEST(Gradient, Reductions) {
  for (const std::vector<int> &dim : {std::vector<int>{}, {0}, {1}, {-1}, {0, 2}, {1, 2}}) {
    SCOPED_TRACE(testing::PrintToString(dim));
    check({{-1, 2, 5}}, [&](Operands v) {
      const ReduceOptions options{.dim = dim, .keep_dim = dim.size() == 2};
      return reduce_sum(square(v[0]), options) + reduce_mean(v[0], options) +
             reduce_max(v[0], options);
    });
  }
  check({{-1, 4}}, [](Operands v) { return v[0] * mean(v[0]); });
}

TEST(Gradient, Matmul) {
  check({{-1, 4}, {4, 5}}, [](Operands v) { return matmul(v[0], v[1]); });
  check({{-1, 4}, {-1, 5}}, [](Operands v) { return matmul(v[0], v[1], {true, false}); });
  check({{-1, 4}, {5, 4}}, [](Operands v) { return matmul(v[0], v[1], {false, true}); });
  check({{4, 2}, {5, 4}}, [](Operands v) { return matmul(v[0], v[1], {true, true}); });
  check({{4, 4}}, [](Operands v) { return matmul(v[0], v[0]); });
  check({{-1, 4}}, [](Operands v) { return matmul(matmul(v[0], v[0], {false, true}), v[0]); });
}

TEST(Gradient, Convolution) {
  for (const Convolutions code : {Convolutions::Generated, Convolutions::Library}) {
    Fixture fixture({.convolutions = code});
    const Variable y = conv2d(fixture.samples("x", spaced({kBatch, 2, 5, 4}, 1)), 3, {3, 2},
                              {.stride = {2, 1},
                               .padding = 1,
                               .act = Act::Tanh,
                               .param_attr = fixture.given("w", spaced({3, 2, 3, 2}, 2)),
                               .bias_attr = fixture.given("b", spaced({3}, 3))});
    expectGradients(fixture, y);
  }
}

TEST(Gradient, Pooling) {
  const std::vector<Pool2dOptions> forms = {
      {.pool_size = 2, .pool_stride = 2},
      {.pool_size = 3},
      {.pool_size = {3, 2}, .pool_stride = {2, 1}, .pool_padding = 1},
      {.pool_size = 3, .pool_stride = 2, .pool_padding = 1, .exclusive = false},
      {.pool_size = 3, .pool_stride = 2, .ceil_mode = true},
      {.pool_size = 2, .pool_stride = 2, .pool_padding = 1, .ceil_mode = true, .exclusive = false},
      {.pool_size = {1, 2}, .pool_stride = 3},
      {.pool_size = {5, 6}},
      {.global_pooling = true}};
  for (std::size_t form = 0; form < forms.size(); ++form) {
    SCOPED_TRACE(form);
    check({{-1, 2, 5, 6}}, [&](Operands v) {
      Pool2dOptions average = forms[form];
      average.pool_type = PoolType::Avg;
      return concat({pool2d(v[0], forms[form]), pool2d(v[0], average)}, 1);
    });
  }
  // The pool moves before the activation and the bias.
  check({{-1, 2, 4, 4}, {2}}, [](Operands v) {
    return pool2d(elementwise_add(v[0], v[1], {.axis = 1, .act = Act::Relu}),
                  {.pool_size = 2, .pool_stride = 2});
  });
}

TEST(Gradient, BatchNorm) {
  for (const Shape &shape : {Shape{kBatch, 4}, {kBatch, 4, 3}, {kBatch, 4, 2, 3}}) {
    for (const bool isTest : {false, true}) {
      SCOPED_TRACE(to_string(shape) + (isTest ? " in test mode" : ""));
      Fixture fixture;
      const Variable x = fixture.samples("x", spaced(shape, 1));
      // A first layer trains the statistics that the second one, in test mode, uses.
      BatchNormOptions options{
          .momentum = 0.5, .moving_mean_name = "mean", .moving_variance_name = "variance"};
      batch_norm(fixture.input("other", uniform(shape, 4, 0, 3)), options);
      options.is_test = isTest;
      options.param_attr = fixture.given("scale", spaced({4}, 2));
      options.bias_attr = fixture.given("bias", spaced({4}, 3));
      expectGradients(fixture, batch_norm(x, options));
    }
  }
}

TEST(Gradient, Dropout) {
  check({{-1, 20}}, [](Operands v) {
    return concat({dropout(v[0], 0.4), dropout(v[0], 0.4, {.upscale_in_train = true}),
                   dropout(v[0], 0.4, {.is_test = true}),
                   dropout(v[0], 0.4, {.is_test = true, .upscale_in_train = true})},
                  1);
  });
}

TEST(Gradient, SoftmaxAndLosses) {
  check({{-1, 2, 5}}, [](Operands v) { return softmax(v[0] * 3); });
  check({{-1, 5}}, [](Operands v) { return log_softmax(v[0] * 3); });
  check({{-1, 5}, {-1, 5}}, [](Operands v) {
    return concat({square_error_cost(v[0], v[1]),
                   cross_entropy(sigmoid(v[0]), softmax(v[1]), {.soft_label = true}),
                   softmax_with_cross_entropy(v[0], softmax(v[1]), {.soft_label = true})},
                  1);
  });
  Fixture fixture;
  const Variable x = fixture.samples("x", spaced({kBatch, 5}, 1));
  const Variable label = fixture.input("label", column({4, 1, 0}));
  const Variable losses = concat(
      {cross_entropy(sigmoid(x), label, {.ignore_index = 1}), cross_entropy(softmax(x), label),
       softmax_with_cross_entropy(x, label, {.ignore_index = 0})},
      1);
  expectGradients(fixture, losses + accuracy(x, label));
}

TEST(Gradient, Embeddings) {
  for (const bool isSparse : {false, true}) {
    for (const bool isAlsoDense : {false, true}) {
      SCOPED_TRACE(testing::Message() << "sparse " << isSparse << ", dense too " << isAlsoDense);
      Fixture fixture;
      const EmbeddingOptions options{.is_sparse = isSparse,
                                     .padding_idx = -2,
                                     .param_attr = fixture.given("table", spaced({6, 4}, 1))};
      const Tensor pairs({kBatch, 2}, std::vector<std::int64_t>{5, 4, 2, 2, 0, 5});
      Variable y =
          reduce_sum(embedding(fixture.input("pairs", pairs), {6, 4}, options), {.dim = {1}});
      y = y * embedding(fixture.input("ids", column({2, 1, 1})), {6, 4}, options);
      if (isAlsoDense) y = matmul(y, create_parameter({6, 4}, {.name = "table"}), {false, true});
      expectGradients(fixture, y, !isSparse || isAlsoDense);
    }
  }
}

TEST(Gradient, Conditionals) {
  for (const double threshold : {-100, 100}) {
    SCOPED_TRACE(threshold);
    const auto decide = [&](const Variable &x) { return less_than(mean(x), threshold); };
    check({{-1, 4}, {4, 4}}, [&](Operands v) {
      const auto nested = [&] {
        return cond(decide(-v[1]), [&] { return matmul(v[0], v[1]); }, [&] { return v[0] + 1; });
      };
      return v[0] * cond(decide(v[0]), nested, [&] { return tanh(v[0]) * reduce_max(v[1]); });
    });
    check({{-1, 20}}, [&](Operands v) {
      return cond(decide(v[0]), [&] { return dropout(v[0], 0.5); }, [&] { return v[0]; });
    });
    Fixture fixture;
    const Variable x = fixture.samples("x", spaced({kBatch, 4}, 1));
    const Variable ids = fixture.input("ids", column({1, 3, 1}));
    const ParamAttr shared = fixture.given("w", spaced({4, 4}, 2));
    const auto normalized = [&] { return batch_norm(fc(x, 4, {.param_attr = shared})); };
    const auto lookedUp = [&] {
      return x * embedding(ids, {4, 4}, {.is_sparse = true, .param_attr = shared});
    };
    expectGradients(fixture, cond(decide(x), normalized, lookedUp));
  }
}

TEST(Gradient, SharedParametersSumTheirUses) {
  Fixture fixture;
  const FcOptions shared{.act = Act::Tanh,
                         .param_attr = fixture.given("w", spaced({4, 4}, 1)),
                         .bias_attr = fixture.given("b", spaced({4}, 2))};
  expectGradients(fixture,
                  fc(fc(fixture.samples("x", spaced({kBatch, 4}, 3)), 4, shared), 4, shared));
}

TEST(Gradient, UnusedAndFrozenParametersStayAsTheyAre) {
  Fixture fixture;
  const Variable used = fixture.parameter("used", row({2}));
  const Variable frozen = create_parameter(
      {1}, {.name = "frozen", .initializer = initializer::Constant(3), .trainable = false});
  exp(fixture.parameter("unused", row({4})));
  optimizer::SGD(1, {.regularization = regularizer::L2Decay(0.5)}).minimize(used * frozen);
  fixture.start();
  fixture.run();
  EXPECT_EQ(fixture.var("used").item(), 2 - 3 - 0.5 * 2);
  EXPECT_EQ(fixture.var("frozen").item(), 3);
  EXPECT_EQ(fixture.var("unused").item(), 4);
  EXPECT_THAT(errorOf([&] { fixture.run({"unused@GRAD"}); }), HasSubstr("'unused@GRAD'"));
}

TEST(Gradient, StopsAtAVariable) {
  Fixture fixture;
  const Variable w = fixture.parameter("w", row({2, 3}));
  const Variable same = cast(w, DType::Float32);
  const Variable restarted = w * 10;
  same.set_stop_gradient(true);
  restarted.set_stop_gradient(true);
  restarted.set_stop_gradient(false);
  EXPECT_THAT(gradientsOf(fixture, same * w + restarted, {"w"}), ElementsAre(12, 13));
}

TEST(Gradient, ErrorClipActsOnceOnTheSumAndReachesEarlierOps) {
  Fixture fixture;
  Variable hidden = fixture.parameter("w", row({-3, 0.25, 3})) * 2;
  hidden.set_error_clip(-4, 5);
  const Variable inBranch =
      cond(less_than(0, 1), [&] { return hidden * 1; }, [&] { return hidden; });
  // The gradient of `hidden` is -11, 2 and 13.
  EXPECT_THAT(gradientsOf(fixture, hidden * hidden + inBranch, {"w"}), ElementsAre(-8, 4, 10));
}

}  // namespace
}  // namespace fleet
