// Constants, and ops that move elements.

#include "fleet/creation_layers.h"
#include "fleet/indexing_layers.h"
#include "fleet/math_layers.h"
#include "frontends/paddle/node.h"

namespace fleet::paddle {
namespace {

void fill(Node &n, const Extents &shape, DType dtype) {
  if (n.has("ValueTensor")) {
    n.ignore({"str_value", "value"});
    const Variable one = layers::cast(n.in("ValueTensor"), dtype, n.where);
    return n.out(layers::broadcast_to(layers::squeeze(one, {}, n.where), sizesOf(shape), n.where));
  }
  double value = n.number("value", 0);
  // The text has the digits that a float lacks.
  if (const std::string text = n.text("str_value");
      !text.empty() && StringRef(text).getAsDouble(value))
    n.refuse("'{}' is not a number", text);
  if (dtype == DType::Int64) value = std::trunc(value);
  const bool isSingle = shape.size() <= 1 && product(shape) == 1;
  if (dtype == DType::Int64 && isSingle && std::abs(value) <= std::numeric_limits<int32_t>::max()) {
    n.out(Sizes{{std::llround(value)}, shape.empty()});
  } else {
    n.out(n.layer.constant(value, n.layer.bounded(shape), dtype));
  }
  if (isSingle && value == 0) n.whole.known[n.output("Out")].filler = Filler::Zero;
}

void fillLikeBatch(Node &n) {
  const bool countsSequences = n.hasLod("Input") && n.axis("input_dim_idx", 0) == 0;
  const Expr like = countsSequences ? n.layer.use(n.sequences("Input").first) : n.value("Input");
  Extents shape = n.extents("shape", {});
  const int64_t dim = n.integer("output_dim_idx", 0);
  if (dim < 0 || dim >= std::ssize(shape))
    n.refuse("shape {} has no dimension {}", describe(shape), dim);
  shape[dim] = like.shape()[n.layer.dim(like, n.axis("input_dim_idx", 0))];
  fill(n, shape, n.dtype("dtype", DType::Float32));
}

void assignValue(Node &n) {
  constexpr int64_t kMostSizes = 8;
  const Tensor values = n.statedValues();
  const DType dtype = n.dtype("dtype", values.dtype());
  constexpr float kNoValue = 1.77113e27F;  // Paddle 2's mark for a variable that has none yet.
  if (values.dtype() == DType::Float32 && values.numel() == 1 && values.item() == kNoValue) {
    n.out(n.layer.constant(0, {}, dtype));
    n.whole.known[n.output("Out")].filler = Filler::NoValue;
    return;
  }
  if (dtype == DType::Int64 && values.dtype() == dtype && values.shape().size() <= 1 &&
      values.numel() <= kMostSizes) {
    const std::span sizes = values.values<int64_t>();
    if (llvm::all_of(sizes, [](int64_t size) { return std::in_range<int32_t>(size); }))
      return n.out(Sizes{Extents(sizes.begin(), sizes.end()), values.shape().empty()});
  }
  n.out(layers::cast(n.layer.lend(n.table(n.output("Out") + "@VALUE", values)), dtype, n.where));
}

void convertOpenRange(Node &n) {
  const std::vector<Position> first = n.positions("start", {"Start"});
  const std::vector<Position> end = n.positions("end", {"End"});
  const Shape by = n.constants("step", {"Step"});
  if (first.size() != 1 || end.size() != 1 || by.size() != 1 || by[0] == 0)
    n.refuse("it needs a start, an end and a constant step");
  const Operand back(Operand(first[0].value, n.where) - end[0].value, n.where);
  const Operand fewer(layers::floor_divide(back, static_cast<double>(by[0])), n.where);
  const Variable count = layers::elementwise_max({-fewer, n.where}, 0.0);
  n.whole.known[n.output("Out")] = {.range = OpenRange{first[0].value, count, by[0]}};
}

void convertShape(Node &n) {
  const std::optional<OpenRange> range = knownAs(n.whole, n.input("Input")).range;
  range ? n.out(layers::reshape(range->count, {1}, n.where))
        : n.out(Sizes{n.value("Input").shape()});
}

void convertRange(Node &n) {
  const DType dtype = n.dtype("dtype", DType::Int64);
  const double start = n.number("start", NAN);
  const double step = n.number("step", NAN);
  if (const double count = std::ceil((n.number("end", NAN) - start) / step);
      std::isless(std::abs(count), kLongest))
    return n.out(layers::progression(start, step, static_cast<int64_t>(count), dtype, n.where));
  if (!n.followFromShapes({"Start", "End"})) return convertOpenRange(n);
  const Extents first = n.extents("start", {"Start"});
  const Extents end = n.extents("end", {"End"});
  const Shape by = n.constants("step", {"Step"});
  if (first.size() != 1 || end.size() != 1 || by.size() != 1 || by[0] == 0)
    n.refuse("it needs a start, an end and a step that follow from shapes");
  const int64_t stride = std::abs(by[0]);
  const Extent count = ((end[0] - first[0]) * (by[0] / stride) + (stride - 1)).floorDivide(stride);
  const Expr steps = n.b.iota(n.layer.bounded({count}), 0) * static_cast<double>(by[0]);
  n.out(layers::cast(n.layer.lend(steps + sizeBeside(steps, first[0])), dtype, n.where));
}

/// Concatenates the inputs, if all of them are sizes.
std::optional<Sizes> joinedSizes(const Node &n) {
  n.ignore({"axis"});  // Sizes have only one axis.
  Sizes joined;
  for (size_t index = 0; index < n.inputs("X").size(); ++index) {
    if (!n.sizes("X", index)) return std::nullopt;
    joined.values.append(n.sizes("X", index)->values);
  }
  return joined;
}

void convertSplit(Node &n) {
  n.forbid({"AxisTensor"});
  const int axis = n.axis("axis", 0);
  const int64_t count = n.integer("num", 0);
  const SizeList sections = sizesOf(n.extents("sections", {"SectionsTensorList"}));
  const std::vector<Variable> parts = sections.empty()
                                          ? layers::chunk(n.in(), count, axis, n.where)
                                          : layers::split_into(n.in(), sections, axis, n.where);
  for (const auto [index, part] : llvm::enumerate(parts)) n.out(part, "Out", index);
}

void expandTo(Node &n, Extents shape) {
  const Extents own = n.value().shape();
  for (auto [size, old] : llvm::zip(llvm::reverse(shape), llvm::reverse(own))) {
    if (size == -1) size = old;
  }
  n.out(layers::broadcast_to(n.in(), sizesOf(shape), n.where));
}

}  // namespace

void addShapes(Converters &converters) {
  converters["assign"] = [](Node &n) { n.outAlias(n.input("X")); };
  converters["assign_value"] = assignValue;
  converters["fill_constant"] = [](Node &n) {
    fill(n, n.extents("shape", {"ShapeTensor", "ShapeTensorList"}),
         n.dtype("dtype", DType::Float32));
  };
  converters["fill_any_like"] = converters["fill_zeros_like"] = [](Node &n) {
    fill(n, n.value().shape(), n.dtype("dtype", n.in().dtype()));
  };
  converters["fill_constant_batch_size_like"] = fillLikeBatch;
  converters["range"] = convertRange;
  converters["shape"] = convertShape;
  converters["size"] = [](Node &n) {
    n.out(Sizes{{product(n.value("Input").shape())}, /*isScalar=*/true});
  };
  converters["reshape"] = converters["reshape2"] = [](Node &n) {
    const Extents shape = n.extents("shape", {"ShapeTensor", "Shape"});
    if (n.sizes() && shape.size() <= 1) return n.out(Sizes{n.sizes()->values, shape.empty()});
    n.out(n.reshaped(n.value(), shape));
  };
  converters["transpose"] = converters["transpose2"] = [](Node &n) {
    n.out(layers::transpose(n.in(), n.axes("axis"), n.where));
  };
  converters["flatten"] = converters["flatten2"] = [](Node &n) {
    const Extents shape = n.value().shape();
    const int64_t kept = std::clamp<int64_t>(n.axis("axis", 1), 0, std::ssize(shape));
    n.out(n.reshaped(n.value(), {product(ArrayRef(shape).take_front(kept)), -1}));
  };
  converters["flatten_contiguous_range"] = [](Node &n) {
    n.out(layers::flatten(n.in(), n.axis("start_axis", 1), n.axis("stop_axis", 1), n.where));
  };
  converters["squeeze"] = converters["squeeze2"] = [](Node &n) {
    n.out(layers::squeeze(n.in(), n.axes("axes"), n.where));
  };
  converters["unsqueeze"] = converters["unsqueeze2"] = [](Node &n) {
    const Shape axes = n.constants("axes", {"AxesTensor", "AxesTensorList"});
    if (n.sizes() && n.sizes()->isScalar && axes.size() == 1)
      return n.out(Sizes{n.sizes()->values});
    Variable x = n.in();
    for (const int64_t axis : axes) x = layers::unsqueeze(x, static_cast<int>(axis), n.where);
    n.out(x);
  };
  converters["concat"] = [](Node &n) {
    n.forbid({"AxisTensor"});
    const std::optional<Sizes> sizes = joinedSizes(n);
    sizes ? n.out(*sizes) : n.out(layers::concat(n.all(), n.axis("axis", 0), n.where));
  };
  converters["stack"] = [](Node &n) {
    const std::optional<Sizes> sizes = joinedSizes(n);
    if (sizes && n.sizes()->isScalar) return n.out(*sizes, "Y");
    n.out(layers::stack(n.all(), n.axis("axis", 0), n.where), "Y");
  };
  converters["split"] = convertSplit;
  converters["unstack"] = converters["unbind"] = [](Node &n) {
    const int axis = n.axis("axis", 0);
    const Expr x = n.value();
    const Extent size = x.shape()[n.layer.dim(x, axis)];
    n.ignore({"num"});
    const StringRef slot = n.op.type() == "unbind" ? "Out" : "Y";
    if (!size.isStatic() || n.output(slot, size.constant() - 1).empty())
      n.refuse("it lacks results for {} positions", size.str());
    for (const auto [index, part] :
         llvm::enumerate(layers::chunk(n.in(), size.constant(), axis, n.where)))
      n.out(layers::squeeze(part, {axis}, n.where), slot, index);
  };
  converters["expand"] = [](Node &n) {
    n.out(layers::tile(n.in(), n.constants("expand_times", {"ExpandTimes", "expand_times_tensor"}),
                       n.where));
  };
  converters["tile"] = [](Node &n) {
    const Extents counts = n.extents("repeat_times", {"RepeatTimes", "repeat_times_tensor"});
    n.out(layers::repeat(n.in(), sizesOf(counts), n.where));
  };
  converters["repeat_interleave"] = [](Node &n) {
    n.ignore({"output_size"});
    n.out(layers::repeat_each(n.in(), n.axis("Repeats", 1), n.axis("dim", 0), n.where));
  };
  converters["meshgrid"] = [](Node &n) {
    for (const auto [index, grid] : llvm::enumerate(layers::meshgrid(n.all(), n.where)))
      n.out(grid, "Out", index);
  };
  converters["expand_v2"] = [](Node &n) {
    expandTo(n, n.extents("shape", {"Shape", "expand_shapes_tensor"}));
  };
  converters["expand_as_v2"] = [](Node &n) {
    const Extents stated = n.extents("target_shape", {});
    const StringRef like = n.has("Y") ? "Y" : "target_tensor";
    expandTo(n, n.has(like) ? n.value(like).shape() : stated);
  };
  converters["one_hot"] = converters["one_hot_v2"] = [](Node &n) {
    const Shape depth = n.constants("depth", {"depth_tensor"});
    const Variable ids = n.op.type() == "one_hot" ? layers::squeeze(n.filled("X", 0), {-1}, n.where)
                                                  : n.filled("X", 0);
    const Variable rows = layers::one_hot(ids, depth.empty() ? n.integer("depth", 0) : depth[0],
                                          n.flag("allow_out_of_range"), n.where);
    n.out(layers::cast(rows, n.dtype("dtype", DType::Float32), n.where));
  };
  converters["pad"] = [](Node &n) {
    n.out(layers::pad(n.in(), n.constants("paddings", {}), n.number("pad_value", 0), n.where));
  };
}

}  // namespace fleet::paddle
