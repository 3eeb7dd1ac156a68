// Constants, and ops that move elements.

#include "frontends/paddle/node.h"

namespace fleet::paddle {
namespace {

void fill(Node &n, const Extents &shape, DType dtype) {
  n.forbid({"ValueTensor"});
  double value = n.number("value", 0);
  // The text has the digits that a float lacks.
  if (const std::string text = n.text("str_value");
      !text.empty() && StringRef(text).getAsDouble(value))
    n.refuse("'{}' is not a number", text);
  if (dtype == DType::Int64) value = std::trunc(value);
  if (dtype == DType::Int64 && shape.size() <= 1 && product(shape) == 1 &&
      std::abs(value) <= std::numeric_limits<int32_t>::max())
    return n.out(Sizes{{std::llround(value)}, shape.empty()});
  n.out(n.layer.constant(value, n.layer.bounded(shape), dtype));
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
  const Extents extents = n.layer.bounded(n.extents("shape", {}));
  n.ignore({"dtype"});  // The list that holds the values says it too.
  std::vector<double> floats = n.numbers("fp32_values");
  llvm::append_range(floats, n.numbers("fp64_values"));
  Shape integers = n.integers("int32_values");
  llvm::append_range(integers, n.integers("int64_values"));
  if (product(extents) != std::ssize(floats.empty() ? integers : Shape(floats.size())))
    n.refuse("its values do not fill shape {}", describe(extents));
  const Shape shape = n.constants("shape", {});
  if (!floats.empty())
    return n.out(n.table(n.output("Out") + "@VALUE",
                         Tensor(shape, std::vector<float>(floats.begin(), floats.end()))));
  constexpr size_t kMostSizes = 8;
  if (shape.size() <= 1 && integers.size() <= kMostSizes && n.integers("int64_values").empty())
    return n.out(Sizes{Extents(integers.begin(), integers.end()), shape.empty()});
  n.out(n.table(n.output("Out") + "@VALUE", Tensor(shape, integers)));
}

void convertRange(Node &n) {
  const Extents start = n.extents("", {"Start"});
  const Extents end = n.extents("", {"End"});
  const Shape step = n.constants("step", {"Step"});
  if (start.size() != 1 || end.size() != 1 || step != Shape{1} || !start[0].isStatic())
    n.refuse("it must count integers in steps of 1, from a constant");
  n.out(n.b.iota(n.layer.bounded({end[0] + start[0] * -1}), 0) +
        static_cast<double>(start[0].constant()));
}

Expr sliced(Node &n, const Expr &x, int64_t dim, const Extent &start, const Extent &end) {
  const Extent size = x.shape()[dim];
  if (!start.isStatic()) n.refuse("it cannot start at {}", start.str());
  const int64_t first = start.constant();
  const bool isOpen = end.constant() >= (size.isStatic() ? size.constant() : kLongest);
  if (first == 0 && (end == size || isOpen)) return x;
  if (size.isStatic() && end.isStatic()) {
    return n.layer.use(
        layers::slice(n.layer.lend(x), static_cast<int>(dim), first, end.constant(), n.where));
  }
  // From the end of a length, as in x[:, -1].
  const bool isTail = first < 0 && end.isStatic() && (end.constant() < 0 || isOpen);
  if (!isTail && (first < 0 || isOpen))
    n.refuse("cannot take {} to {} of {} positions; state the inputs' shapes", first, end.str(),
             size.str());
  const Extents count = n.layer.bounded({(isOpen ? 0 : end) + -first});
  Expr places = n.b.iota(count, 0) + static_cast<double>(first);
  if (isTail) places = places + sizeOf(n.b, size);
  // Paddle cuts the result to the positions that there are, which no type can say. Every sequence
  // has a first and a last one.
  const bool isEnd = size.isLength() && count[0] == 1 && (first == 0 || first == -1);
  return n.picked(x, dim, places, isEnd ? "" : "a position of a slice");
}

/// Slices with a stride as Python does, except that with a negative stride an end of -1 lies before
/// the first position.
Expr strided(Node &n, const Expr &x, int64_t dim, int64_t start, int64_t end, int64_t stride) {
  const Extent size = x.shape()[dim];
  if (stride == 1) return sliced(n, x, dim, start, end);
  if (!size.isStatic() || stride == 0 || std::abs(stride / 2) >= kLongest)
    n.refuse("cannot step by {} through {} positions", stride, size.str());
  const int64_t shift = stride < 0 ? -1 : 0;
  const auto place = [&](int64_t index) {
    return std::clamp(index < 0 ? index + size.constant() : index, shift, size.constant() + shift);
  };
  const int64_t stop = stride < 0 && end == -1 ? -1 : place(end);
  const int64_t count = llvm::divideCeilSigned(stop - place(start), stride);
  const Expr steps = n.b.iota(n.layer.bounded({count}), 0) * static_cast<double>(stride);
  return n.picked(x, dim, steps + static_cast<double>(place(start)));
}

void convertStridedSlice(Node &n) {
  const std::vector<int> axes = n.axes("axes");
  const Shape starts = n.constants("starts", {"StartsTensor", "StartsTensorList"});
  const Shape ends = n.constants("ends", {"EndsTensor", "EndsTensorList"});
  const Shape strides = n.constants("strides", {"StridesTensor", "StridesTensorList"});
  if (!llvm::all_equal({axes.size(), starts.size(), ends.size(), strides.size()}))
    n.refuse("it needs a start, an end and a stride for each axis");
  Expr x = n.value("Input");
  for (const auto [axis, start, end, stride] : llvm::zip_equal(axes, starts, ends, strides))
    x = strided(n, x, n.layer.dim(x, axis), start, end, stride);
  const std::vector<int> dropped = n.axes("decrease_axis");
  dropped.empty() ? n.out(x) : n.out(layers::squeeze(n.layer.lend(x), dropped, n.where));
}

void convertSlice(Node &n) {
  const std::vector<int> axes = n.axes("axes");
  const Extents starts = n.extents("starts", {"StartsTensor", "StartsTensorList"});
  const Extents ends = n.extents("ends", {"EndsTensor", "EndsTensorList"});
  const std::vector<int> dropped = n.axes("decrease_axis");
  if (axes.empty() || starts.size() != axes.size() || ends.size() != axes.size())
    n.refuse("it needs a start and an end for each axis");
  if (const std::optional<Sizes> sizes = n.sizes("Input")) {
    if (!starts[0].isStatic() || !ends[0].isStatic())
      n.refuse("a shape can be cut only at constants");
    const int64_t count = std::ssize(sizes->values);
    const auto *all = sizes->values.begin();
    const auto place = [&](const Extent &index) {
      return std::clamp<int64_t>(index.constant() + (index.constant() < 0 ? count : 0), 0, count);
    };
    const int64_t begin = place(starts[0]);
    return n.out(
        Sizes{Extents(all + begin, all + std::max(begin, place(ends[0]))), !dropped.empty()});
  }
  Expr x = n.value("Input");
  for (const auto [axis, start, end] : llvm::zip_equal(axes, starts, ends))
    x = sliced(n, x, n.layer.dim(x, axis), start, end);
  dropped.empty() ? n.out(x) : n.out(layers::squeeze(n.layer.lend(x), dropped, n.where));
}

void convertGather(Node &n) {
  const StringRef key = n.op.type() == "gather" ? "axis" : "dim";
  const Shape axis = n.constants(key, {"Axis"});
  const Expr x = n.value();
  const int64_t dim = n.layer.dim(x, axis.empty() ? n.axis(key, 0) : axis[0]);
  const Expr given = n.layer.use(n.filled("Index", 0), DType::Int64);
  Expr indices = n.b.reshape(given, product(given.shape()));
  if (const Extent size = x.shape()[dim]; n.op.type() == "index_select" && size.isStatic()) {
    const Expr wrapped = indices + static_cast<double>(size.constant());  // Counts from the end.
    const Expr isNegative = compare(indices, Predicate::Lt, 0.0);
    indices = n.b.select(both(isNegative, compare(wrapped, Predicate::Ge, 0.0)), wrapped, indices);
  }
  const Variable picked = n.layer.lend(n.picked(x, dim, indices, n.inputs("Index")[0]));
  n.out(given.shape().empty() ? layers::squeeze(picked, {static_cast<int>(dim)}, n.where) : picked);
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
  const Shape sections = n.constants("sections", {"SectionsTensorList"});
  const std::vector<Variable> parts = sections.empty()
                                          ? layers::chunk(n.in(), count, axis, n.where)
                                          : layers::split(n.in(), sections, axis, n.where);
  for (const auto [index, part] : llvm::enumerate(parts)) n.out(part, "Out", index);
}

void expandTo(Node &n, Extents shape) {
  const Expr x = n.value();
  const Extents own = x.shape();
  bool fits = own.size() <= shape.size();
  for (auto [size, old] : llvm::zip(llvm::reverse(shape), llvm::reverse(own))) {
    if (size == -1) size = old;
    fits = fits && (old == 1 || old == size);
  }
  if (!fits) n.refuse("cannot expand {} to {}", describe(own), describe(shape));
  n.out(broadcastTo(n.b, x, n.layer.bounded(shape)));
}

void convertTriangle(Node &n) {
  const Expr x = n.value();
  const Expr row = n.b.iota(x.shape(), n.layer.dim(x, -2)) + n.axis("diagonal", 0);
  const Expr column = n.b.iota(x.shape(), n.layer.dim(x, -1));
  n.out(n.b.select(compare(column, n.flag("lower") ? Predicate::Le : Predicate::Ge, row), x, 0.0));
}

}  // namespace

void addShapes(Converters &converters) {
  converters["assign"] = [](Node &n) { n.sizes() ? n.out(*n.sizes()) : n.out(n.in()); };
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
  converters["shape"] = [](Node &n) { n.out(Sizes{n.value("Input").shape()}); };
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
  converters["slice"] = convertSlice;
  converters["strided_slice"] = convertStridedSlice;
  converters["gather"] = converters["index_select"] = convertGather;
  converters["expand"] = [](Node &n) {
    n.out(layers::tile(n.in(), n.constants("expand_times", {"ExpandTimes", "expand_times_tensor"}),
                       n.where));
  };
  converters["tile"] = [](Node &n) {
    n.out(layers::tile(n.in(), n.constants("repeat_times", {"RepeatTimes", "repeat_times_tensor"}),
                       n.where));
  };
  converters["expand_v2"] = [](Node &n) {
    expandTo(n, n.extents("shape", {"Shape", "expand_shapes_tensor"}));
  };
  converters["expand_as_v2"] = [](Node &n) {
    const Extents stated = n.extents("target_shape", {});
    const StringRef like = n.has("Y") ? "Y" : "target_tensor";
    expandTo(n, n.has(like) ? n.value(like).shape() : stated);
  };
  converters["tril_triu"] = convertTriangle;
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
