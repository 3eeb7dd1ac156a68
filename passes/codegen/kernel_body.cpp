#include "passes/codegen/kernel_body.h"

#include "llvm/Support/ProgramStack.h"
#include "llvm/Support/SaveAndRestore.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "passes/codegen/pooling.h"
#include "passes/lowering/op_kinds.h"

namespace fleet::passes {
namespace {

using Index = SmallVector<Value>;

constexpr int kOpsPerStack = 128;
constexpr unsigned kStackBytes = 8 << 20;

/// Computes elements on demand, from the results back to the inputs.
class ElementEmitter {
 public:
  ElementEmitter(KernelOp kernel, KernelBody &body)
      : kernel_(kernel), body_(body), b_(kernel.getContext()) {
    b_.setInsertionPointToEnd(&body.block);
  }

  void run() {
    const ValueRange results = kernel_.getBody()->back().getOperands();
    for (const Extent &extent : loopsOf(results.front().getDefiningOp())) {
      if (extent == 1) {
        here_.push_back(b_.integer(0));
        continue;
      }
      const Value index = b_.make<linalg::IndexOp>(body_.loops.size());
      here_.push_back(b_.make<arith::IndexCastOp>(b_.getI64Type(), index));
      loopOf_[here_.back()] = body_.loops.size();
      body_.loops.push_back(extent);
      body_.isReduced.push_back(false);
    }
    for (const Value result : results) body_.outputs.push_back(emitResult(result));
  }

 private:
  KernelBuffer emitResult(Value result) {
    if (auto insert = result.getDefiningOp<InsertOp>()) {
      Index index = here_;
      index[insert.getDim()] =
          b_.add(index[insert.getDim()], argument(Extent::of(insert.getBegin())));
      return store(result, index, {});
    }
    if (auto scatter = result.getDefiningOp<ScatterOp>()) {
      Index index = here_;
      index[0] = element(scatter.getRows(), {here_[0]});
      return store(result, index, b_.isBelow(index[0], scatter.getType().getDimSize(0)));
    }
    auto reduce = result.getDefiningOp<ReduceOp>();
    Index index;
    for (const auto [dim, position] : llvm::enumerate(here_)) {
      if (!reduce || !llvm::is_contained(reduce.getDims(), dim)) {
        index.push_back(position);
      } else if (loopOf_.contains(position)) {
        body_.isReduced[loopOf_[position]] = true;
      }
    }
    KernelBuffer buffer = makeBuffer(result, loopsAt(result, index));
    buffer.element = element(reduce ? reduce.getInput() : result, here_);
    if (reduce && buffer.loops.value_or(SmallVector<unsigned>()).size() < body_.loops.size()) {
      buffer.reduction = reduce.getKind();
      buffer.element = b_.combine(reduce.getKind(), buffer.handle, buffer.element);
    }
    return buffer;
  }

  /// The result of an insert or a scatter, whose operands begin with the part and the target.
  KernelBuffer store(Value result, const Index &index, Value condition) {
    Operation *op = result.getDefiningOp();
    const Value value = element(op->getOperand(0), here_);
    KernelBuffer buffer = makeBuffer(result, std::nullopt);
    buffer.target = body_.inputs.size();
    body_.inputs.push_back(makeBuffer(op->getOperand(1), std::nullopt));
    const Index indices = asIndices(index);
    const mlir::OpBuilder::InsertionGuard guard(b_);
    if (condition) b_.setInsertionPointToStart(b_.make<scf::IfOp>(condition, false).thenBlock());
    b_.make<memref::StoreOp>(value, buffer.handle, indices);
    return buffer;
  }

  Value element(Value tensor, const Index &index) {
    const auto key = std::pair(tensor, index);
    if (const Value known = known_.lookup(key)) return known;
    Operation *op = tensor.getDefiningOp();
    if (!op || op->getParentOp() != kernel_) return known_[key] = load(tensor, index);
    Value value;
    const auto emit = [&] { value = compute(op, tensor, index); };
    // A chain of ops may have any length, so each part of it gets a stack of its own.
    const llvm::SaveAndRestore deeper(depth_, depth_ + 1);
    depth_ % kOpsPerStack == 0 ? llvm::runOnNewStack(kStackBytes, emit) : emit();
    return known_[key] = value;
  }

