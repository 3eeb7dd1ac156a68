#pragma once

// Builds IR in the notation of arithmetic: `b.sqrt(v) + epsilon`.

#include "ir/program.h"

namespace fleet::ir {

/// A value, and the builder that makes the ops which use it.
class Expr : public Value {
 public:
  Expr(Builder &builder, Value value) : Value(value), builder_(&builder) {}

  Builder &builder() const { return *builder_; }
  Extents shape() const { return shapeOf(*this); }

 private:
  Builder *builder_;
};

/// An operand of arithmetic: an Expr, or a number that takes the other operand's element type.
class Term {
 public:
  Term(const Expr &expr) : builder_(&expr.builder()), value_(expr) {}
  Term(double number) : number_(number) {}

  /// The builder of this term, or else of `other`.
  Builder &builder(const Term &other) const { return *(builder_ ? builder_ : other.builder_); }
  Value value(Builder &builder, const Term &other) const;

 private:
  Builder *builder_ = nullptr;
  Value value_;
  double number_ = 0;
};

/// Gives every op that it makes its `loc` and `tags`.
class Builder : public mlir::OpBuilder {
 public:
  /// Inserts before `op`, with its location and tags.
  explicit Builder(Operation *op) : OpBuilder(op), loc(op->getLoc()), tags(Tags::of(op)) {}
  /// Inserts at the end of `block`.
  Builder(Block *block, Location loc, Tags tags = {})
      : OpBuilder(block, block->end()), loc(loc), tags(tags) {}

  template <typename Op, typename... Args>
  Op make(Args &&...args) {
    auto op = Op::create(*this, loc, std::forward<Args>(args)...);
    tags.applyTo(op);
    return op;
  }

  /// The result of a new op.
  template <typename Op, typename... Args>
  Expr apply(Args &&...args) {
    return {*this, make<Op>(std::forward<Args>(args)...)->getResult(0)};
  }

  Expr operator()(Value value) { return {*this, value}; }

  Expr constant(double value, Type type) { return apply<ConstantOp>(type, getF64FloatAttr(value)); }
  Expr scalar(double value) { return constant(value, tensorType({}, getF32Type())); }
  /// An f32 scalar.
  Expr extent(const Extent &extent);
  Expr read(VarOp var) { return apply<ReadOp>(var.getType(), var.getName()); }
  void write(VarOp var, Value value) { make<WriteOp>(var.getName(), value); }

  Expr exp(Value x) { return apply<ExpOp>(x); }
  Expr log(Value x) { return apply<LogOp>(x); }
  Expr tanh(Value x) { return apply<TanhOp>(x); }
  Expr sigmoid(Value x) { return apply<SigmoidOp>(x); }
  Expr sqrt(Value x) { return apply<SqrtOp>(x); }
  Expr floor(Value x) { return apply<FloorOp>(x); }
  Expr convert(Value x, Type element) { return apply<CastOp>(tensorType(shapeOf(x), element), x); }
  Expr toFloats(Value x) { return convert(x, getF32Type()); }
  Expr toIndices(Value x) { return convert(x, getI64Type()); }
  /// Each element is its own index along `dim`.
  Expr iota(ArrayRef<Extent> shape, int64_t dim) {
    return apply<IotaOp>(tensorType(shape, getI64Type()), dim);
  }
  Expr array(mlir::DenseElementsAttr elements) { return apply<ArrayOp>(elements); }
  Expr slice(Value x, uint64_t dim, const Extent &begin, const Extent &end) {
    return apply<SliceOp>(x, dim, begin.str(), end.str());
  }
  Expr cumulate(Cumulation kind, Value x, uint64_t dim, bool reverse = false) {
    return apply<CumulateOp>(kind, x, dim, reverse);
  }
  /// Combines `values` by their `positions` into `size` places.
  Expr segment(Reduction kind, Value values, Value positions, const Extent &size);
  /// Uniform numbers in [0, 1). If the samples come first in `shape`, a sample's numbers depend on
  /// its place in the global batch, and not on any padding.
  Expr random(Value key, ArrayRef<Extent> shape);
  Expr take(Value x, Value positions) { return apply<TakeOp>(x, positions); }
  Expr select(Value condition, const Term &lhs, const Term &rhs);

