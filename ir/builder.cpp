#include "ir/builder.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace fleet::ir {
namespace {

template <typename Op, typename... Attributes>
Expr binary(const Term &lhs, const Term &rhs, Attributes... attributes) {
  Builder &b = lhs.builder(rhs);
  const Value left = lhs.value(b, rhs);
  return b.apply<Op>(attributes..., left, rhs.value(b, lhs));
}

}  // namespace

Value Term::value(Builder &builder, const Term &other) const {
  if (value_) return value_;
  const Type element = other.value_ ? typeOf(other.value_).getElementType() : builder.getF32Type();
  return builder.constant(number_, tensorType({}, element));
}

Expr Builder::extent(const Extent &extent) {
  if (extent.isStatic()) return scalar(static_cast<double>(extent.constant()));
  return apply<ExtentOp>(tensorType({}, getF32Type()), extent.str());
}

Expr Builder::select(Value condition, const Term &lhs, const Term &rhs) {
  const Value left = lhs.value(*this, rhs);
  return apply<SelectOp>(condition, left, rhs.value(*this, lhs));
}

Expr Builder::reshape(Value x, ArrayRef<Extent> shape) {
  const Type type = tensorType(shape, typeOf(x).getElementType());
  if (auto inner = x.getDefiningOp<ReshapeOp>(); inner && !findName(x)) x = inner.getInput();
  return type == x.getType() ? Expr(*this, x) : apply<ReshapeOp>(type, x);
}

Expr Builder::assume(Value x, ArrayRef<Extent> shape) {
  const Type type = tensorType(shape, typeOf(x).getElementType());
  return type == x.getType() ? Expr(*this, x) : apply<AssumeOp>(type, x);
}

Expr Builder::segment(Reduction kind, Value values, Value positions, const Extent &size) {
  Extents shape = shapeOf(values);
  shape[typeOf(positions).getRank() - 1] = size;
  return apply<SegmentOp>(tensorType(shape, typeOf(values).getElementType()), kind, values,
                          positions);
}

Expr Builder::random(Value key, ArrayRef<Extent> shape) {
  const std::optional<Extent> each = product(shape).atLongest().divide(Dim::Batch);
  const Extent first = each ? *each * Dim::BatchOffset : 0;
  return apply<RandomOp>(tensorType(shape, getF32Type()), key, first.str());
}

Expr Builder::transpose(Value x, ArrayRef<int64_t> order) {
  return mlir::isIdentityPermutation(order) ? Expr(*this, x) : apply<TransposeOp>(x, order);
}

Expr Builder::expand(Value x, ArrayRef<Extent> shape, ArrayRef<int64_t> dims) {
  if (dims.size() == shape.size()) return {*this, x};
  return apply<ExpandOp>(tensorType(shape, typeOf(x).getElementType()), x, dims);
}

Expr Builder::reduce(Reduction kind, Value x, ArrayRef<int64_t> dims) {
  return dims.empty() ? Expr(*this, x) : apply<ReduceOp>(kind, x, dims);
}

Expr Builder::sumAll(Value x) { return sum(x, otherDims({}, typeOf(x).getRank())); }

Expr Builder::spread(Value x, ArrayRef<Extent> shape, ArrayRef<int64_t> reduced) {
  return expand(x, shape, otherDims(reduced, shape.size()));
}

Expr Builder::perClass(Value x, ArrayRef<Extent> shape) {
  return spread(reshape(x, shape.drop_back()), shape, std::ssize(shape) - 1);
}

Expr Builder::oneHot(Value label, ArrayRef<Extent> shape) {
  return compare(iota(shape, std::ssize(shape) - 1), Predicate::Eq, perClass(label, shape));
}

Expr Builder::concat(ValueRange parts, uint64_t dim) {
  return parts.size() == 1 ? Expr(*this, parts.front()) : apply<ConcatOp>(parts, dim);
}

Expr Builder::dense(Value gradient) {
  return isa<SparseType>(gradient.getType()) ? apply<DensifyOp>(gradient) : Expr(*this, gradient);
}

