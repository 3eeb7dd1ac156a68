// TDM on a generated shop: users near one of many tastes pick items near that taste.

#include "fleet/tdm.h"

#include <numeric>
#include <random>

#include "tests/support/fixture.h"

namespace fleet {
namespace {

constexpr std::int64_t kItems = 3000;
constexpr std::int64_t kTastes = 100;
constexpr std::int64_t kWidth = 16;
constexpr std::int64_t kBest = 20;

class Shop {
 public:
  Shop() {
    for (std::int64_t item = 0; item < kItems; ++item) placeNear(item % kTastes, items, item);
  }

  /// Among the items of a taste, the first are the most popular.
  Feed visits(std::int64_t count) {
    const Tensor users(DType::Float32, {count, kWidth});
    std::vector<std::int64_t> picks(count);
    for (std::int64_t user = 0; user < count; ++user) {
      const auto taste = static_cast<std::int64_t>(random_() % kTastes);
      placeNear(taste, users, user);
      picks[user] = taste + kTastes * static_cast<std::int64_t>(unit() * unit() * kItems / kTastes);
    }
    return {{"input_emb", users}, {"item_label", column(picks)}};
  }

  Tensor items{DType::Float32, {kItems, kWidth}};

 private:
  float unit() { return static_cast<float>(random_() >> 8) * 0x1p-24F; }

  void placeNear(std::int64_t taste, const Tensor &vectors, std::int64_t row) {
    for (std::int64_t i = 0; i < kWidth; ++i)
      vectors.values<float>()[row * kWidth + i] =
          tastes_.values<float>()[taste * kWidth + i] + unit() - 0.5F;
  }

  Tensor tastes_ = uniform({kTastes, kWidth}, 1);
  std::mt19937 random_{2};  // NOLINT(bugprone-random-generator-seed): tests must repeat.
};

double recallOf(const Tensor &found, const Tensor &picks) {
  double hits = 0;
  for (std::int64_t user = 0; user < picks.numel(); ++user) {
    const std::span<const std::int64_t> own =
        found.values<std::int64_t>().subspan(user * kBest % found.numel(), kBest);
    hits += static_cast<double>(std::ranges::count(own, picks.values<std::int64_t>()[user]));
  }
  return hits / static_cast<double>(picks.numel());
}

TEST(Tdm, BeatsPopularityAndBeamSearchKeepsItsRecall) {
  constexpr std::int64_t kUsers = 300;
  const models::TdmOptions options{.input_width = kWidth};
  Shop shop;
  const Tree tree = build_tree(shop.items);
  Fixture fixture({}, 2);
  const models::Model model = models::tdm(tree, options);
  optimizer::Adam(0.005, {.lazy_mode = true}).minimize(model.loss);
  fixture.start();
  tree.set_in(fixture.scope);
  std::vector<int> counts(kItems);
  for (int step = 0; step < 600; ++step) {
    fixture.feed = shop.visits(128);
    fixture.run();
    for (const std::int64_t item : fixture.feed.at("item_label").values<std::int64_t>())
      ++counts[item];
  }
  const Tensor popular = countTo(kItems);
  std::ranges::sort(popular.values<std::int64_t>(), {},
                    [&](std::int64_t item) { return -counts[item]; });

  const Feed test = shop.visits(kUsers);
  const auto search = [&](std::int64_t beam) {
    return models::TdmRetriever(tree, beam, options, fixture.scope)
        .retrieve(test.at("input_emb"), kBest);
  };
  const models::Retrieval all = search(tree.nodes());
  const models::Retrieval few = search(2 * kBest);
  const Tensor &picks = test.at("item_label");
  const double baseline = recallOf(popular.head(kBest), picks);
  const double exhaustive = recallOf(all.items, picks);
  const double beam = recallOf(few.items, picks);
  const double share =
      static_cast<double>(few.scored_nodes) / static_cast<double>(all.scored_nodes);
  std::cout << "recall: popularity " << baseline << ", exhaustive " << exhaustive << ", beam "
            << beam << " from a share of " << share << '\n';
  EXPECT_EQ(all.scored_nodes, kUsers * (tree.nodes() - 1));
  EXPECT_GT(exhaustive, 5 * baseline);
  EXPECT_GE(beam, 0.9 * exhaustive);
  EXPECT_LT(share, 0.2);
}

}  // namespace
}  // namespace fleet
