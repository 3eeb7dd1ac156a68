#include "passes/codegen/cpu_builder.h"
#include "passes/codegen/kernel_table.h"
#include "passes/codegen/turned_tiles.h"
#include "passes/codegen/vector_body.h"
#include "passes/codegen/wide_math.h"
#include "runtime/kernels/runs.h"

namespace fleet::passes {

#define GEN_PASS_DEF_VECTORIZEKERNELS
#include "passes/passes.h.inc"

namespace {

using Values = CpuBuilder::Values;

/// Elements in a step of a long innermost loop. LLVM splits a vector into the processor's own.
constexpr int64_t kStepWidth = 16;
/// An innermost loop up to this size is a single vector, if the body is short.
constexpr int64_t kWholeWidth = 64;
constexpr size_t kShortBody = 48;
/// A sum over short rows takes several at a time in registers, before it adds to memory. They have
/// at most a page of floats: longer rows side by side crowd each other out of the first-level
/// cache.
constexpr int64_t kElementsTogether = 1024;
/// A sum over long rows cuts the caller's range into pieces, and takes a row of each at a time. The
/// processor then prefetches up to this many streams, counting those of each matrix.
constexpr int64_t kStreams = 4;

/// Emits the loops of a kernel. The outermost runs over the caller's range, the other parallel
/// ones come next, and reduced ones go inside them. The last loop is the one in vectors.
class LoopNest {
 public:
  LoopNest(func::FuncOp source, linalg::GenericOp generic)
      : b_(source.getContext(), source.getName()),
        kernel_(
            b_, generic, [&](unsigned number) { return b_.buffer(number); },
            [&](unsigned number) { return b_.size(number); }),
        indices_(generic.getNumLoops()) {
    for (unsigned loop = 0; loop < indices_.size(); ++loop) {
      const bool reduced = isReduced(generic, loop);
      if (loop == 0) accumulates_ = reduced;
      if (loop + 1 == indices_.size()) {
        reducesLanes_ = reduced;
      } else {
        (reduced && loop > 0 ? inner_ : outer_).push_back(rangeOf(loop));
      }
    }
    if (addsRowsToMemory()) {
      int64_t rows = kElementsTogether;
      for (unsigned loop = 1; loop < indices_.size(); ++loop)
        rows /= std::max<int64_t>(rangeOf(loop).trips, 1);
      if (rows < kStreams && inner_.empty() && !reducesLanes_ && isShort())
        pieces_ = std::max<int64_t>(kStreams / matrices(), 1);
      if (pieces_ == 1) outer_.front().step = std::clamp<int64_t>(rows, 1, runtime::kRunTerms);
    }
  }

  Operation *build() {
    if (emitTurnedTiles(b_, kernel_)) return b_.function();
    if (indices_.empty()) {
      step(1, {});
    } else if (pieces_ > 1) {
      const Value rows = b_.div(b_.make<arith::SubIOp>(b_.end(), b_.begin()), pieces_);
      sumPieces(b_.begin(), b_.add(b_.begin(), rows), pieces_);
      sumPieces(b_.add(b_.begin(), b_.mul(rows, pieces_)), b_.end(), 1);
    } else {
      nest(outer_, {}, [&](ValueRange) {
        if (!outer_.empty() && outer_.front().step > 1)
          inner_.insert(inner_.begin(), partOf(rangeOf(0), indices_[0], outer_.front().step));
        reducesLanes_ ? sumAcrossLanes() : sumWithinLanes();
        return Values();
      });
    }
    return b_.function();
  }

  /// How much of its range one call may take, so that its sums in memory are a run. Zero means all.
  int64_t callLimit() const {
    return addsRowsToMemory() ? pieces_ * outer_.front().step * runtime::kRunTerms : 0;
  }

 private:
  using Body = llvm::function_ref<Values(ValueRange)>;

  /// A loop, or a piece of one.
  struct Range {
    unsigned loop;
    Value from, to;
    int64_t step;
    int64_t trips;  ///< At most.
  };

  bool addsRowsToMemory() const { return accumulates_ && !outer_.empty() && kernel_.sumsFloats(); }

  bool isShort() const { return kernel_.generic.getBody()->getOperations().size() <= kShortBody; }

