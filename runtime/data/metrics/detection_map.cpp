#include "fleet/detection_map.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <utility>

#include "runtime/base/fail.h"

namespace fleet::metrics {
namespace {

constexpr std::int64_t kDetectionFields = 6;

struct Detection {
  std::int64_t label;
  float score;
  const float *box;
};

double area(double width, double height) { return std::max(width, 0.0) * std::max(height, 0.0); }

double intersectionOverUnion(const float *a, const float *b) {
  const double shared = area(std::min(a[2], b[2]) - std::max(a[0], b[0]),
                             std::min(a[3], b[3]) - std::max(a[1], b[1]));
  if (shared == 0) return 0;
  return shared / (area(a[2] - a[0], a[3] - a[1]) + area(b[2] - b[0], b[3] - b[1]) - shared);
}

/// Each image's detections, the most confident first.
std::vector<std::vector<Detection>> rankDetections(const Tensor &detections) {
  constexpr float kLargestLabel = 1 << 24;
  std::vector<std::vector<Detection>> images(detections.shape()[0]);
  const float *row = detections.values<float>().data();
  for (std::size_t image = 0; image < images.size(); ++image) {
    for (std::int64_t i = 0; i < detections.shape()[1]; ++i, row += kDetectionFields) {
      if (row[0] < 0) continue;
      if (row[0] != std::floor(row[0]) || row[0] > kLargestLabel || std::isnan(row[1])) {
        fail("an mAP needs whole labels and scores, but detection {} of sample {} has {} and {}", i,
             image, row[0], row[1]);
      }
      images[image].push_back({static_cast<std::int64_t>(row[0]), row[1], row + 2});
    }
    std::ranges::sort(images[image], {}, [](const Detection &detection) {
      return std::pair(-detection.score, detection.box);
    });
  }
  return images;
}

}  // namespace

DetectionMap::DetectionMap(double overlap) : overlap_(overlap) {
  if (!(overlap > 0 && overlap <= 1))
    fail("an mAP's overlap must be over 0 and at most 1, not {}", overlap);
}

void DetectionMap::update(const Tensor &detections, const Tensor &boxes, const Tensor &labels,
                          const Tensor &difficult) {
  const Shape &found = detections.shape();
  const Shape &known = labels.shape();
  if (found.size() != 3 || found[2] != kDetectionFields || known.size() != 2 ||
      known[0] != found[0] || boxes.shape() != Shape{known[0], known[1], 4} ||
      difficult.shape() != known) {
    fail(
        "an mAP needs detections [batch, K, 6], boxes [batch, N, 4], and labels and difficult "
        "[batch, N], not {}, {}, {} and {}",
        to_string(found), to_string(boxes.shape()), to_string(known), to_string(difficult.shape()));
  }
  const std::span<const float> corners = boxes.values<float>();
  const std::span<const std::int64_t> classOf = labels.values<std::int64_t>();
  const std::span<const std::int64_t> isDifficult = difficult.values<std::int64_t>();
  const std::vector<std::vector<Detection>> images = rankDetections(detections);

  for (std::size_t box = 0; box < classOf.size(); ++box) {
    if (classOf[box] >= 0 && isDifficult[box] == 0) ++classes_[classOf[box]].boxes;
  }
  std::vector<bool> taken(classOf.size());
  for (std::int64_t image = 0; image < known[0]; ++image) {
    for (const Detection &detection : images[image]) {
      std::int64_t nearest = 0;
      double most = 0;
      for (std::int64_t box = image * known[1]; box < (image + 1) * known[1]; ++box) {
        if (classOf[box] != detection.label) continue;
        const double overlap = intersectionOverUnion(detection.box, &corners[4 * box]);
        if (overlap > most) {
          most = overlap;
          nearest = box;
        }
      }
      const bool hit = most >= overlap_;
      if (hit && isDifficult[nearest] != 0) continue;
      std::vector<Outcome> &outcomes = classes_[detection.label].outcomes;
      outcomes.push_back({detection.score, hit && !taken[nearest], std::ssize(outcomes)});
      if (hit) taken[nearest] = true;
    }
  }
}

double DetectionMap::average_precision(Tally tally) {
  std::ranges::sort(tally.outcomes, {}, [](const Outcome &outcome) {
    return std::pair(-outcome.score, outcome.arrival);
  });
  auto correct = std::ranges::count(tally.outcomes, true, &Outcome::correct);
  double best = 0;  // The highest precision at this recall or a greater one.
  double sum = 0;
  for (std::size_t rank = tally.outcomes.size(); rank > 0; --rank) {
    if (!tally.outcomes[rank - 1].correct) continue;
    best = std::max(best, static_cast<double>(correct--) / static_cast<double>(rank));
    sum += best;
  }
  return sum / static_cast<double>(tally.boxes);
}

double DetectionMap::eval() const {
  double sum = 0;
  int count = 0;
  for (const auto &[label, tally] : classes_) {
    if (tally.boxes == 0) continue;
    sum += average_precision(tally);
    ++count;
  }
  return count > 0 ? sum / count : std::numeric_limits<double>::quiet_NaN();
}

}  // namespace fleet::metrics
