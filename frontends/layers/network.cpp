// Inputs, and the layers that have parameters or a window.

#include "fleet/compose.h"
#include "frontends/layers/layer.h"

namespace fleet::layers {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

Expr addBias(Layer &layer, const Expr &x, int64_t dim, const std::optional<ParamAttr> &attr) {
  if (!attr) return x;
  const Expr bias =
      layer.parameter(*attr, "b", {x.shape()[dim].constant()}, initializer::Constant());
  return x + layer.b.expand(bias, x.shape(), dim);
}

Expr images(Layer &layer, const Variable &input) {
  const Expr x = layer.floats(input);
  if (typeOf(x).getRank() != 4 || !x.shape()[1].isStatic()) {
    layer.refuse("'{}' must be [batch, channels, height, width], not {}", input.name(),
                 describe(x.shape()));
  }
  return x;
}

mlir::NamedAttribute window(Layer &layer, Size2d size, Size2d stride, Size2d padding,
                            Size2d dilation, bool ceil, int64_t groups = 1) {
  const auto pair = [&](Size2d both) {
    return layer.b.getDenseI64ArrayAttr({both.height, both.width});
  };
  WindowAttr window;
  layer.graph().check([&] {
    window = WindowAttr::getChecked([&] { return mlir::emitError(layer.b.loc); },
                                    layer.b.getContext(), pair(size), pair(stride), pair(padding),
                                    pair(dilation), ceil, false, groups);
    return success(static_cast<bool>(window));
  });
  return {"window", window};
}

/// input × weight, with the input's first `kept` dimensions.
Expr project(Layer &layer, const Variable &input, int64_t size, int kept, const ParamAttr &attr,
             bool transposed) {
  Builder &b = layer.b;
  const Expr x = layer.floats(input);
  Extents shape = x.shape();
  if (kept < 1 || kept >= std::ssize(shape) ||
      !product(ArrayRef(shape).drop_front(kept)).isStatic()) {
    layer.refuse("'{}' has shape {}, with no features from dimension {} on", input.name(),
                 describe(shape), kept);
  }
  const Extent features = product(ArrayRef(shape).drop_front(kept));
  shape.truncate(kept);
  const Expr rows = b.reshape(x, {product(shape), features});
  const Expr weight = layer.parameter(
      attr, "w", transposed ? Shape{size, features.constant()} : Shape{features.constant(), size},
      initializer::Xavier());
  shape.push_back(size);
  return b.reshape(b.apply<MatmulOp>(rows, weight, false, transposed), shape);
}

/// The first of `dims` that no input has yet, nor `taken`.
Dim unusedDim(Layer &layer, Dim (*dims)(unsigned), ArrayRef<Extent> taken = {}) {
  Extent used = product(taken);
  for (FeedOp feed : findFunc(layer.graph().source(), kMain).getOps<FeedOp>())
    used = used + product(shapeOf(feed));
  unsigned number = 0;
  while (used.uses(dims(number))) ++number;
  return dims(number);
}

Expr normalizeChannels(Layer &layer, const Expr &x, const Expr &scale, const Expr &bias, VarOp mean,
                       VarOp variance, double momentum, double epsilon, bool isTest) {
  Builder &b = layer.b;
  if (!(momentum >= 0 && momentum <= 1 && epsilon > 0)) {  // NOLINT: NaN too.
    layer.refuse("momentum must lie in [0, 1] and epsilon above 0, but they are {} and {}",
                 momentum, epsilon);
  }
  auto norm = layer.infer<BatchNormOp>(
      {x, scale, bias, b.read(mean), b.read(variance)},
      {{"momentum", b.getF64FloatAttr(momentum)}, {"epsilon", b.getF64FloatAttr(epsilon)}}, 3);
  norm.setIsTest(isTest);
  if (!isTest) {
    b.write(mean, norm.getNewMean());
    b.write(variance, norm.getNewVariance());
  }
  return b(norm.getOutput());
}

}  // namespace

Variable open_data(const std::string &name, const Shape &shape, DType dtype, bool is_batched,
                   Where where) {
  Layer layer("data", where);
  if (name.empty()) layer.refuse("an input needs a name");
  if (is_batched && shape.empty()) layer.refuse("'{}' has no dimension for the batch", name);
  Extents extents;
  for (const Extent &size : layer.extents(shape))
    extents.push_back(size.isStatic() || (is_batched && extents.empty())
                          ? size
                          : unusedDim(layer, sizeDim, extents));
  if (is_batched) extents[0] = Dim::Batch;
  const Type type = tensorType(extents, elementType(layer.b.getContext(), dtype));
  return layer.finish(layer.b.apply<FeedOp>(type, name), name);
}

Variable data(const std::string &name, const Shape &shape, DType dtype, Where where) {
  Layer layer("data", where);
  if (name.empty()) layer.refuse("an input needs a name");
  Extents extents = layer.extents(shape);
  if (shape.empty() || shape.front() != -1) extents.insert(extents.begin(), Dim::Batch);
  const Type type = tensorType(extents, elementType(layer.b.getContext(), dtype));
  return layer.finish(layer.b.apply<FeedOp>(type, name), name);
}

