#include "passes/training/means.h"

#include "ir/op_properties.h"
#include "passes/analysis/gradients.h"
#include "passes/analysis/optimizers.h"
#include "passes/analysis/samples.h"

namespace fleet::passes {

#define GEN_PASS_DEF_FINDMEANS
#include "passes/passes.h.inc"

namespace {

constexpr StringRef kMergedSamples = "@MERGED_SAMPLES@";

std::string nameOfWeight(std::optional<int64_t> mean) {
  return (mean ? meanName(*mean) : "@") + "WEIGHT@";
}
std::string nameOfDivisor(std::optional<int64_t> mean) {
  return (mean ? meanName(*mean) : "@") + "DIVISOR@";
}

bool isOfSamples(Value value) { return isPerSample(value.getType()); }

/// The divisor of a mean: the power of each of its factors. A plain sum has none.
using Divisor = SmallVector<std::pair<Value, int>, 2>;

bool isSameDivisor(const Divisor &lhs, const Divisor &rhs) {
  return std::ranges::is_permutation(lhs, rhs);
}

/// A part of a value that is a sum over the samples, divided by `divisor`.
struct Mean {
  Divisor divisor;
  Value part;
};
using Means = SmallVector<Mean, 2>;

/// Takes a loss apart into means. A *total* is a result of all samples, and a *count* is one number
/// that follows from totals and has no gradient.
class MeanFinder {
 public:
  explicit MeanFinder(MinimizeOp minimize) : b_(minimize), samples_(b_.extent(Dim::GlobalBatch)) {
    SampleLayout layout;
    minimize->getBlock()->walk([&](Operation *op) {
      markActive(op, active_);
      if (!layout.follow(op)) opaque_.insert(op);
      const auto followsTotal = [&](Value value) { return followsTotal_.contains(value); };
      const bool isAfterTotal =
          opaque_.contains(op) || llvm::any_of(valuesUsedBy(op), followsTotal);
      if (isAfterTotal && op->getParentOp()->getNumResults() > 0) opaque_.insert(op->getParentOp());
      for (const Value result : op->getResults()) {
        if (isAfterTotal || isTotal(result)) followsTotal_.insert(result);
      }
    });
  }

  /// With `isScaled`, a gradient may multiply the parts of `value` that have none.
  FailureOr<Means> meansOf(Value value, bool isScaled = false) {
    if (!isScaled && !active_.contains(value)) return Means();
    if (!followsTotal_.contains(value)) {
      // What has no samples is the same in each step, and so is a mean over the samples.
      return Means{{isOfSamples(value) ? Divisor() : Divisor{{samples_, 1}}, value}};
    }
    if (const auto found = known_[isScaled].find(value); found != known_[isScaled].end())
      return found->second;
    FailureOr<Means> means = takeApart(value, isScaled);
    if (succeeded(means)) known_[isScaled][value] = *means;
    return means;
  }

  /// The op at which the loss stops being a sum of means.
  [[nodiscard]] Operation *obstacle() const { return obstacle_; }

  Weighing weighingOf(const Divisor &divisor) {
    Weighing weighing;
    for (const auto &[count, power] : divisor) {
      const auto apply = [&, power = power](Value &product, Value factor) {
        const Expr scalar = b_.reshape(factor, {});
        for (int done = 0; done < std::abs(power); ++done) {
          if (power < 0) {
            product = (product ? b_(product) : b_.scalar(1)) / scalar;
          } else {
            product = product ? b_(product) * scalar : scalar;
          }
        }
      };
      apply(weighing.weight, count);
      apply(weighing.divisor, overWindow(count));
    }
    return divisor.empty() ? Weighing{b_.scalar(1), b_.scalar(1)} : weighing;
  }

 private:
  static bool countsSamples(ExtentOp op) {
    const Extent extent = Extent::of(op.getExtent());
    return extent.uses(Dim::Batch) || extent.uses(Dim::GlobalBatch);
  }

  /// What an extent counts for each sample. Null unless it grows in proportion to the batch.
  static std::optional<Extent> perSampleOf(ExtentOp op) {
    const std::optional<Extent> each =
        Extent::of(op.getExtent()).replace(Dim::GlobalBatch, Dim::Batch).divide(Dim::Batch);
    return each && !each->uses(Dim::Batch) ? each : std::nullopt;
  }

