// Reading and writing by positions.

#include "frontends/layers/layer.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace fleet {

using namespace frontend;  // NOLINT(google-build-using-namespace)

Expr frontend::sizeBeside(const Expr &like, const Extent &size) {
  Builder &b = like.builder();
  const Extents shape = like.shape();
  if (size.isStatic())
    return b.constant(static_cast<double>(size.constant()), tensorType({}, b.getI64Type()));
  if (!size.usesLength() || size.uses(Dim::Batch) || shape.empty() || !shape[0].uses(Dim::Batch))
    return sizeOf(b, size);
  return b.expand(b.reduce(Reduction::Max, b.iota({shape[0], size}, 1), 1) + 1.0, shape, 0);
}

Expr frontend::checkedIndices(const Expr &indices, const Extent &limit, const std::string &what,
                              bool allowsPadding) {
  Builder &b = indices.builder();
  const int64_t least = allowsPadding ? -1 : 0;
  if (limit.isStatic()) {
    return b.apply<CheckIndicesOp>(what, indices, limit.constant(),
                                   allowsPadding ? b.getI64IntegerAttr(least) : nullptr);
  }
  if (auto fixed = indices.getDefiningOp<ConstantOp>();
      fixed && fixed.getValue() == 0 && limit.isAtLeast(1))
    return indices;
  // The op's limit is a constant, so it checks how far each index lies outside.
  const Expr above = maximum(indices + 1.0 - sizeBeside(indices, limit), 0.0);
  const Expr distance = maximum(above, static_cast<double>(least) - indices);
  return indices + b.apply<CheckIndicesOp>(what + " lies outside the sequence: its distance",
                                           distance, 1, mlir::IntegerAttr());
}

namespace layers {
namespace {

/// Some positions along an axis of a tensor, in the form that `fleet.take` and `fleet.segment`
/// need.
class Picks {
 public:
  /// The same positions for all the other dimensions.
  static Picks across(Layer &layer, const Expr &x, const Variable &given, int axis, Bounds bounds) {
    Builder &b = layer.b;
    const int64_t dim = layer.dim(x, axis);
    const Extents shape = x.shape();
    const Expr positions = bounded(layer, given, shape[dim], bounds);
    Extents spread(shape.begin(), shape.begin() + dim);
    spread.push_back(product(positions.shape()));
    Extents picked(shape.begin(), shape.begin() + dim);
    llvm::append_range(picked, positions.shape());
    llvm::append_range(picked, ArrayRef(shape).drop_front(dim + 1));
    return {x, b.expand(b.reshape(positions, spread.back()), spread, dim),
            otherDims({}, shape.size()), picked};
  }

  /// Positions of their own for each place in the other dimensions.
  static Picks along(Layer &layer, const Expr &x, const Variable &given, int axis, Bounds bounds) {
    Builder &b = layer.b;
    const int64_t dim = layer.dim(x, axis);
    const Expr positions = bounded(layer, given, x.shape()[dim], bounds);
    Extents own = positions.shape();
    Extents whole = x.shape();
    if (own.size() != whole.size()) {
      layer.refuse("the positions must have as many dimensions as {}, but they are {}",
                   describe(whole), describe(own));
    }
    const Extent size = std::exchange(whole[dim], own[dim]);
    const Extents picked = layer.commonShape({whole, own});
    whole = picked;
    whole[dim] = size;
    // The later dimensions that share a position stay behind the axis, and are copied in runs.
    SmallVector<int64_t> order;
    SmallVector<int64_t> trailing;
    for (const int64_t other : otherDims(dim, own.size())) {
      const bool trails = other > dim && own[other] == 1;
      (trails ? trailing : order).push_back(other);
      if (!trails) own[other] = picked[other];
    }
    order.push_back(dim);
    const Extents leading(llvm::map_range(order, [&](int64_t each) { return own[each]; }));
    llvm::append_range(order, trailing);
    const Expr arranged = b.transpose(layer.broadcast(x, whole), order);
    return {arranged, b.reshape(b.transpose(layer.broadcast(positions, own), order), leading),
            order, picked};
  }

  [[nodiscard]] Expr gather() const {
    Builder &b = x_.builder();
    // The strategies divide a parameter's rows only where it is looked up as a table.
    const bool isTable = positions_.shape().size() == 1 && x_.getDefiningOp<ReadOp>() &&
                         dtypeOf(x_) == DType::Float32;
    const Expr taken = isTable ? b.apply<GatherOp>(x_, positions_) : b.take(x_, positions_);
    return b.reshape(b.transpose(taken, mlir::invertPermutationVector(order_)), picked_);
  }

