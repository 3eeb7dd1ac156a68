#include "passes/codegen/cpu_builder.h"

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

/// The values that a scalar takes in consecutive iterations of the innermost loop.
struct Lanes {
  enum Kind : std::uint8_t {
    Uniform,      ///< All are `value`.
    Consecutive,  ///< `value`, `value` + 1, and so on.
    Varying,      ///< `value` is a vector of them.
  };
  Value value;
  Kind kind = Uniform;
};

struct Buffer {
  Value base;
  Values sizes;
};

using Buffers = DenseMap<Value, Buffer>;

/// Emits `width` consecutive iterations of a generic's body as vector operations.
class VectorBody {
 public:
  VectorBody(CpuBuilder &b, linalg::GenericOp generic, const Buffers &buffers,
             const mlir::IRMapping &arguments, ValueRange indices, int64_t width)
      : b_(b), generic_(generic), buffers_(buffers), width_(width) {
    for (const auto &[argument, value] : arguments.getValueMap()) lanes_[argument] = {value};
    for (const Value index : indices) loops_.push_back({index});
    if (width > 1) loops_.back().kind = Lanes::Consecutive;
  }

  /// Returns the yielded vectors. `carried` stands in for the outputs that are `reductions`.
  Values emit(ArrayRef<mlir::OpOperand *> reductions, ValueRange carried) {
    for (auto [output, value] : llvm::zip_equal(reductions, carried)) {
      lanes_[generic_.getMatchingBlockArgument(output)] = {value, varying()};
    }
    for (mlir::OpOperand *input : generic_.getDpsInputOperands()) {
      const mlir::BlockArgument element = generic_.getMatchingBlockArgument(input);
      if (!element.use_empty()) lanes_[element] = load(input->get(), indexOf(input));
    }
    for (Operation &op : generic_.getBody()->without_terminator()) emit(&op, {});
    return llvm::map_to_vector(generic_.getBody()->back().getOperands(),
                               [&](Value result) { return widen(lanes_.at(result)); });
  }

  Value loadOutput(mlir::OpOperand *output) { return widen(load(output->get(), indexOf(output))); }
  void storeOutput(mlir::OpOperand *output, Value value) {
    store(value, output->get(), indexOf(output), {});
  }

 private:
  Lanes::Kind varying() const { return width_ == 1 ? Lanes::Uniform : Lanes::Varying; }

  Value widen(const Lanes &lanes) {
    if (lanes.kind == Lanes::Varying) return lanes.value;
    const Value first = b_.splat(lanes.value, width_);
    if (lanes.kind == Lanes::Uniform) return first;
    const auto steps = llvm::to_vector(llvm::seq<int64_t>(width_));
    return b_.add(first, b_.make<arith::ConstantOp>(b_.getI64VectorAttr(steps)));
  }

  SmallVector<Lanes> indexOf(mlir::OpOperand *operand) {
    return llvm::map_to_vector(generic_.getMatchingIndexingMap(operand).getResults(),
                               [&](mlir::AffineExpr loop) {
                                 return loops_[cast<mlir::AffineDimExpr>(loop).getPosition()];
                               });
  }

  SmallVector<Lanes> lanesOf(ValueRange values) const {
    return llvm::map_to_vector(values, [&](Value value) { return lanes_.at(value); });
  }

  Lanes add(const Lanes &lhs, const Lanes &rhs) {
    const bool shifts = std::min(lhs.kind, rhs.kind) == Lanes::Uniform &&
                        std::max(lhs.kind, rhs.kind) != Lanes::Varying;
    if (shifts) return {b_.add(lhs.value, rhs.value), std::max(lhs.kind, rhs.kind)};
    const Value left = widen(lhs);
    return {b_.add(left, widen(rhs)), Lanes::Varying};
  }

  /// The row-major offset, with a scalar part kept apart for as long as possible.
  Lanes offsetOf(Value memref, ArrayRef<Lanes> index) {
    Lanes uniform{b_.integer(0)};
    std::optional<Lanes> rest;
    Value stride = b_.integer(1);
    for (auto [position, size] : llvm::reverse(llvm::zip_equal(index, buffers_.at(memref).sizes))) {
      Lanes term = position;
      if (term.kind == Lanes::Uniform) {
        uniform = add(uniform, {b_.mul(term.value, stride)});
      } else {
        if (!mlir::isOneInteger(stride)) {
          const Value wide = widen(term);
          term = {b_.mul(wide, b_.splat(stride, width_)), Lanes::Varying};
        }
        rest = rest ? add(*rest, term) : term;
      }
      stride = b_.mul(stride, size);
    }
    return rest ? add(*rest, uniform) : uniform;
  }

  Lanes load(Value memref, ArrayRef<Lanes> index) {
    const Lanes offset = offsetOf(memref, index);
    const bool uniform = offset.kind == Lanes::Uniform;
    const Type type =
        CpuBuilder::vectorOf(mlir::getElementTypeOrSelf(memref), uniform ? 1 : width_);
    return {b_.load(buffers_.at(memref).base, offset.value, type),
            uniform ? Lanes::Uniform : Lanes::Varying};
  }