  static bool isTotal(Value value) {
    Operation *op = value.getDefiningOp();
    if (auto extent = dyn_cast<ExtentOp>(op)) return countsSamples(extent);
    return !isOfSamples(value) && !op->hasTrait<LocalStatistics>() &&
           llvm::any_of(valuesUsedBy(op), isOfSamples);
  }

  /// Whether `value` can be computed for a window, from the sums of its totals.
  bool followsSums(Value value) const {
    if (!followsTotal_.contains(value)) return true;
    Operation *op = value.getDefiningOp();
    if (opaque_.contains(op) || op->getNumRegions() > 0 || !typeOf(value).hasStaticShape())
      return false;
    if (!isTotal(value))
      return llvm::all_of(op->getOperands(), [&](Value operand) { return followsSums(operand); });
    if (auto extent = dyn_cast<ExtentOp>(op)) return perSampleOf(extent).has_value();
    return isPlainSum(value);
  }

  /// Whether `value` sums over the samples what each of them gives by itself.
  bool isPlainSum(Value value) const {
    const auto followsTotal = [&](Value operand) { return followsTotal_.contains(operand); };
    return llvm::none_of(valuesUsedBy(value.getDefiningOp()), followsTotal) &&
           reductionOverSamples(value) == Reduction::Sum;
  }

  /// The count that `value` is, or repeats. Equal counts give one value. Null if it is none.
  Value countIn(Value value) {
    if (active_.contains(value) || !followsTotal_.contains(value)) return {};
    while (value.getDefiningOp()->hasTrait<Rearranges>())
      value = value.getDefiningOp()->getOperand(0);
    if (product(shapeOf(value)) != 1 || !followsSums(value)) return {};
    if (auto extent = value.getDefiningOp<ExtentOp>(); extent && perSampleOf(extent)->isStatic())
      return samples_;
    const Value *same = llvm::find_if(counts_, [&](Value known) { return isEqual(known, value); });
    return same != counts_.end() ? *same : counts_.emplace_back(value);
  }

  bool isEqual(Value lhs, Value rhs) {
    if (lhs == rhs) return true;
    auto left = dyn_cast<mlir::OpResult>(lhs);
    auto right = dyn_cast<mlir::OpResult>(rhs);
    if (!left || !right || left.getResultNumber() != right.getResultNumber()) return false;
    if (const auto found = equal_.find({lhs, rhs}); found != equal_.end()) return found->second;
    const bool equal = left.getOwner()->getNumRegions() == 0 &&
                       mlir::OperationEquivalence::isEquivalentTo(
                           left.getOwner(), right.getOwner(),
                           [&](Value one, Value other) { return success(isEqual(one, other)); },
                           nullptr, mlir::OperationEquivalence::IgnoreLocations);
    return equal_[{lhs, rhs}] = equal;
  }

  /// How an op makes its result: as a linear function of some operands, over a power of a count.
  struct Linear {
    SmallVector<unsigned, 2> operands;
    Value count;
    int power = 0;
    bool scales = false;  ///< Another operand, which has a gradient, multiplies them.
  };

  /// `where(count > 0, mean, 0)` has the gradient of the mean.
  bool guardsEmptyMean(SelectOp op) {
    auto test = op.getCondition().getDefiningOp<CompareOp>();
    return test && llvm::is_contained({Predicate::Gt, Predicate::Ne}, test.getPredicate()) &&
           isZero(test.getRhs()) && countIn(test.getLhs()) && !active_.contains(op.getRhs());
  }

  static bool isZero(Value value) {
    auto constant = value.getDefiningOp<ConstantOp>();
    return constant && constant.getValue() == 0;
  }

