// Ops that read or write elements by their positions.

#include "fleet/indexing_layers.h"
#include "frontends/paddle/node.h"

namespace fleet::paddle {
namespace {

using layers::Combine;

/// Paddle writes an end that is left out as a huge number or, with a negative step, as -1.
layers::Range rangeOf(const Extent &start, const Extent &end, int64_t step) {
  constexpr int64_t kFar = 10'000'000;
  const auto isFar = [](const Extent &bound, int64_t direction) {
    return bound.isStatic() && bound.constant() * direction >= kFar;
  };
  const int64_t forward = step < 0 ? -1 : 1;
  layers::Range range{.step = step};
  if (!isFar(start, -forward)) range.start = Access::size(start);
  if (!isFar(end, forward) && (step > 0 || end != -1)) range.stop = Access::size(end);
  return range;
}

/// What a slice or an assignment has between its brackets. `steps` may be empty.
std::vector<layers::Subscript> subscriptsOf(Node &n, const Shape &steps, StringRef dropping) {
  const std::vector<int> axes = n.axes("axes");
  const std::vector<Position> starts = n.positions("starts", {"StartsTensor", "StartsTensorList"});
  const std::vector<Position> ends = n.positions("ends", {"EndsTensor", "EndsTensorList"});
  if (starts.size() != axes.size() || ends.size() != axes.size() ||
      (!steps.empty() && steps.size() != axes.size()))
    n.refuse("it needs a start, an end and a step for each axis");
  const Expr x = n.value("Input");
  std::set<int64_t> dropped;
  for (const int axis : n.axes(dropping)) dropped.insert(n.layer.dim(x, axis));
  std::vector<layers::Subscript> items(x.shape().size(), layers::Range());
  for (const auto [index, axis] : llvm::enumerate(axes)) {
    const int64_t dim = n.layer.dim(x, axis);
    const std::optional<Extent> start = starts[index].form.size();
    const std::optional<Extent> end = ends[index].form.size();
    const int64_t step = steps.empty() ? 1 : steps[index];
    if (dropped.contains(dim)) {
      items[dim] = start ? layers::Subscript(Access::size(*start)) : starts[index].value;
    } else if (start && end) {
      items[dim] = rangeOf(*start, *end, step);
    } else if (const auto width = ends[index].form.plus(starts[index].form, -1).size()) {
      items[dim] = layers::Range{0, Access::size(*width), step, starts[index].value};
    } else {
      n.refuse("the width of its slice along axis {} depends on the data or on a counter", axis);
    }
  }
  return items;
}

/// Slices a shape. Returns false if the input is a tensor, or the bounds are not constants.
bool sliceSizes(Node &n) {
  const std::optional<Sizes> sizes = n.sizes("Input");
  if (!n.followFromShapes({"StartsTensor", "StartsTensorList", "EndsTensor", "EndsTensorList"}))
    return false;
  const Extents starts = n.extents("starts", {"StartsTensor", "StartsTensorList"});
  const Extents ends = n.extents("ends", {"EndsTensor", "EndsTensorList"});
  if (!sizes || n.axes("axes").size() != 1 || starts.size() != 1 || ends.size() != 1 ||
      !starts[0].isStatic() || !ends[0].isStatic())
    return false;
  const int64_t count = std::ssize(sizes->values);
  const auto *all = sizes->values.begin();
  const auto place = [&](const Extent &index) {
    return std::clamp<int64_t>(index.constant() + (index.constant() < 0 ? count : 0), 0, count);
  };
  const int64_t begin = place(starts[0]);
  n.out(Sizes{Extents(all + begin, all + std::max(begin, place(ends[0]))),
              !n.axes("decrease_axis").empty()});
  return true;
}

void convertSlice(Node &n) {
  const Shape steps = n.constants("strides", {"StridesTensor", "StridesTensorList"});
  if (steps.empty() && (sliceList(n) || sliceSizes(n))) return;
  n.out(layers::subscript(n.in("Input"), subscriptsOf(n, steps, "decrease_axis"), n.where));
}

void convertSetValue(Node &n) {
  const Variable x = n.in("Input");
  std::vector<layers::Subscript> items =
      subscriptsOf(n, n.constants("steps", {"StepsTensorList"}), "decrease_axes");
  static const layers::Subscript kAdded = layers::NewAxis();
  for (const int axis : n.axes("none_axes")) {
    if (axis < 0 || axis > std::ssize(items)) n.refuse("it cannot add an axis {}", axis);
    items.insert(items.begin() + axis, kAdded);
  }
  n.ignore({"dtype", "shape"});
  const Variable values =
      n.has("ValueTensor") ? n.in("ValueTensor") : layers::constant(n.statedValues(), n.where);
  n.out(layers::set_subscript(x, items, layers::cast(values, x.dtype(), n.where), Combine::Assign,
                              n.where));
}

void convertGather(Node &n) {
  const StringRef key = n.op.type() == "gather" ? "axis" : "dim";
  const Shape axis = n.constants(key, {"Axis"});
  const Expr x = n.value();
  const int64_t dim = n.layer.dim(x, axis.empty() ? n.axis(key, 0) : axis[0]);
  const Extent size = x.shape()[dim];
  Expr indices = n.layer.use(n.filled("Index", 0), DType::Int64);
  if (!indices.shape().empty()) indices = n.b.reshape(indices, product(indices.shape()));
  if (n.op.type() == "index_select") {
    const Expr wrapped = indices + sizeBeside(indices, size);  // Counts from the end.
    const Expr isNegative = compare(indices, Predicate::Lt, 0.0);
    indices = n.b.select(both(isNegative, compare(wrapped, Predicate::Ge, 0.0)), wrapped, indices);
  }
  const Variable checked = n.layer.lend(checkedIndices(indices, size, n.inputs("Index")[0]));
  n.out(layers::gather(n.in(), checked, static_cast<int>(dim), layers::Bounds::Skip, n.where));
}

/// Unless it overwrites, a row that gets updates becomes their sum.
void convertScatter(Node &n) {
  const Variable ids = layers::reshape(n.in("Ids"), {-1}, n.where);
  const Variable updates = n.in("Updates");
  const auto put = [&](const Variable &target, const Variable &values, Combine combine) {
    return layers::scatter(target, ids, values, 0, combine, layers::Bounds::Wrap, n.where);
  };
  if (n.flag("overwrite", true)) return n.out(put(n.in(), updates, Combine::Assign));
  const Variable zero = layers::full({}, 0, updates.dtype(), n.where);
  n.out(put(put(n.in(), zero, Combine::Assign), updates, Combine::Add));
}

void convertPutAlongAxis(Node &n) {
  const std::map<std::string, Combine> ways = {{"assign", Combine::Assign},
                                               {"add", Combine::Add},
                                               {"amax", Combine::Max},
                                               {"amin", Combine::Min}};
  const auto way = ways.find(n.text("Reduce", "assign"));
  if (way == ways.end()) n.refuse("it cannot reduce by '{}'", n.text("Reduce"));
  if (!n.flag("Include_self", true)) n.refuse("it must include the target's own elements");
  n.out(layers::scatter_along(n.in("Input"), n.in("Index"), n.in("Value"), n.axis("Axis", 0),
                              way->second, layers::Bounds::Wrap, n.where),
        "Result");
}

void convertRoll(Node &n) {
  const Shape shifts = n.constants("shifts", {"ShiftsTensor"});
  std::vector<int> axes = n.axes("axis");
  Variable x = n.in();
  const SizeList sizes = x.sizes();
  if (axes.empty()) {
    x = layers::flatten(x, 0, -1, n.where);
    axes = {0};
  }
  if (shifts.size() != axes.size()) n.refuse("it needs a shift for each axis");
  for (const auto [shift, axis] : llvm::zip_equal(shifts, axes))
    x = layers::roll(x, static_cast<double>(shift), n.withinRows(axis), n.where);
  n.out(layers::reshape_to(x, sizes, n.where));
}

}  // namespace

void addIndexing(Converters &converters) {
  converters["slice"] = converters["strided_slice"] = convertSlice;
  converters["set_value"] = convertSetValue;
  converters["gather"] = converters["index_select"] = convertGather;
  converters["gather_nd"] = [](Node &n) {
    n.out(layers::gather_nd(n.in(), n.filled("Index", 0), n.where));
  };
  converters["index_sample"] = [](Node &n) {
    n.out(layers::gather_along(n.in(), n.filled("Index", 0), 1, layers::Bounds::Check, n.where));
  };
  converters["take_along_axis"] = [](Node &n) {
    n.out(layers::gather_along(n.in("Input"), n.filled("Index", 0), n.axis("Axis", 0),
                               layers::Bounds::Wrap, n.where),
          "Result");
  };
  converters["put_along_axis"] = convertPutAlongAxis;
  converters["scatter"] = convertScatter;
  converters["scatter_nd_add"] = [](Node &n) {
    n.out(layers::scatter_nd(n.in(), n.in("Index"), n.in("Updates"), Combine::Add, n.where));
  };
  converters["index_put"] = [](Node &n) {
    const std::vector<Variable> indices = n.all("indices");
    const Combine combine = n.flag("accumulate") ? Combine::Add : Combine::Assign;
    n.out(layers::set_subscript(n.in("x"), {indices.begin(), indices.end()}, n.in("value"), combine,
                                n.where),
          "out");
  };
  converters["roll"] = convertRoll;
  converters["flip"] = [](Node &n) {
    for (const int axis : n.axes("axis")) n.withinRows(axis);
    n.out(layers::flip(n.in(), n.axes("axis"), n.where));
  };
  converters["tril_triu"] = [](Node &n) {
    n.out((n.flag("lower") ? layers::tril : layers::triu)(n.in(), n.axis("diagonal", 0), n.where));
  };
}

}  // namespace fleet::paddle
