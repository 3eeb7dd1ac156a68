// The general operations on tensors: values worked out by hand, and gradients against finite
// differences. tests/paddle_names compares them with Paddle; these also run on a GPU.

#include "fleet/tensor_layers.h"

#include "fleet/control_layers.h"
#include "tests/support/finite_differences.h"

namespace fleet {
namespace {

using namespace layers;  // NOLINT(google-build-using-namespace)
using testing::ElementsAre;
using testing::HasSubstr;
using Integers = std::vector<std::int64_t>;
using Floats = std::vector<float>;

/// The elements of `y` in one step, as floats.
Floats computed(Fixture &fixture, const Variable &y) {
  const Variable floats = cast(y, DType::Float32);
  fixture.start();
  return valuesOf(fixture.run({floats})[0]);
}

Variable positions(const Shape &shape, const Integers &values) {
  return constant(Tensor(shape, values));
}

TEST(TensorLayers, SortKeepsTiesInOrder) {
  Fixture fixture;
  const Variable x = fixture.input("x", {{2, 4}, Floats{2, 1, 2, -1, 0, 0, 5, 0}});
  const Variable both = concat({argsort(x, 1), argsort(x, 1, true, 2)}, 1);
  EXPECT_THAT(computed(fixture, both), ElementsAre(3, 1, 0, 2, 0, 2, 0, 1, 3, 2, 2, 0));
}

TEST(TensorLayers, TheLargestOfALongRow) {
  constexpr std::int64_t kLength = 3001, kCount = 50;
  Floats row(kLength);
  for (std::int64_t i = 0; i < kLength; ++i) row[i] = static_cast<float>(i * 7 % kLength);
  Fixture fixture;
  const Floats best =
      computed(fixture, topk(fixture.input("x", {{1, kLength}, row}), kCount).values);
  ASSERT_EQ(best.size(), kCount);
  for (std::int64_t i = 0; i < kCount; ++i) EXPECT_EQ(best[i], kLength - 1 - i);
}

TEST(TensorLayers, Cumulations) {
  Fixture fixture;
  const Variable x = fixture.input("x", {{1, 3}, Floats{2, -1, 3}});
  const Variable all = concat({cumulate(x, 1, Cumulation::Sum), cumulate(x, 1, Cumulation::Max),
                               cumulate(x, 1, Cumulation::Product, true)},
                              1);
  EXPECT_THAT(computed(fixture, all), ElementsAre(2, 1, 4, 2, 2, 3, -6, -3, 3));
}

TEST(TensorLayers, ALoopRunsAsOftenAsEachStepNeeds) {
  using Values = std::vector<Variable>;
  Fixture fixture;
  const Variable x = fixture.input("x", {{1, 2}, Floats{1, 2}});
  const Values last = while_loop([](const Values &v) { return less_than(reduce_sum(v[0]), 20); },
                                 [](const Values &v) { return Values{v[0] * 2.0}; }, {x});
  EXPECT_THAT(computed(fixture, last[0]), ElementsAre(8, 16));
  fixture.feed["x"] = Tensor({1, 2}, Floats{30, 1});
  EXPECT_THAT(valuesOf(fixture.run({last[0]})[0]), ElementsAre(30, 1));
}

TEST(TensorLayers, IntegersAreExactBeyondFloats) {
  constexpr std::int64_t kLarge = (std::int64_t{1} << 53) + 1;
  Fixture fixture;
  const Variable x = fixture.input("x", {{1, 3}, Integers{kLarge, -7, 7}});
  const Variable y = fixture.input("y", {{1, 3}, Integers{2, 2, -2}});
  const Variable all = concat(
      {floor_divide(x, y), remainder(x, y), bitwise_xor(x, y), cumulate(x, 1, Cumulation::Sum)}, 1);
  fixture.start();
  const Tensor result = fixture.run({all})[0];
  EXPECT_THAT(result.values<std::int64_t>(), ElementsAre(kLarge / 2, -4, -4, 1, 1, -1, kLarge + 2,
                                                         -5, -7, kLarge, kLarge - 7, kLarge));
}

TEST(TensorLayers, ScatterCombinesRepeatedPositions) {
  Fixture fixture;
  const Variable target = fixture.input("target", {{1, 3}, Floats{1, 1, 1}});
  const Variable values = fixture.input("values", {{1, 3}, Floats{5, 2, -3}});
  std::vector<Variable> all;
  for (const Combine how : {Combine::Assign, Combine::Add, Combine::Max, Combine::Min})
    all.push_back(scatter(target, positions({3}, {0, 0, -1}), values, 1, how));
  EXPECT_THAT(computed(fixture, concat(all, 1)),
              ElementsAre(2, 1, -3, 8, 1, -2, 5, 1, 1, 1, 1, -3));
}

TEST(TensorLayers, APositionOutsideTheAxisStopsTheStep) {
  Fixture fixture;
  const Variable x = fixture.input("x", uniform({2, 3}, 1));
  const Variable y = gather_along(x, fixture.input("at", column({2, 3})), 1);
  EXPECT_THAT(errorOf([&] { computed(fixture, y); }), HasSubstr("index"));
}

TEST(TensorLayers, AnOpenLengthIsSlicedAndJoined) {
  Fixture fixture;
  const Variable x = open_data("x", {-1, -1});
  const Size length = x.sizes()[1];
  const Variable y = concat({narrow(x, 1, length - 1, length), narrow(x, 1, 0, length - 1)}, 1);
  fixture.feed["x"] = Tensor({1, 3}, Floats{1, 2, 3});
  EXPECT_THAT(computed(fixture, y), ElementsAre(3, 1, 2));
  fixture.feed["x"] = Tensor({2, 2}, Floats{1, 2, 3, 4});
  EXPECT_THAT(valuesOf(fixture.run({y})[0]), ElementsAre(2, 1, 4, 3));
}

TEST(TensorLayers, ImagesChangeSizeBetweenSteps) {
  Fixture fixture;
  const Variable x = open_data("x", {-1, 1, -1, -1});
  const Variable sums = convolution(x, full({1, 1, 2, 2}, 1), {.strides = {2, 2}});
  const Variable y = transposed_convolution(sums, full({1, 1, 1, 2}, 1), {.strides = {1, 2}});
  fixture.feed["x"] = Tensor({1, 1, 2, 2}, Floats{1, 2, 3, 4});
  EXPECT_THAT(computed(fixture, y), ElementsAre(10, 10));
  fixture.feed["x"] = Tensor({1, 1, 2, 5}, Floats{1, 2, 3, 4, 5, 6, 7, 8, 9, 10});
  EXPECT_THAT(valuesOf(fixture.run({y})[0]), ElementsAre(16, 16, 24, 24));
}

TEST(TensorLayers, NarrowFeedsAndVariablesKeepTheirTypes) {
  for (const DType dtype : {DType::BFloat16, DType::Float16, DType::UInt8, DType::Int32}) {
    Fixture fixture;
    const Tensor wide = widened(dtype) == DType::Float32
                            ? Tensor({2, 2}, Floats{1, 2, 3, 100})
                            : Tensor({2, 2}, std::vector<std::int32_t>{1, 2, 3, 100});
    const Variable x = fixture.input("x", wide.to(dtype));
    const Variable kept = create_variable({2}, dtype, initializer::Constant(3), "kept");
    const Variable y = x + kept;
    EXPECT_EQ(y.dtype(), dtype);
    EXPECT_THAT(computed(fixture, y), ElementsAre(4, 5, 6, 103));
    EXPECT_EQ(fixture.var("kept").dtype(), dtype);
  }
}

TEST(TensorGradient, Functions) {
  check({{-1, 19}}, [](Operands v) {
    return concat({sin(v[0] * 4), atan(v[0] * 3), expm1(v[0]), log1p(v[0] + 1.5)}, 1);
  });
}

TEST(TensorGradient, BatchedProducts) {
  check({{-1, 2, 3, 4}, {-1, 2, 4, 5}}, [](Operands v) { return matmul(v[0], v[1]); });
  check({{-1, 3, 4}}, [](Operands v) { return matmul(v[0], v[0], {.transpose_y = true}); });
  check({{-1, 2, 4, 3}, {2, 4, 5}},
        [](Operands v) { return matmul(v[0], v[1], {.transpose_x = true}); });
  check({{-1, 3, 4}, {4, 2, 5}, {-1, 2}}, [](Operands v) { return einsum("bij,jhk,bh->bki", v); });
}

TEST(TensorGradient, SoftmaxAlongChannels) {
  check({{-1, 5, 2, 3}},
        [](Operands v) { return softmax_along(v[0], 1) + log_softmax_along(v[0], 2); });
}

TEST(TensorGradient, Cumulations) {
  for (const Cumulation kind :
       {Cumulation::Sum, Cumulation::Product, Cumulation::Max, Cumulation::LogSumExp}) {
    check({{-1, 4, 3}}, [&](Operands v) {
      return cumulate(v[0], 1, kind) + cumulate(v[0], 2, kind, /*reverse=*/true);
    });
  }
}

TEST(TensorGradient, GatherAndScatter) {
  check({{-1, 4, 3}}, [](Operands v) { return gather(v[0], positions({3}, {3, 0, -1}), 1); });
  check({{-1, 4, 3}}, [](Operands v) { return gather_along(v[0], argsort(v[0], 1, true, 2), 1); });
  for (const Combine how : {Combine::Assign, Combine::Add, Combine::Max, Combine::Min}) {
    check({{-1, 4, 2}, {-1, 3, 2}},
          [&](Operands v) { return scatter(v[0], positions({3}, {1, 3, 1}), v[1] * 0.9, 1, how); });
  }
}

TEST(TensorGradient, Convolutions) {
  check({{-1, 2, 7}, {4, 1, 3}}, [](Operands v) {
    return convolution(v[0], v[1], {.strides = {2}, .padding_before = {1}, .groups = 2});
  });
  check({{-1, 2, 3, 3, 3}, {2, 2, 2, 2, 2}}, [](Operands v) { return convolution(v[0], v[1]); });
  check({{-1, 2, 3, 2}, {2, 3, 3, 3}}, [](Operands v) {
    return transposed_convolution(v[0], v[1], {{2, 2}, {1, 0}, {1, 0}}, {1, 0});
  });
}

TEST(TensorGradient, AttentionWithGroupedQueriesAndABias) {
  check({{-1, 3, 4, 2}, {-1, 5, 2, 2}, {-1, 5, 2, 2}, {4, 3, 5}},
        [](Operands v) { return attend(v[0], v[1], v[2], v[3]); });
  check({{-1, 3, 4, 2}, {-1, 3, 2, 2}, {-1, 3, 2, 2}},
        [](Operands v) { return attend(v[0], v[1], v[2], {}, /*causal=*/true); });
}

}  // namespace
}  // namespace fleet
