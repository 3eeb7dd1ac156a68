#pragma once

#include <fmt/format.h>

#include "fleet/error.h"
#include "fleet/tensor_layers.h"
#include "frontends/api/graph.h"

namespace fleet::frontend {

/// The limits of a parameter whose rows are found by id.
struct Hashed {
  int64_t admit = 1;
  int64_t maxBytes = 0;
};

/// One call of a layer. What it has added is taken out again unless it is committed.
class Layer {
 public:
  /// `kind` begins the names of the layer's results and parameters, and its errors.
  Layer(StringRef kind, const Where &where);
  Layer(StringRef kind, const Where &where, std::shared_ptr<Graph> graph);
  ~Layer();
  Layer(const Layer &) = delete;
  Layer &operator=(const Layer &) = delete;

  [[nodiscard]] Graph &graph() const { return *graph_; }
  /// Such as `fc_0`.
  [[nodiscard]] const std::string &name() const { return name_; }

  template <typename Kind = CompileError, typename... Args>
  [[noreturn]] void refuse(fmt::format_string<Args...> format, Args &&...args) const {
    throw Kind(fmt::format("{}: {}: {}", placeOf(where_), kind_.str(),
                           fmt::format(format, std::forward<Args>(args)...)));
  }

  /// Refuses a variable that this place in this program cannot see. Half floats and bytes are
  /// widened, and unless the layer also uses wide ones, finish() narrows its result again.
  Expr use(const Variable &variable);
  /// The same, but it keeps the variable's own type.
  Expr useStored(const Variable &variable);
  /// The same as use(), but a variable of the scope keeps its own type, for a layer that moves only
  /// a few of its elements.
  Expr useToMove(const Variable &variable);
  /// The declaration of what create_parameter() or create_variable() has returned. Null for any
  /// other variable. One of another program is declared in this one too.
  VarOp declarationOf(const Variable &variable);
  /// Makes finish() leave the type of `value` as it is.
  Value exactly(Value value);
  /// How an error calls the variable.
  [[nodiscard]] std::string called(const Variable &variable) const;
  /// int64 positions, from a variable of any integer type.
  Expr positions(const Variable &variable);
  /// Also refuses one of another type.
  Expr use(const Variable &variable, DType dtype);
  Expr floats(const Variable &variable) { return use(variable, DType::Float32); }
  /// Also refuses booleans.
  Expr numbers(const Variable &variable);

  /// Also refuses one that does not have `rank` dimensions. `form` says what it should be.
  Expr use(const Variable &variable, DType dtype, size_t rank, StringRef form);
  /// The mask of the first two dimensions of `sequences`. By default it is all true.
  Expr mask(const std::optional<Variable> &given, Value sequences);
  /// Refuses a number that `dtype` cannot hold.
  Expr constant(double value, ArrayRef<Extent> shape, DType dtype);
  /// The extents of a shape in which -1 is the batch. Refuses other sizes below 1.
  Extents extents(const Shape &shape) const;
  /// Refuses a shape that has a size below 1, or too many elements.
  Extents bounded(Extents shape) const;
  /// A dimension of `x`, given from the start or the end.
  int64_t dim(Value x, int64_t axis) const;

  /// `x` in a shape that may be its own in some steps, which then check it. Refuses any other.
  Expr fit(Value x, ArrayRef<Extent> shape);
  /// The shape to which all of `shapes` broadcast.
  [[nodiscard]] Extents commonShape(ArrayRef<Extents> shapes) const;
  /// `x` repeated to `shape`, as NumPy would.
  Expr broadcast(Value x, ArrayRef<Extent> shape);

  /// Makes an op that infers its `results` result types, from operands that may not fit it.
  template <typename Op>
  Op infer(ValueRange operands, ArrayRef<mlir::NamedAttribute> attributes = {},
           size_t results = 1) {
    auto op = b.make<Op>(SmallVector<Type>(results, b.getNoneType()), operands, attributes);
    verify(op);
    return op;
  }
  void verify(Operation *op) const;

  /// Reads a parameter, which is made if it is new. `stem` is "w" or "b".
  Expr parameter(const ParamAttr &attr, StringRef stem, const Shape &shape,
                 const Initializer &fallback, const std::optional<Hashed> &hashed = {});
  /// Finds or makes a variable. One that is made gets its first value in the startup program.
  VarOp variable(VarKind kind, const std::string &name, RankedTensorType type,
                 const Initializer &first, const std::optional<Hashed> &hashed = {});
  /// A key for this layer's random numbers, which is new at each step.
  Expr randomKey();
  /// Makes a scan whose step may call other layers, and make parameters.
  ScanValues scan(const Builder::Loop &loop,
                  llvm::function_ref<ScanValues(ValueRange, ValueRange)> step);
  /// A value of such a step, for those layers.
  Variable lend(Value value);

  /// `name`, or else a new one like `fc_0.w_0`.
  std::string nameOr(const std::string &name, StringRef stem);

  /// Names `value`, by default like `fc_0.tmp_0`, and commits.
  Variable finish(Value value, const std::string &name = {});
  /// Verifies and keeps what the layer has added.
  void commit();

  /// The layer that this thread is composing of others, or null.
  static Layer *&composed();
  /// Drops the names of the layer's parts, and what only those needed. `results` stay.
  void forgetParts(ValueRange results);

