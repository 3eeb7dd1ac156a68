#include <limits>

#include "frontends/composites/sequences/list_parts.h"

namespace fleet::layers {
namespace {

using namespace lists;  // NOLINT(google-build-using-namespace)

/// The rows at `positions`, which are [batch, count], or zeros outside a list.
Variable rowsAt(const Lists &lists, const Variable &positions) {
  return take(lists.values, layers::where(isWithin(positions, lists.lengths), positions, -1));
}

/// [batch, length, window, ...]: for each position, the rows from `start` positions after it on.
Variable windowsOf(const Variable &values, std::int64_t window, std::int64_t start) {
  const SizeList places = {values.sizes()[1], window};
  return gather(values, iota(places, 0) + iota(places, 1) + static_cast<double>(start), 1,
                Bounds::Skip);
}

/// An int64 for each sample, from a vector or a column of integers.
Variable countsOf(const Variable &x, const Variable &like) {
  if (x.dtype() != DType::Int64 && x.dtype() != DType::Int32)
    refuse_dtype("'" + x.name() + "' must hold integers");
  return reshape_to(cast(x, DType::Int64), {like.sizes()[0]});
}

/// `counts`, after a check in each step that they lie in [0, `most`].
Variable atMost(const Variable &counts, const Size &most) {
  return gather(iota({most + 1}, 0), counts, 0, Bounds::Check);
}

/// [batch, length], of lists whose rows have one element.
Variable elementsOf(const Lists &lists, const Variable &x) {
  const SizeList sizes = lists.values.sizes();
  if (product({sizes.begin() + 2, sizes.end()}) != 1)
    refuse("the rows of '" + x.name() + "' must have one element, but it is " +
           to_string(x.sizes()));
  return reshape_to(lists.values, {sizes[0], sizes[1]});
}

std::int64_t widthOf(const Lists &lists, const Variable &x) {
  const SizeList sizes = lists.values.sizes();
  if (sizes.size() != 3 || !sizes[2].is_fixed())
    refuse("the rows of '" + x.name() + "' must be vectors, but it is " + to_string(x.sizes()));
  return sizes[2].fixed();
}

}  // namespace

Variable sequence_conv(const Variable &x, const Variable &filter, std::int64_t start, Where where) {
  const Lists in = lists_of(x, where);
  return composeRows("sequence_conv", where, [&] {
    const std::int64_t width = widthOf(in, x);
    const Shape shape = filter.shape();
    if (shape.size() != 2 || shape[0] % width != 0)
      refuse("a filter of " + to_string(shape) + " does not fit rows of " + std::to_string(width));
    const Variable windows = windowsOf(paddedWith(in, 0), shape[0] / width, start);
    return Lists{matmul(flatten(windows, 2), filter), in.lengths};
  });
}

Variable sequence_softmax(const Variable &x, Where where) {
  const Lists in = lists_of(x, where);
  return composeRows("sequence_softmax", where, [&] {
    const Variable scores =
        paddedWith({elementsOf(in, x), in.lengths}, std::numeric_limits<float>::lowest());
    return Lists{reshape_to(softmax(scores), in.values.sizes()), in.lengths};
  });
}

Variable sequence_reverse(const Variable &x, Where where) {
  const Lists in = lists_of(x, where);
  return composeRows("sequence_reverse", where, [&] {
    return Lists{rowsAt(in, unsqueeze(in.lengths, 1) - 1 - positionsOf(in)), in.lengths};
  });
}

Variable sequence_concat(const std::vector<Variable> &inputs, Where where) {
  std::vector<Lists> parts;
  parts.reserve(inputs.size());
  for (const Variable &input : inputs) parts.push_back(lists_of(input, where));
  return composeRows("sequence_concat", where, [&] {
    if (parts.empty()) refuse("there must be an input");
    Size length = 0;
    for (const Lists &part : parts) length = length + part.values.sizes()[1];
    const Variable positions = iota({parts[0].values.sizes()[0], length}, 1);
    Lists joined = {rowsAt(parts[0], positions), parts[0].lengths};
    for (std::size_t i = 1; i < parts.size(); ++i) {
      const Variable rows = rowsAt(parts[i], positions - unsqueeze(joined.lengths, 1));
      if (rows.sizes() != joined.values.sizes())
        refuse("'" + inputs[i].name() + "' has other rows than '" + inputs[0].name() + "'");
      joined = {joined.values + rows, joined.lengths + parts[i].lengths};
    }
    return joined;
  });
}

Variable sequence_slice(const Variable &x, const Variable &offset, const Variable &length,
                        Where where) {
  const Lists in = lists_of(x, where);
  return composeRows("sequence_slice", where, [&] {
    const Size most = in.values.sizes()[1];
    const Variable first = atMost(countsOf(offset, in.values), most);
    const Variable wanted = atMost(countsOf(length, in.values), most);
    const Variable left = atMost(in.lengths - first - wanted, most);
    return Lists{rowsAt(in, positionsOf(in) + unsqueeze(first, 1)), in.lengths - first - left};
  });
}

Variable sequence_expand_as(const Variable &x, const Variable &like, Where where) {
  const Lists form = lists_of(like, where);
  return composeRows("sequence_expand_as", where, [&] {
    SizeList sizes = x.sizes();
    if (sizes.empty()) refuse("'" + x.name() + "' must have a row for each sample");
    sizes.insert(sizes.begin() + 1, form.values.sizes()[1]);
    return Lists{broadcast_to(unsqueeze(x, 1), sizes), form.lengths};
  });
}

Variable sequence_reshape(const Variable &x, std::int64_t width, Where where) {
  const Lists in = lists_of(x, where);
  return composeRows("sequence_reshape", where, [&] {
    if (width < 1) refuse("new_dim must be 1 or more, not " + std::to_string(width));
    const std::int64_t before = widthOf(in, x);
    const SizeList places = {in.values.sizes()[1] * ((before + width - 1) / width), width};
    const Variable elements = in.lengths * static_cast<double>(before);
    const auto each = static_cast<double>(width);
    return Lists{
        gather(flatten(in.values, 1), iota(places, 0) * each + iota(places, 1), 1, Bounds::Skip),
        floor_divide(elements, each) + atMost(remainder(elements, each), 0)};
  });
}

Variable sequence_enumerate(const Variable &ids, std::int64_t window, std::int64_t pad_value,
                            Where where) {
  const Lists in = lists_of(ids, where);
  return composeRows("sequence_enumerate", where, [&] {
    if (window < 1) refuse("win_size must be 1 or more, not " + std::to_string(window));
    const Variable windows = windowsOf(elementsOf(in, ids), window, 0);
    const Variable positions = iota(windows.sizes(), 1) + iota(windows.sizes(), 2);
    const Variable isId = less_than(positions, atRankOf(in.lengths, windows));
    return Lists{layers::where(isId, windows, static_cast<double>(pad_value)), in.lengths};
  });
}

Variable sequence_scatter(const Variable &target, const Variable &positions,
                          const Variable &updates, Where where) {
  const Lists places = lists_of(positions, where);
  const Lists added = lists_of(updates, where);
  return compose("sequence_scatter", where, [&] {
    const Variable lengths = places.lengths + atMost(added.lengths - places.lengths, 0);
    const Variable columns = paddedWith({elementsOf(places, positions), lengths}, 0);
    const Variable values = rowsAt({elementsOf(added, updates), lengths}, positionsOf(places));
    return scatter_along(target, columns, values, 1, Combine::Add, Bounds::Check);
  });
}

Lists sequence_pad(const Variable &x, const Variable &pad_value, std::optional<std::int64_t> length,
                   Where where) {
  const Lists in = lists_of(x, where);
  const std::vector<Variable> parts = compose("sequence_pad", where, [&] {
    Lists out = in;
    if (length) {
      out.lengths = atMost(in.lengths, *length);
      out.values = rowsAt(out, iota({in.values.sizes()[0], *length}, 1));
    }
    const bool isOne = product(pad_value.sizes()) == 1;
    return std::vector{paddedWith(out, isOne ? reshape(pad_value, {}) : pad_value), out.lengths};
  });
  return {parts[0], parts[1]};
}

Variable sequence_unpad(const Variable &x, const Variable &lengths, Where where) {
  return composeRows("sequence_unpad", where, [&] {
    const SizeList sizes = x.sizes();
    if (sizes.size() < 2) refuse("x must be [batch, length, ...], not " + to_string(sizes));
    return Lists{x, atMost(countsOf(lengths, x), sizes[1])};
  });
}

Variable fill_empty_lists(const Variable &pooled, const Variable &x, double value, Where where) {
  const Lists in = lists_of(x, where);
  return compose("sequence_pool", where, [&] {
    return layers::where(atRankOf(greater_than(in.lengths, 0), pooled), pooled, value);
  });
}

Variable sequence_mean(const Variable &x, Where where) {
  const Lists in = lists_of(x, where);
  return compose("mean", where, [&] {
    const SizeList sizes = in.values.sizes();
    const auto each = static_cast<double>(product({sizes.begin() + 2, sizes.end()}).fixed());
    return reduce_sum(paddedWith(in, 0) / each) / reduce_sum(cast(in.lengths, DType::Float32));
  });
}

}  // namespace fleet::layers
