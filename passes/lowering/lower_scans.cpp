#include "mlir/IR/Iterators.h"
#include "passes/analysis/invariants.h"
#include "runtime/kernels/runs.h"

namespace fleet::passes {

#define GEN_PASS_DEF_LOWERSCANS
#include "passes/passes.h.inc"

namespace {

/// [steps, rows, columns] as one matrix.
Expr allRows(Builder &b, Value stack) {
  const Extents shape = shapeOf(stack);
  return b.reshape(stack, {shape[0] * shape[1], shape[2]});
}

/// Takes a scan apart, and builds it again with less in its step.
class ScanLowering {
 public:
  explicit ScanLowering(ScanOp op)
      : op_(op),
        body_(*op.getBody()),
        loop_{Extent::of(op.getSteps()), op.getInitial(), op.getSequences(), op.getReverse()},
        next_(op.getYielded().carried),
        finals_(op.getGathered().carried),
        before_(op),
        after_(op) {
    after_.setInsertionPointAfter(op);
  }

  void run() {
    hoistInvariants(op_, [](Operation *) { return true; });
    hoistProducts();
    ScanValues results = op_.getGathered();
    const ScanValues yielded = op_.getYielded();
    for (auto [result, one] : llvm::zip_equal(results.stacked, yielded.stacked)) {
      if (!result.use_empty()) result.replaceAllUsesWith(stackAfter(one));
    }
    for (auto [result, term] : llvm::zip_equal(results.summed, yielded.summed)) {
      if (!result.use_empty()) result.replaceAllUsesWith(sumAfter(term));
    }
    body_.back().erase();
    rebuild();
  }

 private:
  bool isInvariant(Value value) const { return value.getParentBlock() != &body_; }

  /// The sequence of which `value` is a position, or null.
  Value sequenceOf(Value value) const {
    const auto argument = dyn_cast<mlir::BlockArgument>(value);
    if (!argument || isInvariant(value) || argument.getArgNumber() < loop_.initial.size())
      return {};
    return loop_.sequences[argument.getArgNumber() - loop_.initial.size()];
  }

  /// Whether the rows of all steps can be multiplied at once.
  bool isBatchable(MatmulOp product) const {
    return product && !product.isOfStacks() && !product.getTransposeLhs() &&
           isInvariant(product.getRhs());
  }

  Value multiplyAll(Builder &b, MatmulOp product, Value stack) const {
    b.loc = product.getLoc();
    const Value all =
        b.apply<MatmulOp>(allRows(b, stack), product.getRhs(), false, product.getTransposeRhs());
    return b.reshape(all, shapeOf(stackedType(product.getType(), loop_.steps)));
  }

  /// The stack of `value` over all steps if that is known before the scan, and otherwise null.
  Value stackBefore(Value value) {
    auto cast = value.getDefiningOp<CastOp>();
    if (!cast) return sequenceOf(value);
    const Value stack = stackBefore(cast.getInput());
    return stack ? before_.convert(stack, cast.getType().getElementType()) : stack;
  }

  void hoistProducts() {
    for (MatmulOp product : body_.getOps<MatmulOp>()) {
      const Value stack = isBatchable(product) ? stackBefore(product.getLhs()) : Value();
      if (!stack) continue;
      loop_.sequences.push_back(multiplyAll(before_, product, stack));
      product.replaceAllUsesWith(body_.addArgument(product.getType(), product.getLoc()));
    }
  }

  /// A value that stands for a result of the new scan, until that scan is built.
  Value placeholder(Type type) { return placeholders_.emplace_back(after_.make<EmptyOp>(type)); }

  Value stackAfter(Value value) {
    if (const Value sequence = sequenceOf(value)) return sequence;
    if (isInvariant(value))
      return after_.spread(value, shapeOf(stackedType(value.getType(), loop_.steps)), 0);
    if (auto cast = value.getDefiningOp<CastOp>(); cast && isHalf(cast.getInput()))
      return after_.convert(stackAfter(cast.getInput()), cast.getType().getElementType());
    if (auto product = value.getDefiningOp<MatmulOp>(); isBatchable(product) && value.hasOneUse())
      return multiplyAll(after_, product, stackAfter(product.getLhs()));
    Value &stack = stacks_[value];
    if (!stack) stack = placeholder(stackedType(value.getType(), loop_.steps));
    return stack;
  }

  static bool sumsOverRows(Value term) {
    if (auto cast = term.getDefiningOp<CastOp>()) return sumsOverRows(cast.getInput());
    auto product = term.getDefiningOp<MatmulOp>();
    return product && !product.isOfStacks() && product.getTransposeLhs() &&
           !product.getTransposeRhs();
  }

