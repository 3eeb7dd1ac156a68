#pragma once

// The layers of single-shot detectors. A box is (xmin, ymin, xmax, ymax), as fractions of the
// image's sides. A box of no area, such as padding, overlaps nothing.

#include <array>

#include "fleet/layers.h"

namespace fleet::layers {

struct PriorBoxOptions {
  std::vector<double> min_sizes;      ///< The boxes' minimum sizes, in pixels of the image.
  std::vector<double> max_sizes;      ///< Empty, or a maximum size for each of `min_sizes`.
  std::vector<double> aspect_ratios;  ///< The aspect ratios to use in addition to 1.
  bool flip = false;                  ///< Each ratio is followed by its inverse.
  bool clip = false;                  ///< Clips the boxes to the image.
  double offset = 0.5;                ///< Where a box's centre lies in its cell, from 0 to 1.
  /// The pixels from one cell to the next, down and across. A step of 0 spreads the cells evenly
  /// over the image.
  std::array<double, 2> steps = {0, 0};
  bool min_max_aspect_ratios_order = false;  ///< The two squares come before the other ratios.
};
/// Returns prior boxes, [height, width, boxes, 4], around the cells of the feature map `input`.
/// Each minimum size gives a box for each ratio, and then a square whose side is the geometric mean
/// of the minimum and the maximum size.
Variable prior_box(const Variable &input, const Variable &image, const PriorBoxOptions &options,
                   Where where = Where::current());

/// Intersection over union, [batch, count, priors], of `boxes` [batch, count, 4] and `priors`
/// [priors, 4].
Variable iou_similarity(const Variable &boxes, const Variable &priors,
                        Where where = Where::current());

/// Returns the row that is matched with each column of `overlaps` [batch, rows, columns], or -1, as
/// int64 [batch, columns]. The best remaining pair is matched until no pair overlaps. With a
/// `threshold`, each unmatched column then takes its best row if the two overlap that much.
Variable bipartite_match(const Variable &overlaps, std::optional<double> threshold = {},
                         Where where = Where::current());

enum class BoxCode : std::uint8_t { Encode, Decode };
using BoxVariances = std::array<double, 4>;
inline constexpr BoxVariances kSsdVariances = {0.1, 0.1, 0.2, 0.2};
/// Encodes the boxes `target` [batch, priors, 4] as the offsets of their centres and the logarithms
/// of their sizes, each relative to its prior and divided by its variance. `Decode` is the inverse.
Variable box_coder(const Variable &priors, const Variable &target, BoxCode code,
                   const BoxVariances &variances = kSsdVariances, Where where = Where::current());

struct SsdLossOptions {
  double overlap_threshold = 0.5;
  /// The loss counts an image's hardest unmatched priors, up to this many for each matched prior.
  double neg_pos_ratio = 3;
  BoxVariances variances = kSsdVariances;
};
struct SsdLoss {
  /// The sum over all trainers' images, divided by `matched` or, if that is 0, by 1.
  Variable loss;
  Variable matched;  ///< The number of priors that match a box, in all trainers' images.
};
/// Returns the SSD loss, from `location` [batch, priors, 4], logits `confidence`
/// [batch, priors, classes] in which class 0 is the background, `gt_box` [batch, count, 4] and
/// int64 `gt_label` [batch, count], padded with -1. An image with no objects adds nothing.
SsdLoss ssd_loss(const Variable &location, const Variable &confidence, const Variable &gt_box,
                 const Variable &gt_label, const Variable &priors,
                 const SsdLossOptions &options = {}, Where where = Where::current());

struct NmsOptions {
  double score_threshold = 0.01;  ///< A detection must score above this threshold.
  /// A detection is dropped if it overlaps a better detection of its class by more than this.
  double nms_threshold = 0.45;
  std::int64_t keep_top_k = 200;
  std::int64_t background_label = 0;  ///< The class that is never detected, or -1 for none.
  /// How many of each class's best boxes are considered; -1 considers all of them.
  std::int64_t nms_top_k = -1;
};
/// Returns detections [batch, keep_top_k, 6], each a label, a score and a box, best first and
/// padded with -1. `boxes` is [batch, count, 4] and `scores` is [batch, classes, count].
Variable multiclass_nms(const Variable &boxes, const Variable &scores,
                        const NmsOptions &options = {}, Where where = Where::current());

}  // namespace fleet::layers
