// Inputs, and the layers that have parameters or a window.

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
  if (typeOf(x).getRank() != 4 || !product(ArrayRef(x.shape()).drop_front()).isStatic()) {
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

}  // namespace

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
    const auto *unused = llvm::find_if(kLengths, [&](Dim length) {
      const auto hasIt = [&](FeedOp feed) { return product(shapeOf(feed)).uses(length); };
      return llvm::none_of(findFunc(layer.graph().source(), kMain).getOps<FeedOp>(), hasIt);
    });
    if (unused == kLengths.end())
      layer.refuse("a program has at most {} lengths; let inputs share one with `like`",
                   kLengths.size());
    shape.insert(shape.begin(), {Dim::Batch, *unused});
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
  Layer layer("pool2d", where);
  Builder &b = layer.b;
  const Expr x = images(layer, input);
  const bool isMax = options.pool_type == PoolType::Max;
  const Extents shape = x.shape();
  const bool averagesAll = !isMax && shape[2] == options.pool_size.height &&
                           shape[3] == options.pool_size.width &&
                           options.pool_padding.height == 0 && options.pool_padding.width == 0;
  if (options.global_pooling || averagesAll) {
    const Expr pooled = isMax ? b.reduce(Reduction::Max, x, {2, 3}) : meanOver(b, x, {2, 3});
    return layer.finish(b.reshape(pooled, {shape[0], shape[1], 1, 1}));
  }
  const auto sliding = window(layer, options.pool_size, options.pool_stride, options.pool_padding,
                              1, options.ceil_mode);
  if (isMax) return layer.finish(layer.infer<MaxPoolOp>(x, sliding, 2).getOutput());
  auto average = layer.infer<AvgPoolOp>(x, sliding);
  average.setInclusive(!options.exclusive);
  return layer.finish(average);
}

Variable batch_norm(const Variable &input, const BatchNormOptions &options, Where where) {
  Layer layer("batch_norm", where);
  Builder &b = layer.b;
  const Expr x = layer.floats(input);
  const Shape channels = {input.shape()[layer.dim(x, 1)]};
  if (!(options.momentum >= 0 && options.momentum <= 1 &&
        options.epsilon > 0)) {  // NOLINT: NaN too.
    layer.refuse("momentum must lie in [0, 1] and epsilon above 0, but they are {} and {}",
                 options.momentum, options.epsilon);
  }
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
  auto norm = layer.infer<BatchNormOp>({x, scale, bias, b.read(mean), b.read(variance)},
                                       {{"momentum", b.getF64FloatAttr(options.momentum)},
                                        {"epsilon", b.getF64FloatAttr(options.epsilon)}},
                                       3);
  norm.setIsTest(options.is_test);
  if (!options.is_test) {
    b.write(mean, norm.getNewMean());
    b.write(variance, norm.getNewVariance());
  }
  return layer.finish(activate(layer, norm.getOutput(), options.act));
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
  Builder &b = layer.b;
  const Expr input = layer.floats(x);
  const Expr key = layer.randomKey();
  return layer.finish(
      b.apply<DropoutOp>(input, key, dropout_prob, options.upscale_in_train, options.is_test));
}

}  // namespace fleet::layers