  /// How many operands have an element for each iteration. It is at least 1.
  int64_t matrices() const {
    const auto isMatrix = [&](mlir::OpOperand &operand) {
      const bool isUsed = kernel_.generic.isDpsInit(&operand) ||
                          kernel_.generic.payloadUsesValueFromOperand(&operand);
      return isUsed &&
             kernel_.generic.getMatchingIndexingMap(&operand).getNumResults() == indices_.size();
    };
    return std::max<int64_t>(llvm::count_if(kernel_.generic->getOpOperands(), isMatrix), 1);
  }

  Range rangeOf(unsigned loop) {
    constexpr int64_t kUnknown = std::numeric_limits<int64_t>::max();
    if (loop == 0) return {loop, b_.begin(), b_.end(), 1, kUnknown};
    const Value bound = kernel_.bounds[loop];
    return {loop, b_.integer(0), bound, 1, mlir::getConstantIntValue(bound).value_or(kUnknown)};
  }

  /// Up to `trips` of the range's iterations, from `first` on.
  Range partOf(const Range &range, Value first, int64_t trips) {
    const Value end = b_.make<arith::MinSIOp>(b_.add(first, trips * range.step), range.to);
    return {range.loop, first, end, range.step, trips};
  }

  Values nest(ArrayRef<Range> ranges, ValueRange carried, Body body) {
    if (ranges.empty()) return body(carried);
    const Range &range = ranges.front();
    return b_.loop(range.from, range.to, range.step, carried, [&](Value index, ValueRange values) {
      indices_[range.loop] = index;
      return nest(ranges.drop_front(), values, body);
    });
  }

  /// The sums of the terms that `body` adds in each iteration, taken in runs if there are many.
  Values sum(ArrayRef<Range> ranges, int64_t width, Body body) {
    // The loops from `whole` on fit in a run `room` times.
    size_t whole = ranges.size();
    int64_t room = runtime::kRunTerms;
    while (whole > 0 && ranges[whole - 1].trips <= room)
      room /= std::max<int64_t>(ranges[--whole].trips, 1);
    if (whole == 0 || !kernel_.sumsFloats())
      return nest(ranges, kernel_.identities(b_, width), body);

    const Range &cut = ranges[whole - 1];
    SmallVector<Range> runs(ranges.take_front(whole));
    runs.back().step *= room;
    const auto sumRun = [&](const Range &part) {
      SmallVector<Range> run(ranges.drop_front(whole - 1));
      run.front() = part;
      return nest(run, kernel_.identities(b_, width), body);
    };
    const std::optional<int64_t> from = mlir::getConstantIntValue(cut.from);
    if (whole > 1 || !from || !mlir::getConstantIntValue(cut.to) ||
        cut.trips > room * runtime::kRunTerms) {
      const auto addRun = [&](ValueRange totals) {
        return kernel_.addRun(b_, totals, sumRun(partOf(cut, indices_[cut.loop], room)));
      };
      return kernel_.roundTotals(b_, nest(runs, kernel_.emptyTotals(b_, width), addRun));
    }
    // So few runs are themselves a run. With their lengths known, LLVM unrolls them.
    const auto addRun = [&](Values sums, Value first, int64_t trips) {
      const Range part{cut.loop, first, b_.add(first, trips * cut.step), cut.step, trips};
      for (auto [sum, kind, more] : llvm::zip_equal(sums, kernel_.kinds, sumRun(part)))
        sum = b_.combine(kind, sum, more);
      return sums;
    };
    const int64_t rest = cut.trips % room;
    runs.back().to = b_.integer(*from + (cut.trips - rest) * cut.step);
    Values sums = nest(runs, kernel_.identities(b_, width), [&](ValueRange earlier) {
      return addRun(earlier, indices_[cut.loop], room);
    });
    return rest == 0 ? sums : addRun(sums, runs.back().to, rest);
  }