  std::optional<Linear> linearOf(Operation *op) {
    OperandGroups groups = linearOperandsOf(op);
    if (isa<MulOp>(op) && countIn(op->getOperand(0))) std::ranges::reverse(groups);
    for (const auto &group : groups) {
      SmallVector<Value> others;
      for (const auto [number, operand] : llvm::enumerate(op->getOperands())) {
        if (!llvm::is_contained(group, number)) others.push_back(operand);
      }
      const auto anyOtherIsIn = [&](const DenseSet<Value> &values) {
        return llvm::any_of(others, [&](Value other) { return values.contains(other); });
      };
      if (!anyOtherIsIn(followsTotal_))
        return Linear{.operands = group, .scales = anyOtherIsIn(active_)};
      if (const Value count = isa<MulOp, DivOp>(op) ? countIn(others.front()) : Value())
        return Linear{group, count, isa<DivOp>(op) ? 1 : -1};
    }
    if (auto select = dyn_cast<SelectOp>(op); select && guardsEmptyMean(select))
      return Linear{.operands = {1U}};
    return std::nullopt;
  }

  LogicalResult stopAt(Operation *op) {
    obstacle_ = op;
    return failure();
  }

  static void divide(Divisor &divisor, Value count, int power) {
    auto *same = llvm::find_if(divisor, [&](const auto &factor) { return factor.first == count; });
    if (same == divisor.end()) return divisor.push_back({count, power});
    same->second += power;
    if (same->second == 0) divisor.erase(same);
  }

  FailureOr<Means> takeApart(Value value, bool isScaled) {
    Operation *op = value.getDefiningOp();
    if (opaque_.contains(op)) return stopAt(op);
    if (const Value count = countIn(value); count && !isOfSamples(value)) {
      Mean constant{{{samples_, 1}}, value};
      divide(constant.divisor, count, -1);
      return Means{constant};
    }
    if (isPlainSum(value)) return Means{{{}, value}};
    const std::optional<Linear> linear = linearOf(op);
    if (!linear) return stopAt(op);

    Means means;
    SmallVector<Means> ofOperands(op->getNumOperands());
    for (const unsigned index : linear->operands) {
      const Value operand = op->getOperand(index);
      if (isZero(operand)) continue;
      const FailureOr<Means> own = meansOf(operand, isScaled || linear->scales);
      if (failed(own)) return failure();
      // A total that every sample gets would count once for each of them.
      if (!own->empty() && isOfSamples(value) && !isOfSamples(operand)) return stopAt(op);
      ofOperands[index] = *own;
      for (const Mean &mean : *own) {
        if (!partOf(means, mean.divisor)) means.push_back({mean.divisor, value});
      }
    }
    if (means.size() > 1 && !active_.contains(value)) return stopAt(op);
    for (Mean &mean : means) {
      if (means.size() > 1) mean.part = copyFor(mean.divisor, op, *linear, ofOperands);
      if (linear->count) divide(mean.divisor, linear->count, linear->power);
    }
    return means;
  }

  static Value partOf(const Means &means, const Divisor &divisor) {
    const Mean *same = llvm::find_if(
        means, [&](const Mean &mean) { return isSameDivisor(mean.divisor, divisor); });
    return same == means.end() ? Value() : same->part;
  }

  /// Applies `op` to those parts of its operands that have this divisor.
  Value copyFor(const Divisor &divisor, Operation *op, const Linear &linear,
                ArrayRef<Means> ofOperands) {
    SmallVector<Value> operands = op->getOperands();
    for (const unsigned index : linear.operands) {
      const Value part = partOf(ofOperands[index], divisor);
      operands[index] = part ? part : b_.constant(0, operands[index].getType());
    }
    Operation *copy = b_.clone(*op);
    copy->setOperands(operands);
    return copy->getResult(0);
  }

  /// Computes a count again, from the window's sums of its totals.
  Value overWindow(Value value) {
    if (!followsTotal_.contains(value)) return value;
    if (const Value known = overWindow_.lookupOrNull(value)) return known;
    if (isTotal(value)) {
      // With one divisor, a checkpoint's window thus fits whatever that counts.
      const int number = sums_++;
      const std::string name =
          number == 0 ? kMergedSamples.str() : "@MERGED_COUNT" + std::to_string(number) + "@";
      overWindow_.map(value, b_.apply<WindowSumOp>(value, name));
    } else {
      for (const Value operand : value.getDefiningOp()->getOperands()) overWindow(operand);
      b_.clone(*value.getDefiningOp(), overWindow_);
    }
    return overWindow_.lookup(value);
  }

