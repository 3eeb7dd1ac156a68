// Changes of shape, reductions and the conditional.

#include <fmt/ranges.h>

#include "fleet/compose.h"
#include "fleet/statistics_layers.h"
#include "frontends/layers/layer.h"
#include "llvm/Support/SaveAndRestore.h"

namespace fleet {

using namespace frontend;  // NOLINT(google-build-using-namespace)

Expr frontend::meanOver(Builder &b, Value x, ArrayRef<int64_t> dims) {
  Extent count = 1;
  for (const int64_t dim : dims) count = count * shapeOf(x)[dim];
  const Expr total = b.sum(x, dims);
  return total / b.extent(count.replace(Dim::Batch, Dim::GlobalBatch));
}

Expr frontend::repeatSamples(Builder &b, Value x, int64_t times) {
  Extents shape = shapeOf(x);
  shape.insert(shape.begin() + 1, times);
  const Expr copies = b.spread(x, shape, 1);
  shape.erase(shape.begin() + 1);
  shape[0] = shape[0] * times;
  return b.reshape(copies, shape);
}

Expr frontend::swapFirstTwo(Builder &b, Value x) {
  SmallVector<int64_t> order = otherDims({}, typeOf(x).getRank());
  std::swap(order[0], order[1]);
  return b.transpose(x, order);
}

namespace layers {
namespace {

using Reducer = llvm::function_ref<Expr(Builder &, Value, ArrayRef<int64_t>)>;

Expr maxOver(Builder &b, Value x, ArrayRef<int64_t> dims) {
  if (dtypeOf(x) != DType::Bool) return b.reduce(Reduction::Max, x, dims);
  return compare(b.reduce(Reduction::Max, b.toFloats(x), dims), Predicate::Ne, 0.0);
}

Expr maxToEachOver(Builder &b, Value x, ArrayRef<int64_t> dims) {
  const Expr largest = maxOver(b, x, dims);
  if (!dims.empty() && isa<mlir::FloatType>(typeOf(x).getElementType()))
    largest.getDefiningOp<ReduceOp>().setWholeToTies(true);
  return largest;
}

Variable reduce(StringRef kind, const Variable &x, const ReduceOptions &options, const Where &where,
                Reducer reducer, std::optional<DType> only = {}) {
  Layer layer(kind, where);
  const Expr input = only ? layer.use(x, *only) : layer.use(x);
  SmallVector<int64_t> dims;
  for (const int axis : options.dim) dims.push_back(layer.dim(input, axis));
  if (dims.empty()) dims = otherDims({}, input.shape().size());
  llvm::sort(dims);
  if (llvm::unique(dims) != dims.end()) {
    layer.refuse("dimensions [{}] name one twice", fmt::join(options.dim, ", "));
  }
  const Expr result = reducer(layer.b, input, dims);
  Extents kept = input.shape();
  for (const int64_t dim : dims) kept[dim] = 1;
  return layer.finish(options.keep_dim ? layer.b.reshape(result, kept) : result);
}

/// A script may state its batch as a number, at the front of a shape. Returns the shape with the
/// batch in that number's place, or null if no batch fits.
std::optional<Extents> withStatedBatch(ArrayRef<Extent> old, Extents sizes) {
  const std::optional<Extent> each = product(old).divide(Dim::Batch);
  if (!each || sizes.empty() || !sizes[0].isStatic() || product(sizes).uses(Dim::Batch))
    return std::nullopt;
  Extent *open = llvm::find(sizes, Extent(-1));
  if (open == sizes.begin()) return std::nullopt;
  if (open != sizes.end()) {
    *open = 1;
    *open = each->divide(product(ArrayRef(sizes).drop_front())).value_or(0);
  }
  const std::optional<Extent> rows = each->divide(product(ArrayRef(sizes).drop_front()));
  if (!rows || !rows->isStatic() || !sizes[0].divide(*rows)) return std::nullopt;
  sizes[0] = *rows * Dim::Batch;
  return sizes;
}

/// `x` in these sizes, of which one may be -1. If open sizes leave it unsure that the numbers of
/// elements agree, each step checks that.
Expr reshaped(Layer &layer, const Expr &x, const Extents &given) {
  Builder &b = layer.b;
  const Extents old = x.shape();
  const Extent elements = product(old);
  Extents sizes = given;
  const auto opens = llvm::count(sizes, Extent(-1));
  Extent *open = llvm::find(sizes, Extent(-1));
  if (opens == 1) *open = 1;
  const auto refuse = [&] {
    layer.refuse("shape {} cannot become {}", describe(old), describe(given));
  };
  if (opens > 1) refuse();
  const Extent known = product(layer.bounded(sizes));
  const std::optional<Extent> rest = elements.divide(known);
  if (rest && opens == 1) *open = *rest;
  if (product(sizes) == elements) return b.reshape(x, sizes);

  if (const std::optional<Extents> batched = withStatedBatch(old, given)) {
    // The sizes that -1 stood for are right only for that batch.
    const Expr result = b.reshape(x, *batched);
    if (opens == 0) return result;
    Extents stated = *batched;
    stated[0] = given[0];
    return b.assume(b.assume(result, stated), *batched);
  }
  if (opens == 1 && known.isStatic()) *open = elements.floorDivide(known.constant());
  if (opens == 1 && !known.isStatic()) refuse();
  if (product(sizes) == 0 || !commonSize(elements, product(sizes), /*isFirst=*/false)) refuse();
  return b.reshape(b.assume(b.reshape(x, elements), product(sizes)), sizes);
}

/// Where a bound of a Python slice lies among `size` positions.
Extent boundIn(const Extent &size, int64_t bound, bool isEnd) {
  // Scripts write a large number for "the end".
  constexpr int64_t kBeyondAll = 10'000'000;
  if (!size.isStatic() && (bound >= kBeyondAll || (size.isOpen() && bound >= kLongest)))
    return size;
  if (!size.isStatic() && bound <= -kBeyondAll) return 0;
  bound = std::clamp(bound, -kLongest * kLongest, kLongest * kLongest);
  // A slice that has no positions fails anyway, unless it is one of the samples.
  if (!size.isStatic() && !size.uses(Dim::Batch) && isEnd == (bound < 0))
    return bound < 0 ? size + bound : bound;
  return bound < 0 ? size - lesser(size, -bound) : lesser(size, bound);
}

Expr positionsOf(Layer &layer, const Expr &x, int64_t dim, const Extent &begin, const Extent &end) {
  const Extent size = x.shape()[dim];
  if (begin == 0 && end == size) return x;
  if ((begin * -1).isAtLeast(1) || (begin - end).isAtLeast(0) || (end - size).isAtLeast(1)) {
    layer.refuse("cannot take positions {} to {} of dimension {} of {}", begin.str(), end.str(),
                 dim, describe(x.shape()));
  }
  return layer.b.slice(x, dim, begin, end);
}

}  // namespace

Variable concat(const std::vector<Variable> &inputs, int axis, Where where) {
  Layer layer("concat", where);
  if (inputs.empty()) layer.refuse("there must be an input");
  SmallVector<Value> values;
  for (const Variable &input : inputs) values.push_back(layer.use(input));
  const int64_t dim = layer.dim(values.front(), axis);
  Extents shape = shapeOf(values.front());
  for (const Value value : values) {
    const Extents own = shapeOf(value);
    bool fits = own.size() == shape.size() && dtypeOf(value) == dtypeOf(values.front());
    for (size_t other = 0; fits && other < own.size(); ++other) {
      const std::optional<Extent> common = commonSize(shape[other], own[other], other == 0);
      fits = common || std::cmp_equal(other, dim);
      shape[other] = common.value_or(shape[other]);
    }
    if (fits) continue;
    layer.refuse("cannot concatenate {} of {} and {} of {} along dimension {}",
                 describe(shapeOf(values.front())), to_string(dtypeOf(values.front())),
                 describe(own), to_string(dtypeOf(value)), dim);
  }
  for (Value &value : values) {
    shape[dim] = shapeOf(value)[dim];
    value = layer.fit(value, shape);
  }
  return layer.finish(layer.b.apply<ConcatOp>(values, static_cast<uint64_t>(dim)));
}

Variable reshape(const Variable &x, const Shape &shape, Where where) {
  Layer layer("reshape", where);
  const Expr input = layer.use(x);
  Extents sizes(shape.begin(), shape.end());
  for (const auto [dim, size] : llvm::enumerate(sizes)) {
    if (size == 0) size = input.shape()[layer.dim(input, static_cast<int64_t>(dim))];
  }
  return layer.finish(reshaped(layer, input, sizes));
}

Variable reshape_to(const Variable &x, const SizeList &sizes, Where where) {
  Layer layer("reshape", where);
  return layer.finish(reshaped(layer, layer.use(x), extentsOf(sizes)));
}

Variable broadcast_to(const Variable &x, const SizeList &sizes, Where where) {
  Layer layer("broadcast_to", where);
  return layer.finish(layer.broadcast(layer.use(x), layer.bounded(extentsOf(sizes))));
}

std::vector<Variable> broadcast_together(const std::vector<Variable> &inputs, Where where) {
  return compose("broadcast_together", where, [&] {
    if (inputs.empty()) refuse("there must be an input");
    const auto shapes =
        llvm::map_to_vector<2>(inputs, [](const Variable &x) { return extentsOf(x.sizes()); });
    const SizeList common = sizesOf(Layer::composed()->commonShape(shapes));
    std::vector<Variable> results;
    results.reserve(inputs.size());
    for (const Variable &x : inputs) results.push_back(cast(broadcast_to(x, common), x.dtype()));
    return results;
  });
}

Variable unsqueeze(const Variable &x, int axis, Where where) {
  Layer layer("unsqueeze", where);
  const Expr input = layer.use(x);
  Extents shape = input.shape();
  const int64_t rank = std::ssize(shape) + 1;
  if (axis < -rank || axis >= rank)
    layer.refuse("shape {} cannot get a dimension {}", describe(shape), axis);
  shape.insert(shape.begin() + (axis + rank) % rank, 1);
  return layer.finish(layer.b.reshape(input, shape));
}

Variable repeat_samples(const Variable &x, std::int64_t times, Where where) {
  Layer layer("repeat_samples", where);
  const Expr input = layer.use(x);
  if (times < 1 || input.shape().empty())
    layer.refuse("cannot repeat the samples of {} {} times", describe(input.shape()), times);
  return layer.finish(repeatSamples(layer.b, input, times));
}

Variable take(const Variable &x, const Variable &positions, Where where) {
  Layer layer("take", where);
  const Expr input = layer.use(x);
  const Expr checked =
      checkedIndices(layer.use(positions, DType::Int64, 2, "[batch, count]"),
                     input.shape()[layer.dim(input, 1)], positions.name(), /*allowsPadding=*/true);
  return layer.finish(layer.infer<TakeOp>({input, checked}));
}

Variable transpose(const Variable &x, const std::vector<int> &perm, Where where) {
  Layer layer("transpose", where);
  const Expr input = layer.use(x);
  const auto order = llvm::map_to_vector(perm, [&](int axis) { return layer.dim(input, axis); });
  const mlir::NamedAttribute attribute("order", layer.b.getDenseI64ArrayAttr(order));
  return layer.finish(layer.infer<TransposeOp>(input, attribute));
}

Variable slice(const Variable &x, int axis, std::int64_t start, std::int64_t end, Where where) {
  Layer layer("slice", where);
  const Expr input = layer.use(x);
  const int64_t dim = layer.dim(input, axis);
  const Extent size = input.shape()[dim];
  return layer.finish(
      positionsOf(layer, input, dim, boundIn(size, start, false), boundIn(size, end, true)));
}

Variable narrow(const Variable &x, int axis, const Size &begin, const Size &end, Where where) {
  Layer layer("slice", where);
  const Expr input = layer.use(x);
  return layer.finish(positionsOf(layer, input, layer.dim(input, axis), Access::extent(begin),
                                  Access::extent(end)));
}

Variable reduce_sum(const Variable &x, const ReduceOptions &options, Where where) {
  return reduce("reduce_sum", x, options, where,
                [](Builder &b, Value input, ArrayRef<int64_t> dims) {
                  return b.sum(asWideNumbers(b(input)), dims);
                });
}

Variable reduce_mean(const Variable &x, const ReduceOptions &options, Where where) {
  return reduce("reduce_mean", x, options, where, meanOver, DType::Float32);
}

Variable reduce_max(const Variable &x, const ReduceOptions &options, Where where) {
  return reduce("reduce_max", x, options, where, maxOver);
}

Variable reduce_min(const Variable &x, const ReduceOptions &options, Where where) {
  return reduce("reduce_min", x, options, where,
                [](Builder &b, Value input, ArrayRef<int64_t> dims) {
                  return inReverseOrder(maxOver(b, inReverseOrder(b(input)), dims));
                });
}

Variable reduce_max_to_each(const Variable &x, const ReduceOptions &options, Where where) {
  return reduce("reduce_max", x, options, where, maxToEachOver);
}

Variable reduce_min_to_each(const Variable &x, const ReduceOptions &options, Where where) {
  return reduce("reduce_min", x, options, where,
                [](Builder &b, Value input, ArrayRef<int64_t> dims) {
                  return inReverseOrder(maxToEachOver(b, inReverseOrder(b(input)), dims));
                });
}

Variable cumsum(const Variable &x, int axis, const CumsumOptions &options, Where where) {
  Layer layer("cumsum", where);
  Builder &b = layer.b;
  const Expr input = asWideNumbers(layer.use(x));
  const int64_t dim = layer.dim(input, axis);
  if (!options.exclusive)
    return layer.finish(b.cumulate(ir::Cumulation::Sum, input, dim, options.reverse));
  const Expr before = b.iota(input.shape(), dim) + (options.reverse ? 1.0 : -1.0);
  const int64_t last = layer.dim(input, -1);
  const Expr sums =
      moveDim(b.cumulate(ir::Cumulation::Sum, input, dim, options.reverse), dim, last);
  return layer.finish(moveDim(b.take(sums, moveDim(before, dim, last)), last, dim));
}

Variable cumulate(const Variable &x, int axis, Cumulation kind, bool reverse, Where where) {
  Layer layer("cumulate", where);
  const Expr input = kind == Cumulation::LogSumExp ? layer.floats(x) : layer.use(x);
  const Expr result = layer.b.cumulate(static_cast<ir::Cumulation>(kind), asWideNumbers(input),
                                       layer.dim(input, axis), reverse);
  return layer.finish(kind == Cumulation::Max ? withElementsOf(result, input) : result);
}

Variable mean(const Variable &x, Where where) {
  return reduce("mean", x, {}, where, meanOver, DType::Float32);
}

}  // namespace layers
}  // namespace fleet