Variable sequence_data(const std::string &name, const SequenceDataOptions &options, Where where) {
  Layer layer("sequence_data", where);
  if (name.empty()) layer.refuse("an input needs a name");
  Extents shape = layer.extents(options.shape);
  if (options.like) {
    const Extents other = layer.use(*options.like).shape();
    if (other.size() < 2 || !other[1].isLength())
      layer.refuse("'{}' has no length that varies", options.like->name());
    shape.insert(shape.begin(), {Dim::Batch, other[1]});
  } else {
    shape.insert(shape.begin(), {Dim::Batch, unusedDim(layer, lengthDim)});
  }
  const bool isIds = options.dtype == DType::Int64 && options.shape.empty();
  const Type type = tensorType(shape, elementType(layer.b.getContext(), options.dtype));
  return layer.finish(layer.b.apply<FeedOp>(type, name, /*ragged=*/isIds), name);
}

Variable positions(const Variable &like, int axis, Where where) {
  Layer layer("positions", where);
  const Expr x = layer.use(like);
  return layer.finish(layer.b.iota(x.shape(), layer.dim(x, axis)));
}

Variable create_parameter(const Shape &shape, const ParamAttr &attr, Where where) {
  // A parameter that has a name takes no number from those that have none.
  Layer layer(attr.name.empty() ? "create_parameter" : "parameter", where);
  const Expr value = layer.parameter(attr, "w", shape, initializer::Xavier());
  if (attr.weight_norm) return layer.finish(value);
  const std::string name = value.getDefiningOp<ReadOp>().getVar().str();
  return layer.finish(value, layer.graph().findName(name) ? "" : name);
}

Variable fill_constant(const Shape &shape, double value, DType dtype, Where where) {
  Layer layer("fill_constant", where);
  return layer.finish(layer.constant(value, layer.extents(shape), dtype));
}

Variable fc(const Variable &input, std::int64_t size, const FcOptions &options, Where where) {
  return fc(std::vector{input}, size, options, where);
}

Variable fc(const std::vector<Variable> &inputs, std::int64_t size, const FcOptions &options,
            Where where) {
  Layer layer("fc", where);
  if (inputs.empty()) layer.refuse("there must be an input");
  const int kept = options.num_flatten_dims == -1
                       ? static_cast<int>(layer.use(inputs[0]).shape().size()) - 1
                       : options.num_flatten_dims;
  std::optional<Expr> total;
  for (const auto [index, input] : llvm::enumerate(inputs)) {
    ParamAttr attr = options.param_attr;
    if (inputs.size() > 1 && !attr.name.empty()) attr.name += "_" + std::to_string(index);
    const Expr term = project(layer, input, size, kept, attr, options.transpose_weight);
    if (total && total->shape() != term.shape()) {
      layer.refuse("'{}' gives shape {}, but the inputs before it give {}", input.name(),
                   describe(term.shape()), describe(total->shape()));
    }
    total = total ? *total + term : term;
  }
  const Expr biased = addBias(layer, *total, kept, options.bias_attr);
  return layer.finish(activate(layer, biased, options.act));
}

Variable conv2d(const Variable &input, std::int64_t num_filters, Size2d filter_size,
                const Conv2dOptions &options, Where where) {
  Layer layer("conv2d", where);
  const Expr x = images(layer, input);
  const auto sliding = window(layer, filter_size, options.stride, options.padding, options.dilation,
                              false, options.groups);
  const int64_t channels = std::max<int64_t>(x.shape()[1].constant() / options.groups, 1);
  // Paddle's fan-in counts the channels of all groups.
  Initializer first = initializer::MSRA(/*uniform=*/false);
  first.variance /= static_cast<double>(options.groups);
  const Expr filter =
      layer.parameter(options.param_attr, "w",
                      {num_filters, channels, filter_size.height, filter_size.width}, first);
  const Expr y = layer.b(layer.infer<Conv2dOp>({x, filter}, sliding));
  return layer.finish(activate(layer, addBias(layer, y, 1, options.bias_attr), options.act));
}

Variable convolve(const Variable &input, const Variable &filter, const Conv2dOptions &options,
                  Where where) {
  Layer layer("convolve", where);
  const Expr x = images(layer, input);
  const Expr weights = layer.use(filter, DType::Float32, 4, "[filters, channels, height, width]");
  if (!product(weights.shape()).isStatic()) layer.refuse("a filter cannot depend on the batch");
  for (const ParamAttr &attr : {options.param_attr, options.bias_attr.value_or(ParamAttr())}) {
    if (!attr.name.empty() || attr.initializer) layer.refuse("it makes no parameter; use conv2d");
  }
  const auto sliding = window(layer, {filter.shape()[2], filter.shape()[3]}, options.stride,
                              options.padding, options.dilation, false, options.groups);
  return layer.finish(activate(layer, layer.infer<Conv2dOp>({x, weights}, sliding), options.act));
}

