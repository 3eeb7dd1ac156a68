// The scan, the recurrent layers, and inputs whose length varies.

#include <cmath>
#include <numeric>

#include "tests/support/finite_differences.h"

namespace fleet {
namespace {

using namespace layers;  // NOLINT(google-build-using-namespace)
using testing::ElementsAre;
using testing::HasSubstr;
using Ids = std::vector<std::int64_t>;
using Numbers = std::vector<double>;

ScanResult runningSum(const Variables &inputs, const Variables &states) {
  const Variable sum = states[0] + inputs[0];
  return {{sum}, {sum}};
}

TEST(Scan, RunsEitherWayAndSkipsPaddingAtAnyLength) {
  Fixture fixture;
  const Variable ids = sequence_data("ids");
  const Variable zero = fill_constant({-1}, 0, DType::Int64);
  const ScanResult ahead = scan({ids}, {zero}, runningSum, {.mask = greater_equal(ids, 0)});
  const ScanResult back =
      scan({ids}, {zero}, runningSum, {.mask = greater_equal(ids, 0), .is_reverse = true});
  fixture.start();
  const auto run = [&](const Tensor &fed) {
    fixture.feed["ids"] = fed;
    std::vector<Ids> results;
    for (const Tensor &result : fixture.run({ahead.outputs[0], back.outputs[0], ahead.states[0]}))
      results.emplace_back(result.values<std::int64_t>().begin(),
                           result.values<std::int64_t>().end());
    return results;
  };
  EXPECT_THAT(run({{2, 3}, Ids{1, 2, 4, 8, -1, -1}}),
              ElementsAre(Ids{1, 3, 7, 8, 0, 0}, Ids{7, 6, 4, 8, 0, 0}, Ids{7, 8}));
  EXPECT_THAT(run({{1, 4}, Ids{1, 2, 4, 8}}),
              ElementsAre(Ids{1, 3, 7, 15}, Ids{15, 14, 12, 8}, Ids{15}));
  EXPECT_THAT(run({{2, 1}, Ids{-1, 5}}), ElementsAre(Ids{0, 5}, Ids{0, 5}, Ids{0, 5}));
  EXPECT_THAT(run({{0, 2}, Ids{}}), ElementsAre(Ids{}, Ids{}, Ids{}));
}

TEST(Scan, LongOnesRunAsLoopsWithTheSameResults) {
  for (const bool reverse : {false, true}) {
    Fixture fixture;
    const ScanResult sums = scan({sequence_data("ids")}, {fill_constant({-1}, 0, DType::Int64)},
                                 runningSum, {.is_reverse = reverse});
    fixture.start();
    for (const std::int64_t length : {256, 257, 258, 1001}) {
      Ids ids(length);
      std::iota(ids.begin(), ids.end(), 1);
      fixture.feed["ids"] = Tensor({1, length}, ids);
      if (reverse) {
        std::inclusive_scan(ids.rbegin(), ids.rend(), ids.rbegin());
      } else {
        std::inclusive_scan(ids.begin(), ids.end(), ids.begin());
      }
      const std::vector<Tensor> results = fixture.run({sums.outputs[0], sums.states[0]});
      EXPECT_THAT(results[0].values<std::int64_t>(), testing::ElementsAreArray(ids));
      EXPECT_THAT(results[1].values<std::int64_t>(), ElementsAre(length * (length + 1) / 2));
    }
  }
}

TEST(Scan, StatesCanSwapPlaces) {
  Fixture fixture;
  const Variable first = fixture.input("first", {{1}, std::vector{1.F}});
  const ScanResult fibonacci = scan(
      {fill_constant({-1, 6}, 0)}, {first, first}, [](const Variables &, const Variables &states) {
        return ScanResult{{states[0]}, {states[1], states[0] + states[1]}};
      });
  fixture.start();
  EXPECT_THAT(valuesOf(fixture.run({fibonacci.outputs[0]})[0]), ElementsAre(1, 1, 2, 3, 5, 8));
}

TEST(Scan, GradientReachesInputsStatesAndWhatTheStepUses) {
  for (const bool reverse : {false, true}) {
    check({{-1, 3, 2}, {-1, 2}, {2, 2}, {-1, 2}, {2}}, [&](Operands v) {
      const ScanResult all = scan(
          {v[0]}, {v[1]},
          [&](const Variables &x, const Variables &h) {
            const Variable next =
                tanh(matmul(x[0], v[2]) + matmul(h[0], v[2], {.transpose_y = true}) * v[3] + v[4]);
            return ScanResult{{softmax(next) * x[0]}, {next}};
          },
          {.is_reverse = reverse});
      return all.outputs[0] + unsqueeze(all.states[0], 1);
    });
  }
}

TEST(Scan, GradientThroughNestedScansAndACondition) {
  check({{-1, 2, 3, 2}, {2, 2}}, [](Operands v) {
    const Variable zeros = fill_constant({-1, 2}, 0);
    const Variable always = less_than(reduce_sum(v[1]), 100);
    return scan({v[0]}, {zeros},
                [&](const Variables &rows, const Variables &outer) {
                  const Variable last =
                      scan({rows[0]}, {outer[0]}, [&](const Variables &x, const Variables &h) {
                        return ScanResult{{}, {tanh(matmul(h[0], v[1]) + x[0])}};
                      }).states[0];
                  return ScanResult{
                      {last},
                      {cond(always, [&] { return last * 0.5; }, [&] { return last * 1.0; })}};
                })
        .outputs[0];
  });
}

TEST(Scan, AStateMayStartAtAnyAddress) {
  Fixture fixture;
  const Variable first = slice(
      fixture.parameter("all", {{9}, std::vector{0.F, 1.F, 2.F, 3.F, 4.F, 5.F, 6.F, 7.F, 8.F}}), 0,
      1, 5);
  const Variable last =
      scan({fill_constant({1, 3}, 0)}, {reshape(first, {1, 4})},
           [](const Variables &, const Variables &h) { return ScanResult{{}, {h[0] * 2}}; })
          .states[0];
  fixture.start();
  EXPECT_THAT(valuesOf(fixture.run({last})[0]), ElementsAre(8, 16, 24, 32));
}

/// One column of x × weight.
double dot(const Numbers &x, const Tensor &weight, std::int64_t column) {
  double sum = 0;
  for (std::size_t row = 0; row < x.size(); ++row)
    sum += x[row] * weight.values<float>()[row * weight.shape()[1] + column];
  return sum;
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

/// The hidden state after some positions of one sample.
Numbers recurByHand(Fixture &fixture, bool isLstm, std::span<const float> positions,
                    std::int64_t features, std::int64_t size) {
  Numbers hidden(size);
  Numbers cell(size);
  for (; !positions.empty(); positions = positions.subspan(features)) {
    const Numbers x(positions.begin(), positions.begin() + features);
    const Numbers before = hidden;
    for (std::int64_t unit = 0; unit < size; ++unit) {
      const auto input = [&](int gate) {
        return dot(x, fixture.var("cell.weight_ih"), gate * size + unit) +
               fixture.var("cell.bias").values<float>()[gate * size + unit];
      };
      const auto state = [&](int gate) {
        return dot(before, fixture.var("cell.weight_hh"), gate * size + unit);
      };
      const auto open = [&](int gate) { return logistic(input(gate) + state(gate)); };
      if (isLstm) {
        cell[unit] = open(1) * cell[unit] + open(0) * std::tanh(input(2) + state(2));
        hidden[unit] = open(3) * std::tanh(cell[unit]);
      } else {
        const double candidate = std::tanh(
            input(2) + open(0) * (state(2) + fixture.var("cell.bias_hh").values<float>()[unit]));
        hidden[unit] = (1 - open(1)) * candidate + open(1) * before[unit];
      }
    }
  }
  return hidden;
}

TEST(Recurrent, LayersFollowTheirFormulas) {
  constexpr std::int64_t kSamples = 15;
  constexpr std::int64_t kLength = 4;
  constexpr std::int64_t kFeatures = 3;
  for (const bool isLstm : {true, false}) {
    for (const std::int64_t size : {5, 32}) {  // The second has generated products.
      Fixture fixture({}, 2);
      const Variable x = sequence_data("x", {.shape = {kFeatures}, .dtype = DType::Float32});
      const Variable lengths = fixture.input("lengths", countTo(kSamples));
      const Variable mask = less_than(positions(reduce_sum(x, {.dim = {2}}), 1), lengths);
      const Variable last =
          (isLstm ? lstm : gru)(x, size, {.mask = mask, .cell = {.name = "cell"}}, Where::current())
              .last;
      const Tensor fed = fixture.feed["x"] = uniform({kSamples, kLength, kFeatures}, 1);
      fixture.start();
      std::vector<float> expected;
      for (std::int64_t sample = 0; sample < kSamples; ++sample) {
        const auto own = fed.values<float>().subspan(sample * kLength * kFeatures,
                                                     std::min(sample, kLength) * kFeatures);
        for (const double value : recurByHand(fixture, isLstm, own, kFeatures, size))
          expected.push_back(static_cast<float>(value));
      }
      EXPECT_TRUE(isClose(fixture.run({last})[0], {{kSamples, size}, expected}))
          << isLstm << " " << size;
    }
  }
}

TEST(Recurrent, Gradients) {
  for (const bool isLstm : {true, false}) {
    Fixture fixture;
    const std::int64_t gates = isLstm ? 8 : 6;
    const Variable x = fixture.samples("x", spaced({kBatch, 3, 2}, 1));
    fixture.given("cell.weight_ih", spaced({2, gates}, 2));
    fixture.given("cell.weight_hh", spaced({2, gates}, 3));
    fixture.given("cell.bias", spaced({gates}, 4));
    const Variable mask = less_than(positions(fill_constant({-1, 3}, 0), 1),
                                    fixture.input("lengths", column({3, 0, 2})));
    expectGradients(
        fixture,
        (isLstm ? lstm : gru)(x, 2, {.mask = mask, .is_reverse = isLstm, .cell = {.name = "cell"}},
                              Where::current())
            .output);
  }
}

TEST(Sequences, DropoutAndPoolingDoNotDependOnThePadding) {
  std::vector<Tensor> results;
  for (const Tensor &ids : {Tensor({2, 3}, Ids{1, 2, 3, 4, -1, -1}),
                            Tensor({2, 5}, Ids{1, 2, 3, -1, -1, 4, -1, -1, -1, -1})}) {
    Fixture fixture;
    const Variable words = dropout(embedding(sequence_data("ids"), {5, 32}), 0.5);
    const Variable pooled = concat(
        {sequence_pool(words, SequencePool::Sum), sequence_pool(words, SequencePool::Last)}, 1);
    fixture.feed["ids"] = ids;
    fixture.start();
    results.push_back(fixture.run({pooled})[0]);
  }
  EXPECT_THAT(valuesOf(results[0]),
              testing::AllOf(testing::Contains(0), testing::Contains(testing::Ne(0))));
  EXPECT_TRUE(isClose(results[1], results[0]));
}

TEST(Sequences, MistakesAreNamed) {
  Fixture fixture;
  const Variable ids = sequence_data("ids");
  const Variable next = sequence_data("next", {.like = ids});
  const Variable x = cast(ids + next, DType::Float32);
  const Variable zero = fill_constant({-1}, 0);
  const auto stepError = [&](const std::function<Variable(const Variable &)> &change) {
    return errorOf([&] {
      scan({x}, {zero},
           [&](const Variables &, const Variables &h) { return ScanResult{{}, {change(h[0])}}; });
    });
  };
  EXPECT_THAT(stepError([](const Variable &h) { return dropout(h, 0.5); }),
              HasSubstr("put dropout and batch norm before or after"));
  EXPECT_THAT(stepError([](const Variable &h) { return unsqueeze(h, 1); }),
              HasSubstr("[batch] cannot become float32 [batch, 1]"));
  EXPECT_THAT(errorOf([&] { lstm(x, 4); }),
              HasSubstr("must be [batch, length, features], not [batch, length0]"));
  EXPECT_THAT(errorOf([&] { embedding(ids, {4, 4}, {.is_sparse = true}); }),
              HasSubstr("make 'ids' with ragged_data"));
  fixture.start();
  const auto feedError = [&](std::int64_t first, std::int64_t second) {
    fixture.feed = {{"ids", Tensor(DType::Int64, {2, first})},
                    {"next", Tensor(DType::Int64, {2, second})}};
    return errorOf([&] { fixture.run({x}); });
  };
  EXPECT_THAT(feedError(3, 4), HasSubstr("'next' is fed 4 positions, but 'ids' is fed 3"));
  EXPECT_THAT(feedError(0, 0), HasSubstr("'ids' is fed 0 positions"));
}

}  // namespace
}  // namespace fleet
