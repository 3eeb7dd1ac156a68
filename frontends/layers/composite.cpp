#include <fmt/ranges.h>

#include "fleet/compose.h"
#include "fleet/composite_layers.h"
#include "frontends/layers/layer.h"

namespace fleet::layers {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

/// The most parts of a split.
constexpr int64_t kMostParts = 4096;

Expr clamped(const Expr &x, double low, double high) { return minimum(maximum(x, low), high); }

Expr floatsLike(Layer &layer, const Variable &variable, const Expr &other) {
  const Expr value = layer.floats(variable);
  if (value.shape() != other.shape())
    layer.refuse("'{}' must be {}, not {}", variable.name(), describe(other.shape()),
                 describe(value.shape()));
  return value;
}

int64_t staticSize(Layer &layer, const Expr &x, int64_t dim) {
  if (!x.shape()[dim].isStatic())
    layer.refuse("dimension {} of {} is the batch or a length", dim, describe(x.shape()));
  return x.shape()[dim].constant();
}

/// Negative numbers cut positions off.
Expr padded(Layer &layer, Expr x, int64_t dim, int64_t before, int64_t after, double value = 0) {
  if (before == 0 && after == 0) return x;
  const int64_t size = staticSize(layer, x, dim);
  const auto [least, most] = std::minmax(before, after);
  const int64_t begin = -std::clamp(before, -size, int64_t{0});
  const int64_t end = size + std::clamp(after, -size, int64_t{0});
  if (begin >= end || most > kLongest)
    layer.refuse("cannot pad {} positions with {} and {}", size, before, after);
  if (least < 0) x = layer.b.slice(x, dim, begin, end);
  SmallVector<Value> parts = {x};
  Extents shape = x.shape();
  for (const auto &[place, count] : {std::pair(1, after), std::pair(0, before)}) {
    shape[dim] = count;
    if (count > 0)
      parts.insert(parts.begin() + place, layer.constant(value, layer.bounded(shape), dtypeOf(x)));
  }
  return layer.b.concat(parts, dim);
}

/// [from, to]: the share of each old pixel in each new one.
Expr resampling(Builder &b, int64_t from, int64_t to, const ResizeOptions &options) {
  const int64_t ends = options.align_corners ? 1 : 0;
  const auto old = static_cast<double>(from - ends);
  const auto now = static_cast<double>(std::max<int64_t>(to - ends, 1));
  const Expr source = b.iota({from, to}, 0);
  const Expr target = b.iota({from, to}, 1);
  if (!options.bilinear) {
    // The step is a float, as in Paddle and PyTorch, whose rounding decides at a pixel's edge.
    const Expr place = minimum(b.toFloats(target) * (old / now), static_cast<double>(from - 1));
    const Expr edge = b.toFloats(source) - 0.5 * static_cast<double>(ends);
    const Expr isPastEdge = compare(place, Predicate::Ge, edge);
    return b.toFloats(both(isPastEdge, compare(place, Predicate::Lt, edge + 1.0)));
  }
  const double shift = options.half_pixel && !options.align_corners ? 0.5 : 0;
  const Expr place = (b.toFloats(target) + shift) * (old / now) - shift;
  const Expr distance = clamped(place, 0, static_cast<double>(from - 1)) - b.toFloats(source);
  return maximum(1.0 - maximum(distance, -distance), 0.0);
}

}  // namespace

Variable named(const Variable &x, const std::string &name, Where where) {
  Layer layer("named", where);
  if (name.empty()) layer.refuse("a name cannot be empty");
  return layer.finish(layer.use(x), name);
}

Variable scale(const Variable &x, double scale, double bias, Where where) {
  Layer layer("scale", where);
  Expr y = layer.numbers(x);
  if (scale != 1) y = y * layer.constant(scale, {}, dtypeOf(y));
  return layer.finish(bias == 0 ? y : y + layer.constant(bias, {}, dtypeOf(y)));
}

Variable clip(const Variable &x, double min, double max, Where where) {
  Layer layer("clip", where);
  if (!std::islessequal(min, max)) layer.refuse("cannot clip to [{}, {}]", min, max);
  return layer.finish(clamped(layer.floats(x), min, max));
}

Variable hard_sigmoid(const Variable &x, double slope, double offset, Where where) {
  Layer layer("hard_sigmoid", where);
  return layer.finish(clamped(layer.floats(x) * slope + offset, 0, 1));
}

Variable hard_swish(const Variable &x, double threshold, double scale, double offset, Where where) {
  Layer layer("hard_swish", where);
  const Expr value = layer.floats(x);
  return layer.finish(value * clamped(value + offset, 0, threshold) * (1 / scale));
}

