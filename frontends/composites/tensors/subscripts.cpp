// NumPy's indexing, and coordinates in several dimensions.

#include <numeric>
#include <span>

#include "fleet/indexing_layers.h"
#include "frontends/composites/tensors/parts.h"

namespace fleet::layers {
namespace {

using namespace parts;  // NOLINT(google-build-using-namespace)
using Subscripts = std::vector<Subscript>;

constexpr std::int64_t kToTheEnd = std::numeric_limits<std::int64_t>::max();

template <typename Kind>
bool isA(const Subscript &item) {
  return std::holds_alternative<Kind>(item);
}

bool isWholeAxis(const Subscript &item) {
  const auto *range = std::get_if<Range>(&item);
  return range != nullptr && range->start.value_or(0) == 0 && !range->stop && range->step == 1 &&
         !range->origin;
}

bool isMask(const Subscript &item) {
  return isA<Variable>(item) && std::get<Variable>(item).dtype() == DType::Bool;
}

bool isArray(const Subscript &item) {
  return isA<Variable>(item) && rankOf(std::get<Variable>(item)) > 0;
}

/// How many dimensions of the subscripted tensor the items use.
int dimensionsOf(std::span<const Subscript> items) {
  int count = 0;
  for (const Subscript &item : items) {
    if (!isA<NewAxis>(item) && !isA<Ellipsis>(item))
      count += isMask(item) ? rankOf(std::get<Variable>(item)) : 1;
  }
  return count;
}

/// Whole axes take the place of the ellipsis, or else follow.
Subscripts spelledOut(Subscripts items, const Variable &x) {
  const int spare = rankOf(x) - dimensionsOf(items);
  if (spare < 0) refuse(fmt::format("too many indices for shape {}", to_string(x.sizes())));
  if (std::ranges::count_if(items, isA<Ellipsis>) > 1) refuse("an index can have one ellipsis");
  auto place = std::ranges::find_if(items, isA<Ellipsis>);
  if (place != items.end()) place = items.erase(place);
  items.insert(place, spare, Range());
  return items;
}

/// Python's `x[start:stop]` along `axis`.
Variable between(const Variable &x, int axis, const Size &start, const Size &stop) {
  if (start == 0 && stop == kToTheEnd) return x;
  if (start.is_fixed() && stop.is_fixed()) return slice(x, axis, start.fixed(), stop.fixed());
  Size size = sizeAlong(x, axis);
  const auto placed = [&](const Size &bound) {
    if (!bound.is_fixed()) return bound;
    // Scripts write a huge number for the end.
    if (bound.fixed() >= std::numeric_limits<int>::max()) return size;
    return bound.fixed() < 0 ? size + bound : bound;
  };
  return narrow(x, axis, placed(start), placed(stop));
}

/// The bound that lies just after the position `place`.
Size boundAfter(const Size &place) {
  return place == -1 || place == kToTheEnd ? kToTheEnd : place + 1;
}

Variable elementsAt(const Variable &x, int axis, const Size &place) {
  const Size size = sizeAlong(x, axis);
  if (place.is_fixed() && size.is_fixed() &&
      (place.fixed() >= size.fixed() || place.fixed() < -size.fixed()))
    refuse(fmt::format("position {} is outside an axis of size {}", place.fixed(), size.fixed()));
  const Size begin = place.is_fixed() && place.fixed() < 0 ? size + place : place;
  return squeeze(narrow(x, axis, begin, begin + 1), {axis});
}

/// The first position of a forward range, and the end, if they are the same in every step.
std::optional<std::pair<std::int64_t, std::int64_t>> fixedBounds(const Range &range,
                                                                 const Size &size) {
  const Size start = range.start.value_or(0);
  const Size stop = range.stop.value_or(kToTheEnd);
  if (!size.is_fixed() || !start.is_fixed() || !stop.is_fixed() || range.origin || range.step < 1)
    return std::nullopt;
  const auto placed = [&](std::int64_t bound) {
    return std::clamp<std::int64_t>(bound < 0 ? bound + size.fixed() : bound, 0, size.fixed());
  };
  const std::pair bounds(placed(start.fixed()), placed(stop.fixed()));
  return bounds.first < bounds.second ? std::optional(bounds) : std::nullopt;
}

/// A strided range as one column of rows of `step` elements, whose gradient needs no scatter. Empty
/// if the axis has no room for the rows.
std::optional<Variable> asColumn(const Variable &x, int axis, const Range &range) {
  SizeList sizes = x.sizes();
  const auto bounds = fixedBounds(range, sizes[axis]);
  if (!bounds) return std::nullopt;
  const auto [begin, end] = *bounds;
  const std::int64_t rows = (end - begin - 1) / range.step + 1;
  const std::int64_t first = std::min(begin, sizes[axis].fixed() - rows * range.step);
  if (first < 0) return std::nullopt;
  sizes[axis] = range.step;
  sizes.insert(sizes.begin() + axis, rows);
  const Variable matrix = reshape_to(narrow(x, axis, first, first + rows * range.step), sizes);
  return elementsAt(matrix, axis + 1, begin - first);
}

/// Whether each item is a whole axis, or a fixed run of neighbours.
bool isBlock(const Variable &x, const Subscripts &items) {
  for (int axis = 0; const Subscript &item : items) {
    const auto *range = std::get_if<Range>(&item);
    if (range == nullptr || range->step != 1) return false;
    if (!isWholeAxis(item) && !fixedBounds(*range, sizeAlong(x, axis))) return false;
    ++axis;
  }
  return true;
}

/// Joins `values` with what lies around the block, from `axis` on.
Variable setBlock(const Variable &x, const Subscripts &items, const Variable &values, int axis) {
  if (axis == rankOf(x)) return broadcast_to(values, x.sizes());
  if (isWholeAxis(items[axis])) return setBlock(x, items, values, axis + 1);
  const Size size = sizeAlong(x, axis);
  const auto [begin, end] = *fixedBounds(std::get<Range>(items[axis]), size);
  std::vector pieces = {setBlock(narrow(x, axis, begin, end), items, values, axis + 1)};
  if (begin > 0) pieces.insert(pieces.begin(), narrow(x, axis, 0, begin));
  if (end < size.fixed()) pieces.push_back(narrow(x, axis, end, size));
  return concat(pieces, axis);
}

/// One position in the joined dimensions of `sizes` for each set of `coordinates`.
Variable joinedPositions(const std::vector<Variable> &coordinates, std::span<const Size> sizes) {
  if (coordinates.size() == 1) return coordinates.front();
  Variable joined = full({}, 0, DType::Int64);
  for (std::size_t i = 0; i < coordinates.size(); ++i) {
    // Gathering from the axis's own numbers checks a coordinate, and counts it from the start.
    joined = joined * valueOf(sizes[i]) + gather(iota({sizes[i]}, 0), coordinates[i], 0);
  }
  return joined;
}

std::vector<Variable> coordinatesIn(const Variable &positions, const Variable &x) {
  const Size count = sizeAlong(positions, -1);
  if (!count.is_fixed() || count.fixed() < 1 || count.fixed() > rankOf(x))
    refuse(fmt::format("shape {} has no {} coordinates", to_string(x.sizes()), to_string(count)));
  std::vector<Variable> coordinates;
  coordinates.reserve(count.fixed());
  for (int i = 0; i < count.fixed(); ++i) coordinates.push_back(elementsAt(positions, -1, i));
  return coordinates;
}

/// The arrays' dimensions take their place if they are neighbours, and otherwise come first.
Variable gatherArrays(Variable x, const std::vector<int> &axes,
                      const std::vector<Variable> &arrays) {
  const int count = static_cast<int>(axes.size());
  const int first = axes.back() - axes.front() == count - 1 ? axes.front() : 0;
  std::vector<int> together(count);
  std::iota(together.begin(), together.end(), first);
  x = move_axes(x, axes, together);
  const SizeList sizes = x.sizes();
  return gather(flatten(x, first, together.back()),
                joinedPositions(arrays, std::span(sizes).subspan(first)), first);
}

/// `values` without the first dimensions of size 1 that it has beyond `rank`.
Variable withRankUpTo(Variable values, int rank) {
  while (rankOf(values) > rank && sizeAlong(values, 0) == 1) values = squeeze(values, {0});
  return values;
}

Variable setMasked(const Variable &x, Subscripts items, const Variable &values, Combine combine) {
  const auto place = std::ranges::find_if(items, isMask);
  if (std::ranges::count_if(items, isArray) > 1)
    refuse("a mask cannot be combined with other masks or arrays of positions");
  Variable mask = std::get<Variable>(*place);
  const std::span<const Subscript> later(place + 1, items.end());
  const auto kept = std::ranges::count_if(
      later, [](const Subscript &item) { return isA<Range>(item) || isA<NewAxis>(item); });
  const Variable shared = withRankUpTo(values, static_cast<int>(kept));
  if (rankOf(shared) > kept)
    refuse("the value must be the same for all that a mask picks, whose number only a step knows");
  const int rank = rankOf(mask);
  for (int dim = dimensionsOf(later); dim > 0; --dim) mask = unsqueeze(mask, -1);
  items.insert(items.erase(place), rank, Range());
  return pick(broadcast_to(mask, x.sizes()), set_subscript(x, items, shared, combine), x);
}

}  // namespace

Variable strided_slice(const Variable &x, int axis, const Range &range, Where where) {
  return compose("slice", where, [&] {
    if (range.step == 0) refuse("the step cannot be 0");
    const std::int64_t stride = std::abs(range.step);
    const auto steps = [&](const Size &length) {
      return iota({(length + stride - 1) / stride}, 0) * static_cast<double>(range.step);
    };
    if (range.origin) {
      if (!range.start || !range.stop) refuse("a range with an origin needs a start and a stop");
      const Variable first = reshape_to(cast(*range.origin, DType::Int64), {});
      const Size length = (*range.stop - *range.start) * (range.step / stride);
      return gather(x, steps(length) + first + valueOf(*range.start), axis);
    }
    if (range.step > 1) {
      if (const auto column = asColumn(x, axis_in(axis, rankOf(x)), range)) return *column;
    }
    if (range.step > 0) {
      const Variable part =
          between(x, axis, range.start.value_or(0), range.stop.value_or(kToTheEnd));
      return stride == 1 ? part : gather(part, steps(sizeAlong(part, axis)), axis);
    }
    const Variable part = between(x, axis, range.stop ? boundAfter(*range.stop) : 0,
                                  boundAfter(range.start.value_or(-1)));
    const Size length = sizeAlong(part, axis);
    if (stride == 1 && length.is_fixed()) {
      const auto last = static_cast<double>(length.fixed() - 1);
      return gather(part, last - iota({length}, 0), axis, Bounds::Skip);
    }
    return gather(part, steps(length) + valueOf(length - 1), axis);
  });
}

Variable subscript(const Variable &x, const Subscripts &subscripts, Where where) {
  return compose("getitem", where, [&] {
    Variable y = x;
    int axis = 0;
    std::vector<int> axes;
    std::vector<Variable> arrays;
    for (const Subscript &item : spelledOut(subscripts, x)) {
      if (isMask(item))
        refuse("Fleet lacks masks as indices, whose results have no known shape; use where");
      if (const auto *place = std::get_if<Size>(&item)) {
        y = elementsAt(y, axis, *place);
      } else if (const auto *range = std::get_if<Range>(&item)) {
        if (!isWholeAxis(item)) y = strided_slice(y, axis, *range);
        ++axis;
      } else if (isA<NewAxis>(item)) {
        y = unsqueeze(y, axis++);
      } else if (isArray(item)) {
        axes.push_back(axis++);
        arrays.push_back(std::get<Variable>(item));
      } else {
        y = gather(y, std::get<Variable>(item), axis);
      }
    }
    return arrays.empty() ? y : gatherArrays(y, axes, arrays);
  });
}

Variable set_subscript(const Variable &x, const Subscripts &subscripts, const Variable &values,
                       Combine combine, Where where) {
  return compose("setitem", where, [&] {
    const Subscripts items = spelledOut(subscripts, x);
    if (std::ranges::any_of(items, isMask)) return setMasked(x, items, values, combine);
    if (combine == Combine::Assign && values.dtype() == x.dtype() && isBlock(x, items))
      return setBlock(x, items, withRankUpTo(values, rankOf(x)), 0);
    // Only the dimensions between the whole ones are joined, so samples usually stay apart.
    std::span<const Subscript> inner = items;
    while (!inner.empty() && isWholeAxis(inner.back())) inner = inner.first(inner.size() - 1);
    int first = 0;
    const auto whole = std::ranges::find_if_not(inner, isWholeAxis);
    if (std::ranges::count_if(inner, isArray) < 2 || std::all_of(whole, inner.end(), isArray))
      first = static_cast<int>(whole - inner.begin());
    inner = inner.subspan(first);

    SizeList sizes = x.sizes();
    const auto begin = sizes.begin() + first;
    const SizeList joined(begin, begin + dimensionsOf(inner));
    sizes.insert(sizes.erase(begin, begin + std::ssize(joined)), product(joined));
    const Variable positions =
        subscript(reshape_to(iota({product(joined)}, 0), joined), {inner.begin(), inner.end()});
    const int rank = static_cast<int>(sizes.size()) - 1 + rankOf(positions);
    return reshape_to(
        scatter(reshape_to(x, sizes), positions, withRankUpTo(values, rank), first, combine),
        x.sizes());
  });
}

Variable gather_nd(const Variable &x, const Variable &positions, Where where) {
  return compose("gather_nd", where, [&] {
    const std::vector<Variable> coordinates = coordinatesIn(positions, x);
    return subscript(x, {coordinates.begin(), coordinates.end()});
  });
}

Variable scatter_nd(const Variable &target, const Variable &positions, const Variable &values,
                    Combine combine, Where where) {
  return compose("scatter_nd", where, [&] {
    const std::vector<Variable> coordinates = coordinatesIn(positions, target);
    const SizeList sizes = target.sizes();
    const Variable rows = flatten(target, 0, static_cast<int>(coordinates.size()) - 1);
    return reshape_to(scatter(rows, joinedPositions(coordinates, sizes), values, 0, combine),
                      sizes);
  });
}

Variable scatter_reduce(const Variable &target, const Variable &positions, const Variable &values,
                        int axis, ScatterReduction kind, bool include_self, Where where) {
  return compose("put_along_axis", where, [&] {
    using enum ScatterReduction;
    const auto number = [&](double value) { return full({}, value, target.dtype()); };
    const auto start = [&](const Variable &neutral) {
      return include_self ? target : scatter_along(target, positions, neutral, axis);
    };
    if (kind == Max || kind == Min) {
      const double loser = kind == Max ? -kInfinity : kInfinity;
      return scatter_along(start(is_float(target.dtype()) ? number(loser) : values), positions,
                           values, axis, kind == Max ? Combine::Max : Combine::Min);
    }
    if (kind == Product) {
      const Variable factors = broadcast_together({positions, values}).back();
      Variable result = start(number(1));
      for (std::int64_t i = 0; i < sizeAlong(positions, axis).fixed(); ++i) {
        const Variable place = narrow(positions, axis, i, i + 1);
        const Variable times = gather_along(result, place, axis) * narrow(factors, axis, i, i + 1);
        result = scatter_along(result, place, times, axis);
      }
      return result;
    }
    Variable sums = scatter_along(start(number(0)), positions, values, axis, Combine::Add);
    if (kind == Sum) return sums;
    const Variable own = full(target.sizes(), include_self ? 1 : 0, target.dtype());
    const Variable counts =
        elementwise_max(scatter_along(own, positions, number(1), axis, Combine::Add), 1);
    return is_float(target.dtype()) ? sums / counts : truncate_divide(sums, counts);
  });
}

}  // namespace fleet::layers
