#include "fleet/detection_map.h"

#include <cmath>

#include "tests/runtime/data/fixture.h"

namespace fleet::metrics {
namespace {

/// Boxes here are 1 high and 4 wide, so where one begins says how it overlaps another.
struct Truth {
  std::int64_t label;
  float left;
  std::int64_t difficult = 0;
};

struct Guess {
  float label;
  float score;
  float left;
};

/// Each inner vector is an image. They are padded to 8 rows.
void update(DetectionMap &map, std::vector<std::vector<Truth>> truths,
            std::vector<std::vector<Guess>> guesses) {
  std::vector<float> detections;
  std::vector<float> boxes;
  std::vector<std::int64_t> labels;
  std::vector<std::int64_t> difficult;
  const std::int64_t batch = std::ssize(truths);
  for (std::int64_t image = 0; image < batch; ++image) {
    truths[image].resize(8, {-1, 0, -1});
    guesses[image].resize(8, {-1, 1, 0});
    for (const auto &[label, left, hard] : truths[image]) {
      for (const float value : {left, 0.F, left + 4, 1.F}) boxes.push_back(value);
      labels.push_back(label);
      difficult.push_back(hard);
    }
    for (const auto &[label, score, left] : guesses[image]) {
      for (const float value : {label, score, left, 0.F, left + 4, 1.F})
        detections.push_back(value);
    }
  }
  map.update(Tensor({batch, 8, 6}, detections), Tensor({batch, 8, 4}, boxes),
             Tensor({batch, 8}, labels), Tensor({batch, 8}, difficult));
}

double score(const std::vector<Truth> &truths, const std::vector<Guess> &guesses,
             double overlap = 0.5) {
  DetectionMap map(overlap);
  update(map, {truths}, {guesses});
  return map.eval();
}

TEST(DetectionMap, InterpolatesPrecisionAcrossImagesAndBatches) {
  // By score: right, wrong, wrong, right, right, of 4 boxes. The precisions 1, 2/4 and 3/5 become
  // 1, 3/5 and 3/5. The guess of 0.8 would be right in the other image.
  DetectionMap map;
  update(map, {{{1, 0}}, {{1, 10}, {1, 20}}}, {{{1, 0.8, 10}, {1, 0.9, 0}}, {{1, 0.5, 20}}});
  update(map, {{{1, 0}}}, {{{1, 0.7, 30}, {1, 0.6, 1}}});
  EXPECT_DOUBLE_EQ(map.eval(), (1 + 0.6 + 0.6) / 4);
}

TEST(DetectionMap, ABoxIsFoundOnceByTheBestScore) {
  EXPECT_DOUBLE_EQ(score({{1, 0}, {1, 10}}, {{1, 0.8, 0}, {1, 0.9, 1}, {1, 0.7, 10}}),
                   (1 + 2.0 / 3) / 2);
  // The second guess overlaps both boxes, but its nearest is taken.
  EXPECT_DOUBLE_EQ(score({{1, 0}, {1, 1}}, {{1, 0.9, 0}, {1, 0.8, 0.25}}), 0.5);
}

TEST(DetectionMap, TheThresholdIsInclusive) {
  EXPECT_EQ(score({{1, 0}}, {{1, 1, 1}}, 3.0 / 5), 1);
  EXPECT_EQ(score({{1, 0}}, {{1, 1, 1}}, 0.61), 0);
}

TEST(DetectionMap, DifficultBoxesNeitherCountNorPenalize) {
  EXPECT_EQ(score({{1, 0, 1}, {1, 10}, {1, 20, 1}}, {{1, 0.9, 0}, {1, 0.8, 0}, {1, 0.7, 10}}), 1);
  EXPECT_TRUE(std::isnan(score({{1, 0, 1}}, {{1, 0.9, 0}})));
}

TEST(DetectionMap, AveragesTheClassesThatHaveBoxes) {
  EXPECT_EQ(score({{1, 0}, {2, 10}}, {{1, 0.5, 0}, {3, 0.9, 10}, {4, 0.9, 0}}), 0.5);
}

TEST(DetectionMap, RefusesBadArguments) {
  EXPECT_EQ(errorOf([] { return DetectionMap(50); }),
            "an mAP's overlap must be over 0 and at most 1, not 50");
  EXPECT_THAT(errorOf([] { return score({}, {{1, NAN, 0}}); }), testing::EndsWith("has 1 and nan"));
  EXPECT_THAT(errorOf([] { DetectionMap().update({}, {}, {}, {}); }),
              testing::EndsWith("not [0], [0], [0] and [0]"));
}

}  // namespace
}  // namespace fleet::metrics
