// The boxes of detectors.

#include "fleet/compose.h"
#include "fleet/detection_layers.h"
#include "fleet/math_layers.h"
#include "frontends/paddle/node.h"

namespace fleet::paddle {
namespace {

/// An input of which only the batch may be open.
Variable withFixedSizes(Node &n, StringRef slot) {
  const Extents shape = n.value(slot).shape();
  if (product(shape).usesOpen())
    n.refuse("it needs fixed sizes, not {}; state the inputs' shapes", describe(shape));
  return n.in(slot);
}

void convertPriorBox(Node &n) {
  std::array steps = {n.number("step_h", 0), n.number("step_w", 0)};
  if (llvm::is_contained(steps, 0)) steps = {};  // Paddle then works out both.
  const Variable boxes =
      layers::prior_box(withFixedSizes(n, "Input"), withFixedSizes(n, "Image"),
                        {.min_sizes = n.numbers("min_sizes"),
                         .max_sizes = n.numbers("max_sizes"),
                         .aspect_ratios = n.numbers("aspect_ratios"),
                         .flip = n.flag("flip", true),
                         .clip = n.flag("clip", true),
                         .offset = n.number("offset", 0.5),
                         .steps = steps,
                         .min_max_aspect_ratios_order = n.flag("min_max_aspect_ratios_order")},
                        n.where);
  Shape shape = boxes.shape();
  shape.back() = 1;
  std::vector<Variable> variances;
  for (const double variance : n.numbers("variances"))
    variances.push_back(layers::fill_constant(shape, variance, DType::Float32, n.where));
  n.out(boxes, "Boxes");
  n.out(layers::concat(variances, -1, n.where), "Variances");
}

void convertBoxCoder(Node &n) {
  if (n.text("code_type") != "decode_center_size" || !n.flag("box_normalized", true) ||
      n.axis("axis", 0) != 0)
    n.refuse("only decoding of normalized boxes along axis 0 is supported");
  layers::BoxVariances variances = {1, 1, 1, 1};
  if (const std::vector<double> given = n.numbers("variance"); !given.empty()) {
    if (given.size() != variances.size() || n.has("PriorBoxVar"))
      n.refuse("it needs either a PriorBoxVar or a variance of four numbers");
    llvm::copy(given, variances.begin());
  }
  const Variable offsets =
      n.has("PriorBoxVar") ? n.operand("TargetBox") * n.in("PriorBoxVar") : n.in("TargetBox");
  n.out(layers::box_coder(n.in("PriorBox"), offsets, layers::BoxCode::Decode, variances, n.where),
        "OutputBox");
}

void convertNms(Node &n) {
  if (n.number("nms_eta", 1) != 1) n.refuse("only an nms_eta of 1 is supported");
  // A box in pixels also covers its last row and column, so its far corner moves out by one.
  const bool isInPixels = !n.flag("normalized", true);
  const auto moved = [&](const Expr &rows, int64_t corner, double by) {
    const Expr isFar =
        compare(n.b.iota(rows.shape(), 2), Predicate::Ge, static_cast<double>(corner));
    return n.b.select(isFar, rows + by, rows);
  };
  const Expr boxes = n.layer.use(n.in("BBoxes"), DType::Float32, 3, "[batch, count, 4]");
  const Variable covered = n.layer.lend(isInPixels ? moved(boxes, 2, 1) : boxes);
  const Variable found = layers::multiclass_nms(covered, withFixedSizes(n, "Scores"),
                                                {.score_threshold = n.number("score_threshold", 0),
                                                 .nms_threshold = n.number("nms_threshold", 0.3),
                                                 .keep_top_k = n.integer("keep_top_k", 0),
                                                 .background_label = n.axis("background_label", 0),
                                                 .nms_top_k = n.integer("nms_top_k", -1)},
                                                n.where);
  const Expr rows = n.layer.use(found);
  const Expr isFound = compare(n.b.slice(rows, 2, 0, 1), Predicate::Ge, 0.0);
  n.out(isInPixels ? n.b.select(broadcastTo(n.b, isFound, rows.shape()), moved(rows, 4, -1), rows)
                   : rows);
  n.out(n.b.toIndices(n.b.sum(n.b.toFloats(isFound), {1, 2})), "NmsRoisNum");
}

/// Each anchor of each cell has a run of channels: a centre, a size, a confidence and the classes.
/// If the op is aware of overlaps, a channel for each anchor comes before all those runs.
void convertYoloBox(Node &n) {
  const Variable input = n.in();
  const Extents shape = n.layer.use(input, DType::Float32, 4, "a map of features").shape();
  const Shape anchors = n.constants("anchors", {});
  const int64_t count = std::ssize(anchors) / 2;
  const int64_t classes = n.axis("class_num", 0);
  const int64_t skipped = n.flag("iou_aware") ? count : 0;
  const double overlapShare = n.number("iou_aware_factor", 0.5);
  if (count < 1 || classes < 1 || anchors.size() % 2 != 0 ||
      shape[1] != skipped + count * (5 + classes))
    n.refuse("{} does not fit {} classes and anchors {}", describe(shape), classes,
             to_string(anchors));
  // Widths come first, in a dimension of their own between the anchors and the cells.
  const Expr given = n.b.toFloats(n.layer.use(n.in("ImgSize"), DType::Int64));
  const Expr turned = n.reshaped(given, {shape[0], 1, 2, 1, 1});
  const Variable pixels =
      n.layer.lend(n.b.concat({n.b.slice(turned, 2, 1, 2), n.b.slice(turned, 2, 0, 1)}, 2));
  const SizeList sizes = input.sizes();

  const std::vector<Variable> results = layers::compose("yolo_box", n.where, [&] {
    const Variable x = layers::reshape_to(layers::narrow(input, 1, skipped, sizes[1]),
                                          {sizes[0], count, 5 + classes, sizes[2], sizes[3]});
    const auto part = [&](int64_t begin, int64_t end) { return layers::narrow(x, 2, begin, end); };
    const SizeList map = {1, sizes[2], sizes[3]};
    const auto pair = [](const Variable &across, const Variable &down) {
      return layers::cast(layers::concat({across, down}, 0), DType::Float32);
    };
    const auto side = [](const Size &size) {
      return layers::reshape(layers::size_value(size), {1, 1, 1});
    };
    const Variable cell = pixels / pair(side(sizes[3]), side(sizes[2]));
    const double stretch = n.number("scale_x_y", 1);
    const Variable centre = (pair(layers::iota(map, 2), layers::iota(map, 1)) +
                             layers::sigmoid(part(0, 2)) * stretch - 0.5 * (stretch - 1)) *
                            cell;
    const Variable usual = layers::constant(
        Tensor({count, 2, 1, 1}, std::vector<float>(anchors.begin(), anchors.end())));
    const Variable half =
        layers::exp(part(2, 4)) * usual * cell / (2 * n.number("downsample_ratio", 32));
    Variable least = centre - half;
    Variable most = centre + half;
    if (n.flag("clip_bbox", true)) {
      least = layers::elementwise_max(least, 0.0);
      most = layers::elementwise_min(most, pixels - 1.0);
    }
    Variable confidence = layers::sigmoid(part(4, 5));
    if (skipped > 0) {
      const Variable overlap =
          layers::sigmoid(layers::unsqueeze(layers::narrow(input, 1, 0, skipped), 2));
      confidence =
          layers::power(confidence, 1 - overlapShare) * layers::power(overlap, overlapShare);
    }
    const Variable counts = layers::greater_equal(confidence, n.number("conf_thresh", 0.01));
    const auto listed = [&](const Variable &values) {
      return layers::flatten(layers::transpose(layers::where(counts, values, 0.0), {0, 1, 3, 4, 2}),
                             1, 3);
    };
    return std::vector{listed(layers::concat({least, most}, 2)),
                       listed(layers::sigmoid(part(5, 5 + classes)) * confidence)};
  });
  n.out(results[0], "Boxes");
  n.out(results[1], "Scores");
}

}  // namespace

void addBoxes(Converters &converters) {
  converters["prior_box"] = convertPriorBox;
  converters["box_coder"] = convertBoxCoder;
  converters["yolo_box"] = convertYoloBox;
  converters["multiclass_nms"] = converters["multiclass_nms2"] = converters["multiclass_nms3"] =
      convertNms;
}

}  // namespace fleet::paddle