 private:
  /// The types that a layer's variables had, which decide those of its results.
  struct Precision {
    llvm::SmallSetVector<Type, 2> used;
    DenseSet<Value> exact;
  };

  [[nodiscard]] Value narrowed(Value value);
  VarOp adopt(const Graph &owner, VarOp var);

  Layer *whole_;  ///< The composed layer of which this one is a part, or null.
  Precision precision_;
  llvm::StringSet<> parts_;  ///< The names of its parts' results.
  StringRef kind_;
  Where where_;
  std::shared_ptr<Graph> graph_;
  size_t namesBefore_;
  std::string name_;
  /// The blocks that the layer adds to, each with the op that was its last before.
  SmallVector<std::pair<Block *, Operation *>, 2> marks_;
  Operation *lastVar_ = nullptr;
  bool committed_ = false;

 public:
  Builder b;
};

/// The size that two dimensions have if they are equal, or null if they cannot be. Only the first
/// dimension of a tensor can be the batch and a number.
std::optional<Extent> commonSize(const Extent &one, const Extent &other, bool isFirst);
/// `x` with dimension `from` moved to `to`.
Expr moveDim(const Expr &x, int64_t from, int64_t to);
/// Reverses the order of numbers, and is its own inverse. The least integer has no negative.
Expr inReverseOrder(const Expr &x);
/// Booleans and int32 as int64, for the ops that take no narrower type.
Expr asWideNumbers(const Expr &x);
/// Undoes that, for a result whose elements are among those of `original`.
Expr withElementsOf(const Expr &x, Value original);
/// The products of stacks of matrices, which broadcast. It takes integers too.
Expr multiplyStacks(Layer &layer, Expr x, Expr y, bool transposeX = false, bool transposeY = false);
/// Softmax along any dimension, or its logarithm.
Expr softmaxAlong(const Expr &x, int64_t dim, bool logarithm = false);
/// Dropout on a tensor that may have its samples in any dimension.
Expr dropOut(Layer &layer, const Expr &x, double rate, bool upscales, bool isTest = false);
/// A tensor that holds a copy of `values`.
Expr arrayOf(Builder &b, const Tensor &values);
/// The rows of `table` for `ids`, with the width as a last dimension.
Expr lookUpRows(Layer &layer, const Expr &table, const Variable &ids, bool isSparse,
                std::optional<int64_t> padding);

Expr activate(Layer &layer, Value x, Act act);
/// The mean over `dims`. Over the batch, it divides by the samples of all trainers.
Expr meanOver(Builder &b, Value x, ArrayRef<int64_t> dims);
/// `x` repeated to `shape`, as NumPy would. Their last dimensions must be equal, or 1 in `x`.
Expr broadcastTo(Builder &b, Value x, ArrayRef<Extent> shape);
/// `x` with each sample `times` in a row.
Expr repeatSamples(Builder &b, Value x, int64_t times);
/// `x` with its first two dimensions swapped.
Expr swapFirstTwo(Builder &b, Value x);
/// Pools [batch, length, ...] over the positions at which `mask` [batch, length] is true.
Expr poolSequences(const Expr &x, const Expr &mask, layers::SequencePool type);
/// The value of `size` at each step, as an int64 scalar.
inline Expr sizeOf(Builder &b, const Extent &size) {
  return b.apply<ExtentOp>(tensorType({}, b.getI64Type()), size.str());
}
/// The ragged inputs whose positions `value` still has. Their padding is -1.
SmallVector<FeedOp> raggedSources(Value value);
/// `indices`, after a check at each step that they lie in [0, `limit`). With `allowsPadding`, -1
/// passes too. The error names them as `what`.
Expr checkedIndices(const Expr &indices, const Extent &limit, const std::string &what,
                    bool allowsPadding = false);
/// `size` in the shape of `like`, as int64. If `like` begins with the samples, each finds it for
/// itself, since trainers pad to different lengths.
Expr sizeBeside(const Expr &like, const Extent &size);
/// Both are masks.
inline Expr both(const Expr &x, const Expr &y) { return x.builder().select(x, y, 0.0); }
inline Expr either(const Expr &x, const Expr &y) { return x.builder().select(x, 1.0, y); }

/// Elements along the last dimension, and their int64 positions there.
struct Best {
  Expr values, positions;
};
/// The first of the largest. The last dimension is dropped.
Best largest(const Expr &x);
/// The `count` largest in falling order, along the last dimension.
Best largest(const Expr &x, int64_t count);

/// Reads the direction and the length that stand for the parameter `name`, and combines them.
Expr normedParameter(Layer &layer, const ParamAttr &attr, const std::string &name,
                     const Shape &shape, const Initializer &fallback);
/// Refuses an initializer that cannot fill the variable `name`.
void requireFitting(const Layer &layer, const Initializer &initializer, RankedTensorType type,
                    StringRef name, bool isHashed);
/// The first value of a variable of this type, from the stream of random numbers of its name.
Value buildInitializer(Builder &b, const Initializer &initializer, RankedTensorType type,
                       StringRef name);
/// The same rule for the rows of a table, which are made one by one.
TableAttr describeRows(const Initializer &initializer, RankedTensorType type, StringRef name,
                       const Hashed &hashed);

}  // namespace fleet::frontend
