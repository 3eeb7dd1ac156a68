// Random numbers, and the initializers and dropout that draw them.

#include <array>
#include <bit>
#include <cmath>

#include "tests/support/fixture.h"

namespace fleet {
namespace {

using namespace layers;  // NOLINT(google-build-using-namespace)

/// The first word of Threefry-2x32-20. The low half of a number is its first word.
std::uint32_t threefry(std::uint64_t key, std::uint64_t counter) {
  constexpr std::array<std::array<int, 4>, 2> kRotations = {{{13, 15, 26, 6}, {17, 29, 16, 24}}};
  std::array<std::uint32_t, 3> k = {static_cast<std::uint32_t>(key),
                                    static_cast<std::uint32_t>(key >> 32)};
  k[2] = k[0] ^ k[1] ^ 0x1BD11BDA;
  std::uint32_t a = counter + k[0];
  std::uint32_t b = (counter >> 32) + k[1];
  for (std::uint32_t group = 1; group <= 5; ++group) {
    for (const int rotation : kRotations[(group - 1) % 2]) {
      a += b;
      b = std::rotl(b, rotation) ^ a;
    }
    a += k[group % 3];
    b += k[(group + 1) % 3] + group;
  }
  return a;
}

TEST(Random, IsThreefry) {
  // Random123's known answers.
  ASSERT_EQ(threefry(0, 0), 0x6b200159);
  ASSERT_EQ(threefry(~0UL, ~0UL), 0x1cb996fc);
  ASSERT_EQ(threefry(0x03707344'13198a2e, 0x85a308d3'243f6a88), 0xc4923a9c);

  const Folder folder;
  const Program program = Program::load(folder.write("random.mlir", R"(
    module attributes {fleet.version = 1} {
      fleet.func @startup {}
      fleet.func @main {
        %key = fleet.feed "key" : tensor<i64>
        %start = fleet.random %key from "0" : tensor<3x37xf32>
        fleet.name "start" = %start : tensor<3x37xf32>
        %carry = fleet.random %key from "4294967290" : tensor<21xf32>
        fleet.name "carry" = %carry : tensor<21xf32>
      }
    })"),
                                        Program());
  Executor executor;
  for (const std::int64_t key : {0L, -1L, 0x03707344'13198a2eL}) {
    const std::vector<Tensor> drawn =
        executor.run(program, {{"key", Tensor({}, std::vector{key})}}, {"start", "carry"});
    for (auto [tensor, counter] : {std::pair(drawn[0], 0UL), std::pair(drawn[1], 4294967290UL)}) {
      for (const float value : tensor.values<float>()) {
        ASSERT_EQ(value * 0x1p24, threefry(key, counter++) >> 8) << key << ", " << counter;
      }
    }
  }
}

/// Checks the first two moments, and by the fourth whether the shape is normal or uniform.
void expectMoments(const Tensor &tensor, double mean, double variance, bool isNormal) {
  const auto count = static_cast<double>(tensor.numel());
  std::array<double, 3> moments = {};
  double furthest = 0;
  for (const float value : tensor.values<float>()) {
    const double z = (value - mean) / std::sqrt(variance);
    moments = {moments[0] + z, moments[1] + z * z, moments[2] + z * z * z * z};
    furthest = std::max(furthest, std::abs(z));
  }
  // Five standard errors of a normal sample.
  const double error = 5 / std::sqrt(count);
  EXPECT_NEAR(moments[0] / count, 0, error);
  EXPECT_NEAR(moments[1] / count, 1, std::sqrt(2) * error);
  EXPECT_NEAR(moments[2] / count, isNormal ? 3 : 1.8, std::sqrt(96) * error);
  EXPECT_LT(furthest, isNormal ? 6 : std::sqrt(3) + 1e-5);
}

TEST(Initializer, GivesItsMoments) {
  struct Case {
    Initializer initializer;
    Shape shape;
    double mean, variance;
    bool isNormal;
  };
  const Shape matrix = {100, 400};
  const Shape filter = {100, 40, 3, 3};
  const std::vector<Case> cases = {{initializer::Uniform(1, 4), matrix, 2.5, 9.0 / 12, false},
                                   {initializer::Normal(-2, 3), matrix, -2, 9, true},
                                   {initializer::Xavier(), matrix, 0, 2.0 / 500, false},
                                   {initializer::Xavier(false), filter, 0, 2.0 / (140 * 9), true},
                                   {initializer::Xavier(), {40000}, 0, 1.0 / 40000, false},
                                   {initializer::MSRA(), filter, 0, 2.0 / (40 * 9), false},
                                   {initializer::MSRA(false), matrix, 0, 2.0 / 100, true}};
  Fixture fixture;
  std::vector<Variable> parameters;
  parameters.reserve(cases.size());
  for (const Case &c : cases) {
    parameters.push_back(create_parameter(c.shape, {.initializer = c.initializer}));
  }
  fc(data("x", {100}), 400);
  conv2d(data("images", {40, 5, 5}), 100, 3);
  embedding(data("ids", {1}, DType::Int64), {1000, 40});
  fixture.start();
  for (std::size_t i = 0; i < cases.size(); ++i) {
    SCOPED_TRACE(parameters[i].name());
    expectMoments(fixture.var(parameters[i].name()), cases[i].mean, cases[i].variance,
                  cases[i].isNormal);
  }
  expectMoments(fixture.var("fc_0.w_0"), 0, 2.0 / 500, false);
  expectMoments(fixture.var("conv2d_0.w_0"), 0, 2.0 / (40 * 9), true);
  expectMoments(fixture.var("embedding_0.w_0"), 0, 2.0 / 1040, false);
  EXPECT_THAT(valuesOf(fixture.var("fc_0.b_0")), testing::Each(0));
}

TEST(Initializer, DependsOnTheSeedAndTheNameAlone) {
  const auto draw = [](std::uint64_t seed, const std::string &name, bool hasOthers = false) {
    Fixture fixture;
    if (hasOthers) create_parameter({7});
    create_parameter({50}, {.name = name});
    (hasOthers ? fixture.startup : fixture.main).set_random_seed(seed);
    EXPECT_EQ(fixture.main.random_seed(), seed);
    EXPECT_EQ(fixture.startup.random_seed(), seed);
    fixture.start();
    return valuesOf(fixture.var(name));
  };
  const std::vector<float> values = draw(1, "w");
  EXPECT_EQ(draw(1, "w", true), values);
  EXPECT_NE(draw(1, "v"), values);
  EXPECT_NE(draw(2, "w"), values);
  EXPECT_NE(draw(1 + (1UL << 63), "w"), values);
}

TEST(Dropout, KeepsItsShareAndScalesInOneMode) {
  Fixture fixture;
  const Variable ones = fixture.input("x", uniform({100, 400}, 0, 1, 1));
  const std::vector<Fetch> outputs = {
      dropout(ones, 0.75), dropout(ones, 0.75, {.upscale_in_train = true}), dropout(ones, 0),
      dropout(ones, 1, {.upscale_in_train = true})};
  fixture.start();
  const std::vector<Tensor> trained = fixture.run(outputs);
  EXPECT_NEAR(std::ranges::count(trained[0].values<float>(), 1), 10000, 450);
  EXPECT_THAT(valuesOf(trained[0]), testing::Each(testing::AnyOf(0, 1)));
  EXPECT_NEAR(std::ranges::count(trained[1].values<float>(), 4), 10000, 450);
  EXPECT_THAT(valuesOf(trained[2]), testing::Each(1));
  EXPECT_THAT(valuesOf(trained[3]), testing::Each(0));
  const std::vector<Tensor> tested =
      fixture.executor.run(fixture.main.clone(true), fixture.feed, outputs);
  EXPECT_THAT(valuesOf(tested[0]), testing::Each(0.25));
  EXPECT_THAT(valuesOf(tested[1]), testing::Each(1));
}

TEST(Dropout, MasksDependOnSeedLayerStepAndPositionAlone) {
  Fixture fixture;
  const Tensor ones = uniform({4, 50}, 0, 1, 1);
  const Variable x = fixture.input("x", ones);
  const std::vector<Fetch> masks = {dropout(x, 0.5), dropout(x, 0.5)};
  fixture.start();
  const std::vector<Tensor> first = fixture.run(masks);
  EXPECT_NE(valuesOf(first[0]), valuesOf(first[1]));
  EXPECT_NE(valuesOf(fixture.run(masks)[0]), valuesOf(first[0]));

  fixture.start();
  EXPECT_EQ(valuesOf(fixture.executor.run(fixture.main, {{"x", ones.head(2)}}, masks)[0]),
            valuesOf(first[0].head(2)));
  fixture.main.set_random_seed(1);
  fixture.start();
  EXPECT_NE(valuesOf(fixture.run(masks)[0]), valuesOf(first[0]));
}

}  // namespace
}  // namespace fleet
