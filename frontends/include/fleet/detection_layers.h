#pragma once

// The layers of single-shot detectors. A box is (xmin, ymin, xmax, ymax), in shares of the image's
// sides. One of no area, such as padding, overlaps nothing.

#include <array>

#include "fleet/layers.h"

namespace fleet::layers {

struct PriorBoxOptions {
  std::vector<double> min_sizes;      ///< In pixels of the image.
  std::vector<double> max_sizes;      ///< None, or one for each of `min_sizes`.
  std::vector<double> aspect_ratios;  ///< Beside 1.
  bool flip = false;                  ///< Each ratio is followed by its inverse.
  bool clip = false;                  ///< To the image.
  double offset = 0.5;                ///< Of a box's centre in its cell.
  /// The pixels from one cell to the next, down and across. Zero spreads them over the image.
  std::array<double, 2> steps = {0, 0};
  bool min_max_aspect_ratios_order = false;  ///< The two squares come before the other ratios.
};
/// [height, width, boxes, 4], around the cells of the feature map `input`. For each minimum size
/// come its ratios, and then a square of the geometric mean of the minimum and the maximum.
Variable prior_box(const Variable &input, const Variable &image, const PriorBoxOptions &options,
                   Where where = Where::current());

/// Intersection over union, [batch, count, priors], of `boxes` [batch, count, 4] and `priors`
/// [priors, 4].
Variable iou_similarity(const Variable &boxes, const Variable &priors,
                        Where where = Where::current());

/// For each column of `overlaps` [batch, rows, columns] its row, or -1: int64 [batch, columns]. The
/// best remaining pair is matched until none overlaps. With a `threshold`, each other column then
/// takes its best row if they overlap that much.
Variable bipartite_match(const Variable &overlaps, std::optional<double> threshold = {},
                         Where where = Where::current());

enum class BoxCode : std::uint8_t { Encode, Decode };
using BoxVariances = std::array<double, 4>;
inline constexpr BoxVariances kSsdVariances = {0.1, 0.1, 0.2, 0.2};
/// Turns [batch, priors, 4] from boxes into the offsets of their centres and the logarithms of
/// their sizes, each relative to its prior and over its variance; or back.
Variable box_coder(const Variable &priors, const Variable &target, BoxCode code,
                   const BoxVariances &variances = kSsdVariances, Where where = Where::current());

struct SsdLossOptions {
  double overlap_threshold = 0.5;
  double neg_pos_ratio =
      3;  ///< An image's hardest unmatched priors count, up to this many for each matched one.
  BoxVariances variances = kSsdVariances;
};
struct SsdLoss {
  Variable loss;     ///< The sum over all trainers' images, over `matched` or 1.
  Variable matched;  ///< The number of their priors that match a box.
};
/// From `location` [batch, priors, 4], logits `confidence` [batch, priors, classes] in which class
/// 0 is the background, `gt_box` [batch, count, 4] and int64 `gt_label` [batch, count], padded with
/// -1. An image with no objects adds nothing.
SsdLoss ssd_loss(const Variable &location, const Variable &confidence, const Variable &gt_box,
                 const Variable &gt_label, const Variable &priors,
                 const SsdLossOptions &options = {}, Where where = Where::current());

struct NmsOptions {
  double score_threshold = 0.01;  ///< A detection scores above this.
  double nms_threshold = 0.45;    ///< It overlaps no better one of its class by more.
  std::int64_t keep_top_k = 200;
  std::int64_t background_label = 0;  ///< -1 for none.
  std::int64_t nms_top_k = -1;  ///< Only so many of each class's best take part. -1 means all.
};
/// [batch, keep_top_k, 6] of (label, score, box), best first and padded with -1, from `boxes`
/// [batch, count, 4] and `scores` [batch, classes, count].
Variable multiclass_nms(const Variable &boxes, const Variable &scores,
                        const NmsOptions &options = {}, Where where = Where::current());

}  // namespace fleet::layers