  // These return `x` itself if there is nothing to do.
  Expr reshape(Value x, ArrayRef<Extent> shape);
  Expr assume(Value x, ArrayRef<Extent> shape);
  Expr transpose(Value x, ArrayRef<int64_t> order);
  Expr expand(Value x, ArrayRef<Extent> shape, ArrayRef<int64_t> dims);
  Expr reduce(Reduction kind, Value x, ArrayRef<int64_t> dims);

  Expr sum(Value x, ArrayRef<int64_t> dims) { return reduce(Reduction::Sum, x, dims); }
  Expr sumAll(Value x);
  /// Undoes the change of shape of a reduction over `reduced`.
  Expr spread(Value x, ArrayRef<Extent> shape, ArrayRef<int64_t> reduced);
  /// True in each sample's labelled class. `label` has `shape`, but for a last dimension of 1.
  Expr oneHot(Value label, ArrayRef<Extent> shape);
  /// Repeats a value of each sample, with a last dimension of 1, for every class.
  Expr perClass(Value x, ArrayRef<Extent> shape);
  /// Joins tensors along `dim`.
  Expr concat(ValueRange parts, uint64_t dim);
  /// `gradient` as a dense tensor.
  Expr dense(Value gradient);

  /// Makes a `fleet.if`. Each callback builds a region with this builder and returns its results.
  using Branch = llvm::function_ref<SmallVector<Value>()>;
  IfOp branch(Value condition, Branch thenBranch, Branch elseBranch);

  /// Makes a `fleet.while`. The callback builds a round with this builder, from the carried values.
  /// It returns their next values, and then whether to go on.
  WhileOp repeat(ValueRange initial, Value condition,
                 llvm::function_ref<SmallVector<Value>(ValueRange)> round);

  /// All of a `fleet.scan` but its region.
  struct Loop {
    Extent steps;
    SmallVector<Value> initial, sequences;
    bool reverse = false;
  };
  /// Makes a scan. The callback builds a step with this builder, from the carried values and
  /// slices.
  ScanOp scan(const Loop &loop, llvm::function_ref<ScanValues(ValueRange, ValueRange)> step);
  /// Makes a scan that takes over `body`, which has no terminator.
  ScanOp scan(const Loop &loop, mlir::Region &body, const ScanValues &yielded);

  Location loc;
  Tags tags;
};

/// The dimensions below `rank` that are not in `dims`.
SmallVector<int64_t> otherDims(ArrayRef<int64_t> dims, size_t rank);

Expr operator+(const Term &lhs, const Term &rhs);
Expr operator-(const Term &lhs, const Term &rhs);
Expr operator*(const Term &lhs, const Term &rhs);
Expr operator/(const Term &lhs, const Term &rhs);
Expr operator-(const Expr &x);
Expr maximum(const Term &lhs, const Term &rhs);
Expr minimum(const Term &lhs, const Term &rhs);
Expr power(const Term &lhs, const Term &rhs);
Expr compare(const Term &lhs, Predicate predicate, const Term &rhs);
/// log(1 + exp(x)), which does not overflow.
Expr softplus(const Expr &x);

/// Each row along the last dimension, less its mean and over its deviation.
struct Standardized {
  Standardized(Builder &b, Value x, double epsilon);
  Value rows, inverseDeviation;  ///< Both have the shape of `x`.
};

/// What an op's derivative rule sees of the backward pass.
class Pullback {
 public:
  explicit Pullback(Builder &builder) : b(builder) {}
  virtual ~Pullback() = default;

  /// The dense gradient of a result of the op.
  virtual Expr of(Value result) = 0;
  /// Adds to the gradient of `operand`, if it needs one. For an operand of rank 0, `gradient` may
  /// have the result's shape, and is then summed.
  virtual void add(Value operand, Value gradient) = 0;
  /// Fails the pass, after the rule has reported why.
  virtual void refuse() = 0;

  Builder &b;
};

}  // namespace fleet::ir