Variable swish(const Variable &x, double beta, Where where) {
  Layer layer("swish", where);
  const Expr value = layer.floats(x);
  return layer.finish(value * layer.b.sigmoid(value * beta));
}

Variable softplus(const Variable &x, double beta, double threshold, Where where) {
  Layer layer("softplus", where);
  if (beta == 0) layer.refuse("beta cannot be 0");
  const Expr value = layer.floats(x);
  const Expr scaled = value * beta;
  const Expr curve = ir::softplus(scaled) * (1 / beta);
  return layer.finish(layer.b.select(compare(scaled, Predicate::Gt, threshold), value, curve));
}

Variable elu(const Variable &x, double alpha, Where where) {
  Layer layer("elu", where);
  const Expr value = layer.floats(x);
  const Expr isPositive = compare(value, Predicate::Gt, 0.0);
  const Expr below = (layer.b.exp(layer.b.select(isPositive, 0.0, value)) - 1.0) * alpha;
  return layer.finish(layer.b.select(isPositive, value, below));
}

Variable sigmoid_cross_entropy_with_logits(const Variable &x, const Variable &label,
                                           std::int64_t ignore_index, Where where) {
  Layer layer("sigmoid_cross_entropy_with_logits", where);
  const Expr logits = layer.floats(x);
  const Expr y = floatsLike(layer, label, logits);
  const Expr wanted = logits * y;
  const Expr loss = ir::softplus(logits) - wanted;
  return layer.finish(
      layer.b.select(compare(y, Predicate::Eq, static_cast<double>(ignore_index)), 0.0, loss));
}

Variable log_loss(const Variable &input, const Variable &label, double epsilon, Where where) {
  Layer layer("log_loss", where);
  const Expr p = layer.floats(input);
  const Expr y = floatsLike(layer, label, p);
  const Expr ofOnes = y * layer.b.log(p + epsilon);
  const Expr ofZeros = layer.b.log(1.0 - p + epsilon);
  return layer.finish((y - 1.0) * ofZeros - ofOnes);
}

Variable squeeze(const Variable &x, const std::vector<int> &axes, Where where) {
  Layer layer("squeeze", where);
  const Expr value = layer.use(x);
  const auto dims = llvm::map_to_vector(axes, [&](int axis) { return layer.dim(value, axis); });
  Extents shape;
  for (const auto [dim, size] : llvm::enumerate(value.shape())) {
    if (size != 1 || !(dims.empty() || llvm::is_contained(dims, static_cast<int64_t>(dim))))
      shape.push_back(size);
  }
  return layer.finish(layer.b.reshape(value, shape));
}

Variable flatten(const Variable &x, int start_axis, int stop_axis, Where where) {
  Layer layer("flatten", where);
  const Expr value = layer.use(x);
  const int64_t first = layer.dim(value, start_axis);
  const int64_t last = layer.dim(value, stop_axis);
  if (first > last) layer.refuse("axis {} comes after axis {}", start_axis, stop_axis);
  const Extents old = value.shape();
  Extents shape(old.begin(), old.begin() + first);
  shape.push_back(product(ArrayRef(old).slice(first, last + 1 - first)));
  shape.append(old.begin() + last + 1, old.end());
  return layer.finish(layer.b.reshape(value, shape));
}

std::vector<Variable> split(const Variable &x, const Shape &sections, int axis, Where where) {
  Layer layer("split", where);
  const Expr value = layer.use(x);
  const int64_t dim = layer.dim(value, axis);
  const int64_t size = staticSize(layer, value, dim);
  int64_t rest = size;
  for (const int64_t section : sections) rest -= std::clamp<int64_t>(section, 0, size + 1);
  const auto open = llvm::count(sections, -1);
  if (llvm::count_if(sections, [](int64_t section) { return section < 1; }) > open || open > 1 ||
      (open == 1 ? rest < 1 : rest != 0)) {
    layer.refuse("cannot cut {} positions into {}", size, sections);
  }
  std::vector<Variable> parts;
  int64_t end = 0;
  for (const int64_t section : sections) {
    const int64_t begin = std::exchange(end, end + (section == -1 ? rest : section));
    parts.push_back(layer.lend(layer.b.slice(value, dim, begin, end)));
  }
  layer.commit();
  return parts;
}