Variable pool2d(const Variable &input, const Pool2dOptions &options, Where where) {
  return compose("pool2d", where, [&] {
    if (input.shape().size() != 4)
      refuse(fmt::format("'{}' must be [batch, channels, height, width], not {}", input.name(),
                         to_string(input.sizes())));
    const auto both = [](Size2d size) { return Shape{size.height, size.width}; };
    if (!options.global_pooling) {
      return pool(input, options.pool_type, both(options.pool_size),
                  {both(options.pool_stride), both(options.pool_padding), options.ceil_mode,
                   options.exclusive});
    }
    const ReduceOptions pixels{{2, 3}, /*keep_dim=*/true};
    return options.pool_type == PoolType::Max ? reduce_max(input, pixels)
                                              : reduce_mean(input, pixels);
  });
}

Variable batch_norm(const Variable &input, const BatchNormOptions &options, Where where) {
  Layer layer("batch_norm", where);
  const Expr x = layer.floats(input);
  const Shape channels = {input.shape()[layer.dim(x, 1)]};
  const Expr scale = layer.parameter(options.param_attr, "w", channels, initializer::Constant(1));
  const Expr bias = layer.parameter(options.bias_attr, "b", channels, initializer::Constant());
  const auto running = [&](const std::string &name, double first) {
    VarOp var = layer.variable(VarKind::Buffer, layer.nameOr(name, "w"), typeOf(scale),
                               initializer::Constant(first));
    layer.graph().frozen.insert(var.getName());
    return var;
  };
  const VarOp mean = running(options.moving_mean_name, 0);
  const VarOp variance = running(options.moving_variance_name, 1);
  const Expr y = normalizeChannels(layer, x, scale, bias, mean, variance, options.momentum,
                                   options.epsilon, options.is_test);
  return layer.finish(activate(layer, y, options.act));
}

Variable normalize_batch(const Variable &x, const Variable &scale, const Variable &bias,
                         const Variable &mean, const Variable &variance, double momentum,
                         double epsilon, bool is_test, Where where) {
  Layer layer("batch_norm", where);
  const auto running = [&](const Variable &given) {
    VarOp var = layer.declarationOf(given);
    if (!var || dtypeOf(var.getType()) != DType::Float32)
      layer.refuse("'{}' must be float32, and come from create_variable or create_parameter",
                   given.name());
    if (is_test) return var;
    // The update would overwrite what the layer assigns.
    if (var.getKind() == VarKind::Parameter) layer.graph().frozen.insert(var.getName());
    var.setKind(VarKind::Buffer);
    layer.graph().assigned.insert(given.name());
    return var;
  };
  const Expr input = layer.floats(x);
  const Expr scales = layer.floats(scale);
  const Expr shifts = layer.floats(bias);
  const VarOp means = running(mean);
  return layer.finish(normalizeChannels(layer, input, scales, shifts, means, running(variance),
                                        momentum, epsilon, is_test));
}

Variable normalize_rows(const Variable &x, const std::optional<Variable> &scale,
                        const std::optional<Variable> &bias, double epsilon, Where where) {
  Layer layer("layer_norm", where);
  Builder &b = layer.b;
  const Expr rows = layer.floats(x);
  const Extents shape = rows.shape();
  const int64_t last = layer.dim(rows, -1);
  if (!std::isgreaterequal(epsilon, 0)) layer.refuse("epsilon cannot be {}", epsilon);
  const auto vectorOr = [&](const std::optional<Variable> &given, double usual) {
    return given ? layer.fit(layer.floats(*given), shape[last])
                 : layer.constant(usual, shape[last], DType::Float32);
  };
  const Expr scales = vectorOr(scale, 1);
  const Expr shifts = vectorOr(bias, 0);
  if (shape[last].isStatic())
    return layer.finish(b.apply<LayerNormOp>(rows, scales, shifts, b.getF64FloatAttr(epsilon)));
  const Expr centered = rows - b.spread(meanOver(b, rows, last), shape, last);
  const Expr standard =
      centered / b.spread(b.sqrt(meanOver(b, centered * centered, last) + epsilon), shape, last);
  const Expr scaled = standard * b.expand(scales, shape, last);
  return layer.finish(scaled + b.expand(shifts, shape, last));
}

Variable layer_norm(const Variable &input, const LayerNormOptions &options, Where where) {
  Layer layer("layer_norm", where);
  const Expr x = layer.floats(input);
  const Shape features = {input.shape()[layer.dim(x, -1)]};
  if (!std::isgreater(options.epsilon, 0))
    layer.refuse("epsilon must be above 0, not {}", options.epsilon);
  const Expr scale = layer.parameter(options.param_attr, "w", features, initializer::Constant(1));
  const Expr bias = layer.parameter(options.bias_attr, "b", features, initializer::Constant());
  return layer.finish(
      layer.b.apply<LayerNormOp>(x, scale, bias, layer.b.getF64FloatAttr(options.epsilon)));
}

Variable dropout(const Variable &x, double dropout_prob, const DropoutOptions &options,
                 Where where) {
  Layer layer("dropout", where);
  return layer.finish(
      dropOut(layer, layer.floats(x), dropout_prob, options.upscale_in_train, options.is_test));
}

}  // namespace fleet::layers
