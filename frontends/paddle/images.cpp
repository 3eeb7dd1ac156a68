// Convolutions, pooling, norms and resizing, over one to three sides.

#include "fleet/image_layers.h"
#include "fleet/indexing_layers.h"
#include "frontends/paddle/node.h"

namespace fleet::paddle {
namespace {

bool isChannelsLast(const Node &n) {
  return n.text("data_format").ends_with("C") || n.text("data_layout").ends_with("C");
}

/// The input as [batch, channels, ...], with at least `sides` further dimensions.
Variable imagesOf(Node &n, StringRef slot, size_t sides = 1) {
  const Variable x = n.in(slot);
  if (x.shape().size() < 2 + sides) n.refuse("it needs images, not {}", to_string(x.sizes()));
  return isChannelsLast(n) ? layers::move_axes(x, {-1}, {1}, n.where) : x;
}

void outImages(Node &n, const Variable &y, StringRef slot = "Out") {
  n.out(isChannelsLast(n) ? layers::move_axes(y, {1}, {-1}, n.where) : y, slot);
}

Extents sidesOfImages(Node &n, const Variable &x) {
  return Extents(llvm::drop_begin(n.layer.use(x).shape(), 2));
}

/// A positive number for each side. They are ones if the op states none.
Shape perSide(const Node &n, StringRef name, size_t sides, ArrayRef<StringRef> slots = {}) {
  Shape given = n.constants(name, slots);
  if (given.empty()) given.assign(sides, 1);
  if (given.size() != sides || *llvm::min_element(given) < 1 ||
      *llvm::max_element(given) > kLongest)
    n.refuse("'{}' cannot be {}", name.str(), to_string(given));
  return given;
}

/// The paddings before and after each side.
Extents marginsOf(const Node &n, const Extents &sides, const Shape &window) {
  const std::string rule = n.text("padding_algorithm");
  const Shape given = n.constants("paddings", {});
  Extents margins;
  if (rule == "VALID") return Extents(2 * sides.size());
  if (rule == "SAME") {
    const Shape strides = perSide(n, "strides", sides.size());
    for (const auto [side, reach, stride] : llvm::zip_equal(sides, window, strides)) {
      const Extent last = side - (side - 1).floorDivide(stride) * stride;
      const Extent total = Extent(reach) - lesser(last, reach);
      margins.append({total.floorDivide(2), total - total.floorDivide(2)});
    }
    return margins;
  }
  if (!rule.empty() && rule != "EXPLICIT") n.refuse("its padding_algorithm cannot be '{}'", rule);
  for (const int64_t margin : given) margins.append(given.size() == sides.size() ? 2 : 1, margin);
  if (margins.size() != 2 * sides.size()) n.refuse("its paddings cannot be {}", to_string(given));
  return margins;
}

void convertConvolution(Node &n) {
  n.forbid({"Bias", "ResidualData"});
  const Variable x = imagesOf(n, "Input");
  const Variable filter = n.in("Filter");
  const Extents sides = sidesOfImages(n, x);
  const Shape shape = filter.shape();
  if (shape.size() != sides.size() + 2) n.refuse("its filter cannot be {}", to_string(shape));
  const bool isSame = n.text("padding_algorithm") == "SAME";
  layers::Sliding sliding{perSide(n, "strides", sides.size()),
                          sizesOf(marginsOf(n, sides, Shape(shape.begin() + 2, shape.end()))),
                          perSide(n, "dilations", sides.size())};
  if (isSame) sliding.dilations.clear();
  const int groups = n.axis("groups", 1);
  if (!n.op.type().ends_with("transpose"))
    return outImages(n, layers::conv(x, filter, {}, sliding, groups, n.where), "Output");
  const SizeList wanted = sizesOf(n.extents("output_size", {}));
  const Shape more = n.constants("output_padding", {});
  outImages(n,
            layers::conv_transpose(x, filter, {}, sliding, groups, wanted.empty() ? more : Shape(),
                                   wanted, n.where),
            "Output");
}

/// Paddle pools even a side that is shorter than the window. Returns the padding that must follow
/// `side` for that, and refuses a window that has no pixel.
Extent paddingAfter(const Node &n, const Extent &side, int64_t window, int64_t stride,
                    const Extent &before, const Extent &after) {
  const Extent padded = side + before + after;
  if (n.text("padding_algorithm") == "SAME" || (!padded.isStatic() && stride == 1)) return after;
  if (padded.isStatic()) {
    const int64_t room = std::max<int64_t>(padded.constant() - window, 0);
    const int64_t lastStart = (room + (n.flag("ceil_mode") ? stride - 1 : 0)) / stride * stride;
    if (lastStart >= (side + before).constant() || before.constant() >= window)
      n.refuse("a window lies wholly in the padding, and so has no pixel to pool");
  }
  return after + window - lesser(padded, window);
}

void convertPooling(Node &n) {
  const Variable x = imagesOf(n, "X");
  const Extents sides = sidesOfImages(n, x);
  const std::string kind = n.text("pooling_type", n.op.type().starts_with("pool") ? "" : "max");
  if (kind != "max" && kind != "avg") n.refuse("its pooling_type cannot be '{}'", kind);
  const layers::PoolType type = kind == "max" ? layers::PoolType::Max : layers::PoolType::Avg;
  const bool isExclusive = n.flag("exclusive", true);
  const bool isGlobal = n.flag("global_pooling");
  if (n.flag("adaptive") || isGlobal) {
    n.ignore({"ceil_mode", "padding_algorithm", "paddings", "strides"});
    const SizeList cells = sizesOf(n.extents("ksize", {"KernelSize"}));
    return outImages(
        n, layers::adaptive_pool(x, type, isGlobal ? SizeList(sides.size(), 1) : cells, n.where));
  }
  const Shape window = perSide(n, "ksize", sides.size(), {"KernelSize"});
  const Shape strides = perSide(n, "strides", sides.size());
  Extents margins = marginsOf(n, sides, window);
  for (size_t i = 0; i < sides.size(); ++i) {
    margins[2 * i + 1] =
        paddingAfter(n, sides[i], window[i], strides[i], margins[2 * i], margins[2 * i + 1]);
  }
  outImages(n, layers::padded_pool(x, type, window, {strides, sizesOf(margins)},
                                   n.flag("ceil_mode"), isExclusive, n.where));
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
  layers::BatchNormOptions options{.momentum = n.number("momentum", 0.9),
                                   .epsilon = n.number("epsilon", 1e-5),
                                   .param_attr = n.parameter("Scale", 1).second,
                                   .bias_attr = n.parameter("Bias", 1).second,
                                   .moving_mean_name = n.parameter("Mean", 1).second.name,
                                   .moving_variance_name = n.parameter("Variance", 1).second.name};
  // Paddle sets use_global_stats whenever it saves in eval mode, so alone it freezes nothing.
  const bool usesRunning = n.flag("use_global_stats");
  const bool alwaysUsesBatch = n.flag("trainable_statistics") && !usesRunning;
  options.is_test = n.whole.loops > 0 || (usesRunning && options.param_attr.trainable == false &&
                                          options.bias_attr.trainable == false);
  const Variable x = imagesOf(n, "X", 0);
  const Variable y = alwaysUsesBatch || (n.hasLod() && !options.is_test)
                         ? normalizedByBatch(n, x, options, alwaysUsesBatch)
                         : layers::batch_norm(x, options, n.where);
  outImages(n, y, "Y");
}

void convertLayerNorm(Node &n) {
  const Expr x = n.floats();
  const int64_t dims = std::ssize(x.shape()) - n.layer.dim(x, n.axis("begin_norm_axis", 1));
  n.out(layers::normalize_last(n.in(), static_cast<int>(dims), n.optional("Scale"),
                               n.optional("Bias"), n.number("epsilon", 1e-5), n.where),
        "Y");
}

void convertGroupNorm(Node &n) {
  const Variable x = imagesOf(n, "X", 0);
  outImages(n,
            layers::normalize_groups(x, n.integer("groups", x.shape()[1]), n.optional("Scale"),
                                     n.optional("Bias"), n.number("epsilon", 1e-5), n.where),
            "Y");
}

/// `side` times `scale`, rounded down.
Extent scaledSide(const Node &n, const Extent &side, double scale) {
  constexpr int64_t kFinest = 1024;
  if (side.isStatic()) {
    const double size = static_cast<float>(scale) * static_cast<float>(side.constant());
    if (std::isless(std::abs(size), kLongest)) return static_cast<int64_t>(size);
  } else if (const double parts = scale * kFinest;
             std::isless(std::abs(parts), kLongest) && parts == std::floor(parts)) {
    return (side * static_cast<int64_t>(parts)).floorDivide(kFinest);
  }
  n.refuse("cannot scale {} pixels by {}", side.str(), scale);
}

void convertResize(Node &n) {
  using enum layers::Interpolation;
  n.forbid({"Scale"});
  Variable x = imagesOf(n, "X");
  const Extents sides = sidesOfImages(n, x);
  const std::string method = n.op.type().substr(0, n.op.type().find('_'));
  if (n.text("interp_method", method) != method)
    n.refuse("its interp_method cannot be '{}'", n.text("interp_method"));
  layers::InterpolateOptions options{
      .mode = method == "nearest" ? Nearest : Linear,
      .align_corners = n.flag("align_corners", true),
      .half_pixel = n.integer("align_mode", 1) == 0 || method == "bicubic"};
  if (method == "bicubic") options.mode = Cubic;
  const Extents stated = {n.axis("out_d", 0), n.axis("out_h", 0), n.axis("out_w", 0)};
  Extents size = n.extents("size", {"SizeTensor", "OutSize"});
  std::vector<double> scales = n.numbers("scale");
  if (scales.empty()) scales = {n.number("scale", 0)};
  scales.resize(sides.size(), scales.back());
  const bool stepsByScale = n.op.type().ends_with("v2");
  if (scales[0] > 0 && n.has("OutSize") && stepsByScale)
    n.refuse("it cannot have both a scale and an OutSize");
  if (size.empty() && scales[0] > 0) {
    for (const auto [side, scale] : llvm::zip_equal(sides, scales)) {
      size.push_back(scaledSide(n, side, scale));
      if (stepsByScale && !options.align_corners) options.steps.emplace_back(1 / scale);
    }
  }
  if (size.empty()) llvm::append_range(size, ArrayRef(stated).take_back(sides.size()));
  if (size.size() != sides.size())
    n.refuse("cannot resize {} to {}", describe(sides), describe(size));
  for (const auto [index, side] : llvm::enumerate(n.layer.bounded(size))) {
    // For a single pixel Paddle takes the first, not the centre.
    if (side == 1) x = layers::narrow(x, static_cast<int>(index) + 2, 0, 1, n.where);
  }
  outImages(n, layers::interpolate(x, sizesOf(size), options, n.where));
}

void convertGridSampling(Node &n) {
  using enum layers::Outside;
  const std::map<std::string, layers::Outside> rules = {
      {"zeros", Zeros}, {"border", Border}, {"reflection", Reflection}};
  const auto rule = rules.find(n.text("padding_mode", "zeros"));
  const std::string mode = n.text("mode", "bilinear");
  if (rule == rules.end() || (mode != "bilinear" && mode != "nearest"))
    n.refuse("it cannot have the modes '{}' and '{}'", mode, n.text("padding_mode"));
  n.out(layers::grid_sample(n.in(), n.in("Grid"), mode == "nearest", rule->second,
                            n.flag("align_corners", true), n.where),
        "Output");
}

void convertImagePadding(Node &n) {
  using enum layers::PadMode;
  const std::map<std::string, layers::PadMode> modes = {{"constant", Constant},
                                                        {"reflect", Reflect},
                                                        {"replicate", Replicate},
                                                        {"edge", Replicate},
                                                        {"circular", Circular}};
  const auto mode = modes.find(n.text("mode", "constant"));
  if (mode == modes.end()) n.refuse("its mode cannot be '{}'", n.text("mode"));
  const bool isVolume = n.op.type() == "pad3d";
  const SizeList given = sizesOf(n.extents("paddings", {"Paddings"}));
  if (given.size() != (isVolume ? 6 : 4)) n.refuse("its paddings cannot be {}", to_string(given));
  SizeList all =
      isVolume ? SizeList{given[4], given[5], given[2], given[3], given[0], given[1]} : given;
  all.insert(isChannelsLast(n) ? all.end() : all.begin(), 2, 0);
  all.insert(all.begin(), 2, 0);
  n.out(layers::pad_with(n.in(), all, mode->second, n.number(isVolume ? "value" : "pad_value", 0),
                         n.where));
}

}  // namespace

void addImages(Converters &converters) {
  for (const std::string type : {"conv2d", "depthwise_conv2d", "conv3d"})
    converters[type] = converters[type + "_transpose"] = convertConvolution;
  for (const std::string method : {"nearest", "linear", "bilinear", "trilinear", "bicubic"})
    converters[method + "_interp"] = converters[method + "_interp_v2"] = convertResize;
  converters["pool2d"] = converters["pool3d"] = converters["max_pool2d_with_index"] =
      convertPooling;
  converters["batch_norm"] = converters["sync_batch_norm"] = convertBatchNorm;
  converters["layer_norm"] = convertLayerNorm;
  converters["group_norm"] = converters["instance_norm"] = convertGroupNorm;
  converters["pad2d"] = converters["pad3d"] = convertImagePadding;
  converters["grid_sampler"] = convertGridSampling;

  using Shuffle = Variable (*)(const Variable &, int64_t, Where);
  const auto add = [&](const char *type, Shuffle layer, const char *count) {
    converters[type] = [=](Node &n) {
      outImages(n, layer(imagesOf(n, "X"), n.axis(count, 1), n.where));
    };
  };
  add("pixel_shuffle", layers::pixel_shuffle, "upscale_factor");
  add("pixel_unshuffle", layers::pixel_unshuffle, "downscale_factor");
  add("shuffle_channel", layers::channel_shuffle, "group");
  add("channel_shuffle", layers::channel_shuffle, "groups");
}

}  // namespace fleet::paddle