std::vector<Variable> chunk(const Variable &x, std::int64_t chunks, int axis, Where where) {
  Layer layer("chunk", where);
  const Expr value = layer.use(x);
  const int64_t size = staticSize(layer, value, layer.dim(value, axis));
  if (chunks < 1 || chunks > kMostParts || size % chunks != 0)
    layer.refuse("cannot cut {} positions into {} equal parts", size, chunks);
  std::vector<Variable> parts = split(x, Shape(chunks, size / chunks), axis, where);
  layer.commit();
  return parts;
}

Variable stack(const std::vector<Variable> &inputs, int axis, Where where) {
  Layer layer("stack", where);
  std::vector<Variable> parts;
  parts.reserve(inputs.size());
  for (const Variable &input : inputs) parts.push_back(unsqueeze(input, axis, where));
  return layer.finish(layer.use(concat(parts, axis, where)));
}

Variable tile(const Variable &x, const Shape &repeat_times, Where where) {
  Layer layer("tile", where);
  const Expr value = layer.use(x);
  Extents shape = value.shape();
  Shape times = repeat_times;
  while (shape.size() < times.size()) shape.insert(shape.begin(), 1);
  times.insert(times.begin(), shape.size() - times.size(), 1);
  Extents apart;
  Extents repeated;
  for (const auto [size, count] : llvm::zip_equal(shape, times)) {
    apart.append({1, size});
    repeated.append({count, size});
  }
  layer.bounded(repeated);
  for (auto [size, count] : llvm::zip_equal(shape, times)) size = size * count;
  const Expr copies = broadcastTo(layer.b, layer.b.reshape(value, apart), repeated);
  return layer.finish(layer.b.reshape(copies, shape));
}

Variable pad(const Variable &x, const Shape &paddings, double value, Where where) {
  Layer layer("pad", where);
  Expr y = layer.use(x);
  if (paddings.size() != 2 * y.shape().size())
    layer.refuse("shape {} needs two paddings for each dimension, not {}", describe(y.shape()),
                 paddings);
  for (int64_t dim = 0; dim < std::ssize(paddings) / 2; ++dim)
    y = padded(layer, y, dim, paddings[2 * dim], paddings[2 * dim + 1], value);
  return layer.finish(y);
}

Variable one_hot(const Variable &ids, std::int64_t depth, bool allow_out_of_range, Where where) {
  Layer layer("one_hot", where);
  Expr value = layer.use(ids, DType::Int64);
  Extents shape = value.shape();
  shape.push_back(depth);
  layer.bounded(shape);
  if (!allow_out_of_range)
    value = checkedIndices(value, depth, ids.name(), !raggedSources(value).empty());
  return layer.finish(layer.b.toFloats(layer.b.oneHot(value, shape)));
}

Variable along(const Variable &x, int axis, const std::function<Variable(const Variable &)> &layer,
               Where where) {
  Layer own("along", where);
  const Expr value = own.use(x);
  SmallVector<int64_t> order = otherDims({}, value.shape().size());
  std::swap(order[own.dim(value, axis)], order[own.dim(value, -1)]);
  Variable given = layer(llvm::is_sorted(order) ? x : own.lend(own.b.transpose(value, order)));
  const Expr result = own.use(given);
  if (result.shape().size() != order.size())
    own.refuse("the layer must keep the number of dimensions");
  if (!llvm::is_sorted(order)) return own.finish(own.b.transpose(result, order));
  own.commit();
  return given;
}

Variable argmax(const Variable &x, int axis, Where where) {
  Layer layer("argmax", where);
  const Expr value = layer.numbers(x);
  const int64_t dim = layer.dim(value, axis);
  SmallVector<int64_t> order = otherDims(dim, value.shape().size());
  order.push_back(dim);
  return layer.finish(largest(layer.b.transpose(value, order)).positions);
}

Variable l2_normalize(const Variable &x, int axis, double epsilon, Where where) {
  Layer layer("l2_normalize", where);
  Builder &b = layer.b;
  const Expr value = layer.floats(x);
  const int64_t dim = layer.dim(value, axis);
  return layer.finish(value /
                      b.spread(b.sqrt(b.sum(value * value, dim) + epsilon), value.shape(), dim));
}

Variable cos_sim(const Variable &x, const Variable &y, Where where) {
  constexpr double kLeastNorm = 1e-8;  // As in PyTorch.
  Layer layer("cos_sim", where);
  Builder &b = layer.b;
  const Expr left = layer.use(x, DType::Float32, 2, "a matrix");
  const Expr right = floatsLike(layer, y, left);
  const Expr shared = b.sum(left * right, 1);
  const auto normOf = [&](const Expr &rows) {
    return maximum(b.sqrt(b.sum(rows * rows, 1)), kLeastNorm);
  };
  const Expr norm = normOf(left);
  const Expr norms = norm * normOf(right);
  return layer.finish(b.reshape(shared / norms, {left.shape()[0], 1}));
}