IfOp Builder::branch(Value condition, Branch thenBranch, Branch elseBranch) {
  // The result types are known only once a region is built, so it moves to a second op.
  auto draft = make<IfOp>(mlir::TypeRange(), condition);
  for (auto [region, build] : llvm::zip(draft->getRegions(), std::array{thenBranch, elseBranch})) {
    const InsertionGuard guard(*this);
    createBlock(&region);
    make<YieldOp>(build());
  }
  auto op = make<IfOp>(draft.getThenRegion().front().back().getOperandTypes(), condition);
  op.getThenRegion().takeBody(draft.getThenRegion());
  op.getElseRegion().takeBody(draft.getElseRegion());
  draft.erase();
  return op;
}

ScanOp Builder::scan(const Loop &loop,
                     llvm::function_ref<ScanValues(ValueRange, ValueRange)> step) {
  // As for a branch, the region moves to a second op.
  auto draft = make<ScanOp>(mlir::TypeRange(), loop.steps.str(), loop.initial, loop.sequences);
  Block &body = draft.getRegion().emplaceBlock();
  for (const Value first : loop.initial) body.addArgument(first.getType(), loc);
  for (const Value sequence : loop.sequences) {
    body.addArgument(
        tensorType(ArrayRef(shapeOf(sequence)).drop_front(), typeOf(sequence).getElementType()),
        loc);
  }
  ScanValues yielded;
  {
    const InsertionGuard guard(*this);
    setInsertionPointToEnd(&body);
    yielded = step(draft.getCarriedArguments(), draft.getSliceArguments());
  }
  const ScanOp op = scan(loop, draft.getRegion(), yielded);
  draft.erase();
  return op;
}

ScanOp Builder::scan(const Loop &loop, mlir::Region &body, const ScanValues &yielded) {
  SmallVector<Type> types(ValueRange(loop.initial).getTypes());
  for (const Value one : yielded.stacked) types.push_back(stackedType(one.getType(), loop.steps));
  llvm::append_range(types, ValueRange(yielded.summed).getTypes());
  auto op = make<ScanOp>(types, loop.steps.str(), loop.initial, loop.sequences, loop.reverse,
                         yielded.summed.size());
  op.getRegion().takeBody(body);
  Builder(op.getBody(), loc, tags).make<YieldOp>(yielded.all());
  return op;
}

Standardized::Standardized(Builder &b, Value x, double epsilon) {
  const Extents shape = shapeOf(x);
  const int64_t last = std::ssize(shape) - 1;
  const double share = 1.0 / static_cast<double>(shape.back().constant());
  const Expr centered = b(x) - b.spread(b.sum(x, last) * share, shape, last);
  const Expr variance = b.sum(centered * centered, last) * share;
  inverseDeviation = b.spread(1.0 / b.sqrt(variance + epsilon), shape, last);
  rows = centered * b(inverseDeviation);
}

SmallVector<int64_t> otherDims(ArrayRef<int64_t> dims, size_t rank) {
  return llvm::filter_to_vector<6>(llvm::seq<int64_t>(static_cast<int64_t>(rank)),
                                   [&](int64_t dim) { return !llvm::is_contained(dims, dim); });
}

Expr operator+(const Term &lhs, const Term &rhs) { return binary<AddOp>(lhs, rhs); }
Expr operator-(const Term &lhs, const Term &rhs) { return binary<SubOp>(lhs, rhs); }
Expr operator*(const Term &lhs, const Term &rhs) { return binary<MulOp>(lhs, rhs); }
Expr operator/(const Term &lhs, const Term &rhs) { return binary<DivOp>(lhs, rhs); }
Expr operator-(const Expr &x) { return x * -1.0; }
Expr maximum(const Term &lhs, const Term &rhs) { return binary<MaxOp>(lhs, rhs); }
Expr minimum(const Term &lhs, const Term &rhs) { return binary<MinOp>(lhs, rhs); }
Expr power(const Term &lhs, const Term &rhs) { return binary<PowOp>(lhs, rhs); }

Expr compare(const Term &lhs, Predicate predicate, const Term &rhs) {
  return binary<CompareOp>(lhs, rhs, predicate);
}

// The function is made of two halves, yet its slope at 0 is that of the smooth function.
Expr softplus(const Expr &x) {
  Builder &b = x.builder();
  const Expr isPositive = compare(x, Predicate::Gt, 0.0);
  const Expr tail = b.log(1.0 + b.exp(b.select(isPositive, -x, x)));
  return b.select(isPositive, x, 0.0) + tail;
}

}  // namespace fleet::ir
