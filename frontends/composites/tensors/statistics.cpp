// Reductions, order and running results.

#include <bit>
#include <numeric>

#include "fleet/indexing_layers.h"
#include "fleet/statistics_layers.h"
#include "frontends/composites/tensors/parts.h"

namespace fleet::layers {
namespace {

using namespace parts;  // NOLINT(google-build-using-namespace)

/// No dimension is this long.
constexpr std::int64_t kBeyondAnySize = std::int64_t{1} << 40;

/// The dimensions of `x` that `options` reduce, in rising order.
std::vector<int> reducedBy(const ReduceOptions &options, const Variable &x) {
  std::vector<int> dims = distinctAxes(options.dim, rankOf(x));
  if (dims.empty()) {
    dims.resize(rankOf(x));
    std::iota(dims.begin(), dims.end(), 0);
  }
  std::ranges::sort(dims);
  return dims;
}

Size countOf(const ReduceOptions &options, const Variable &x) {
  Size count = 1;
  for (const int dim : reducedBy(options, x)) count = count * sizeAlong(x, dim);
  return count;
}

/// Gives `result`, which has an element for each group of those of `x`, the shape of a reduction.
Variable asReduced(const Variable &result, const ReduceOptions &options, const Variable &x) {
  const std::vector<int> dims = reducedBy(options, x);
  SizeList sizes;
  for (int dim = 0; dim < rankOf(x); ++dim) {
    const bool isReduced = std::ranges::binary_search(dims, dim);
    if (!isReduced || options.keep_dim) sizes.push_back(isReduced ? 1 : sizeAlong(x, dim));
  }
  return reshape_to(result, sizes);
}

/// `x` with the reduced dimensions joined into a last one.
Variable inGroups(const Variable &x, const ReduceOptions &options) {
  const std::vector<int> dims = reducedBy(options, x);
  if (dims.empty()) return unsqueeze(x, 0);
  std::vector<int> last(dims.size());
  std::iota(last.begin(), last.end(), rankOf(x) - static_cast<int>(dims.size()));
  return flatten(move_axes(x, dims, last), last.front(), -1);
}

Variable positionsAlong(const Variable &x, int axis) {
  return countAlong(sizeAlong(x, axis), axis, rankOf(x));
}

/// All elements but the last along `axis`, and all but the first.
std::pair<Variable, Variable> neighbours(const Variable &x, int axis) {
  const Size size = sizeAlong(x, axis);
  return {narrow(x, axis, 0, size - 1), narrow(x, axis, 1, size)};
}

}  // namespace

Variable reduce_prod(const Variable &x, const ReduceOptions &options, Where where) {
  return compose("prod", where, [&] {
    Variable factors = inGroups(x, options);
    if (!sizeAlong(factors, -1).is_fixed()) {
      const Variable products = cumulate(factors, -1, Cumulation::Product, /*reverse=*/true);
      return asReduced(narrow(products, -1, 0, 1), options, x);
    }
    // Multiplying the halves is faster than a running product, which waits for each element.
    Variable odd = full({}, 1, x.dtype());
    for (std::int64_t count = sizeAlong(factors, -1).fixed(); count > 1; count /= 2) {
      const std::int64_t half = count / 2;
      if (count % 2 == 1) odd = odd * narrow(factors, -1, count - 1, count);
      factors = narrow(factors, -1, 0, half) * narrow(factors, -1, half, 2 * half);
    }
    return asReduced(factors * odd, options, x);
  });
}

Variable reduce_all(const Variable &x, const ReduceOptions &options, Where where) {
  return compose("all", where, [&] { return reduce_min(cast(x, DType::Bool), options); });
}

Variable reduce_any(const Variable &x, const ReduceOptions &options, Where where) {
  return compose("any", where, [&] { return reduce_max(cast(x, DType::Bool), options); });
}

Variable log_sum_exp(const Variable &x, const ReduceOptions &options, Where where) {
  return inFloat32("logsumexp", where, x, [&](const Variable &v) {
    const Variable top = reduce_max(detach(v), {options.dim, true});
    const Variable shift = pick(is_finite(top), top, 0);
    const Variable terms = exp(flatWhere(is_inf(top), v) - shift);
    return log(reduce_sum(terms, options)) + asReduced(shift, options, x);
  });
}

Variable nan_sum(const Variable &x, const ReduceOptions &options, Where where) {
  return compose("nansum", where, [&] { return reduce_sum(pick(is_nan(x), 0, x), options); });
}

Variable nan_mean(const Variable &x, const ReduceOptions &options, Where where) {
  return inFloat32("nanmean", where, x, [&](const Variable &v) {
    return nan_sum(v, options) / cast(reduce_sum(equal(v, v), options), DType::Float32);
  });
}

Variable variance(const Variable &x, double correction, const ReduceOptions &options, Where where) {
  return inFloat32("var", where, x, [&](const Variable &v) {
    const Variable squares = square(v - reduce_mean(v, {options.dim, true}));
    const Variable count = asType(valueOf(countOf(options, x)), DType::Float32);
    return reduce_sum(squares, options) / elementwise_max(count - correction, 1);
  });
}

Variable vector_norm(const Variable &x, double p, const ReduceOptions &options, Where where) {
  return inFloat32("norm", where, x, [&](const Variable &v) {
    if (p == 0) return reduce_sum(cast(not_equal(v, 0), DType::Float32), options);
    if (p == 1) return reduce_sum(abs(v), options);
    if (p == 2) return sqrt(reduce_sum(square(v), options));
    if (p == kInfinity) return reduce_max(abs(v), options);
    if (p == -kInfinity) return reduce_min(abs(v), options);
    return power(reduce_sum(power(abs(v), p), options), 1 / p);
  });
}

Variable renorm(const Variable &x, double p, int axis, double max_norm, Where where) {
  return compose("renorm", where, [&] {
    std::vector<int> others = reducedBy({}, x);
    std::erase(others, axis_in(axis, rankOf(x)));
    const Variable norms = others.empty() ? abs(x) : vector_norm(x, p, {others, true});
    const Variable isLong = greater_than(norms, max_norm);
    return x * pick(isLong, max_norm / pick(isLong, norms, 1), 1);
  });
}

Variable arg_extreme(const Variable &x, int axis, bool largest, Where where) {
  return compose(largest ? "argmax" : "argmin", where, [&] {
    const ReduceOptions along = {{axis}, true};
    const Variable best = largest ? reduce_max(x, along) : reduce_min(x, along);
    const Variable isBest = bitwise_or(equal(x, best), is_nan(x));
    return reduce_min(pick(isBest, positionsAlong(x, axis), kBeyondAnySize), {.dim = {axis}});
  });
}

std::vector<Variable> sort(const Variable &x, int axis, bool descending,
                           const std::optional<Size> &count, Where where) {
  return compose(count ? "topk" : "sort", where, [&] {
    const Variable order = argsort(x, axis, descending, count);
    return std::vector{gather_along(x, order, axis), order};
  });
}

std::vector<Variable> kth_value(const Variable &x, std::int64_t k, int axis, Where where) {
  return compose("kthvalue", where, [&] {
    if (k < 1) refuse(fmt::format("k counts from 1, but is {}", k));
    const Variable place = narrow(argsort(x, axis, false, k), axis, k - 1, k);
    return std::vector{gather_along(x, place, axis), place};
  });
}

std::vector<Variable> mode(const Variable &x, int axis, Where where) {
  return compose("mode", where, [&] {
    const std::vector<Variable> sorted = sort(x, axis);
    const Variable places = positionsAlong(x, axis);
    const Variable beginsRun = not_equal(sorted[0], roll(sorted[0], 1, axis));
    const Variable starts = cumulate(pick(beginsRun, places, 0), axis, Cumulation::Max);
    const Variable end = unsqueeze(arg_extreme(places - starts, axis, true), axis);
    const Variable place = gather_along(sorted[1], end, axis);
    return std::vector{gather_along(x, place, axis), place};
  });
}

Variable quantile(const Variable &x, double share, bool skip_nan, const ReduceOptions &options,
                  Where where) {
  return inFloat32("quantile", where, x, [&](const Variable &v) {
    if (std::isnan(share) || share < 0 || share > 1)
      refuse(fmt::format("q must be from 0 to 1, not {}", share));
    const Variable groups = inGroups(v, options);
    const Variable order = argsort(groups, -1);
    const Variable last = reduce_sum(equal(groups, groups), {{-1}, true}) - 1;
    const auto elementAt = [&](const Variable &place) {
      const Variable within = elementwise_max(elementwise_min(cast(place, DType::Int64), last), 0);
      return gather_along(groups, gather_along(order, within, -1), -1);
    };
    const Variable place = cast(last, DType::Float32) * share;
    const Variable weight = place - floor(place);
    const Variable below = elementAt(floor(place));
    Variable result =
        pick(equal(weight, 0), below, below * (1 - weight) + elementAt(ceil(place)) * weight);
    if (!skip_nan) result = pick(less_than(last + 1, valueOf(sizeAlong(groups, -1))), kNan, result);
    return asReduced(result, options, x);
  });
}

Variable search_sorted(const Variable &sorted, const Variable &values, bool right, Where where) {
  return compose("searchsorted", where, [&] {
    const Size size = sizeAlong(sorted, -1);
    const std::uint64_t most = size.is_fixed() ? size.fixed() : std::numeric_limits<int>::max();
    Variable count = full(values.sizes(), 0, DType::Int64);
    for (std::uint64_t step = std::bit_floor(most); step > 0; step /= 2) {
      const Variable more = elementwise_min(count + static_cast<double>(step), valueOf(size));
      const Variable element =
          rankOf(sorted) == 1 ? gather(sorted, more - 1, 0) : gather_along(sorted, more - 1, -1);
      count =
          pick(right ? greater_than(element, values) : greater_equal(element, values), count, more);
    }
    return count;
  });
}

Variable histogram(const Variable &x, std::int64_t bins, double min, double max, Where where) {
  return compose("histogram", where, [&] {
    if (bins < 1 || max < min) refuse(fmt::format("[{}, {}] has no {} bins", min, max, bins));
    const Variable v = reshape_to(cast(x, DType::Float32), {-1});
    Variable low = min == max ? reduce_min(v) : full({}, min);
    Variable high = min == max ? reduce_max(v) : full({}, max);
    const Variable margin = cast(equal(low, high), DType::Float32);
    low = low - margin;
    high = high + margin;
    const auto count = static_cast<double>(bins);
    const Variable bin = elementwise_min(floor((v - low) * count / (high - low)), count - 1);
    const Variable isInside = bitwise_and(greater_equal(v, low), less_equal(v, high));
    return scatter(full({bins}, 0, DType::Int64), cast(pick(isInside, bin, -1), DType::Int64),
                   full({}, 1, DType::Int64), 0, Combine::Add, Bounds::Skip);
  });
}

std::vector<Variable> running_extreme(const Variable &x, int axis, bool largest, Where where) {
  return compose(largest ? "cummax" : "cummin", where, [&] {
    Variable keys = detach(x);
    if (!largest) keys = is_float(x.dtype()) ? -keys : bitwise_not(keys);
    const Variable isBest =
        bitwise_or(equal(keys, cumulate(keys, axis, Cumulation::Max)), is_nan(x));
    const Variable places =
        cumulate(pick(isBest, positionsAlong(x, axis), 0), axis, Cumulation::Max);
    return std::vector{gather_along(x, places, axis), places};
  });
}

Variable difference(const Variable &x, int axis, Where where) {
  return compose("diff", where, [&] {
    const auto [earlier, later] = neighbours(x, axis);
    return x.dtype() == DType::Bool ? bitwise_xor(later, earlier) : later - earlier;
  });
}

Variable trapezoids(const Variable &y, const Operand &widths, int axis, Where where) {
  return compose("trapezoid", where, [&] {
    const auto [earlier, later] = neighbours(y, axis);
    return (earlier + later) * widths * 0.5;
  });
}

}  // namespace fleet::layers
