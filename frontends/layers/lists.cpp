// LoD variables, and how their computation is repeated for every row of padded lists.

#include "fleet/lists.h"

#include "frontends/api/feeds.h"
#include "frontends/api/role.h"
#include "frontends/layers/layer.h"
#include "frontends/layers/lists.h"
#include "mlir/IR/IRMapping.h"
#include "passes/analysis/samples.h"
#include "runtime/distributed/roles/environment_variable.h"

namespace fleet {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

/// The most ids in a list of a sparse embedding. The processes of a job exchange as many entries of
/// the gradient for each sample. A process that runs alone has no limit.
std::optional<int64_t> mostSparseIds() {
  constexpr int kUsual = 32;
  const Environment environment = runtime::processEnvironment();
  if (const runtime::EnvironmentVariable given(environment, "FLEET_LIST_LENGTH"); given)
    return given.integer(1, kLongest);
  const auto isOfJob = [](const RoleMaker &role) {
    return role.worker_num() + role.server_num() > 1;
  };
  // A script may build its model before it calls init().
  if (isOfJob(currentRole()) || isOfJob(PaddleCloudRoleMaker())) return kUsual;
  return std::nullopt;
}

Extents withLength(Extents rows, const Extent &length) {
  rows.insert(rows.begin() + 1, length);
  return rows;
}

/// Each list's only row. `lengths` is int64 [batch].
Expr buildRows(Builder &b, Value padded, Value lengths, const std::string &name) {
  const Expr last = b.apply<ReshapeOp>(tensorType({Dim::Batch, 1}, b.getI64Type()), lengths) - 1.0;
  const Expr only = b.apply<CheckIndicesOp>(
      fmt::format("outside the sequence layers, each list of {} must have one row; the last row",
                  name),
      last, 1, mlir::IntegerAttr());
  Extents shape = shapeOf(padded);
  shape.erase(shape.begin() + 1);
  const Expr rows =
      b.apply<ReshapeOp>(tensorType(shape, typeOf(padded).getElementType()), b.take(padded, only));
  rows.getDefiningOp()->setAttr(kLodAttr, b.getUnitAttr());
  return rows;
}

/// The arguments of buildRows(), or nulls if `rows` is not its result.
std::pair<Value, Value> partsOfRows(Operation *rows) {
  if (!rows->hasAttr(kLodAttr) || !isa<ReshapeOp>(rows)) return {};
  auto taken = rows->getOperand(0).getDefiningOp<TakeOp>();
  auto only = taken ? taken.getPositions().getDefiningOp<CheckIndicesOp>() : nullptr;
  auto last = only ? only.getInput().getDefiningOp<SubOp>() : nullptr;
  auto column = last ? last.getLhs().getDefiningOp<ReshapeOp>() : nullptr;
  if (!column) return {};
  return {taken.getInput(), column.getInput()};
}

/// The length of each list of `ids`, which -1 pads.
Expr lengthsOfIds(const Expr &ids) {
  Builder &b = ids.builder();
  const Expr ends = b.select(compare(ids, Predicate::Ne, -1.0), b.iota(ids.shape(), 1) + 1.0, 0);
  return b.reduce(Reduction::Max, ends, 1);
}

/// The ops that compute a value for each sample, back to the rows of lists.
struct RowComputation {
  RowComputation() = default;
  explicit RowComputation(Value value) {
    llvm::SetVector<Operation *> seen;
    const auto visit = [&](Value each) {
      if (!isPerSample(each.getType())) return;
      if (each.getDefiningOp() == nullptr) isRowByRow = false;
      if (each.getDefiningOp() != nullptr) seen.insert(each.getDefiningOp());
    };
    visit(value);
    for (size_t next = 0; next < seen.size();) {  // It grows on the way.
      Operation *op = seen[next++];
      if (isRowsOfLists(op)) {
        sources.push_back(op);
        continue;
      }
      ops.push_back(op);
      isRowByRow = isRowByRow && !isa<FeedOp>(op) && op->getNumRegions() == 0 &&
                   llvm::all_of(op->getResultTypes(), isPerSample) &&
                   passes::SampleLayout().follow(op);
      llvm::for_each(op->getOperands(), visit);
    }
    const Extents shape = shapeOf(denseType(value.getType()));
    isRowByRow = isRowByRow && !shape.empty() && shape[0] == Dim::Batch;
  }

  [[nodiscard]] bool hasLod() const { return isRowByRow && !sources.empty(); }

