// Generated kernels at the sizes where their threads, vectors and blocks divide unevenly, against
// arithmetic in double precision.

#include <cmath>
#include <numeric>

#include "tests/support/fixture.h"

namespace fleet {
namespace {

using namespace layers;  // NOLINT(google-build-using-namespace)

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

Tensor rounded(const std::vector<double> &values) {
  return {{std::ssize(values)}, std::vector<float>(values.begin(), values.end())};
}

const std::vector<std::vector<int>> kEveryChoiceOfDims = {{0},    {1},    {2},      {0, 1},
                                                          {0, 2}, {1, 2}, {0, 1, 2}};

/// The sums or maxima of a tensor of rank 3 over `dims`, by plain loops on values of type `Total`.
template <typename Total, typename T>
std::vector<Total> reduced(const Tensor &x, const std::vector<int> &dims, Total identity,
                           const auto &combine) {
  const Shape &shape = x.shape();
  Shape kept = shape;
  for (const int dim : dims) kept[dim] = 1;
  std::vector<Total> totals(kept[0] * kept[1] * kept[2], identity);
  std::int64_t index = 0;
  for (const T value : x.values<T>()) {
    const std::int64_t row = index / shape[2];
    Total &total =
        totals[(row / shape[1] % kept[0] * kept[1] + row % shape[1] % kept[1]) * kept[2] +
               index++ % shape[2] % kept[2]];
    total = combine(total, Total{value});
  }
  return totals;
}

/// Each element must be within a millionth of its own value.
void expectNearEach(const Tensor &actual, const std::vector<double> &expected) {
  ASSERT_EQ(actual.numel(), std::ssize(expected));
  const std::span<const float> values = actual.values<float>();
  for (std::size_t i = 0; i < expected.size(); ++i)
    ASSERT_NEAR(values[i], expected[i], 1e-6 * std::abs(expected[i])) << "element " << i;
}

/// Equal terms are the hardest to sum, since their roundings all go the same way.
Tensor tenths(const Shape &shape) { return uniform(shape, 0, 0.1F, 0.1F); }

/// A shape, whose first size is the largest batch.
using Sizes = testing::TestWithParam<Shape>;

TEST_P(Sizes, SumsAndMaximaOverEveryDimension) {
  const Shape &shape = GetParam();
  const Tensor all = uniform(shape, 1, 0, 1);
  Fixture fixture;
  const Variable x = fixture.input("x", all);
  std::vector<Fetch> fetches;
  for (const std::vector<int> &dims : kEveryChoiceOfDims) {
    fetches.emplace_back(reduce_sum(x, {.dim = dims, .keep_dim = true}));
    fetches.emplace_back(reduce_max(x, {.dim = dims, .keep_dim = true}));
  }
  // Twice, since a GPU's blocks must leave their counters as they found them.
  for (const std::int64_t batch : {shape[0], shape[0], std::int64_t{1}, std::int64_t{0}}) {
    fixture.feed["x"] = all.head(batch);
    const std::vector<Tensor> results = fixture.run(fetches);
    auto result = results.begin();
    for (const std::vector<int> &dims : kEveryChoiceOfDims) {
      SCOPED_TRACE(testing::Message() << batch << " " << testing::PrintToString(dims));
      const Tensor &fed = fixture.feed["x"];
      expectNearEach(*result++, reduced<double, float>(fed, dims, 0, std::plus()));
      EXPECT_EQ(valuesOf(*result++),
                (reduced<float, float>(fed, dims, -kInfinity, std::ranges::max)));
    }
  }
}

/// Each term is negative and about as large as `magnitude`, and has random low digits.
template <typename T>
void expectExactReductions(const Shape &shape, T magnitude) {
  std::vector<T> values;
  for (const float value : valuesOf(uniform(shape, 1, 0, 1000)))
    values.push_back(-magnitude - static_cast<T>(value));
  const Tensor all(shape, values);
  Fixture fixture({}, 3);
  fixture.input("x", all);
  std::vector<Fetch> fetches;
  for (const std::vector<int> &dims : kEveryChoiceOfDims) {
    for (const std::string kind : {"sum", "max"}) {
      const std::string name = unique_name::generate(kind);
      fixture.main.global_block().append_op(
          {.type = "reduce",
           .inputs = {"x"},
           .outputs = {name},
           .attrs = {{"kind", kind}, {"dims", Shape(dims.begin(), dims.end())}}});
      fetches.emplace_back(name);
    }
  }
  for (const std::int64_t batch : {shape[0], std::int64_t{0}}) {
    const Tensor &fed = fixture.feed["x"] = all.head(batch);
    const std::vector<Tensor> results = fixture.run(fetches);
    auto result = results.begin();
    for (const std::vector<int> &dims : kEveryChoiceOfDims) {
      SCOPED_TRACE(testing::Message() << batch << " " << testing::PrintToString(dims));
      EXPECT_TRUE(
          std::ranges::equal(result++->values<T>(), reduced<T, T>(fed, dims, 0, std::plus())));
      EXPECT_TRUE(std::ranges::equal(
          result++->values<T>(),
          reduced<T, T>(fed, dims, std::numeric_limits<T>::min(), std::ranges::max)));
    }
  }
}

TEST_P(Sizes, IntegersAreReducedExactly) {
  expectExactReductions<std::int32_t>(GetParam(), 1 << 12);
  expectExactReductions<std::int64_t>(GetParam(), std::int64_t{1} << 43);
}

TEST_P(Sizes, SoftmaxOfEveryRow) {
  const Tensor all = uniform(GetParam(), 2, -5, 5);
  const std::int64_t length = GetParam().back();
  Fixture fixture;
  const Variable chances = softmax(fixture.input("x", all) * 2);
  for (const std::int64_t batch : {GetParam()[0], std::int64_t{0}}) {
    const std::vector<float> x = valuesOf(fixture.feed["x"] = all.head(batch));
    std::vector<double> expected(x.size());
    for (std::size_t first = 0; first < x.size(); first += length) {
      double total = 0;
      for (std::size_t i = first; i < first + length; ++i)
        total += expected[i] = std::exp(2.0 * x[i]);
      for (std::size_t i = first; i < first + length; ++i) expected[i] /= total;
    }
    EXPECT_TRUE(isClose(fixture.run({chances})[0], rounded(expected)));
  }
}

INSTANTIATE_TEST_SUITE_P(Kernels, Sizes,
                         testing::Values(Shape{3, 5, 7}, Shape{33, 1, 129}, Shape{5, 3, 4099},
                                         Shape{2, 2, 2052}, Shape{67, 257, 16}, Shape{301, 50, 3},
                                         Shape{1500, 2, 36}, Shape{1, 3, 50257}));

using LongSums = testing::TestWithParam<Shape>;

TEST_P(LongSums, KeepSixDigitsOverEveryDimensionOnAnyNumberOfThreads) {
  const Tensor x = tenths(GetParam());
  for (const int threads : testsGpu() ? std::vector{1} : std::vector{1, 3, 40}) {
    Fixture fixture({}, threads);
    const Variable input = fixture.input("x", x);
    std::vector<Fetch> sums;
    sums.reserve(kEveryChoiceOfDims.size());
    for (const std::vector<int> &dims : kEveryChoiceOfDims)
      sums.emplace_back(reduce_sum(input, {.dim = dims}));
    for (const Tensor &sum : fixture.run(sums)) {
      SCOPED_TRACE(testing::Message() << threads << " threads, to " << to_string(sum.shape()));
      const std::int64_t terms = x.numel() / sum.numel();
      expectNearEach(sum, std::vector(sum.numel(), double{0.1F} * static_cast<double>(terms)));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Kernels, LongSums,
                         testing::Values(Shape{600'001, 1, 2}, Shape{2, 3, 100'003},
                                         Shape{2, 100'003, 3}, Shape{1001, 7, 130}));

TEST(Kernels, ALongSumKeepsAnInfinity) {
  const Tensor x = tenths({3000, 2});
  x.values<float>()[10] = kInfinity;
  Fixture fixture;
  const Variable input = fixture.input("x", x);
  const std::vector<Tensor> sums =
      fixture.run({reduce_sum(input, {.dim = {0}}), reduce_sum(input)});
  EXPECT_THAT(valuesOf(sums[0]), testing::ElementsAre(kInfinity, testing::FloatEq(300)));
  EXPECT_EQ(sums[1].item(), kInfinity);
}

TEST(Kernels, AWidePoolAndALongSoftmaxKeepSixDigits) {
  constexpr std::int64_t kClasses = 200'003;
  // The first class has the largest score, so that the others' terms are not 1.
  const Tensor scores = tenths({1, kClasses});
  scores.values<float>()[0] = 1;
  Fixture fixture;
  const std::vector<Tensor> results =
      fixture.run({pool2d(fixture.input("x", tenths({1, 1, 17, 17})),
                          {.pool_size = 16, .pool_type = PoolType::Avg}),
                   softmax(fixture.input("scores", scores))});
  expectNearEach(results[0], std::vector<double>(4, 0.1F));
  const double total = 1 + (kClasses - 1) * std::exp(double{0.1F} - 1);
  EXPECT_NEAR(results[1].values<float>()[0] * total, 1, 1e-6);
}

TEST(Kernels, AScansSumOverItsStepsKeepsSixDigits) {
  constexpr std::int64_t kSteps = 600;
  Fixture fixture;
  const Variable scale = fixture.parameter("scale", tenths({2}));
  const auto step = [&](const Variables &x, const Variables &states) {
    return ScanResult{{x[0] * scale}, states};
  };
  const Tensor x = tenths({1, kSteps, 2});
  optimizer::SGD(0).minimize(
      reduce_sum(scan({fixture.input("x", x)}, {fill_constant({-1}, 0)}, step).outputs[0]));
  fixture.start();
  expectNearEach(fixture.run({"scale@GRAD"})[0], std::vector(2, kSteps * double{0.1F}));
  x.values<float>()[kSteps] = kInfinity;
  EXPECT_EQ(valuesOf(fixture.run({"scale@GRAD"})[0])[0], kInfinity);
}

// On a GPU, these sums need more shared memory than a block has.
TEST(Kernels, OneKernelMayHaveManySums) {
  const Tensor x = uniform({70, 1, 128}, 9, 0, 1);
  Fixture fixture;
  const Variable input = fixture.input("x", x);
  constexpr int kSums = 17;
  Variables sums;
  for (int factor = 1; factor <= kSums; ++factor)
    sums.push_back(reduce_sum(input * factor, {.dim = {0}}));
  std::vector<double> expected;
  for (int factor = 1; factor <= kSums; ++factor) {
    for (const double sum : reduced<double, float>(x, {0}, 0, std::plus()))
      expected.push_back(sum * factor);
  }
  expectNearEach(fixture.run({concat(sums, 0)})[0], expected);
}

// On a GPU, this kernel takes its arguments from a table, and its blocks share a sum.
TEST(Kernels, OneKernelMayHaveThousandsOfOperands) {
  constexpr int kOperands = 4100;
  constexpr int kBatch = 300;
  Fixture fixture;
  Variable sum = fixture.input("x", uniform({kBatch}, 0, 0, 0));
  for (int number = 0; number < kOperands; ++number) {
    const auto value = static_cast<float>(number % 5);
    sum = sum + fixture.input("x" + std::to_string(number), uniform({kBatch}, 0, value, value));
  }
  EXPECT_EQ(fixture.run({reduce_sum(sum)})[0].item(), 2 * kOperands * kBatch);
}

TEST(Kernels, AChainOfOpsMayBeLongerThanAStack) {
  constexpr int kOps = 30'000;
  Fixture fixture;
  Variable sum = fixture.input("x", uniform({1}, 0, 0, 0));
  for (int op = 0; op < kOps; ++op) sum = sum + 1;
  EXPECT_EQ(fixture.run({sum})[0].item(), kOps);
}

TEST(Kernels, ALargePointwiseKernelCoversEachElementOnce) {
  const Tensor x = uniform({1031, 260, 4}, 3);
  Fixture fixture;
  const Variable y = fixture.input("x", x) * 3 + 1;
  std::vector<float> expected = valuesOf(x);
  for (float &value : expected) value = value * 3 + 1;
  EXPECT_TRUE(valuesOf(fixture.run({y})[0]) == expected);
}

TEST(Kernels, ASliceMayStartAtAnyAddress) {
  const Tensor table = uniform({11}, 4);
  Fixture fixture;
  const Variable y = slice(fixture.parameter("table", table), 0, 3, 11) * 2;
  fixture.start();
  const std::vector<float> doubled = valuesOf(fixture.run({y})[0]);
  for (int i = 0; i < 8; ++i) EXPECT_EQ(doubled.at(i), 2 * table.values<float>()[i + 3]);
}

TEST(Kernels, TheGradientsOfRepeatedRowsKeepSixDigits) {
  constexpr std::int64_t kRows = 700;
  constexpr std::int64_t kWidth = 3;
  std::vector<std::int64_t> ids;
  for (const float value : valuesOf(uniform({4100}, 6, 0, 1)))
    ids.push_back(static_cast<std::int64_t>(std::pow(value, 8) * kRows));
  const Tensor slopes = uniform({std::ssize(ids), kWidth}, 7, 0, 1);
  for (std::size_t i = 0; i < ids.size(); ++i) slopes.values<float>()[i * kWidth] = 0.1F;
  Fixture fixture;
  const Variable rows = embedding(fixture.input("ids", column(ids)), {kRows, kWidth},
                                  {.padding_idx = 5, .param_attr = {.name = "table"}});
  optimizer::SGD(0).minimize(
      reduce_sum(reshape(rows, {-1, kWidth}) * fixture.input("slopes", slopes)));
  fixture.start();
  for (const std::int64_t batch : {4100, 1024, 1, 0}) {
    std::vector<double> expected(kRows * kWidth);
    for (std::int64_t i = 0; i < batch * kWidth; ++i) {
      const std::int64_t row = ids[i / kWidth];
      if (row != 5) expected[row * kWidth + i % kWidth] += slopes.values<float>()[i];
    }
    fixture.feed = {{"ids", column(ids).head(batch)}, {"slopes", slopes.head(batch)}};
    SCOPED_TRACE(batch);
    expectNearEach(fixture.run({"table@GRAD"})[0], expected);
  }
}

TEST(Kernels, TopKTakesTheLargestMagnitudesAndTheFirstOfEqualOnes) {
  Tensor x = uniform({5000}, 8);
  for (float &value : x.values<float>()) value = std::round(value * 50);
  for (const std::int64_t k : {1, 1500, 5000}) {
    Fixture fixture;
    fixture.parameter("x", x);
    fixture.main.global_block().append_op(
        {.type = "top_k", .inputs = {"x"}, .outputs = {"indices", "values"}, .attrs = {{"k", k}}});
    fixture.start();
    std::vector<std::int64_t> expected(x.numel());
    std::iota(expected.begin(), expected.end(), 0);
    std::ranges::stable_sort(expected, std::greater(),
                             [&](std::int64_t i) { return std::abs(x.values<float>()[i]); });
    expected.resize(k);
    std::ranges::sort(expected);
    EXPECT_TRUE(
        std::ranges::equal(fixture.run({"indices", "values"})[0].values<std::int64_t>(), expected));
  }
}

void expectAlike(float actual, double expected, double tolerance) {
  const auto wanted = static_cast<float>(expected);
  if (std::isnan(wanted)) {
    EXPECT_TRUE(std::isnan(actual)) << actual;
  } else if (std::isinf(wanted)) {
    EXPECT_EQ(actual, wanted);
  } else {
    // Numbers below the smallest normal one may count as zero.
    EXPECT_NEAR(actual, wanted, tolerance + 2 * std::numeric_limits<float>::min());
  }
}

const std::vector<float> kAwkward = {-kInfinity, -200, -3,     -2,   -1,        -0.5F,
                                     -0.0F,      0,    1e-20F, 0.3F, 0.9F,      1,
                                     2,          2.5F, 37,     1e7F, kInfinity, kNan};

TEST(Kernels, PowersAreThoseOfTheCLibrary) {
  const Tensor bases({std::ssize(kAwkward)}, kAwkward);
  Fixture fixture;
  const Variable x = fixture.input("x", bases);
  const std::vector<float> exponents = {-7, -2.5F, -1, 0, 0.3F, 1, 3, 4, 100};
  std::vector<Fetch> fetches;
  fetches.reserve(exponents.size());
  for (const float exponent : exponents) fetches.emplace_back(elementwise_pow(x, exponent));
  const std::vector<Tensor> results = fixture.run(fetches);
  for (std::size_t which = 0; which < exponents.size(); ++which) {
    for (std::size_t i = 0; i < kAwkward.size(); ++i) {
      SCOPED_TRACE(testing::Message() << kAwkward[i] << " ^ " << exponents[which]);
      const double expected = std::pow(double{kAwkward[i]}, exponents[which]);
      expectAlike(results[which].values<float>()[i], expected, 2e-7 * std::abs(expected));
    }
  }
}

TEST(Kernels, PolynomialsAreCloseToTheirFunctions) {
  std::vector<float> inputs = valuesOf(uniform({500}, 5, -30, 30));
  inputs.insert(inputs.end(), kAwkward.begin(), kAwkward.end());
  Fixture fixture;
  const Variable x = fixture.input("x", {{std::ssize(inputs)}, inputs});
  const std::vector<Tensor> results =
      fixture.run({layers::exp(x), layers::log(x), layers::tanh(x), layers::cos(x)});
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const double value = inputs[i];
    SCOPED_TRACE(value);
    const std::array expected = {std::exp(value), std::log(value), std::tanh(value),
                                 std::cos(value)};
    for (std::size_t which = 0; which < expected.size(); ++which) {
      const double scale = which == 3 ? 1 : std::abs(expected[which]);
      expectAlike(results[which].values<float>()[i], expected[which], 5e-7 * scale);
    }
  }
}

TEST(Kernels, ALinearLayerKeepsANanThroughItsRelu) {
  Fixture fixture;
  const Variable y =
      fc(fixture.input("x", {{2, 8}, std::vector<float>(16, kNan)}), 8, {.act = Act::Relu});
  fixture.start();
  EXPECT_THAT(valuesOf(fixture.run({y})[0]), testing::Each(testing::IsNan()));
}

TEST(Kernels, ALinearLayerHasItsBiasAndReluAtAnySize) {
  for (const auto [rows, inner, columns] :
       {std::array{64, 32, 128}, {1, 5, 3}, {7, 1, 9}, {5, 3, 1}}) {
    const Tensor x = uniform({rows, inner}, 1);
    const Tensor w = uniform({inner, columns}, 2);
    const Tensor bias = uniform({columns}, 3);
    std::vector<double> expected;
    for (int at = 0; at < rows * columns; ++at) {
      double sum = bias.values<float>()[at % columns];
      for (int k = 0; k < inner; ++k)
        sum += x.values<float>()[at / columns * inner + k] *
               w.values<float>()[k * columns + at % columns];
      expected.push_back(std::max(sum, 0.0));
    }
    Fixture fixture;
    const Variable y = fc(fixture.input("x", x), columns,
                          {.act = Act::Relu,
                           .param_attr = fixture.given("w", w),
                           .bias_attr = fixture.given("bias", bias)});
    fixture.start();
    EXPECT_TRUE(isClose(fixture.run({y})[0], rounded(expected))) << rows << " x " << columns;
  }
}

/// Three quarters of its elements are zeros, if it `isSparse`.
Tensor operand(std::int64_t rows, std::int64_t columns, bool flips, bool isSparse) {
  const Tensor matrix =
      uniform(flips ? Shape{columns, rows} : Shape{rows, columns}, static_cast<int>(rows));
  for (float &value : matrix.values<float>())
    value = isSparse && std::abs(value) < 0.75 ? 0 : value;
  return matrix;
}

TEST(Kernels, ProductsWithManyZerosInEitherOperandOrNone) {
  for (const auto [m, n, k] : {std::array{64, 64, 64},
                               {611, 65, 131},
                               {67, 177, 97},
                               {70, 67, 601},
                               {81, 273, 70},
                               {12, 13, 1},
                               {3301, 17, 7},
                               {13, 1201, 391},
                               {17, 19, 9001}}) {
    for (int variant = 0; variant < 12; ++variant) {
      const bool flipsX = (variant & 1) != 0;
      const bool flipsY = (variant & 2) != 0;
      const Tensor x = operand(m, k, flipsX, variant < 4);
      const Tensor y = operand(k, n, flipsY, variant >= 8);
      const std::span<const float> xs = x.values<float>();
      const std::span<const float> ys = y.values<float>();
      std::vector<double> expected(static_cast<std::size_t>(m) * n);
      for (int at = 0; at < m * n; ++at) {
        for (int i = at / n, j = at % n, l = 0; l < k; ++l)
          expected[at] +=
              double{xs[flipsX ? l * m + i : i * k + l]} * ys[flipsY ? j * k + l : l * n + j];
      }
      Fixture fixture({}, 3);
      const Variable product =
          matmul(fixture.parameter("x", x), fixture.parameter("y", y), {flipsX, flipsY});
      fixture.start();
      EXPECT_TRUE(isClose(fixture.run({product})[0], rounded(expected))) << m << ", " << variant;
    }
  }
}

TEST(Kernels, ProductsOfZerosAndAWeightThatIsNotFiniteAreNan) {
  constexpr std::int64_t kSide = 70;
  for (int variant = 0; variant < 16; ++variant) {
    const MatmulOptions flips{(variant & 1) != 0, (variant & 2) != 0};
    const bool isOnTheLeft = (variant & 4) != 0;
    // On the diagonal, it spoils the same row or column whether it is transposed or not.
    const std::int64_t line = variant < 8 ? 3 : kSide - 1;
    const Tensor weights = uniform({kSide, kSide}, 1);
    weights.values<float>()[line * (kSide + 1)] = variant < 8 ? kNan : kInfinity;
    Fixture fixture({}, 2);
    const Variable w = fixture.parameter("w", weights);
    const Variable zeros = fixture.parameter("zeros", uniform({kSide, kSide}, 0, 0, 0));
    const Variable product = isOnTheLeft ? matmul(w, zeros, flips) : matmul(zeros, w, flips);
    fixture.start();
    const std::vector<float> values = valuesOf(fixture.run({product})[0]);
    for (std::int64_t at = 0; at < kSide * kSide; ++at) {
      const bool isSpoilt = (isOnTheLeft ? at / kSide : at % kSide) == line;
      ASSERT_TRUE(isSpoilt ? std::isnan(values[at]) : values[at] == 0) << variant << ", " << at;
    }
  }
}

TEST(Kernels, AVariableIsCurrentWhereverItIsUsed) {
  Fixture fixture;
  const Variable x = fixture.input("x", {{1, 1}, std::vector{1.0F}});
  optimizer::SGD(1).minimize(mean(matmul(x, fixture.parameter("w", {{1, 1}, std::vector{9.0F}}))));
  fixture.start();
  Tensor alias = fixture.var("w");
  Executor cpu(CPUPlace{1}, {.scope = fixture.scope});
  for (Executor *each : {&fixture.executor, &fixture.executor, &cpu, &fixture.executor})
    each->run(fixture.main, fixture.feed);
  EXPECT_EQ(alias.item(), 5);
  alias.set({20.0F});
  fixture.executor.run(fixture.main, fixture.feed);
  EXPECT_EQ(fixture.var("w").item(), 19);
  fixture.var("w") = Tensor({1, 1}, std::vector{3.0F});
  fixture.executor.run(fixture.main, fixture.feed);
  EXPECT_EQ(fixture.var("w").item(), 2);
  EXPECT_EQ(alias.item(), 19);
}

}  // namespace
}  // namespace fleet