  void store(Value value, Value memref, ArrayRef<Lanes> index, Value mask) {
    const Lanes offset = offsetOf(memref, index);
    const bool contiguous = !mask && offset.kind == Lanes::Consecutive;
    b_.store(value, buffers_.at(memref).base, contiguous ? offset.value : widen(offset), mask);
  }

  void emitIf(scf::IfOp op) {
    const Lanes condition = lanes_.at(op.getCondition());
    const mlir::OpBuilder::InsertionGuard guard(b_);
    const bool uniform = condition.kind == Lanes::Uniform;
    if (uniform)
      b_.setInsertionPointToStart(b_.make<scf::IfOp>(condition.value, false).thenBlock());
    for (Operation &inner : op.thenBlock()->without_terminator()) {
      emit(&inner, uniform ? Value() : condition.value);
    }
  }

  void emit(Operation *op, Value mask) {
    if (auto branch = dyn_cast<scf::IfOp>(op)) return emitIf(branch);
    if (auto write = dyn_cast<memref::StoreOp>(op)) {
      return store(widen(lanes_.at(write.getValue())), write.getMemref(),
                   lanesOf(write.getIndices()), mask);
    }
    const Lanes result = compute(op);
    lanes_[op->getResult(0)] = result;
  }

  Lanes compute(Operation *op) {
    if (auto index = dyn_cast<linalg::IndexOp>(op)) return loops_[index.getDim()];
    if (auto read = dyn_cast<memref::LoadOp>(op))
      return load(read.getMemref(), lanesOf(read.getIndices()));
    const SmallVector<Lanes> operands = lanesOf(op->getOperands());
    if (isa<arith::IndexCastOp>(op)) return operands[0];
    if (isa<arith::AddIOp>(op)) return add(operands[0], operands[1]);

    const bool uniform =
        llvm::all_of(operands, [](const Lanes &x) { return x.kind == Lanes::Uniform; });
    const Values values =
        llvm::map_to_vector(operands, [&](const Lanes &x) { return uniform ? x.value : widen(x); });
    const Type type = CpuBuilder::vectorOf(op->getResult(0).getType(), uniform ? 1 : width_);
    const mlir::OperationState state(op->getLoc(), op->getName(), values, type, op->getAttrs());
    return {b_.create(state)->getResult(0), uniform ? Lanes::Uniform : Lanes::Varying};
  }

  CpuBuilder &b_;
  linalg::GenericOp generic_;
  const Buffers &buffers_;
  int64_t width_;
  SmallVector<Lanes> loops_;
  DenseMap<Value, Lanes> lanes_;
};

