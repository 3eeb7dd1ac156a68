// Convolutions, pooling, norms, resizing and detection.

#include "fleet/detection_layers.h"
#include "frontends/paddle/node.h"

namespace fleet::paddle {
namespace {

using layers::Size2d;

bool isChannelsLast(const Node &n) {
  return n.text("data_format") == "NHWC" || n.text("data_layout") == "NHWC";
}

/// The input as [batch, channels, height, width], of which only the batch may be dynamic.
Variable imagesOf(Node &n, StringRef slot) {
  const Variable x = n.in(slot);
  const Shape shape = x.shape();
  if (shape.size() != 4 || llvm::is_contained(llvm::drop_begin(shape), -1))
    n.refuse("it needs images, not {}", to_string(shape));
  return isChannelsLast(n) ? layers::transpose(x, {0, 3, 1, 2}, n.where) : x;
}

void outImages(Node &n, const Variable &y, StringRef slot = "Out") {
  n.out(isChannelsLast(n) ? layers::transpose(y, {0, 2, 3, 1}, n.where) : y, slot);
}

Size2d pairOf(const Node &n, StringRef name) {
  const Shape given = n.constants(name, {});
  if (given.empty()) return 1;
  if (given.size() != 2 || std::min(given[0], given[1]) < 1)
    n.refuse("'{}' cannot be {}", name.str(), to_string(given));
  return {given[0], given[1]};
}

/// The paddings at the top, bottom, left and right.
Shape marginsOf(const Node &n, const Variable &x, Size2d window) {
  const std::string rule = n.text("padding_algorithm");
  Shape given = n.constants("paddings", {});
  if (rule == "VALID") return Shape(4);
  if (rule == "SAME") {
    const auto total = [](int64_t size, int64_t reach, int64_t stride) {
      return std::max<int64_t>((size - 1) / stride * stride + reach - size, 0);
    };
    const Size2d stride = pairOf(n, "strides");
    const int64_t rows = total(x.shape()[2], window.height, stride.height);
    const int64_t columns = total(x.shape()[3], window.width, stride.width);
    return {rows / 2, rows - rows / 2, columns / 2, columns - columns / 2};
  }
  if (!rule.empty() && rule != "EXPLICIT") n.refuse("its padding_algorithm cannot be '{}'", rule);
  if (given.size() == 2) return {given[0], given[0], given[1], given[1]};
  if (given.size() != 4) n.refuse("its paddings cannot be {}", to_string(given));
  return given;
}

bool isEven(const Shape &margins) { return margins[0] == margins[1] && margins[2] == margins[3]; }

/// Pads `x` itself if the margins differ between opposite sides. Returns the padding that is left
/// for the window, which is alike at both ends.
Size2d padUnevenly(const Node &n, Variable &x, Shape margins, double value) {
  if (isEven(margins)) return {margins[0], margins[2]};
  margins.insert(margins.begin(), 4, 0);
  x = layers::pad(x, margins, value, n.where);
  return 0;
}

void convertConvolution(Node &n) {
  n.forbid({"Bias", "ResidualData"});
  Variable x = imagesOf(n, "Input");
  const bool isTransposed = n.op.type().ends_with("transpose");
  // A filter may be computed, as Conv1D's is. The layers give a parameter its usual first values.
  const bool isComputed = !isTransposed && !n.isParameter("Filter");
  const auto [shape, attr] =
      isComputed ? std::pair(n.in("Filter").shape(), ParamAttr()) : n.parameter("Filter", 4);
  if (n.layer.extents(shape).size() != 4) n.refuse("its filter cannot be {}", to_string(shape));
  const bool isSame = n.text("padding_algorithm") == "SAME";
  const Size2d dilation = pairOf(n, "dilations");
  layers::Conv2dOptions options{.stride = pairOf(n, "strides"),
                                .dilation = isSame ? 1 : dilation,
                                .param_attr = attr,
                                .bias_attr = std::nullopt,
                                .groups = n.axis("groups", 1)};
  const Size2d size(shape[2], shape[3]);
  const Shape margins = marginsOf(n, x, size);
  if (!isTransposed) {
    options.padding = padUnevenly(n, x, margins, 0);
    if (isComputed)
      return outImages(n, layers::convolve(x, n.in("Filter"), options, n.where), "Output");
    return outImages(n, layers::conv2d(x, shape[0], size, options, n.where), "Output");
  }
  if (isSame || !n.integers("output_size").empty())
    n.refuse("it needs explicit paddings, and no output_size");
  Shape more = n.constants("output_padding", {});
  more.resize(2);
  n.layer.bounded({shape[1], options.groups});
  const Variable whole =
      layers::conv2d_transpose(x, shape[1] * options.groups, size, options, n.where);
  const Shape cuts = {
      0, 0, 0, 0, -margins[0], more[0] - margins[1], -margins[2], more[1] - margins[3]};
  outImages(n, layers::pad(whole, cuts, 0, n.where), "Output");
}

/// The padding after `size` positions that Paddle's last window needs. It is negative if that
/// window ends before the last position.
int64_t paddingAfter(const Node &n, int64_t size, int64_t window, int64_t stride, int64_t before,
                     int64_t after) {
  const int64_t room = size + before + after - window;
  if (room < 0 || std::min(before, after) < 0)
    n.refuse("a window of {} does not fit {} pixels with paddings {} and {}", window, size, before,
             after);
  const int64_t lastStart =
      (room + (n.flag("ceil_mode") ? stride - 1 : 0)) / stride * stride - before;
  if (lastStart >= size || before >= window)
    n.refuse("a window lies wholly in the padding, and so has no pixel to pool");
  return lastStart + window - size;
}

void convertPooling(Node &n) {
  const Variable x = imagesOf(n, "X");
  const std::string type = n.text("pooling_type", n.op.type() == "pool2d" ? "" : "max");
  if (type != "max" && type != "avg") n.refuse("its pooling_type cannot be '{}'", type);
  const bool isMax = type == "max";
  layers::Pool2dOptions options{.pool_type = isMax ? layers::PoolType::Max : layers::PoolType::Avg,
                                .global_pooling = n.flag("global_pooling"),
                                .exclusive = n.flag("exclusive", true)};
  if (n.flag("adaptive") || options.global_pooling) {
    n.ignore({"ceil_mode", "ksize", "padding_algorithm", "paddings", "strides"});
    return outImages(
        n, options.global_pooling
               ? layers::pool2d(x, options, n.where)
               : layers::adaptive_pool2d(x, pairOf(n, "ksize"), options.pool_type, n.where));
  }
  const Size2d size = options.pool_size = pairOf(n, "ksize");
  const Size2d stride = options.pool_stride = pairOf(n, "strides");
  const Shape margins = marginsOf(n, x, size);
  const int64_t top = margins[0];
  const int64_t left = margins[2];
  const int64_t height = x.shape()[2];
  const int64_t width = x.shape()[3];
  const int64_t bottom = paddingAfter(n, height, size.height, stride.height, top, margins[1]);
  const int64_t right = paddingAfter(n, width, size.width, stride.width, left, margins[3]);
  if (isEven(margins)) {
    options.pool_padding = {top, left};
    options.ceil_mode = n.flag("ceil_mode");
    return outImages(n, layers::pool2d(x, options, n.where));
  }
  // `images` already has `rows` and `columns` of the padding on each side.
  const auto pooled = [&](const Variable &images, int64_t rows, int64_t columns) {
    const Shape paddings = {0, 0, 0, 0, top - rows, bottom - rows, left - columns, right - columns};
    const double nothing = isMax ? std::numeric_limits<float>::lowest() : 0;
    return layers::pool2d(layers::pad(images, paddings, nothing, n.where), options, n.where);
  };
  const Variable y = pooled(x, 0, 0);
  if (isMax) return outImages(n, y);
  // Where padding counts toward the divisor, Paddle takes the top's and the left's for both sides.
  const int64_t rows = options.exclusive ? 0 : top;
  const int64_t columns = options.exclusive ? 0 : left;
  const Variable counted = layers::fill_constant({1, 1, height + 2 * rows, width + 2 * columns}, 1,
                                                 DType::Float32, n.where);
  outImages(n, Operand(y, n.where) / pooled(counted, rows, columns));
}

/// Batch norm by the statistics of the rows that are not padding. With `alsoInTests`, the running
/// ones are never used.
Variable normalizedByBatch(Node &n, const Variable &input, layers::BatchNormOptions options,
                           bool alsoInTests) {
  Builder &b = n.b;
  options.is_test = true;  // This layer only checks the input and makes the variables.
  auto norm = n.layer.use(layers::batch_norm(input, options, n.where)).getDefiningOp<BatchNormOp>();
  const Expr x = n.layer.use(input);
  const SmallVector<int64_t> samples = otherDims(1, x.shape().size());
  const auto perChannel = [&](Value values) { return b.expand(values, x.shape(), 1); };
  const Expr isPresent = b.expand(n.presentRows(), x.shape(), 0);
  const Expr count = b.sum(b.toFloats(isPresent), samples);
  const auto statistic = [&](const Expr &terms, Value running) {
    const Expr total = b.sum(b.select(isPresent, terms, 0.0), samples);
    const Expr now = total / maximum(count, 1.0);
    if (alsoInTests) return now;
    const Expr change = (now - b(running)) * (1 - options.momentum);
    const Expr moved = b(running) + b.select(compare(count, Predicate::Gt, 0.0), change, 0.0);
    b.make<WriteOp>(running.getDefiningOp<ReadOp>().getVar(), moved);
    // ByModeOp has no derivative, so it only chooses between constants here.
    const Expr zero = b.scalar(0);
    const Expr isTest = b.apply<ByModeOp>(zero, b.scalar(1), false);
    return b.select(compare(isTest, Predicate::Eq, zero), now, b(running));
  };
  const Expr centered = x - perChannel(statistic(x, norm.getMean()));
  const Expr variance = statistic(centered * centered, norm.getVariance());
  const Expr scaled =
      centered * perChannel(b(norm.getScale()) / b.sqrt(variance + options.epsilon));
  return n.layer.lend(scaled + perChannel(norm.getBias()));
}

void convertBatchNorm(Node &n) {
  const bool moves = isChannelsLast(n) && n.in().shape().size() > 2;
  const int last = static_cast<int>(n.in().shape().size()) - 1;
  const auto moved = [&](const Variable &x, int from, int to) {
    std::vector<int> order;
    for (const int64_t dim : otherDims(from, last + 1)) order.push_back(static_cast<int>(dim));
    order.insert(order.begin() + to, from);
    return layers::transpose(x, order, n.where);
  };
  layers::BatchNormOptions options{.momentum = n.number("momentum", 0.9),
                                   .epsilon = n.number("epsilon", 1e-5),
                                   .param_attr = n.parameter("Scale", 1).second,
                                   .bias_attr = n.parameter("Bias", 1).second,
                                   .moving_mean_name = n.parameter("Mean", 1).second.name,
                                   .moving_variance_name = n.parameter("Variance", 1).second.name};
  // Paddle sets use_global_stats whenever it saves in eval mode, so alone it freezes nothing.
  const bool usesRunning = n.flag("use_global_stats");
  const bool alwaysUsesBatch = n.flag("trainable_statistics") && !usesRunning;
  options.is_test =
      usesRunning && options.param_attr.trainable == false && options.bias_attr.trainable == false;
  const Variable x = moves ? moved(n.in(), last, 1) : n.in();
  const Variable y = alwaysUsesBatch || (n.hasLod() && !options.is_test)
                         ? normalizedByBatch(n, x, options, alwaysUsesBatch)
                         : layers::batch_norm(x, options, n.where);
  n.out(moves ? moved(y, 1, last) : y, "Y");
}

/// Standardizes each run of `run` elements. Scale and bias apply to the dimensions `dims`.
Variable normalized(Node &n, const Expr &x, const Extent &run, ArrayRef<int64_t> dims) {
  if (!run.isStatic()) n.refuse("cannot normalize {} elements", run.str());
  const Standardized standard(n.b, n.reshaped(x, {-1, run}), n.number("epsilon", 1e-5));
  Expr y = n.b.reshape(standard.rows, x.shape());
  const auto spread = [&](StringRef slot) {
    const Extents own(llvm::map_range(dims, [&](int64_t dim) { return x.shape()[dim]; }));
    return n.b.expand(n.reshaped(n.floats(slot), own), x.shape(), dims);
  };
  if (n.has("Scale")) y = y * spread("Scale");
  return n.layer.lend(n.has("Bias") ? y + spread("Bias") : y);
}

void convertLayerNorm(Node &n) {
  const Expr x = n.floats();
  const Extents shape = x.shape();
  const int64_t first = n.layer.dim(x, n.axis("begin_norm_axis", 1));
  const auto dims = llvm::to_vector(llvm::seq<int64_t>(first, std::ssize(shape)));
  n.out(normalized(n, x, product(ArrayRef(shape).drop_front(first)), dims), "Y");
}

void convertGroupNorm(Node &n) {
  const Variable x = imagesOf(n, "X");
  const Shape shape = x.shape();
  const int64_t groups = n.integer("groups", shape[1]);
  if (groups < 1 || shape[1] % groups != 0)
    n.refuse("{} groups do not divide {} channels", groups, shape[1]);
  outImages(n, normalized(n, n.layer.floats(x), shape[1] / groups * shape[2] * shape[3], 1), "Y");
}

void convertResize(Node &n) {
  n.forbid({"Scale"});
  Variable x = imagesOf(n, "X");
  const bool isBilinear = n.op.type().starts_with("bilinear");
  const std::string method = isBilinear ? "bilinear" : "nearest";
  if (n.text("interp_method", method) != method)
    n.refuse("its interp_method cannot be '{}'", n.text("interp_method"));
  n.ignore({"out_d", "out_h", "out_w"});  // Sizes that are given otherwise come first.
  Shape size = n.constants("size", {"SizeTensor", "OutSize"});
  std::vector<double> scales = n.numbers("scale");
  if (scales.empty()) scales = {n.number("scale", 0)};
  if (scales[0] > 0 && n.has("OutSize") && n.op.type().ends_with("v2"))
    n.refuse("it cannot have both a scale and an OutSize");
  if (size.empty() && scales[0] > 0) {
    for (const auto &[scale, old] :
         {std::pair(scales[0], x.shape()[2]), std::pair(scales.back(), x.shape()[3])}) {
      const double side = static_cast<float>(scale) * static_cast<float>(old);
      // Paddle 2 steps by the scale itself, which is then not the ratio of the sizes.
      if (!std::isless(std::abs(side), kLongest) ||
          (side != std::floor(side) && n.op.type().ends_with("v2")))
        n.refuse("its scale gives {} pixels, and Fleet needs a whole number", side);
      size.push_back(static_cast<int64_t>(side));
    }
  }
  if (size.size() != 2) size = {n.axis("out_h", 0), n.axis("out_w", 0)};
  for (const int axis : {0, 1}) {  // For a single pixel Paddle takes the first, not the centre.
    if (size[axis] == 1) x = layers::slice(x, 2 + axis, 0, 1, n.where);
  }
  outImages(n, layers::resize(x, {size[0], size[1]},
                              {.bilinear = isBilinear,
                               .align_corners = n.flag("align_corners", true),
                               .half_pixel = n.integer("align_mode", 1) == 0},
                              n.where));
}

void convertImagePadding(Node &n) {
  const bool isVolume = n.op.type() == "pad3d";
  const Shape given = n.constants("paddings", {"Paddings"});
  if (given.size() != (isVolume ? 6 : 4)) n.refuse("its paddings cannot be {}", to_string(given));
  Shape all = isVolume ? Shape{given[4], given[5], given[2], given[3], given[0], given[1]} : given;
  all.insert(n.text("data_format").ends_with("C") ? all.end() : all.begin(), 2, 0);
  all.insert(all.begin(), 2, 0);
  const std::string mode = n.text("mode", "constant");
  const double value = n.number(isVolume ? "value" : "pad_value", 0);
  if (mode == "constant") return n.out(layers::pad(n.in(), all, value, n.where));
  if (mode != "reflect" && mode != "replicate" && mode != "edge")
    n.refuse("its mode cannot be '{}'", mode);
  Expr x = n.value();
  for (int64_t dim = 1; 2 * dim < std::ssize(all); ++dim) {
    const int64_t before = all[2 * dim];
    if (before == 0 && all[2 * dim + 1] == 0) continue;
    const Extent side = x.shape()[n.layer.dim(x, dim)];
    if (!side.isStatic()) n.refuse("it cannot pad {} positions so", side.str());
    const auto last = static_cast<double>(side.constant() - 1);
    n.layer.bounded({std::max<int64_t>(before, 1), std::max<int64_t>(all[2 * dim + 1], 1)});
    if (before < 0 || all[2 * dim + 1] < 0) n.refuse("its paddings cannot be negative");
    if (mode == "reflect" && std::max(before, all[2 * dim + 1]) >= side.constant())
      n.refuse("{} positions are too few to reflect its paddings {}", side.str(), to_string(given));
    const Extents count = n.layer.bounded({side + before + all[2 * dim + 1]});
    const Expr places = n.b.iota(count, 0) - static_cast<double>(before);
    const Expr inside = minimum(maximum(places, 0.0), last);
    x = n.picked(x, dim, mode == "reflect" ? inside * 2.0 - places : inside);
  }
  n.out(x);
}

void convertPixelShuffle(Node &n) {
  const Expr x = n.layer.use(imagesOf(n, "X"));
  const Extents shape = x.shape();
  const int64_t factor = n.axis("upscale_factor", 1);
  const Expr blocks = n.reshaped(x, {0, -1, factor, factor, shape[2], shape[3]});
  const Extents large = {shape[0], blocks.shape()[1], shape[2] * factor, shape[3] * factor};
  outImages(n, n.layer.lend(n.b.reshape(n.b.transpose(blocks, {0, 1, 4, 2, 5, 3}), large)));
}

void convertPriorBox(Node &n) {
  std::array steps = {n.number("step_h", 0), n.number("step_w", 0)};
  if (llvm::is_contained(steps, 0)) steps = {};  // Paddle then works out both.
  const Variable boxes =
      layers::prior_box(imagesOf(n, "Input"), imagesOf(n, "Image"),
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
  if (!n.flag("normalized", true) || n.number("nms_eta", 1) != 1)
    n.refuse("only normalized boxes and an nms_eta of 1 are supported");
  const Variable found = layers::multiclass_nms(n.in("BBoxes"), n.in("Scores"),
                                                {.score_threshold = n.number("score_threshold", 0),
                                                 .nms_threshold = n.number("nms_threshold", 0.3),
                                                 .keep_top_k = n.integer("keep_top_k", 0),
                                                 .background_label = n.axis("background_label", 0),
                                                 .nms_top_k = n.integer("nms_top_k", -1)},
                                                n.where);
  n.out(found);
  const Expr labels = n.b.slice(n.layer.use(found), 2, 0, 1);
  n.out(n.b.toIndices(n.b.sum(n.b.toFloats(compare(labels, Predicate::Ge, 0.0)), {1, 2})),
        "NmsRoisNum");
}

}  // namespace

void addImages(Converters &converters) {
  for (const char *type :
       {"conv2d", "depthwise_conv2d", "conv2d_transpose", "depthwise_conv2d_transpose"})
    converters[type] = convertConvolution;
  for (const char *type :
       {"nearest_interp", "nearest_interp_v2", "bilinear_interp", "bilinear_interp_v2"})
    converters[type] = convertResize;
  converters["pool2d"] = converters["max_pool2d_with_index"] = convertPooling;
  converters["pixel_shuffle"] = convertPixelShuffle;
  converters["batch_norm"] = converters["sync_batch_norm"] = convertBatchNorm;
  converters["layer_norm"] = convertLayerNorm;
  converters["group_norm"] = converters["instance_norm"] = convertGroupNorm;
  converters["pad2d"] = converters["pad3d"] = convertImagePadding;
  converters["prior_box"] = convertPriorBox;
  converters["box_coder"] = convertBoxCoder;
  converters["multiclass_nms"] = converters["multiclass_nms2"] = converters["multiclass_nms3"] =
      convertNms;
  converters["shuffle_channel"] = [](Node &n) {
    const Expr x = n.layer.use(imagesOf(n, "X"));
    const Expr groups = n.reshaped(x, {0, n.axis("group", 1), -1, x.shape()[2] * x.shape()[3]});
    n.out(n.b.reshape(n.b.transpose(groups, {0, 2, 1, 3}), x.shape()));
  };
}

}  // namespace fleet::paddle