  [[nodiscard]] Expr scatter(Layer &layer, const Variable &given, Combine combine) const {
    Builder &b = layer.b;
    const int64_t dim = std::ssize(positions_.shape()) - 1;
    const Extent size = x_.shape()[dim];
    const Expr values = layer.use(given);
    if (dtypeOf(values) != dtypeOf(x_)) {
      layer.refuse<DTypeError>("cannot put {} into {}; cast one of them",
                               to_string(dtypeOf(values)), to_string(dtypeOf(x_)));
    }
    Extents taken = x_.shape();
    taken[dim] = positions_.shape().back();
    const Extents unarranged(
        mlir::applyPermutation(ArrayRef(taken), mlir::invertPermutationVector(order_)));
    const Expr terms = b.transpose(b.reshape(layer.broadcast(values, picked_), unarranged), order_);
    const auto combined = [&](Reduction kind, const Expr &all) {
      return b.segment(kind, all, positions_, size);
    };

    Expr result = x_;
    if (combine == Combine::Assign) {
      const Expr last = combined(Reduction::Max, b.iota(positions_.shape(), dim));
      const Expr isSet =
          b.expand(compare(last, Predicate::Ge, 0.0), x_.shape(), otherDims({}, dim + 1));
      result = b.select(isSet, b.take(terms, last), x_);
    } else if (combine == Combine::Add) {
      result = asWideNumbers(x_) + combined(Reduction::Sum, asWideNumbers(terms));
    } else if (combine == Combine::Max) {
      result = maximum(asWideNumbers(x_), combined(Reduction::Max, asWideNumbers(terms)));
    } else {
      const Expr least =
          inReverseOrder(combined(Reduction::Max, inReverseOrder(asWideNumbers(terms))));
      result = minimum(asWideNumbers(x_), least);
    }
    return b.transpose(withElementsOf(result, x_), mlir::invertPermutationVector(order_));
  }

 private:
  Picks(const Expr &x, const Expr &positions, SmallVector<int64_t> order, Extents picked)
      : x_(x), positions_(positions), order_(std::move(order)), picked_(std::move(picked)) {}

  static Expr bounded(Layer &layer, const Variable &given, const Extent &size, Bounds bounds) {
    Expr positions = layer.positions(given);
    if (bounds == Bounds::Skip) return positions;
    if (bounds == Bounds::Wrap) {
      const Expr wrapped = positions + sizeBeside(positions, size);
      const Expr wraps =
          both(compare(positions, Predicate::Lt, 0.0), compare(wrapped, Predicate::Ge, 0.0));
      positions = layer.b.select(wraps, wrapped, positions);
    }
    return checkedIndices(positions, size, "index");
  }

  Expr x_;          ///< The tensor, with its dimensions in `order_`.
  Expr positions_;  ///< Their last dimension is the axis.
  SmallVector<int64_t> order_;
  Extents picked_;  ///< The shape of what the positions pick.
};

}  // namespace

Variable gather(const Variable &x, const Variable &positions, int axis, Bounds bounds,
                Where where) {
  Layer layer("gather", where);
  // A table of half floats is not widened as a whole.
  return layer.finish(Picks::across(layer, layer.useToMove(x), positions, axis, bounds).gather());
}

Variable gather_along(const Variable &x, const Variable &positions, int axis, Bounds bounds,
                      Where where) {
  Layer layer("gather_along", where);
  return layer.finish(Picks::along(layer, layer.use(x), positions, axis, bounds).gather());
}

Variable scatter(const Variable &target, const Variable &positions, const Variable &values,
                 int axis, Combine combine, Bounds bounds, Where where) {
  Layer layer("scatter", where);
  return layer.finish(Picks::across(layer, layer.use(target), positions, axis, bounds)
                          .scatter(layer, values, combine));
}

Variable scatter_along(const Variable &target, const Variable &positions, const Variable &values,
                       int axis, Combine combine, Bounds bounds, Where where) {
  Layer layer("scatter_along", where);
  return layer.finish(Picks::along(layer, layer.use(target), positions, axis, bounds)
                          .scatter(layer, values, combine));
}

Variable lookup(const Variable &table, const Variable &ids, bool is_sparse,
                std::optional<std::int64_t> padding_idx, Where where) {
  Layer layer("lookup", where);
  const Expr rows = layer.useToMove(table);
  if (rows.shape().size() != 2 || !typeOf(rows).hasStaticShape())
    layer.refuse("the table must be a matrix of fixed sizes, not {}", describe(rows.shape()));
  // Without a sparse gradient, the update is the same, and only slower.
  const bool isSparse =
      is_sparse && rows.getDefiningOp<ReadOp>() && !product(extentsOf(ids.sizes())).usesOpen();
  return layer.finish(lookUpRows(layer, rows, ids, isSparse, padding_idx));
}

}  // namespace layers
}  // namespace fleet