  SmallVector<Operation *> sources, ops;
  bool isRowByRow = true;
};

/// Makes an input of one row for each sample an input of padded lists.
void widen(FeedOp narrow, std::optional<int64_t> most, const Where &where) {
  Graph &graph = *mainGraphOf(default_main_program());
  const std::string name = narrow.getLabel().str();
  const Shape declared = declaredShapeOf(narrow);
  const DType dtype = dtypeOf(narrow.getType());
  const bool isIds = dtype == DType::Int64 && (declared.size() == 1 || declared == Shape{-1, 1});
  const Shape row(isIds ? declared.end() : declared.begin() + 1, declared.end());
  const std::string label = name + "@PADDED";
  const Variable input = isIds && most ? layers::ragged_data(label, *most, where)
                                       : layers::sequence_data(label, {row, dtype}, where);
  auto wide = graph.findName(input.name()).getValue().getDefiningOp<FeedOp>();
  const NameOp given = graph.findName(label);
  graph.removeName(given);
  given->erase();
  wide->moveBefore(narrow);
  wide.setLabel(name);
  wide->setLoc(narrow.getLoc());

  Builder b(narrow);
  const Expr lengths =
      isIds ? lengthsOfIds(b(wide))
            : b.apply<FeedOp>(tensorType({Dim::Batch}, b.getI64Type()), name + kLengthsSuffix);
  const Expr padded = b.reshape(wide, withLength(shapeOf(narrow), shapeOf(wide)[1]));
  const Expr rows = buildRows(b, padded, lengths, "'" + name + "'");
  narrow.replaceAllUsesWith(Value(rows));
  narrow.erase();
  graph.touch();
}

/// `extent` for a batch of padded rows.
Extent forAllRows(const Extent &extent, const Extent &length) {
  return extent.substitute([&](Dim dim) { return dim == Dim::Batch ? length * dim : Extent(dim); });
}

/// Repeats ops on single rows for all the rows of padded lists, as [batch × length, ...].
class Repetition {
 public:
  Repetition(Layer &layer, ArrayRef<Operation *> sources) : layer_(layer), b_(layer.b) {
    const auto [first, lengths] = partsOfRows(sources.front());
    length = shapeOf(first)[1];
    this->lengths = lengths;
    for (Operation *source : sources) {
      const Value rows = source->getResult(0);
      copies_.map(rows, b_.reshape(aligned(source), shapeOf(widened(rows))));
      keepGradientSettings(rows);
    }
  }

  Value of(Value value) {
    if (copies_.contains(value) || !isPerSample(value.getType()))
      return copies_.lookupOrDefault(value);
    Operation *op = value.getDefiningOp();
    for (const Value operand : op->getOperands()) of(operand);
    Operation *copy = b_.clone(*op, copies_);
    for (Value result : copy->getResults()) result.setType(widened(result));
    if (auto check = dyn_cast<CheckIndicesOp>(copy)) allowPadding(check);
    if (auto dropout = dyn_cast<DropoutOp>(copy)) copies_.map(value, drawByPosition(dropout));
    for (const Value result : op->getResults()) keepGradientSettings(result);
    return copies_.lookup(value);
  }

  Extent length;
  Value lengths;

 private:
  [[nodiscard]] RankedTensorType widened(Value value) const {
    Extents shape = shapeOf(value);
    for (Extent &extent : shape) extent = forAllRows(extent, length);
    return tensorType(shape, typeOf(value).getElementType());
  }

  /// The padded lists of `source` at the common length, after a check that they are equally long.
  Value aligned(Operation *source) {
    const auto [padded, own] = partsOfRows(source);
    const bool fits = shapeOf(padded)[1] == length;
    if (own == lengths && fits) return padded;
    const Expr same = b_.apply<CheckIndicesOp>(
        "lists that are combined row by row must be equally long; the difference",
        b_(own) - b_(lengths), 1, mlir::IntegerAttr());
    lengths = b_(lengths) + same;
    if (fits) return padded;
    const Extents places = {Dim::Batch, length};
    const Expr positions = b_.iota(places, 1);
    const Expr isRow = compare(positions, Predicate::Lt, b_.spread(lengths, places, 1));
    const Expr taken = b_.take(padded, b_.select(isRow, positions, -1));
    if (dtypeOf(padded) != DType::Int64) return taken;
    return b_.select(b_.expand(isRow, taken.shape(), {0, 1}), taken, -1);
  }

  static void allowPadding(CheckIndicesOp check) {
    Builder b(check);
    const mlir::IntegerAttr ignored = check.getIgnoreAttr();
    if (!ignored) return check.setIgnoreAttr(b.getI64IntegerAttr(-1));
    const Expr indices = b(check.getInput());
    check.getInputMutable().set(b.select(compare(indices, Predicate::Eq, -1.0),
                                         static_cast<double>(ignored.getInt()), indices));
  }

