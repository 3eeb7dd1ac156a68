#include <cmath>
#include <numbers>

#include "tests/support/finite_differences.h"

namespace fleet {
namespace {

using namespace layers;  // NOLINT(google-build-using-namespace)
using testing::ElementsAre;
using Floats = std::vector<float>;
using Ids = std::vector<std::int64_t>;

Variable fixed(Fixture &fixture, const std::string &name, const Tensor &value) {
  ParamAttr attr = fixture.given(name, value);
  attr.trainable = false;
  return create_parameter(value.shape(), attr);
}

/// The four quarters of an image.
Variable quarters(const Variable &image) {
  return reshape(
      prior_box(pool2d(image, {.pool_size = 2, .pool_stride = 2}), image, {.min_sizes = {2}}),
      {-1, 4});
}

TEST(Detection, PriorsComeInPaddlesOrder) {
  Fixture fixture;
  const Variable boxes = prior_box(
      data("map", {1, 1, 2}), data("image", {1, 10, 20}),
      {.min_sizes = {4}, .max_sizes = {9}, .aspect_ratios = {4, 1}, .flip = true, .clip = true});
  EXPECT_THAT(boxes.shape(), ElementsAre(1, 2, 4, 4));
  fixture.start();
  const Floats expected = {0.15, 0.3, 0.35, 0.7, 0.05, 0.4,  0.45, 0.6,  0.2, 0.1,  0.3,
                           0.9,  0.1, 0.2,  0.4, 0.8,  0.65, 0.3,  0.85, 0.7, 0.55, 0.4,
                           0.95, 0.6, 0.7,  0.1, 0.8,  0.9,  0.6,  0.2,  0.9, 0.8};
  EXPECT_TRUE(isClose(fixture.run({boxes})[0], {{32}, expected}));
}

TEST(Detection, OverlapsAndCodes) {
  Fixture fixture;
  const Variable priors =
      fixed(fixture, "priors", {{2, 4}, Floats{0, 0, 0.5, 0.5, 0.25, 0, 0.75, 1}});
  const Variable boxes =
      fixture.input("boxes", {{1, 2, 4}, Floats{0.25, 0, 0.5, 1, 0.25, 0, 0.75, 1}});
  const Variable flat = fixture.input("flat", {{1, 1, 4}, Floats{0.3, 0.2, 0.3, 0.4}});
  const Variable codes = box_coder(priors, boxes, BoxCode::Encode);
  const std::vector<Fetch> fetches = {iou_similarity(concat({boxes, flat}, 1), priors), codes,
                                      box_coder(priors, codes, BoxCode::Decode)};
  fixture.start();
  const std::vector<Tensor> results = fixture.run(fetches);
  EXPECT_TRUE(isClose(results[0], {{6}, Floats{1.F / 3, 0.5, 0.2, 1, 0, 0}}));
  const float doubled = 5 * std::numbers::ln2_v<float>;
  EXPECT_TRUE(isClose(results[1], {{8}, Floats{2.5, 5, -doubled, doubled, 0, 0, 0, 0}}));
  EXPECT_TRUE(isClose(results[2], fixture.feed["boxes"]));
}

TEST(Detection, TheBestPairIsMatchedFirst) {
  Fixture fixture;
  const Variable overlaps = fixture.input(
      "overlaps", {{1, 3, 4}, Floats{0.8, 0.3, 0, 0.2, 0.9, 0.7, 0.6, 0, 0, 0, 0, 0}});
  const std::vector<Fetch> fetches = {bipartite_match(overlaps), bipartite_match(overlaps, 0.5)};
  fixture.start();
  const std::vector<Tensor> results = fixture.run(fetches);
  EXPECT_THAT(results[0].values<std::int64_t>(), ElementsAre(1, 0, -1, -1));
  EXPECT_THAT(results[1].values<std::int64_t>(), ElementsAre(1, 0, 1, -1));
}

TEST(Detection, NmsSuppressesWithinAClass) {
  Fixture fixture;
  const Variable boxes =
      fixture.input("boxes", {{1, 3, 4}, Floats{0, 0, 0.5, 0.5, 0, 0, 0.5, 0.4, 0.5, 0.5, 1, 1}});
  const Variable scores =
      fixture.input("scores", {{1, 3, 3}, Floats{1, 1, 1, 0.6, 0.9, 0.3, 0.7, 0.2, 0.005}});
  const Variable found = multiclass_nms(boxes, scores, {.keep_top_k = 4});
  fixture.start();
  const Floats expected = {1, 0.9, 0,   0,   0.5, 0.4, 2,  0.7, 0,  0,  0.5, 0.5,
                           1, 0.3, 0.5, 0.5, 1,   1,   -1, -1,  -1, -1, -1,  -1};
  EXPECT_EQ(valuesOf(fixture.run({found})[0]), expected);
}

// The second image has no objects, and the third only one of no area.
SsdLoss lossOnThreeImages(Fixture &fixture, const Tensor &location, const Tensor &confidence) {
  const Variable priors = quarters(fill_constant({-1, 1, 4, 4}, 0));
  const Variable boxes = fixture.input(
      "boxes", {{kBatch, 1, 4}, Floats{0.05, 0, 0.55, 0.5, 0, 0, 1, 1, 0.2, 0.2, 0.2, 0.4}});
  const Variable labels = fixture.input("labels", column({1, -1, 1}));
  const Variable offsets = fixture.samples("location", location);
  return ssd_loss(offsets, fixture.samples("confidence", confidence), boxes, labels, priors,
                  {.neg_pos_ratio = 2});
}

TEST(Detection, LossTakesTheMatchAndTheHardestOthers) {
  Fixture fixture;
  Floats logits(kBatch * 8);
  std::ranges::copy(Floats{0, 1, 0, 3, 0, -1, 0, 2}, logits.begin());
  Floats offsets(kBatch * 16);
  std::ranges::copy(Floats{0.5, 3, 0, 0}, offsets.begin());
  const SsdLoss loss =
      lossOnThreeImages(fixture, {{kBatch, 4, 4}, offsets}, {{kBatch, 4, 2}, logits});
  fixture.start();
  const std::vector<Tensor> results = fixture.run({loss.loss, loss.matched});
  const double ofClasses =
      std::log1p(std::exp(-1)) + std::log1p(std::exp(3)) + std::log1p(std::exp(2));
  EXPECT_NEAR(results[0].item(), ofClasses + 0.125 + 2.5, 1e-5);
  EXPECT_EQ(results[1].item(), 1);
}

TEST(Detection, LossGradient) {
  Fixture fixture;
  expectGradients(
      fixture,
      lossOnThreeImages(fixture, spaced({kBatch, 4, 4}, 1), spaced({kBatch, 4, 2}, 2)).loss);
}

}  // namespace
}  // namespace fleet