  Builder b_;
  Value samples_;
  DenseSet<Value> active_;
  DenseSet<Value> followsTotal_;
  DenseSet<Operation *> opaque_;  ///< The ops that relate samples, or hold a total in a region.
  std::array<DenseMap<Value, Means>, 2> known_;
  SmallVector<Value> counts_;
  DenseMap<std::pair<Value, Value>, bool> equal_;
  mlir::IRMapping overWindow_;
  int sums_ = 0;
  Operation *obstacle_ = nullptr;
};

struct FindMeans : impl::FindMeansBase<FindMeans> {
  void runOnOperation() override {
    if (failed(find())) signalPassFailure();
    eraseDeadOps(getOperation());
  }

  LogicalResult find() {
    if (failed(mainAt(getOperation(), Stage::Forward, getArgument()))) return failure();
    MinimizeOp minimize = findMinimize(getOperation()).value_or(nullptr);
    if (!minimize) return failure();
    if (hasWeighing(*minimize->getBlock())) return success();
    const FailureOr<SmallVector<OptimizerEntry>> optimizers = optimizersOf(minimize);
    if (failed(optimizers)) return failure();
    SmallVector<Value> otherLosses;
    for (const OptimizerEntry &optimizer : *optimizers) {
      const FailureOr<Value> loss = lossOf(minimize, optimizer);
      if (failed(loss)) return failure();
      if (!optimizer.loss.empty()) otherLosses.push_back(*loss);
    }
    MeanFinder finder(minimize);
    const FailureOr<Means> means = finder.meansOf(minimize.getLoss());
    // A count that the user has declared stands for a divisor that the program does not show.
    if (getOperation()->hasAttr(kCountAttr) &&
        (failed(means) || (means->size() == 1 && means->front().divisor.empty())))
      return success();
    if (failed(means)) {
      return finder.obstacle()->emitOpError(
          "needs all samples at once, so gradient_merge cannot give the update of one large "
          "batch; make the loss a sum of means, or set avg: false to add up each step's own "
          "gradient");
    }
    for (const Value loss : otherLosses) {
      const FailureOr<Means> own = finder.meansOf(loss);
      if (succeeded(own) && own->size() == 1 && means->size() == 1 &&
          isSameDivisor(own->front().divisor, means->front().divisor))
        continue;
      return mlir::emitError(minimize.getLoc(),
                             "gradient_merge needs the losses of all optimizers to be means with "
                             "one divisor; set avg: false to add up each step's own gradients");
    }
    Builder b(minimize);
    if (means->size() == 1) {
      finder.weighingOf(means->front().divisor).name(b);
      return success();
    }
    if (failed(refuseErrorClips())) return failure();
    finder.weighingOf({}).name(b);
    for (const auto &[number, mean] : llvm::enumerate(*means)) {
      b.make<NameOp>(meanName(number), mean.part, false, nullptr);
      finder.weighingOf(mean.divisor).name(b, number);
    }
    return success();
  }

  LogicalResult refuseErrorClips() {
    const auto refuse = [](NameOp name) -> mlir::WalkResult {
      if (!name.getClipError()) return success();
      return mlir::emitError(name.getLoc(),
                             "gradient_merge cannot be combined with error clipping for a loss "
                             "whose means have different divisors: each has its own backward pass");
    };
    return failure(getOperation().walk(refuse).wasInterrupted());
  }
};

}  // namespace

Weighing Weighing::byCount(Builder &b, Value count) {
  return {count, maximum(b.apply<WindowSumOp>(count, kMergedSamples), 1.0)};
}

void Weighing::name(Builder &b, std::optional<int64_t> mean) const {
  b.make<NameOp>(nameOfWeight(mean), weight, false, nullptr);
  b.make<NameOp>(nameOfDivisor(mean), divisor, false, nullptr);
}

Weighing Weighing::take(Block &main, std::optional<int64_t> mean) {
  return {takeLabel(main, nameOfWeight(mean)), takeLabel(main, nameOfDivisor(mean))};
}

Expr Weighing::weigh(Builder &b, Value gradient) const {
  if (isPlainSum()) return b(gradient);
  const Expr hasTerms = compare(b(weight) / b(weight), Predicate::Eq, 1.0);
  return b.select(hasTerms, b(gradient) * b(weight), 0.0);
}

bool hasWeighing(Block &main) { return findLabel(main, nameOfWeight({})) != nullptr; }

}  // namespace fleet::passes
