// Optimizers against what PyTorch computes, and schedules against their formulas.

#include <cmath>
#include <numbers>

#include "ir/optimizers/definition.h"
#include "tests/support/fixture.h"

namespace fleet {
namespace {

using namespace layers;     // NOLINT(google-build-using-namespace)
using namespace optimizer;  // NOLINT(google-build-using-namespace)
using testing::ElementsAre;
using testing::FloatEq;

constexpr double kRate = 0.1;
constexpr int kSteps = 5;

const std::map<std::string, Optimizer> kOptimizers = {
    {"sgd", SGD(kRate)},
    {"momentum", Momentum(kRate, 0.9)},
    {"nesterov", Momentum(kRate, 0.9, {.use_nesterov = true})},
    {"adam", Adam(kRate)},
    {"adamw", AdamW(kRate)},
    {"adagrad", Adagrad(kRate)},
    {"adadelta", Adadelta(kRate)},
    {"adadelta_settings", Adadelta(kRate, {.epsilon = 0.1, .rho = 0.5})},
    {"rmsprop", RMSProp(kRate)},
    {"rmsprop_momentum", RMSProp(kRate, {.momentum = 0.9})},
    {"rmsprop_centered", RMSProp(kRate, {.centered = true})},
    {"adamax", Adamax(kRate)},
    {"decayed_adagrad", DecayedAdagrad(kRate)},
    {"ftrl", Ftrl(kRate)},
    {"ftrl_settings", Ftrl(kRate, {.l1 = 0.3, .l2 = 0.2, .lr_power = -0.7})},
    {"lazy_adam", Adam(kRate, {.lazy_mode = true})},
    {"momentum_l1", Momentum(kRate, 0.9, {.regularization = regularizer::L1Decay(0.05)})},
    {"momentum_l2", Momentum(kRate, 0.9, {.regularization = regularizer::L2Decay(0.05)})},
    {"momentum_clip_value", Momentum(kRate, 0.9, {.grad_clip = clip::GradientClipByValue(0.5)})},
    {"momentum_clip_norm", Momentum(kRate, 0.9, {.grad_clip = clip::GradientClipByNorm(1)})},
    {"momentum_clip_global_norm",
     Momentum(kRate, 0.9, {.grad_clip = clip::GradientClipByGlobalNorm(1)})},
};

/// Entry `step` along the first dimension, with the given shape.
template <typename T>
Tensor entry(const Tensor &steps, int step, const Shape &shape) {
  const std::int64_t size = steps.numel() / steps.shape().front();
  const std::span<T> values = steps.values<T>().subspan(step * size, size);
  return {shape, std::vector<T>(values.begin(), values.end())};
}

/// Trains a table whose looked-up rows have the recorded gradients, and returns it.
Tensor trainTable(const Optimizer &optimizer, const Tensors &recorded, bool isSparse) {
  Fixture fixture;
  const Variable rows =
      embedding(data("ids", {1}, DType::Int64), {6, 5},
                {.is_sparse = isSparse, .param_attr = fixture.given("w", recorded.at("w"))});
  optimizer.minimize(reduce_sum(rows * data("slope", {5})));
  fixture.start();
  for (int step = 0; step < kSteps; ++step) {
    fixture.feed = {{"ids", entry<std::int64_t>(recorded.at("ids"), step, {4, 1})},
                    {"slope", entry<float>(recorded.at("w@GRAD"), step, {4, 5})}};
    fixture.run();
  }
  return fixture.var("w");
}

TEST(Optimizer, EqualsEveryRecordedCase) {
  const auto cases = recordedCases("optimizers.safetensors");
  EXPECT_EQ(cases.size(), kOptimizers.size());
  for (const auto &[name, recorded] : cases) {
    SCOPED_TRACE(name);
    ASSERT_TRUE(kOptimizers.contains(name)) << "the case is recorded, but not tested";
    if (recorded.contains("ids")) {
      EXPECT_TRUE(isClose(trainTable(kOptimizers.at(name), recorded, true), recorded.at("w_out")));
      continue;
    }
    Fixture fixture;
    kOptimizers.at(name).minimize(
        reduce_sum(fixture.parameter("w", recorded.at("w")) * data("dw", {6, 5})) +
        reduce_sum(fixture.parameter("b", recorded.at("b")) * data("db", {5})));
    fixture.start();
    for (int step = 0; step < kSteps; ++step) {
      fixture.feed = {{"dw", entry<float>(recorded.at("w@GRAD"), step, {1, 6, 5})},
                      {"db", entry<float>(recorded.at("b@GRAD"), step, {1, 5})}};
      fixture.run();
    }
    EXPECT_TRUE(isClose(fixture.var("w"), recorded.at("w_out")));
    EXPECT_TRUE(isClose(fixture.var("b"), recorded.at("b_out")));
  }
}

TEST(Optimizer, TheHeaderHasEachDefinitionsSettingsAndDefaults) {
  for (const auto &[kind, definition] : ir::optimizers()) {
    if (definition.apiName.empty()) continue;
    ASSERT_TRUE(kOptimizers.contains(kind)) << kind << " is defined, but not tested";
    std::vector<std::pair<std::string, Rule::Setting>> defaults;
    for (const ir::OptimizerSetting &setting : definition.settings) {
      if (setting.byDefault) {
        defaults.emplace_back(setting.name, *setting.byDefault);
      } else {
        defaults.emplace_back(setting.name, false);
      }
    }
    EXPECT_EQ(kOptimizers.at(kind).rule.kind, kind);
    EXPECT_THAT(kOptimizers.at(kind).rule.settings, testing::UnorderedElementsAreArray(defaults))
        << kind;
  }
}

TEST(Optimizer, SparseGradientsGiveTheDenseResultUnlessLazy) {
  const Tensors recorded = recordedCases("optimizers.safetensors").at("lazy_adam");
  for (const auto &[name, optimizer] : kOptimizers) {
    const Tensor sparse = trainTable(optimizer, recorded, true);
    const bool isLazy = name == "lazy_adam" || optimizer.rule.kind == "ftrl";
    EXPECT_EQ(isClose(sparse, trainTable(optimizer, recorded, false)), !isLazy) << name;
  }
}

TEST(Optimizer, ClipsThenRegularizesThenScalesByTheParametersOwnRate) {
  Fixture fixture;
  const auto two = [](ParamAttr attr) {
    attr.initializer = initializer::Constant(2);
    return create_parameter({1}, attr);
  };
  const Variable sum = two({.name = "plain"}) + two({.name = "slow", .learning_rate = 0.25}) +
                       two({.name = "l1", .regularizer = regularizer::L1Decay(3)}) +
                       two({.name = "exempt", .regularizer = regularizer::L2Decay(0)}) +
                       two({.name = "still", .learning_rate = 0});
  SGD(0.5, {regularizer::L2Decay(4), clip::GradientClipByValue(1)}).minimize(sum * 10);
  fixture.start();
  EXPECT_EQ(fixture.run({"plain@GRAD"})[0].item(), 10);
  EXPECT_EQ(fixture.var("plain").item(), 2 - 0.5 * (1 + 4 * 2));
  EXPECT_EQ(fixture.var("slow").item(), 2 - 0.5 * 0.25 * (1 + 4 * 2));
  EXPECT_EQ(fixture.var("l1").item(), 2 - 0.5 * (1 + 3));
  EXPECT_EQ(fixture.var("exempt").item(), 2 - 0.5 * 1);
  EXPECT_EQ(fixture.var("still").item(), 2);
}

TEST(Optimizer, KeepsItsStateUnderPaddlesNames) {
  Fixture fixture;
  Adam(0.1, {.beta1 = 0.5, .beta2 = 0.75}).minimize(mean(fc(data("x", {1}), 1)));
  fixture.start();
  EXPECT_THAT(fixture.scope.var_names(),
              testing::IsSupersetOf({"fc_0.b_0", "fc_0.w_0", "fc_0.w_0_beta1_pow_acc_0",
                                     "fc_0.w_0_moment2_0", "learning_rate_0"}));
  fixture.feed["x"] = Tensor({1, 1}, std::vector{4.F});
  fixture.run();
  EXPECT_EQ(fixture.var("fc_0.w_0_moment1_0").item(), 0.5 * 4);
  EXPECT_EQ(fixture.var("fc_0.w_0_moment2_0").item(), 0.25 * 16);
  EXPECT_EQ(fixture.var("fc_0.w_0_beta2_pow_acc_0").item(), 0.75 * 0.75);
}

TEST(Optimizer, AdagradStartsFromItsInitialAccumulator) {
  Fixture fixture;
  Adagrad(1, {.epsilon = 1, .initial_accumulator_value = 16})
      .minimize(fixture.parameter("w", Tensor({1}, std::vector{0.F})) * 3);
  fixture.start();
  fixture.run();
  EXPECT_THAT(valuesOf(fixture.var("w")), ElementsAre(FloatEq(-3.0 / (5 + 1))));
}

/// Compares the rate that each update applies, and that the scope shows, with `formula`.
void expectRates(const LearningRate &schedule, const std::function<double(double)> &formula,
                 Where where = Where::current()) {
  const testing::ScopedTrace trace(where.file_name(), static_cast<int>(where.line()), "");
  Fixture fixture;
  SGD(schedule).minimize(-create_parameter({1}, {.name = "w"}));
  fixture.start();
  for (int t = 0; t < 90; ++t) {
    fixture.var("w").set({0.F});
    fixture.run();
    ASSERT_NEAR(fixture.var("w").item(), formula(t), 1e-5 * formula(t) + 2e-7) << "at step " << t;
    ASSERT_EQ(fixture.var("learning_rate_0").item(), fixture.var("w").item());
  }
  EXPECT_EQ(fixture.var("@LR_DECAY_COUNTER@").item<std::int64_t>(), 90);
}

TEST(Schedule, DecaysFollowTheirFormulas) {
  for (const bool staircase : {false, true}) {
    // 41 × float(1 / 41) is below 1, so a reciprocal would take the step late.
    const auto d = [=](double t) { return staircase ? std::floor(t / 41) : t / 41; };
    expectRates(exponential_decay(0.5, 41, 0.3, staircase),
                [&](double t) { return 0.5 * std::pow(0.3, d(t)); });
    expectRates(natural_exp_decay(0.5, 41, 0.3, staircase),
                [&](double t) { return 0.5 * std::exp(-0.3 * d(t)); });
    expectRates(inverse_time_decay(0.5, 41, 0.3, staircase),
                [&](double t) { return 0.5 / (1 + 0.3 * d(t)); });
  }
}

TEST(Schedule, OthersFollowTheirFormulas) {
  expectRates(polynomial_decay(0.5, 20),
              [](double t) { return (0.5 - 1e-4) * (1 - std::min(t, 20.0) / 20) + 1e-4; });
  expectRates(polynomial_decay(0.5, 7, 0.1, 0.5, true), [](double t) {
    return 0.4 * std::sqrt(1 - t / (7 * std::max(1.0, std::ceil(t / 7)))) + 0.1;
  });
  expectRates(piecewise_decay({3, 4, 10.5, 60}, {1, 2, 3, 4, 5}),
              [](double t) { return 1 + (t >= 3) + (t >= 4) + (t >= 10.5) + (t >= 60); });
  expectRates(piecewise_decay({}, {0.25}), [](double) { return 0.25; });
  expectRates(cosine_decay(0.5, 7, 10), [](double t) {
    return 0.5 * (std::cos(std::numbers::pi * std::floor(t / 7) / 10) + 1) / 2;
  });
  expectRates(noam_decay(64, 20, 2), [](double t) {
    return 2.0 / 8 * std::min(std::pow(t + 1, -0.5), (t + 1) * std::pow(20, -1.5));
  });
  expectRates(linear_lr_warmup(0.7, 10, 0.1, 0.5),
              [](double t) { return t < 10 ? 0.1 + 0.4 * t / 10 : 0.7; });
  expectRates(linear_lr_warmup(piecewise_decay({5, 20}, {1, 2, 3}), 10, 0, 0.5),
              [](double t) { return t < 10 ? 0.05 * t : 2 + (t >= 20); });
}

}  // namespace
}  // namespace fleet