  /// The last loop in pieces, whose steps are their vector widths. No access needs a mask.
  SmallVector<Range, 2> segments() {
    const Range all = rangeOf(indices_.size() - 1);
    const auto piece = [&](Value from, Value to, int64_t width, int64_t elements) {
      return Range{all.loop, from, to, width, elements / width};
    };
    const std::optional<int64_t> size = mlir::getConstantIntValue(all.to);
    if (!size) {
      const Value steps = b_.div(b_.make<arith::SubIOp>(all.to, all.from), kStepWidth);
      const Value middle = b_.add(all.from, b_.mul(steps, kStepWidth));
      return {piece(all.from, middle, kStepWidth, all.trips), piece(middle, all.to, 1, kStepWidth)};
    }
    // LLVM would carry a wide vector of odd size through an inner loop as scalars.
    const bool canBeWide = isShort() && (llvm::isPowerOf2_64(*size) || inner_.empty());
    if (*size <= (canBeWide ? kWholeWidth : kStepWidth))
      return {piece(all.from, all.to, *size, *size)};
    const int64_t rest = *size % kStepWidth;
    if (rest == 0) return {piece(all.from, all.to, kStepWidth, *size)};
    const Value middle = b_.integer(*size - rest);
    return {piece(all.from, middle, kStepWidth, *size), piece(middle, all.to, rest, rest)};
  }

  /// Runs the body once.
  Values step(int64_t width, ValueRange sums) {
    VectorBody body(b_, kernel_, indices_, width);
    Values next = body.compute(sums);
    body.prefetchRows();
    body.storeElements();
    return next;
  }

  void storeSums(int64_t width, ValueRange sums) {
    VectorBody(b_, kernel_, indices_, width).storeSums(sums, accumulates_);
  }

  Values sumSteps(ArrayRef<Range> ranges, int64_t width) {
    return sum(ranges, width, [&](ValueRange sums) { return step(width, sums); });
  }

  /// The last loop is parallel: each lane has sums of its own.
  void sumWithinLanes() {
    for (const Range &segment : segments()) {
      nest(segment, {}, [&](ValueRange) {
        storeSums(segment.step, sumSteps(inner_, segment.step));
        return Values();
      });
    }
  }

  /// The same for `count` pieces of the outermost loop, each as long as [`from`, `to`), which is
  /// the first. Their rows add up in registers.
  void sumPieces(Value from, Value to, int64_t count) {
    const Value apart = b_.make<arith::SubIOp>(to, from);
    SmallVector<Range> ranges = outer_;
    ranges.front().from = from;
    ranges.front().to = to;
    nest(ranges, {}, [&](ValueRange) {
      const Value row = indices_[0];
      for (const Range &segment : segments()) {
        nest(segment, {}, [&](ValueRange) {
          Values sums = kernel_.identities(b_, segment.step);
          for (int64_t piece = 0; piece < count; ++piece) {
            indices_[0] = b_.add(row, b_.mul(apart, piece));
            sums = step(segment.step, sums);
          }
          storeSums(segment.step, sums);
          return Values();
        });
      }
      return Values();
    });
  }

  /// The last loop is reduced: the lanes' sums are combined after it.
  void sumAcrossLanes() {
    storeSums(1, sum(inner_, 1, [&](Values sums) {
                for (const Range &segment : segments()) {
                  const Values lanes = sumSteps(segment, segment.step);
                  for (auto [sum, kind, more] : llvm::zip_equal(sums, kernel_.kinds, lanes))
                    sum = b_.combine(kind, sum, b_.acrossLanes(kind, more));
                }
                return sums;
              }));
  }

  CpuBuilder b_;
  BoundKernel kernel_;
  Values indices_;
  SmallVector<Range> outer_, inner_;
  int64_t pieces_ = 1;        ///< Of the caller's range; see kStreams.
  bool accumulates_ = false;  ///< The caller's range is reduced, so sums are added to memory.
  bool reducesLanes_ = false;
};

struct VectorizeKernels : impl::VectorizeKernelsBase<VectorizeKernels> {
  void runOnOperation() override {
    auto kernels = getOperation().lookupSymbol<ModuleOp>(kKernels);
    if (!kernels) return;
    expandWideMath(kernels);
    llvm::StringMap<int64_t> callLimits;
    for (func::FuncOp source : llvm::make_early_inc_range(kernels.getOps<func::FuncOp>())) {
      const linalg::GenericOp generic = genericOf(source);
      if (!generic) return signalPassFailure();
      LoopNest nest(source, generic);
      mlir::OpBuilder(source).insert(nest.build());
      callLimits[source.getName()] = nest.callLimit();
      source.erase();
    }
    getOperation().walk([&](LaunchOp launch) {
      if (const int64_t limit = callLimits.lookup(launch.getKernel().getLeafReference()))
        launch->setAttr(kCallLimitAttr, Builder(launch).getI64IntegerAttr(limit));
    });
  }
};

}  // namespace
}  // namespace fleet::passes
