// Moving and repeating elements, triangles and diagonals.

#include "fleet/indexing_layers.h"
#include "frontends/composites/tensors/parts.h"

namespace fleet::layers {
namespace {

using namespace parts;  // NOLINT(google-build-using-namespace)

/// For each element of the last two dimensions, the diagonal that it lies on.
Variable diagonalNumbers(const Variable &x) {
  if (rankOf(x) < 2) refuse(fmt::format("shape {} holds no matrix", to_string(x.sizes())));
  return countAlong(sizeAlong(x, -1), 1, 2) - countAlong(sizeAlong(x, -2), 0, 2);
}

/// The rows in which a diagonal of the last two dimensions begins and ends.
std::pair<Size, Size> diagonalRows(const Variable &x, std::int64_t offset) {
  const Size rows = sizeAlong(x, -2);
  const Size spare = sizeAlong(x, -1) - offset - rows;
  if (!spare.is_fixed())
    refuse(fmt::format("cannot tell which side of {} is the shorter", to_string(x.sizes())));
  return {std::max<std::int64_t>(-offset, 0), rows + std::min<std::int64_t>(spare.fixed(), 0)};
}

/// Gives each of `counts` a dimension of its own, before or after the one that it repeats.
Variable repeated(const Variable &x, const SizeList &sizes, const SizeList &counts, bool isWhole) {
  SizeList apart;
  SizeList copies;
  SizeList joined;
  for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
    const Size &count = counts[dim];
    if (count.is_fixed() && count.fixed() < 1)
      refuse(fmt::format("cannot repeat {} times", count.fixed()));
    apart.push_back(sizes[dim]);
    copies.push_back(sizes[dim] == 1 ? count : sizes[dim]);
    joined.push_back(sizes[dim] * count);
    if (count == 1 || sizes[dim] == 1) continue;
    apart.insert(apart.end() - (isWhole ? 1 : 0), 1);
    copies.insert(copies.end() - (isWhole ? 1 : 0), count);
  }
  return reshape_to(broadcast_to(reshape_to(x, apart), copies), joined);
}

}  // namespace

Variable move_axes(const Variable &x, const std::vector<int> &from, const std::vector<int> &to,
                   Where where) {
  return compose("moveaxis", where, [&] {
    if (from.size() != to.size())
      refuse(fmt::format("{} axes cannot move to {} places", from.size(), to.size()));
    const std::vector<int> sources = distinctAxes(from, rankOf(x));
    const std::vector<int> targets = distinctAxes(to, rankOf(x));
    std::vector<int> order(rankOf(x), -1);
    for (std::size_t i = 0; i < sources.size(); ++i) order[targets[i]] = sources[i];
    for (int dim = 0; dim < rankOf(x); ++dim) {
      if (std::ranges::count(sources, dim) == 0) *std::ranges::find(order, -1) = dim;
    }
    return std::ranges::is_sorted(order) ? x : transpose(x, order);
  });
}

Variable flip(const Variable &x, const std::vector<int> &axes, Where where) {
  return compose("flip", where, [&] {
    Variable y = x;
    for (const int dim : distinctAxes(axes, rankOf(x))) y = strided_slice(y, dim, {.step = -1});
    return y;
  });
}

Variable roll(const Variable &x, const Operand &shift, int axis, Where where) {
  return compose("roll", where, [&] {
    const Size size = sizeAlong(x, axis);
    if (shift.variable || !size.is_fixed()) {
      const Variable moved = iota({size}, 0) - reshape_to(asType(shift, DType::Int64), {});
      return gather(x, remainder(moved, valueOf(size)), axis);
    }
    // Slices fuse with their neighbours, and their gradients need no scatter.
    const std::int64_t length = std::max<std::int64_t>(size.fixed(), 1);
    const std::int64_t cut = (length - static_cast<std::int64_t>(shift.number) % length) % length;
    return cut == 0 ? x : concat({narrow(x, axis, cut, size), narrow(x, axis, 0, cut)}, axis);
  });
}