  Value compute(Operation *op, Value tensor, const Index &index) {
    const Type type = typeOf(tensor).getElementType();
    if (op->hasTrait<Pointwise>()) {
      return b_.pointwise(op, llvm::map_to_vector(op->getOperands(), [&](Value operand) {
                            return element(operand,
                                           typeOf(operand).getRank() == 0 ? Index() : index);
                          }));
    }
    if (op->hasTrait<Windowed>()) return pool(op, tensor, index);
    return llvm::TypeSwitch<Operation *, Value>(op)
        .Case([&](ConstantOp constant) { return b_.number(constant.getValue(), type); })
        .Case([&](IotaOp iota) { return index[iota.getDim()]; })
        .Case([&](ExtentOp extent) -> Value {
          const Value value = argument(Extent::of(extent.getExtent()));
          return type.isF32() ? b_.make<arith::SIToFPOp>(type, value) : value;
        })
        .Case([&](ExpandOp expand) {
          const auto kept =
              llvm::map_range(expand.getDims(), [&](int64_t dim) { return index[dim]; });
          return element(expand.getInput(), Index(kept));
        })
        .Case([&](TransposeOp transpose) {
          const auto inverse = mlir::invertPermutationVector(transpose.getOrder());
          return element(transpose.getInput(), mlir::applyPermutation(index, inverse));
        })
        .Case([&](SliceOp slice) {
          Index shifted = index;
          shifted[slice.getDim()] = b_.add(index[slice.getDim()], argument(slice.getFrom()));
          return element(slice.getInput(), shifted);
        })
        .Case([&](GatherOp gather) {
          const int64_t height = gather.getTable().getType().getDimSize(0);
          const Value row = element(gather.getRows(), {index[0]});
          Index inTable = index;
          inTable[0] = b_.clamp(row, 0, height - 1);
          const Value found = element(gather.getTable(), inTable);
          const Value exists = b_.isBelow(row, height);
          return b_.select(exists, found, b_.number(0, type));
        })
        .Case([&](TakeOp take) {
          const int64_t dim = take.getPositions().getType().getRank() - 1;
          const Value count = sizeOf(shapeOf(take.getInput())[dim]);
          const Value position =
              element(take.getPositions(), Index(ArrayRef(index).take_front(dim + 1)));
          const Value exists = b_.make<arith::CmpIOp>(arith::CmpIPredicate::ult, position, count);
          Index source = index;
          source[dim] = b_.select(exists, position, b_.integer(0));
          return b_.select(exists, element(take.getInput(), source), b_.number(0, type));
        })
        .Case([&](RandomOp random) {
          Value counter = b_.integer(0);
          for (const auto [extent, position] : llvm::zip_equal(shapeOf(tensor), index)) {
            counter = b_.add(b_.mul(counter, sizeOf(extent.atLongest())), position);
          }
          counter = b_.add(counter, argument(Extent::of(random.getFirst())));
          return b_.uniform(element(random.getKey(), {}), counter);
        })
        .DefaultUnreachable("fleet-fuse puts no other op in a kernel");
  }

  Value pool(Operation *op, Value tensor, const Index &index) {
    const unsigned rowDim = op->getAttrOfType<WindowAttr>("window").getSpatialDim(0);
    const auto loadPixel = [&](Value operand, Value row, Value column) {
      Index pixel = index;
      pixel[rowDim] = row;
      pixel[rowDim + 1] = column;
      return element(operand, pixel);
    };
    const auto values = emitPooling(b_, op, index[rowDim], index[rowDim + 1], loadPixel,
                                    [&](const Extent &size) { return sizeOf(size); });
    for (auto [result, value] : llvm::zip_equal(op->getResults(), values))
      known_[{result, index}] = value;
    return known_[{tensor, index}];
  }

  Value load(Value tensor, const Index &index) {
    const std::optional<SmallVector<unsigned>> loops = loopsAt(tensor, index);
    const auto *buffer = llvm::find_if(body_.inputs, [&](const KernelBuffer &input) {
      return input.tensor == tensor && input.loops == loops;
    });
    if (buffer == body_.inputs.end())
      buffer = &body_.inputs.emplace_back(makeBuffer(tensor, loops));
    if (loops) return buffer->handle;
    return b_.make<memref::LoadOp>(buffer->handle, asIndices(index));
  }

  /// The loops that `index` consists of, if each runs over a whole dimension of `tensor`.
  std::optional<SmallVector<unsigned>> loopsAt(Value tensor, const Index &index) const {
    SmallVector<unsigned> loops;
    for (const auto [extent, position] : llvm::zip_equal(shapeOf(tensor), index)) {
      if (extent == 1) continue;
      const auto loop = loopOf_.find(position);
      if (loop == loopOf_.end() || body_.loops[loop->second] != extent) return std::nullopt;
      loops.push_back(loop->second);
    }
    return loops;
  }

  KernelBuffer makeBuffer(Value tensor, const std::optional<SmallVector<unsigned>> &loops) {
    const Type element = typeOf(tensor).getElementType();
    const Type type = loops ? element : memrefType(shapeOf(tensor), element);
    return {.tensor = tensor, .loops = loops, .handle = body_.block.addArgument(type, b_.getLoc())};
  }

  Value sizeOf(const Extent &extent) {
    return extent.isStatic() ? b_.integer(extent.constant()) : argument(extent);
  }

  /// Even a constant offset is an argument, so that kernels which differ only in it are shared.
  Value argument(const Extent &extent) {
    return body_.extents.emplace_back(extent, body_.block.addArgument(b_.getI64Type(), b_.getLoc()))
        .second;
  }

  Index asIndices(const Index &index) {
    return llvm::map_to_vector(index, [&](Value position) -> Value {
      return b_.make<arith::IndexCastOp>(b_.getIndexType(), position);
    });
  }

  KernelOp kernel_;
  KernelBody &body_;
  ScalarBuilder b_;
  Index here_;
  DenseMap<Value, unsigned> loopOf_;
  DenseMap<std::pair<Value, Index>, Value> known_;
  int depth_ = 0;  ///< The calls of element() in progress.
};

}  // namespace

KernelBody::KernelBody(KernelOp kernel) { ElementEmitter(kernel, *this).run(); }

mlir::MemRefType memrefType(ArrayRef<Extent> shape, Type element) {
  return mlir::MemRefType::get(tensorType(shape, element).getShape(), element);
}

}  // namespace fleet::passes
