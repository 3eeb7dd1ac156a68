#include "frontends/api/stated_sizes.h"

#include "frontends/api/graph.h"
#include "ir/sources.h"
#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/ADT/SmallSet.h"

namespace fleet::frontend {
namespace {

bool hasRows(Value value) { return isPerSample(value.getType()); }

/// Groups the values that are combined row by row.
class RowGroups {
 public:
  explicit RowGroups(FuncOp main) {
    main.walk([&](Operation *op) { join(op); });
  }

  [[nodiscard]] bool areJoined(Value one, Value other) const {
    return groups_.isEquivalent(one.getAsOpaquePointer(), other.getAsOpaquePointer());
  }

  /// Whether a value of the group is computed from a variable, other than through a total.
  [[nodiscard]] bool meetsModel(Value value) const {
    return llvm::any_of(ofModel_, [&](Value other) { return areJoined(value, other); });
  }

 private:
  void join(Operation *op) {
    SmallVector<Value> results = (isa<YieldOp>(op) ? op->getParentOp() : op)->getResults();
    for (mlir::Region &region : op->getRegions())
      llvm::append_range(results, region.getArguments());
    const SmallVector<Value> operands = op->getOperands();
    SmallVector<Value> rows = llvm::filter_to_vector(operands, hasRows);
    llvm::copy_if(results, std::back_inserter(rows), hasRows);
    for (const Value value : rows)
      groups_.unionSets(rows.front().getAsOpaquePointer(), value.getAsOpaquePointer());

    const auto isOfModel = [&](Value operand) { return ofModel_.contains(operand); };
    if (!isa<ReadOp>(op) && llvm::none_of(operands, isOfModel)) return;
    for (const Value result : results) {
      if (hasRows(result) || llvm::none_of(operands, hasRows)) ofModel_.insert(result);
    }
  }

  llvm::EquivalenceClasses<void *> groups_;
  DenseSet<Value> ofModel_;
};

bool isCountOfRows(Value value) {
  while (llvm::isa_and_present<ExpandOp, ReshapeOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  auto count = value.getDefiningOp<ExtentOp>();
  return count && Extent::of(count.getExtent()).uses(Dim::GlobalBatch);
}

/// The operand whose rows `op` adds up. Null if there is none, or if the sum only serves a mean.
Value summedRows(Operation *op) {
  auto reduce = dyn_cast<ReduceOp>(op);
  const bool sums = reduce ? reduce.getKind() == Reduction::Sum : isa<MatmulOp>(op);
  if (!sums || !hasRows(op->getOperand(0)) || hasRows(op->getResult(0))) return {};
  const auto takesMean = [](Operation *user) {
    return isa<NameOp>(user) || (isa<DivOp>(user) && isCountOfRows(user->getOperand(1)));
  };
  const bool isMean =
      llvm::all_of(op->getUsers(), takesMean) && llvm::any_of(op->getUsers(), llvm::IsaPred<DivOp>);
  return isMean ? Value() : op->getOperand(0);
}

/// The first size that all the batched inputs among `values` state, or else zero.
template <typename Values>
int64_t commonStatedSize(const Values &values, const llvm::StringMap<int64_t> &stated) {
  llvm::SmallSet<int64_t, 2> sizes;
  for (const Value value : values) {
    if (auto feed = value.getDefiningOp<FeedOp>(); feed && hasRows(feed))
      sizes.insert(stated.lookup(feed.getLabel()));
  }
  return sizes.size() == 1 ? *sizes.begin() : 0;
}

}  // namespace

Shape statedShape(const Variable &x) {
  Shape shape = x.shape();
  const Graph &graph = *Access::graph(x);
  NameOp name = graph.findName(x.name());
  if (graph.statedSizes.empty() || !name) return shape;
  // Most scripts state one size for all their inputs, which spares the search.
  int64_t batch =
      commonStatedSize(name->getParentOfType<FuncOp>().getOps<FeedOp>(), graph.statedSizes);
  if (batch == 0) batch = commonStatedSize(sourcesOf(name.getValue()), graph.statedSizes);
  for (auto [size, extent] :
       llvm::zip_equal(shape, shapeOf(denseType(name.getValue().getType())))) {
    const std::optional<Extent> each = extent.divide(Dim::Batch);
    if (size == -1 && batch > 0 && each && each->isStatic()) size = batch * each->constant();
  }
  return shape;
}

LogicalResult checkStatedSizes(FuncOp main, const llvm::StringMap<int64_t> &stated) {
  if (stated.empty()) return success();
  const RowGroups groups(main);
  SmallVector<FeedOp> open;
  SmallVector<FeedOp> doubtful;
  for (FeedOp feed : main.getOps<FeedOp>())
    (stated.contains(feed.getLabel()) ? doubtful : open).push_back(feed);
  llvm::erase_if(doubtful, [&](FeedOp feed) {
    if (open.empty()) return groups.meetsModel(feed);
    return llvm::any_of(open, [&](FeedOp other) { return groups.areJoined(feed, other); });
  });

  const auto refuse = [&](Operation *op) -> mlir::WalkResult {
    const Value rows = summedRows(op);
    for (FeedOp feed : doubtful) {
      if (!rows || !groups.areJoined(rows, feed)) continue;
      return mlir::emitError(op->getLoc())
             << "this sums over the first dimension of '" << feed.getLabel() << "', stated as "
             << stated.at(feed.getLabel())
             << ", which Fleet takes for the batch, and so adds up over all trainers and merged "
                "steps; if its rows are samples, give that size as None; otherwise declare "
                "it with batched=False";
    }
    return success();
  };
  return failure(main.walk(refuse).wasInterrupted());
}

std::string adviceOnStatedSize(Value value, const llvm::StringMap<int64_t> &stated) {
  if (!hasRows(value)) return "";
  FeedOp source;
  for (const Value each : ir::sourcesOf(value, hasRows)) {
    auto feed = each.getDefiningOp<FeedOp>();
    if (!feed || !hasRows(each)) continue;
    if (!stated.contains(feed.getLabel())) return "";
    source = feed;
  }
  if (!source) return "";
  const int64_t size = stated.at(source.getLabel());
  const auto differs = [&](FeedOp other) {
    return hasRows(other) && stated.lookup(other.getLabel()) != size;
  };
  if (size != 1 && llvm::none_of(source->getBlock()->getOps<FeedOp>(), differs)) return "";
  return "Fleet takes the first size of the input '" + source.getLabel().str() + "', stated as " +
         std::to_string(size) +
         ", for the batch; if all samples share that input, declare it with batched=False";
}

}  // namespace fleet::frontend
