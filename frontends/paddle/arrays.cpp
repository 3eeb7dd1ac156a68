// Tensor arrays, which is what exporters make of Python's lists, and the ranges of `for` loops.

#include "fleet/creation_layers.h"
#include "fleet/indexing_layers.h"
#include "frontends/paddle/node.h"

namespace fleet::paddle {
namespace {

TensorArray arrayNamed(const Node &n, const std::string &name) {
  const Known known = knownAs(n.whole, name);
  if (!known.array) n.refuse("'{}' is not a tensor array", name);
  return *known.array;
}

TensorArray arrayIn(const Node &n, StringRef slot = "X") { return arrayNamed(n, n.input(slot)); }

void outArray(Node &n, const TensorArray &array) {
  n.whole.known[n.output("Out")] = {.array = array};
}

/// The one position in the first of `slots` that has any, or else in the attribute `starts`.
Position onlyPosition(Node &n, ArrayRef<StringRef> slots) {
  const std::vector<Position> all = n.positions("starts", slots);
  if (all.size() != 1) n.refuse("it needs one position, not {}", all.size());
  return all[0];
}

Variable elementOf(Node &n, const TensorArray &array, const Position &place) {
  const std::optional<Extent> known = place.form.size();
  const int64_t count = std::ssize(array.items);
  if (!array.stack && known && known->isStatic()) {
    const int64_t index = known->constant();
    if (index < -count || index >= count)
      n.refuse("an array of {} tensor(s) has no position {}", count, index);
    return array.items[index < 0 ? index + count : index];
  }
  const Variable all = stackOf(n, array);
  if (!array.count) return layers::gather(all, place.value, 0, layers::Bounds::Wrap, n.where);
  const Operand given(place.value, n.where);
  const Variable index =
      layers::where({layers::less_than(given, 0.0), n.where}, given + *array.count, given);
  return layers::gather(all, index, 0, layers::Bounds::Check, n.where);
}

void writeToArray(Node &n) {
  // Paddle 2 names the array only as the output.
  TensorArray array = n.has("Array") ? arrayIn(n, "Array") : arrayNamed(n, n.output("Out"));
  if (n.hasLod()) n.refuse("an array cannot hold a tensor with a LoD");
  const Position place = onlyPosition(n, {"I"});
  const std::optional<Extent> known = place.form.size();
  const Variable x = n.in();
  if (!array.stack && !array.count && known && known->isStatic()) {
    const int64_t index = known->constant();
    if (index < 0 || index > std::ssize(array.items))
      n.refuse("an array of {} tensor(s) has no position {}", array.items.size(), index);
    array.items.resize(std::max<size_t>(array.items.size(), index + 1), x);
    array.items[index] = x;
    return outArray(n, array);
  }
  const Variable row = layers::unsqueeze(x, 0, n.where);
  const Variable all = array.count && !array.stack ? row : stackOf(n, array);
  SizeList sizes = all.sizes();
  sizes.erase(sizes.begin());
  if (sizes != x.sizes() || all.dtype() != x.dtype()) {
    n.refuse("an array that holds {} {} cannot take {} {} in or after a loop",
             to_string(all.dtype()), to_string(sizes), to_string(x.dtype()), to_string(x.sizes()));
  }
  array.items.clear();
  if (!array.count && known == n.layer.use(all).shape()[0]) {
    array.stack = layers::concat({all, row}, 0, n.where);
    return outArray(n, array);
  }
  array.stack = layers::scatter(all, place.value, x, 0, layers::Combine::Assign,
                                layers::Bounds::Check, n.where);
  if (array.count) {
    const bool appends = place.form.plus(Linear::of(n.layer.use(*array.count)), -1).size() == 0;
    const Variable end = Operand(place.value, n.where) + 1.0;
    array.count = appends ? end : layers::elementwise_max({end, n.where}, *array.count);
    array.ends.push_back(place.form.plus({1}));
  }
  outArray(n, array);
}

void joinArray(Node &n) {
  const TensorArray array = arrayIn(n);
  const bool stacks = n.flag("use_stack");
  if (array.count)
    n.refuse("the array's length depends on the data, and so would the result's shape");
  if (!array.items.empty() && !stacks)
    return n.out(layers::concat(array.items, n.axis("axis", 0), n.where));
  const Variable all = stackOf(n, array);
  const int rank = static_cast<int>(all.sizes().size()) - (stacks ? 0 : 1);
  const int given = n.axis("axis", 0);
  if (given < -rank || given >= rank) n.refuse("its result has no dimension {}", given);
  const int axis = given < 0 ? given + rank : given;
  const Variable moved = layers::move_axes(all, {0}, {axis}, n.where);
  n.out(stacks ? moved : layers::flatten(moved, axis, axis + 1, n.where));
}

void measureArray(Node &n) {
  const TensorArray array = arrayIn(n);
  if (array.count) return n.out(layers::reshape(*array.count, {1}, n.where));
  n.out(Sizes{{array.stack ? n.layer.use(*array.stack).shape()[0] : std::ssize(array.items)}});
}

}  // namespace

Variable stackOf(Node &n, const TensorArray &array) {
  if (array.stack) return *array.stack;
  if (array.items.empty()) n.refuse("it reads an array that nothing has been written to");
  return layers::stack(array.items, 0, n.where);
}

bool sliceList(Node &n) {
  const Known list = knownAs(n.whole, n.input("Input"));
  if (!list.array && !list.range) return false;
  if (n.axes("decrease_axis").empty())
    n.refuse("it can take only one element of an array, or of a range that depends on the data");
  n.ignore({"axes", "ends", "EndsTensor", "EndsTensorList"});
  const Position place = onlyPosition(n, {"StartsTensor", "StartsTensorList"});
  if (list.array) n.out(elementOf(n, *list.array, place));
  if (list.range) {
    const Operand given(place.value, n.where);
    const Variable index =
        layers::where({layers::less_than(given, 0.0), n.where}, given + list.range->count, given);
    const Variable way = Operand(index, n.where) * static_cast<double>(list.range->step);
    n.out(Operand(way, n.where) + list.range->first);
  }
  return true;
}

void addArrays(Converters &converters) {
  converters["create_array"] = [](Node &n) {
    n.ignore({"dtype"});
    outArray(n, {});
  };
  converters["write_to_array"] = writeToArray;
  converters["read_from_array"] = [](Node &n) {
    n.out(elementOf(n, arrayIn(n), onlyPosition(n, {"I"})));
  };
  converters["lod_array_length"] = measureArray;
  converters["tensor_array_to_tensor"] = joinArray;
}

}  // namespace fleet::paddle
