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