Variable resize(const Variable &input, Size2d size, const ResizeOptions &options, Where where) {
  Layer layer("resize", where);
  Builder &b = layer.b;
  Expr x = layer.use(input, DType::Float32, 4, "[batch, channels, height, width]");
  for (const int64_t to : {size.width, size.height}) {
    const int64_t from = staticSize(layer, x, 3);
    layer.bounded({from, to});
    Extents shape = x.shape();
    const Expr rows = b.reshape(x, {product(ArrayRef(shape).drop_back()), from});
    shape.back() = to;
    layer.bounded(shape);
    const auto factor = static_cast<float>(to) / static_cast<float>(from);
    const bool repeats = !options.bilinear && !options.align_corners && to % from == 0 &&
                         1 / factor * factor >= 1;  // A step that falls short shifts the pixels.
    const Expr wide = repeats
                          ? b.spread(rows, {rows.shape()[0], from, to / from}, 2)
                          : b.apply<MatmulOp>(rows, resampling(b, from, to, options), false, false);
    x = b.transpose(b.reshape(wide, shape), {0, 1, 3, 2});
  }
  return layer.finish(x);
}

Variable adaptive_pool2d(const Variable &input, Size2d size, PoolType type, Where where) {
  Layer layer("adaptive_pool2d", where);
  Builder &b = layer.b;
  Expr x = layer.use(input, DType::Float32, 4, "[batch, channels, height, width]");
  const Size2d whole(staticSize(layer, x, 2), staticSize(layer, x, 3));
  layer.bounded({size.height, size.width});
  if (whole.height % size.height == 0 && whole.width % size.width == 0) {
    const Size2d cell(whole.height / size.height, whole.width / size.width);
    const bool isGlobal = size.height == 1 && size.width == 1;
    return layer.finish(layer.use(pool2d(input, {cell, type, cell, 0, isGlobal}, where)));
  }
  for (const auto &[cells, side] :
       {std::pair(size.width, whole.width), std::pair(size.height, whole.height)}) {
    const Extents pairs = layer.bounded({x.shape()[0], x.shape()[1], x.shape()[2], cells, side});
    const Expr cellStart = b.iota(pairs, 3) * static_cast<double>(side);
    const Expr pixelStart = b.iota(pairs, 4) * static_cast<double>(cells);
    const Expr lead = pixelStart - cellStart;
    const Expr isAfterStart = compare(lead, Predicate::Gt, -static_cast<double>(cells));
    const Expr covers = both(isAfterStart, compare(lead, Predicate::Lt, static_cast<double>(side)));
    const Expr pixels = b.spread(x, pairs, 3);
    if (type == PoolType::Max) {
      x = b.reduce(Reduction::Max, b.select(covers, pixels, std::numeric_limits<float>::lowest()),
                   4);
    } else {
      const Expr sums = b.sum(b.select(covers, pixels, 0.0), 4);
      x = sums / b.sum(b.toFloats(covers), 4);
    }
    x = b.transpose(x, {0, 1, 3, 2});
  }
  return layer.finish(x);
}

Variable conv2d_transpose(const Variable &input, std::int64_t num_filters, Size2d filter_size,
                          const Conv2dOptions &options, Where where) {
  return compose("conv2d_transpose", where, [&] {
    Layer &layer = *Layer::composed();
    const Expr x = layer.use(input, DType::Float32, 4, "[batch, channels, height, width]");
    const int64_t channels = staticSize(layer, x, 1);
    const int64_t groups = options.groups;
    if (groups < 1 || channels % groups != 0 || num_filters % groups != 0)
      layer.refuse("{} groups do not divide {} channels and {} filters", groups, channels,
                   num_filters);
    const auto both = [](Size2d size) { return Shape{size.height, size.width}; };
    const Variable filter = layer.lend(
        layer.parameter(options.param_attr, "w",
                        {channels, num_filters / groups, filter_size.height, filter_size.width},
                        initializer::Xavier()));
    Expr y =
        layer.use(transposed_convolution(input, filter,
                                         {both(options.stride), both(options.padding),
                                          both(options.padding), both(options.dilation), groups}));
    if (options.bias_attr)
      y = y + layer.b.expand(
                  layer.parameter(*options.bias_attr, "b", {num_filters}, initializer::Constant()),
                  y.shape(), 1);
    return layer.lend(activate(layer, y, options.act));
  });
}

}  // namespace fleet::layers