  Value sumAfter(Value term) {
    if (auto add = term.getDefiningOp<AddOp>();
        add && add.getLhs().getType() == add.getRhs().getType() &&
        (sumsOverRows(add.getLhs()) || sumsOverRows(add.getRhs()))) {
      const Expr left = after_(sumAfter(add.getLhs()));
      return left + after_(sumAfter(add.getRhs()));
    }
    if (!sumsOverRows(term)) return accumulate(term);
    if (auto cast = term.getDefiningOp<CastOp>())
      return after_.convert(sumAfter(cast.getInput()), cast.getType().getElementType());
    auto product = term.getDefiningOp<MatmulOp>();
    const Value lhs = allRows(after_, stackAfter(product.getLhs()));
    const Value rhs = allRows(after_, stackAfter(product.getRhs()));
    after_.loc = product.getLoc();
    return after_.apply<MatmulOp>(lhs, rhs, true, false);
  }

  /// Adds a carried value that starts as zeros. `next` gives what a step makes of it. Returns the
  /// last value.
  Value carry(Type type, llvm::function_ref<Value(Value)> next) {
    const size_t number = next_.size();
    const Value carried = body_.insertArgument(number, type, op_.getLoc());
    loop_.initial.push_back(before_.constant(0, type));
    next_.emplace_back();
    finals_.push_back(placeholder(type));
    const Value yielded = next(carried);
    next_[number] = yielded;
    return finals_[number];
  }

  /// A long sum carries its rounding error too, by Kahan's method. That would slow down a term with
  /// a length, which is part of an attention's product and so is summed as products are.
  Value accumulate(Value term) {
    Builder step(&body_.back());
    const bool isShort = loop_.steps.isStatic() && loop_.steps.constant() <= runtime::kRunTerms;
    return carry(term.getType(), [&](Value sum) {
      if (isShort || product(shapeOf(term)).usesOpen()) return Value(step(sum) + step(term));
      Value next;
      carry(term.getType(), [&](Value lost) {
        const Expr more = step(term) + step(lost);
        next = step(sum) + more;
        const Expr isFinite = compare(step(next) - step(next), Predicate::Eq, 0.0);
        return Value(step.select(isFinite, (step(sum) - step(next)) + more, 0.0));
      });
      return next;
    });
  }

  /// The values on which the results that are in use depend.
  llvm::SetVector<Value> findNeeded() const {
    llvm::SetVector<Value> needed;
    needed.insert_range(llvm::make_first_range(stacks_));
    for (auto [last, argument] : llvm::zip(finals_, body_.getArguments())) {
      if (!last.use_empty()) needed.insert(argument);
    }
    for (size_t index = 0; index < needed.size(); ++index) {
      const Value value = needed[index];
      if (isInvariant(value)) continue;
      if (Operation *op = value.getDefiningOp()) {
        needed.insert_range(valuesUsedBy(op));
      } else if (!sequenceOf(value)) {
        needed.insert(next_[cast<mlir::BlockArgument>(value).getArgNumber()]);
      }
    }
    return needed;
  }

  void rebuild() {
    const llvm::SetVector<Value> needed = findNeeded();
    const auto isNeeded = [&](Value value) { return needed.contains(value); };
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body_))) {
      if (llvm::none_of(op.getResults(), isNeeded)) op.erase();
    }
    Builder::Loop loop{.steps = loop_.steps, .reverse = loop_.reverse};
    ScanValues yielded{.stacked = SmallVector<Value>(llvm::make_first_range(stacks_))};
    SmallVector<Value> replaced;
    for (const mlir::BlockArgument argument :
         llvm::make_filter_range(body_.getArguments(), isNeeded)) {
      if (const Value sequence = sequenceOf(argument)) {
        loop.sequences.push_back(sequence);
        continue;
      }
      loop.initial.push_back(loop_.initial[argument.getArgNumber()]);
      yielded.carried.push_back(next_[argument.getArgNumber()]);
      replaced.push_back(finals_[argument.getArgNumber()]);
    }
    llvm::append_range(replaced, llvm::make_second_range(stacks_));
    body_.eraseArguments(std::not_fn(isNeeded));
    before_.loc = op_.getLoc();
    const ScanOp lowered = before_.scan(loop, op_.getRegion(), yielded);
    for (auto [old, result] : llvm::zip_equal(replaced, lowered->getResults()))
      old.replaceAllUsesWith(result);
    op_.erase();
    for (EmptyOp kept : placeholders_) kept.erase();
  }

  ScanOp op_;
  Block &body_;
  Builder::Loop loop_;
  /// For each carried value: what a step yields, and what stands for the last of those.
  SmallVector<Value> next_, finals_;
  llvm::MapVector<Value, Value> stacks_;
  SmallVector<EmptyOp> placeholders_;
  Builder before_, after_;
};

struct LowerScans : impl::LowerScansBase<LowerScans> {
  void runOnOperation() override {
    // From the end, so that a forward scan stacks only what the backward one still needs.
    DenseSet<Block *> done;
    const auto findNext = [&] {
      ScanOp found;
      getOperation().walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>([&](ScanOp scan) {
        if (done.insert(scan.getBody()).second) found = scan;
        return mlir::WalkResult(success(!found));
      });
      return found;
    };
    while (const ScanOp scan = findNext()) {
      ScanLowering(scan).run();
      eraseDeadOps(getOperation());
    }
  }
};

}  // namespace
}  // namespace fleet::passes