  /// Dropout draws by a sample's number and a position, so it needs them apart.
  Value drawByPosition(DropoutOp dropout) {
    const Extents rows = shapeOf(dropout);
    const Extent each = product(rows).divide(length * Dim::Batch).value_or(1);
    Builder before(dropout);
    dropout.getInputMutable().set(before.reshape(dropout.getInput(), {Dim::Batch, length, each}));
    dropout.getResult().setType(dropout.getInput().getType());
    return b_.reshape(dropout, rows);
  }

  void keepGradientSettings(Value value) {
    NameOp name = ir::findName(value);
    if (!name || (!name.getStopGradient() && !name.getClipError())) return;
    const Value copy = b_.apply<ReshapeOp>(widened(value), copies_.lookup(value));
    copies_.map(value, copy);
    layer_.graph().addName(b_.make<NameOp>(layer_.nameOr({}, "tmp"), copy, name.getStopGradient(),
                                           name.getClipErrorAttr()));
  }

  Layer &layer_;
  Builder &b_;
  mlir::IRMapping copies_;
};

RowComputation computationOf(const Variable &x) {
  NameOp name = Access::graph(x)->findName(x.name());
  return name ? RowComputation(name.getValue()) : RowComputation();
}

/// Gives the inputs behind `x` their lists.
void widenInputs(const Variable &x, const Where &where) {
  const RowComputation computation(Layer("lists", where).use(x));
  if (!computation.hasLod()) return;
  const bool isSparse = llvm::any_of(computation.ops, [](Operation *op) {
    return isa<GatherOp>(op) && cast<GatherOp>(op).getSparse();
  });
  for (Operation *source : computation.sources) {
    if (auto feed = dyn_cast<FeedOp>(source))
      widen(feed, isSparse ? mostSparseIds() : std::nullopt, where);
  }
}

}  // namespace

bool frontend::isRowsOfLists(Operation *op) {
  return isa<FeedOp>(op) ? op->hasAttr(kLodAttr) : partsOfRows(op).first != nullptr;
}

bool frontend::comesFromLists(Value value) { return !RowComputation(value).sources.empty(); }

namespace layers {

Variable lod_data(const std::string &name, const Shape &row, DType dtype, Where where) {
  Shape shape = row;
  shape.insert(shape.begin(), -1);
  const Variable input = data(name, shape, dtype, where);
  FeedOp feed = findFeed(*Access::graph(input), name);
  feed->setAttr(kLodAttr, mlir::UnitAttr::get(feed.getContext()));
  return input;
}

bool has_lod(const Variable &x) { return computationOf(x).hasLod(); }

bool has_long_lists(const Variable &x) {
  const RowComputation computation = computationOf(x);
  return computation.hasLod() && !llvm::all_of(computation.sources, llvm::IsaPred<FeedOp>);
}

Lists lists_of(const Variable &x, Where where) {
  widenInputs(x, where);
  Layer layer("lists", where);
  Builder &b = layer.b;
  const Expr value = layer.use(x);
  const RowComputation computation(value);
  if (computation.hasLod()) {
    Repetition all(layer, computation.sources);
    const Expr padded = b.reshape(all.of(value), withLength(value.shape(), all.length));
    return {layer.finish(padded), layer.finish(all.lengths)};
  }
  if (FeedOp ids = paddedSourceOf(value))
    return {layer.finish(value), layer.finish(lengthsOfIds(b(ids)))};
  if (computation.sources.empty() || value.shape().empty() || value.shape()[0] != Dim::Batch) {
    layer.refuse("'{}' has no lists: it must be computed from an input with lod_level=1", x.name());
  }
  // The rows have met values of which each sample has one, so each list has one row.
  return {layer.finish(b.reshape(value, withLength(value.shape(), 1))),
          layer.finish(layer.constant(1, {Dim::Batch}, DType::Int64))};
}

Variable rows_of(const Lists &lists, Where where) {
  Layer layer("rows", where);
  const Expr padded = layer.use(lists.values);
  const Expr lengths = layer.use(lists.lengths, DType::Int64);
  if (padded.shape().size() < 2 || padded.shape()[0] != Dim::Batch ||
      lengths.shape() != Extents{Dim::Batch}) {
    layer.refuse("lists are [batch, length, ...] with lengths [batch], not {} with {}",
                 describe(padded.shape()), describe(lengths.shape()));
  }
  return layer.finish(buildRows(layer.b, padded, lengths, "this layer's result"));
}

}  // namespace layers
}  // namespace fleet
