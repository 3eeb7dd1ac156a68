#include "passes/codegen/cpu_builder.h"
#include "passes/codegen/vector_body.h"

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
        (reduced && loop > 0 ? inner_ : outer_).push_back(loop);
      }
    }
  }

  Operation *build() {
    if (indices_.empty()) {
      step(1, {});
    } else {
      nest(outer_, {}, [&](ValueRange) {
        reducesLanes_ ? sumAcrossLanes() : sumWithinLanes();
        return Values();
      });
    }
    return b_.function();
  }

 private:
  struct Segment {
    Value from, to;
    int64_t width;
  };

  std::pair<Value, Value> rangeOf(unsigned loop) {
    if (loop == 0) return {b_.begin(), b_.end()};
    return {b_.integer(0), kernel_.bounds[loop]};
  }

  Values nest(ArrayRef<unsigned> loops, ValueRange carried,
              llvm::function_ref<Values(ValueRange)> body) {
    if (loops.empty()) return body(carried);
    const auto [from, to] = rangeOf(loops.front());
    return b_.loop(from, to, 1, carried, [&](Value index, ValueRange values) {
      indices_[loops.front()] = index;
      return nest(loops.drop_front(), values, body);
    });
  }

  /// The last loop in pieces, each with one vector width. No access needs a mask.
  SmallVector<Segment, 2> segments() {
    const auto [from, to] = rangeOf(indices_.size() - 1);
    const std::optional<int64_t> size = mlir::getConstantIntValue(to);
    if (!size) {
      const Value steps = b_.div(b_.make<arith::SubIOp>(to, from), kStepWidth);
      const Value middle = b_.add(from, b_.mul(steps, kStepWidth));
      return {{from, middle, kStepWidth}, {middle, to, 1}};
    }
    const bool isShort = kernel_.generic.getBody()->getOperations().size() <= kShortBody;
    // LLVM would carry a wide vector of odd size through an inner loop as scalars.
    const bool canBeWide = isShort && (llvm::isPowerOf2_64(*size) || inner_.empty());
    if (*size <= (canBeWide ? kWholeWidth : kStepWidth)) return {{from, to, *size}};
    const int64_t rest = *size % kStepWidth;
    if (rest == 0) return {{from, to, kStepWidth}};
    const Value middle = b_.integer(*size - rest);
    return {{from, middle, kStepWidth}, {middle, to, rest}};
  }

  /// Runs the body once.
  Values step(int64_t width, ValueRange sums) {
    VectorBody body(b_, kernel_, indices_, width);
    Values next = body.compute(sums);
    body.storeElements();
    return next;
  }

  void storeSums(int64_t width, ValueRange sums) {
    VectorBody(b_, kernel_, indices_, width).storeSums(sums, accumulates_);
  }

  /// The last loop is parallel: each lane has sums of its own.
  void sumWithinLanes() {
    for (const Segment &segment : segments()) {
      b_.forEach(segment.from, segment.to, segment.width, [&](Value index) {
        indices_.back() = index;
        storeSums(segment.width, nest(inner_, kernel_.identities(b_, segment.width),
                                      [&](ValueRange sums) { return step(segment.width, sums); }));
      });
    }
  }

  /// The last loop is reduced: the lanes' sums are combined after it.
  void sumAcrossLanes() {
    storeSums(1, nest(inner_, kernel_.identities(b_, 1), [&](Values totals) {
                for (const Segment &segment : segments()) {
                  const Values sums = b_.loop(segment.from, segment.to, segment.width,
                                              kernel_.identities(b_, segment.width),
                                              [&](Value index, ValueRange in) {
                                                indices_.back() = index;
                                                return step(segment.width, in);
                                              });
                  for (auto [total, kind, sum] : llvm::zip_equal(totals, kernel_.kinds, sums)) {
                    total = b_.combine(kind, total, b_.acrossLanes(kind, sum));
                  }
                }
                return totals;
              }));
  }

  CpuBuilder b_;
  BoundKernel kernel_;
  Values indices_;
  SmallVector<unsigned> outer_, inner_;
  bool accumulates_ = false;  ///< The caller's range is reduced, so sums are added to memory.
  bool reducesLanes_ = false;
};

struct VectorizeKernels : impl::VectorizeKernelsBase<VectorizeKernels> {
  void runOnOperation() override {
    auto kernels = getOperation().lookupSymbol<ModuleOp>(kKernels);
    if (!kernels) return;
    for (func::FuncOp source : llvm::make_early_inc_range(kernels.getOps<func::FuncOp>())) {
      const linalg::GenericOp generic = genericOf(source);
      if (!generic) return signalPassFailure();
      mlir::OpBuilder(source).insert(LoopNest(source, generic).build());
      source.erase();
    }
  }
};

}  // namespace
}  // namespace fleet::passes
