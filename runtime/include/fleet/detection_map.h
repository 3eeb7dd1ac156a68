#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "fleet/tensor.h"

namespace fleet::metrics {

/// The mean average precision of the detections seen so far, by the rules of Pascal VOC since 2010.
class DetectionMap {
 public:
  /// A detection matches a box if their intersection over union is at least `overlap`.
  explicit DetectionMap(double overlap = 0.5);

  /// `detections` is float32 [batch, K, 6] of label, score, xmin, ymin, xmax and ymax. The ground
  /// truth is in open_voc's slots: `boxes` is float32 [batch, N, 4], and `labels` and `difficult`
  /// are int64 [batch, N]. Rows with a negative label are padding.
  void update(const Tensor &detections, const Tensor &boxes, const Tensor &labels,
              const Tensor &difficult);

  /// The mean of the average precisions of the classes that have a box that is not difficult. It is
  /// NaN if there is no such class.
  [[nodiscard]] double eval() const;

 private:
  struct Outcome {
    float score;
    bool correct;
    std::int64_t arrival;  ///< The detection's position in its class, which orders equal scores.
  };

  struct Tally {
    std::int64_t boxes = 0;
    std::vector<Outcome> outcomes;
  };

  [[nodiscard]] static double average_precision(Tally tally);

  double overlap_;
  std::map<std::int64_t, Tally> classes_;
};

}  // namespace fleet::metrics
