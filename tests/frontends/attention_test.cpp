#include <cmath>

#include "tests/support/finite_differences.h"

namespace fleet {
namespace {

using namespace layers;  // NOLINT(google-build-using-namespace)
using testing::HasSubstr;

/// The same from a weight for each pair of positions. `seen` is [batch, queries, keys].
Variable attendPlainly(const Variables &x, std::int64_t heads, const Variable &seen) {
  const std::int64_t width = x[0].shape()[2] / heads;
  const auto byHead = [&](const Variable &features, int axis) {
    return unsqueeze(transpose(reshape(features, {0, 0, heads, width}), {0, 2, 1, 3}), axis);
  };
  const Variable scores =
      reduce_sum(byHead(x[0], 3) * byHead(x[1], 2), {.dim = {4}}) / std::sqrt(width);
  const Variable mask = unsqueeze(seen, 1);
  const Variable weights = where(mask, softmax(where(mask, scores, -1e30)), 0);
  const Variable sums = reduce_sum(unsqueeze(weights, 4) * byHead(x[2], 2), {.dim = {3}});
  return reshape(transpose(sums, {0, 2, 1, 3}), {0, 0, -1});
}

TEST(Attention, EqualsThePlainFormulaAcrossTiles) {
  struct Case {
    std::int64_t queries, keys, heads, width;
    bool causal;
  };
  for (const Case &c : {Case{1, 5, 2, 3, false}, Case{70, 70, 1, 4, true},
                        Case{3, 67, 2, 40, false}, Case{4, 2, 1, 1, true}}) {
    std::vector<std::vector<Tensor>> results;
    for (const bool plainly : {false, true}) {
      Fixture fixture({}, 2);
      const std::int64_t features = c.heads * c.width;
      const Variables x = {fixture.samples("q", uniform({3, c.queries, features}, 1, -3, 3)),
                           fixture.samples("k", uniform({3, c.keys, features}, 2)),
                           fixture.samples("v", uniform({3, c.keys, features}, 3))};
      // One sample has no keys, and the others have a hole.
      const Variable key = positions(fill_constant({-1, c.keys}, 0), 1);
      const Variable mask =
          where(not_equal(key, 1),
                less_than(key, fixture.input("lengths", column({c.keys, 0, c.keys - 1}))), 0);
      const Variable pairs = fill_constant({-1, c.queries, c.keys}, 0);
      const Variable seen =
          where(less_equal(positions(pairs, 2), positions(pairs, 1) + (c.causal ? 0 : 100)),
                unsqueeze(mask, 1), 0);
      const Variable y =
          plainly ? attendPlainly(x, c.heads, seen)
                  : scaled_dot_product_attention(x[0], x[1], x[2], {c.heads, mask, c.causal});
      optimizer::SGD(0).minimize(
          reduce_sum(y * fixture.input("dy", uniform({3, c.queries, features}, 4))));
      fixture.start();
      results.push_back(fixture.run({y, "q@GRAD", "k@GRAD", "v@GRAD"}));
    }
    for (std::size_t index = 0; index < results[0].size(); ++index) {
      const bool isFlat =
          c.width == 1 && (index == 1 || index == 2);  // With one key, only rounding is left.
      if (!isFlat) {
        EXPECT_TRUE(isClose(results[0][index], results[1][index])) << c.queries << " " << index;
      }
    }
  }
}

TEST(Attention, GradientUnderDropout) {
  check({{-1, 2, 4}, {-1, 3, 4}, {-1, 3, 4}}, [](Operands v) {
    return scaled_dot_product_attention(v[0] * 3, v[1], v[2],
                                        {.num_heads = 2, .dropout_rate = 0.3});
  });
}

TEST(Attention, DropoutKeepsTheMeanAndIsOffInTests) {
  Fixture fixture;
  const Variable ones = fixture.input("ones", {{2, 40, 1}, std::vector(80, 1.F)});
  const Variable y = scaled_dot_product_attention(ones, ones, ones, {.dropout_rate = 0.25});
  const Variable average = mean(y);
  fixture.start();
  const std::vector<Tensor> trained = fixture.run({y, average});
  EXPECT_THAT(valuesOf(trained[0]), testing::Contains(testing::Lt(0.9)));
  EXPECT_NEAR(trained[1].item(), 1, 0.04);
  EXPECT_TRUE(isClose(fixture.executor.run(fixture.main.clone(true), fixture.feed, {y})[0],
                      fixture.feed["ones"]));
}

TEST(Attention, MistakesAreNamed) {
  const Fixture fixture;
  const Variable x = data("x", {5, 6});
  EXPECT_THAT(errorOf([&] { scaled_dot_product_attention(x, x, x, {.num_heads = 4}); }),
              HasSubstr("cannot cut 6 features into 4 heads"));
  EXPECT_THAT(errorOf([&] { scaled_dot_product_attention(x, x, slice(x, 1, 0, 2)); }),
              HasSubstr("as many keys as values"));
  EXPECT_THAT(errorOf([&] {
                scaled_dot_product_attention(x, x, x, {.mask = data("m", {4}, DType::Bool)});
              }),
              HasSubstr("'m' must be [batch, 5]"));
}

}  // namespace
}  // namespace fleet