/// Emits the loops of a kernel. The outermost runs over the caller's range, the other parallel
/// ones come next, and reduced ones go inside them. The last loop is the one in vectors.
class LoopNest {
 public:
  LoopNest(func::FuncOp source, linalg::GenericOp generic)
      : b_(source.getContext(), source.getName()),
        generic_(generic),
        indices_(generic.getNumLoops()) {
    bindArguments(source);
    for (unsigned loop = 0; loop < indices_.size(); ++loop) {
      Value operand;
      unsigned dim = 0;
      if (succeeded(generic.mapIterationSpaceDimToOperandDim(loop, operand, dim))) {
        bounds_.push_back(buffers_.at(operand).sizes[dim]);
      }
      const bool reduced =
          generic.getIteratorTypesArray()[loop] == mlir::utils::IteratorType::reduction;
      if (loop == 0) accumulates_ = reduced;
      if (loop + 1 == indices_.size()) {
        reducesLanes_ = reduced;
      } else {
        (reduced && loop > 0 ? inner_ : outer_).push_back(loop);
      }
    }
    for (mlir::OpOperand &output : generic.getDpsInitsMutable()) {
      if (generic.getMatchingIndexingMap(&output).getNumResults() == indices_.size()) continue;
      reductions_.push_back(&output);
      const bool sums =
          generic.getMatchingYieldValue(&output)->get().getDefiningOp<arith::AddFOp>();
      kinds_.push_back(sums ? Reduction::Sum : Reduction::Max);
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

  void bindArguments(func::FuncOp source) {
    unsigned nextSize = 0;
    const auto bind = [&](Value memref, Value base, llvm::function_ref<Value()> dynamicSize) {
      Buffer &buffer = buffers_[memref] = {.base = base};
      for (const int64_t size : cast<mlir::MemRefType>(memref.getType()).getShape()) {
        buffer.sizes.push_back(mlir::ShapedType::isDynamic(size) ? dynamicSize()
                                                                 : b_.integer(size));
      }
    };
    for (const mlir::BlockArgument argument : source.getArguments()) {
      if (isa<mlir::MemRefType>(argument.getType())) {
        bind(argument, b_.buffer(argument.getArgNumber()), [&] { return b_.size(nextSize++); });
      } else {
        arguments_.map(argument, b_.size(nextSize++));
      }
    }
    for (memref::AllocaOp domain : source.getOps<memref::AllocaOp>()) {
      auto size = domain.getDynamicSizes().begin();
      bind(domain, {}, [&] { return arguments_.lookup(*size++); });
    }
  }

  std::pair<Value, Value> rangeOf(unsigned loop) {
    if (loop == 0) return {b_.begin(), b_.end()};
    return {b_.integer(0), bounds_[loop]};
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
    const bool isShort = generic_.getBody()->getOperations().size() <= kShortBody;
    // LLVM would carry a wide vector of odd size through an inner loop as scalars.
    const bool canBeWide = isShort && (llvm::isPowerOf2_64(*size) || inner_.empty());
    if (*size <= (canBeWide ? kWholeWidth : kStepWidth)) return {{from, to, *size}};
    const int64_t rest = *size % kStepWidth;
    if (rest == 0) return {{from, to, kStepWidth}};
    const Value middle = b_.integer(*size - rest);
    return {{from, middle, kStepWidth}, {middle, to, rest}};
  }

  Values identities(int64_t width) {
    return llvm::map_to_vector(kinds_, [&](Reduction kind) {
      return b_.identity(kind, CpuBuilder::vectorOf(b_.getF32Type(), width));
    });
  }

  /// Runs the body once. All loads come before the first store, so a result can overwrite an input.
  Values step(int64_t width, ValueRange sums) {
    VectorBody body(b_, generic_, buffers_, arguments_, indices_, width);
    const Values results = body.emit(reductions_, sums);
    Values next;
    for (auto [output, result] : llvm::zip_equal(generic_.getDpsInitsMutable(), results)) {
      if (llvm::is_contained(reductions_, &output)) {
        next.push_back(result);
      } else {
        body.storeOutput(&output, result);
      }
    }
    return next;
  }

  void storeSums(int64_t width, ValueRange sums) {
    VectorBody body(b_, generic_, buffers_, arguments_, indices_, width);
    for (auto [output, kind, sum] : llvm::zip_equal(reductions_, kinds_, sums)) {
      body.storeOutput(output, accumulates_ ? b_.combine(kind, body.loadOutput(output), sum) : sum);
    }
  }

  /// The last loop is parallel: each lane has sums of its own.
  void sumWithinLanes() {
    for (const Segment &segment : segments()) {
      b_.forEach(segment.from, segment.to, segment.width, [&](Value index) {
        indices_.back() = index;
        storeSums(segment.width, nest(inner_, identities(segment.width),
                                      [&](ValueRange sums) { return step(segment.width, sums); }));
      });
    }
  }

  /// The last loop is reduced: the lanes' sums are combined after it.
  void sumAcrossLanes() {
    storeSums(
        1, nest(inner_, identities(1), [&](Values totals) {
          for (const Segment &segment : segments()) {
            const Values sums = b_.loop(segment.from, segment.to, segment.width,
                                        identities(segment.width), [&](Value index, ValueRange in) {
                                          indices_.back() = index;
                                          return step(segment.width, in);
                                        });
            for (auto [total, kind, sum] : llvm::zip_equal(totals, kinds_, sums)) {
              total = b_.combine(kind, total, segment.width == 1 ? sum : acrossLanes(kind, sum));
            }
          }
          return totals;
        }));
  }

  Value acrossLanes(Reduction kind, Value lanes) {
    using Kind = vector::CombiningKind;
    return b_.make<vector::ReductionOp>(kind == Reduction::Sum ? Kind::ADD : Kind::MAXIMUMF, lanes,
                                        arith::FastMathFlags::reassoc);
  }

  CpuBuilder b_;
  linalg::GenericOp generic_;
  Buffers buffers_;
  mlir::IRMapping arguments_;
  Values indices_, bounds_;
  SmallVector<unsigned> outer_, inner_;
  SmallVector<mlir::OpOperand *> reductions_;
  SmallVector<Reduction> kinds_;
  bool accumulates_ = false;  ///< The caller's range is reduced, so sums are added to memory.
  bool reducesLanes_ = false;
};

struct VectorizeKernels : impl::VectorizeKernelsBase<VectorizeKernels> {
  void runOnOperation() override {
    auto kernels = getOperation().lookupSymbol<ModuleOp>(kKernels);
    if (!kernels) return;
    for (func::FuncOp source : llvm::make_early_inc_range(kernels.getOps<func::FuncOp>())) {
      const auto generics = llvm::to_vector(source.getOps<linalg::GenericOp>());
      if (generics.size() != 1 || !linalg::GenericOp(generics.front()).hasPureBufferSemantics()) {
        source.emitOpError(
            "must hold exactly one 'linalg.generic' to be a kernel, and it must work on memrefs");
        return signalPassFailure();
      }
      mlir::OpBuilder(source).insert(LoopNest(source, generics.front()).build());
      source.erase();
    }
  }
};

}  // namespace
}  // namespace fleet::passes
