// CTC and beam search, against trying every path.

#include <cmath>
#include <ranges>

#include "tests/support/finite_differences.h"

namespace fleet {
namespace {

using namespace layers;  // NOLINT(google-build-using-namespace)
using testing::ElementsAre;
using testing::ElementsAreArray;
using Ids = std::vector<std::int64_t>;

constexpr std::int64_t kClasses = 3;

Ids idsOf(const Tensor &tensor) {
  return {tensor.values<std::int64_t>().begin(), tensor.values<std::int64_t>().end()};
}

double probability(std::span<const float> logits, std::int64_t row, std::int64_t id) {
  double total = 0;
  for (const float logit : logits.subspan(row * kClasses, kClasses)) total += std::exp(logit);
  return std::exp(logits[row * kClasses + id]) / total;
}

std::vector<Ids> allPaths(std::int64_t length) {
  std::vector<Ids> paths = {{}};
  while (std::ssize(paths[0]) < length) {
    std::vector<Ids> longer;
    for (const Ids &path : paths) {
      for (std::int64_t id = 0; id < kClasses; ++id) longer.emplace_back(path).push_back(id);
    }
    paths = longer;
  }
  return paths;
}

TEST(Ctc, LossSumsOverAllAlignments) {
  constexpr std::int64_t kBlank = 2;
  const std::vector<Ids> labels = {{0, 1, 0}, {1, 1}, {}, {0}, {0, 0, 0}, {1}};
  const Ids frames = {5, 4, 3, 1, 4, 0};  // The last two are too few.
  Fixture fixture;
  const Tensor logits = uniform({6, 5, kClasses}, 1, -2, 2);
  const Variable mask =
      less_than(positions(fill_constant({-1, 5}, 0), 1), fixture.input("frames", column(frames)));
  const Variable loss = ctc_loss(fixture.samples("logits", logits), sequence_data("label"),
                                 {kBlank, mask, /*zero_infinity=*/true});
  optimizer::SGD(0).minimize(reduce_sum(loss));

  Ids padded;
  std::vector<float> expected;
  for (std::int64_t sample = 0; sample < std::ssize(labels); ++sample) {
    padded.insert(padded.end(), labels[sample].begin(), labels[sample].end());
    padded.resize(4 * (sample + 1), -1);
    double total = 0;
    for (Ids path : allPaths(frames[sample])) {
      double own = 1;
      for (std::int64_t time = 0; time < frames[sample]; ++time)
        own *= probability(logits.values<float>(), sample * 5 + time, path[time]);
      path.erase(std::ranges::unique(path).begin(), path.end());
      std::erase(path, kBlank);
      if (path == labels[sample]) total += own;
    }
    expected.push_back(total > 0 ? static_cast<float>(-std::log(total)) : 0);
  }
  fixture.feed["label"] = {{6, 4}, padded};
  fixture.start();
  const std::vector<Tensor> results = fixture.run({loss, "logits@GRAD"});
  EXPECT_TRUE(isClose(results[0], {{6}, expected}));
  EXPECT_THAT(results[1].values<float>().last(kClasses * 10), testing::Each(0));
}

TEST(Ctc, ALabelThatIsTooLongStopsTheStep) {
  Fixture fixture;
  const Variable mask = less_than(positions(fill_constant({-1, 5}, 0), 1),
                                  fixture.input("frames", column(Ids{0, 4})));
  const Variable loss = ctc_loss(fixture.samples("logits", uniform({2, 5, kClasses}, 1, -2, 2)),
                                 sequence_data("label"), {.blank = 2, .mask = mask});
  fixture.start();
  const auto run = [&](const Ids &labels) {
    fixture.feed["label"] = {{2, 4}, labels};
    return valuesOf(fixture.run({loss})[0]);
  };
  EXPECT_THAT(run({-1, -1, -1, -1, 0, 0, 1, -1}), ElementsAre(0, testing::Gt(0)));
  EXPECT_THAT(run({-1, -1, -1, -1, 0, 1, 0, 1}), ElementsAre(0, testing::Gt(0)));
  EXPECT_THAT([&] { run({-1, -1, -1, -1, 0, 0, 1, 1}); },
              testing::ThrowsMessage<Error>(testing::ContainsRegex(
                  "'label' is too long .* zero_infinity: the excess 2 of sample 1")));
}

TEST(Ctc, Gradient) {
  Fixture fixture;
  const Variable label = fixture.input("label", {{kBatch, 3}, Ids{1, 1, 2, 2, -1, -1, -1, -1, -1}});
  expectGradients(fixture,
                  ctc_loss(fixture.samples("logits", spaced({kBatch, 5, kClasses}, 1)), label));
}

TEST(Ctc, GreedyDecodingDropsRepeatsBlanksAndPadding) {
  Fixture fixture;
  const Variable best = fixture.input("best", {{2, 6}, Ids{1, 1, 0, 1, 2, 2, 0, 2, 0, 0, -1, -1}});
  const Variable logits = cast(equal(positions(fill_constant({-1, 6, kClasses}, 0), 2),
                                     unsqueeze(elementwise_max(best, best * -1), 2)),
                               DType::Float32);
  const Variable text = ctc_greedy_decoder(logits, {.mask = greater_equal(best, 0)});
  fixture.start();
  EXPECT_THAT(idsOf(fixture.run({text})[0]),
              ElementsAre(1, 1, 2, -1, -1, -1, 2, -1, -1, -1, -1, -1));
}

TEST(Search, TopKPrefersTheFirstOfEquals) {
  Fixture fixture;
  const TopK best = topk(
      fixture.input("x", {{2, 4}, std::vector{1.F, 5.F, 5.F, 2.F, -1.F, -3.F, -2.F, -4.F}}), 3);
  fixture.start();
  const std::vector<Tensor> results = fixture.run({best.values, best.indices});
  EXPECT_THAT(valuesOf(results[0]), ElementsAre(5, 5, 2, -1, -2, -3));
  EXPECT_THAT(idsOf(results[1]), ElementsAre(1, 2, 3, 0, 2, 1));
}

TEST(Search, TopKTakesEachMaskedElementOnce) {
  Fixture fixture;
  constexpr float kMasked = -std::numeric_limits<float>::infinity();
  const auto best = topk(fixture.input("x", {{1, 3}, std::vector{kMasked, 1.F, kMasked}}), 3);
  fixture.start();
  const std::vector<Tensor> results = fixture.run({best.values, best.indices});
  EXPECT_THAT(valuesOf(results[0]), ElementsAre(1, kMasked, kMasked));
  EXPECT_THAT(idsOf(results[1]), ElementsAre(1, 0, 2));
}

// The logits depend on the sample and on the sum of all tokens so far, which is a state.
TEST(Search, AWideBeamFindsTheLikeliestSequences) {
  constexpr std::int64_t kLength = 3;
  constexpr std::int64_t kSums = 6;
  constexpr std::int64_t kBeam = 7;  // As many as can be alive before the last step.
  Fixture fixture;
  const Tensor logits = uniform({2, kSums, kClasses}, 5, -2, 2);
  const Variable tables = repeat_samples(fixture.input("logits", logits), kBeam);
  const auto step = [&](const Variable &ids, const Variable &, const Variables &states) {
    const Variable sum = states[0] + ids;
    return ScanResult{{reshape(take(tables, sum), {0, -1})}, {sum}};
  };
  const Beams beams = beam_search({fill_constant({-1, 1}, 0, DType::Int64)}, step,
                                  {.beam_size = kBeam, .max_length = kLength, .start_token = 1});
  fixture.start();

  Ids ids;
  std::vector<float> scores;
  for (const std::int64_t sample : {0, 1}) {
    std::map<double, Ids, std::greater<>> ranked;
    for (Ids path : allPaths(kLength)) {
      double score = 0;
      auto token = path.begin();
      for (std::int64_t sum = 1; token != path.end(); sum += *token++) {
        score += std::log(probability(logits.values<float>(), sample * kSums + sum, *token));
        if (*token == 0) break;
      }
      std::fill(token, path.end(), -1);
      ranked[score] = path;
    }
    for (const auto &[score, path] : ranked | std::views::take(kBeam)) {
      scores.push_back(static_cast<float>(score));
      ids.insert(ids.end(), path.begin(), path.end());
    }
  }
  const std::vector<Tensor> results = fixture.run({beams.ids, beams.scores});
  EXPECT_THAT(idsOf(results[0]), ElementsAreArray(ids));
  EXPECT_TRUE(isClose(results[1], {{2, kBeam}, scores}));
}

}  // namespace
}  // namespace fleet