Variable repeat(const Variable &x, const SizeList &counts, Where where) {
  return compose("tile", where, [&] {
    SizeList sizes = x.sizes();
    SizeList all = counts;
    if (sizes.size() < all.size()) sizes.insert(sizes.begin(), all.size() - sizes.size(), 1);
    all.insert(all.begin(), sizes.size() - all.size(), 1);
    return repeated(x, sizes, all, /*isWhole=*/true);
  });
}

Variable repeat_each(const Variable &x, const Size &count, int axis, Where where) {
  return compose("repeat_interleave", where, [&] {
    SizeList counts(rankOf(x), 1);
    counts[axis_in(axis, rankOf(x))] = count;
    return repeated(x, x.sizes(), counts, /*isWhole=*/false);
  });
}

std::vector<Variable> split_into(const Variable &x, const SizeList &sections, int axis,
                                 Where where) {
  return compose("split", where, [&] {
    const Size size = sizeAlong(x, axis);
    const auto isNegative = [](const Size &own) { return own.is_fixed() && own.fixed() < 0; };
    Size rest = size;
    for (const Size &section : sections) rest = section == -1 ? rest : rest - section;
    const auto open = std::ranges::count(sections, Size(-1));
    if (open > 1 || std::ranges::count_if(sections, isNegative) > open || isNegative(rest) ||
        (open == 0 && rest.is_fixed() && rest != 0))
      refuse(fmt::format("cannot cut {} positions into {}", to_string(size), to_string(sections)));
    // Where the compiler cannot tell that the sections fill the axis, each step checks it.
    SizeList sizes = x.sizes();
    sizes[axis_in(axis, rankOf(x))] = size - rest;
    const Variable whole = open == 1 || rest == 0 ? x : reshape_to(x, sizes);
    std::vector<Variable> pieces;
    Size end = 0;
    for (const Size &section : sections) {
      const Size begin = std::exchange(end, end + (section == -1 ? rest : section));
      pieces.push_back(narrow(whole, axis, begin, end));
    }
    return pieces;
  });
}

Variable tril(const Variable &x, std::int64_t offset, Where where) {
  return compose("tril", where, [&] {
    return pick(less_equal(diagonalNumbers(x), static_cast<double>(offset)), x, 0);
  });
}

Variable triu(const Variable &x, std::int64_t offset, Where where) {
  return compose("triu", where, [&] {
    return pick(greater_equal(diagonalNumbers(x), static_cast<double>(offset)), x, 0);
  });
}

Variable diagonal(const Variable &x, std::int64_t offset, int row_axis, int column_axis,
                  Where where) {
  return compose("diagonal", where, [&] {
    const Variable matrices = move_axes(x, {row_axis, column_axis}, {-2, -1});
    const auto [begin, end] = diagonalRows(matrices, offset);
    const Variable columns = countAlong(end - begin, -2, rankOf(x)) + valueOf(begin + offset);
    return squeeze(gather_along(narrow(matrices, -2, begin, end), columns, -1), {-1});
  });
}

Variable set_diagonal(const Variable &x, const Variable &values, std::int64_t offset, int row_axis,
                      int column_axis, Where where) {
  return compose("diagonal_scatter", where, [&] {
    const Variable matrices = move_axes(x, {row_axis, column_axis}, {-2, -1});
    const auto [begin, end] = diagonalRows(matrices, offset);
    SizeList sizes = matrices.sizes();
    sizes.pop_back();
    const Size rows = std::exchange(sizes.back(), end - begin);
    Variable byRow = broadcast_to(values, sizes);
    if (rows != sizes.back())
      byRow = gather(byRow, iota({rows}, 0) - valueOf(begin), -1, Bounds::Skip);
    const Variable isOn = equal(diagonalNumbers(matrices), static_cast<double>(offset));
    return move_axes(pick(isOn, unsqueeze(byRow, -1), matrices), {-2, -1}, {row_axis, column_axis});
  });
}

Variable diagonal_matrix(const Variable &x, std::int64_t offset, double elsewhere, Where where) {
  return compose("diag", where, [&] {
    const Size side = sizeAlong(x, -1) + std::abs(offset);
    SizeList sizes = x.sizes();
    sizes.back() = side;
    sizes.push_back(side);
    return set_diagonal(full(sizes, elsewhere, x.dtype()), x, offset, -2, -1);
  });
}

}  // namespace fleet::layers
