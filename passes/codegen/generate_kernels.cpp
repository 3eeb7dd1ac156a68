#include "llvm/ADT/StringExtras.h"
#include "passes/codegen/kernel_body.h"
#include "passes/codegen/kernel_table.h"
#include "passes/lowering/op_kinds.h"

namespace fleet::passes {

#define GEN_PASS_DEF_GENERATEKERNELS
#include "passes/passes.h.inc"

namespace {

/// This many scalar ops are taken to cost as much as one access to memory.
constexpr int64_t kOpsPerAccess = 8;

auto buffersOf(KernelBody &body) { return llvm::concat<KernelBuffer>(body.inputs, body.outputs); }

void eraseUnusedScalars(KernelBody &body) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body.block))) {
    const auto isYielded = [&](const KernelBuffer &output) {
      return output.element && output.element.getDefiningOp() == &op;
    };
    if (mlir::isOpTriviallyDead(&op) && llvm::none_of(body.outputs, isYielded)) op.erase();
  }
}

/// Whether `loop` and the next can run as one.
bool canJoin(KernelBody &body, unsigned loop) {
  if (body.isReduced[loop] != body.isReduced[loop + 1]) return false;
  // The outermost loop of a sum over samples stays apart, so the inner ones can sum in registers.
  if (loop == 0 && body.isReduced[0] && llvm::is_contained(body.isReduced, false)) return false;
  return llvm::all_of(buffersOf(body), [&](const KernelBuffer &buffer) {
    if (!buffer.loops) return true;
    const auto *first = llvm::find(*buffer.loops, loop);
    const auto *second = llvm::find(*buffer.loops, loop + 1);
    return first == buffer.loops->end() ? second == first
                                        : second == first + 1 && second != buffer.loops->end();
  });
}

void joinLoops(KernelBody &body) {
  if (!body.block.getOps<linalg::IndexOp>().empty()) return;
  for (unsigned next = body.loops.size(); next-- > 1;) {
    if (!canJoin(body, next - 1)) continue;
    body.loops[next - 1] = body.loops[next - 1] * body.loops[next];
    body.loops.erase(body.loops.begin() + next);
    body.isReduced.erase(body.isReduced.begin() + next);
    for (KernelBuffer &buffer : buffersOf(body)) {
      if (!buffer.loops) continue;
      llvm::erase(*buffer.loops, next);
      for (unsigned &loop : *buffer.loops) loop -= loop > next ? 1 : 0;
    }
  }
}

/// Wraps a body in a function with one `linalg.generic`.
class KernelFunction {
 public:
  KernelFunction(KernelBody &body, mlir::MLIRContext *context) : body_(body), b_(context) {
    function_ = b_.make<func::FuncOp>("kernel", b_.getFunctionType({}, {}));
    b_.setInsertionPointToStart(function_.addEntryBlock());
    SmallVector<Value> ins = addBuffers(body.inputs);
    const size_t inputMaps = maps_.size();
    const SmallVector<Value> outs = addBuffers(body.outputs);
    for (const auto &[extent, handle] : body.extents)
      copies_.map(handle, addSize(extent, handle.getType()));
    if (!llvm::any_of(maps_, [](mlir::AffineMap map) { return map.isIdentity(); })) {
      ins.push_back(buildDomain());
      maps_.insert(maps_.begin() + inputMaps, b_.getMultiDimIdentityMap(body.loops.size()));
      handles_.insert(handles_.begin() + inputMaps, Value());
    }
    buildGeneric(ins, outs);
    b_.make<func::ReturnOp>();
    function_.setType(b_.getFunctionType(function_.front().getArgumentTypes(), {}));
  }

  func::FuncOp function() const { return function_; }
  mlir::ArrayAttr sizes() { return b_.getArrayAttr(sizes_); }

 private:
  /// Adds the function's arguments, and returns those that become operands of the generic.
  SmallVector<Value> addBuffers(ArrayRef<KernelBuffer> buffers) {
    SmallVector<Value> operands;
    for (const KernelBuffer &buffer : buffers) {
      Extents shape = shapeOf(buffer.tensor);
      if (buffer.loops) {
        shape = Extents(
            llvm::map_range(*buffer.loops, [&](unsigned loop) { return body_.loops[loop]; }));
      }
      for (const Extent &extent : shape) {
        if (!extent.isStatic()) sizes_.push_back(b_.getStringAttr(extent.str()));
      }
      const Type type = memrefType(shape, typeOf(buffer.tensor).getElementType());
      const Value argument = function_.front().addArgument(type, b_.getLoc());
      if (!buffer.loops) {
        copies_.map(buffer.handle, argument);
        continue;
      }
      operands.push_back(argument);
      handles_.push_back(buffer.handle);
      maps_.push_back(mlir::AffineMap::getMultiDimMapWithTargets(body_.loops.size(), *buffer.loops,
                                                                 b_.getContext()));
    }
    return operands;
  }

  Value addSize(const Extent &extent, Type type) {
    sizes_.push_back(b_.getStringAttr(extent.str()));
    return function_.front().addArgument(type, b_.getLoc());
  }

  /// An operand that is never accessed, and only gives the loops their bounds.
  Value buildDomain() {
    SmallVector<Value> dynamic;
    for (const Extent &extent : body_.loops) {
      if (!extent.isStatic()) dynamic.push_back(addSize(extent, b_.getIndexType()));
    }
    return b_.make<memref::AllocaOp>(memrefType(body_.loops, b_.getI1Type()), dynamic);
  }

  void buildGeneric(ValueRange ins, ValueRange outs) {
    const auto iterators = llvm::map_to_vector(body_.isReduced, [](bool reduced) {
      return reduced ? mlir::utils::IteratorType::reduction : mlir::utils::IteratorType::parallel;
    });
    const auto fill = [&](mlir::OpBuilder &inner, Location loc, ValueRange elements) {
      for (auto [handle, element] : llvm::zip_equal(handles_, elements)) {
        if (handle) copies_.map(handle, element);
      }
      for (Operation &op : body_.block) inner.clone(op, copies_);
      SmallVector<Value> results;
      for (const KernelBuffer &output : body_.outputs) {
        if (output.loops) results.push_back(copies_.lookup(output.element));
      }
      linalg::YieldOp::create(inner, loc, results);
    };
    b_.make<linalg::GenericOp>(ins, outs, maps_, iterators, fill);
  }

  KernelBody &body_;
  ScalarBuilder b_;
  func::FuncOp function_;
  mlir::IRMapping copies_;
  SmallVector<mlir::AffineMap> maps_;
  SmallVector<Value> handles_;
  SmallVector<Attribute> sizes_;
};

Attribute describeStore(Builder &b, const KernelBody &body, const KernelBuffer &output) {
  if (output.target) return b.getI64IntegerAttr(*output.target);
  if (output.reduction && body.isReduced[0])
    return b.getStringAttr(stringifyEnum(*output.reduction));
  SmallVector<int64_t> overwritable;
  for (const auto [number, input] : llvm::enumerate(body.inputs)) {
    if (!output.reduction && input.loops == output.loops &&
        input.handle.getType() == output.handle.getType()) {
      overwritable.push_back(static_cast<int64_t>(number));
    }
  }
  return b.getI64ArrayAttr(overwritable);
}

/// Loads, constants, selections and conversions do not count.
bool isFloatArithmetic(Operation &op) {
  return op.getNumResults() == 1 && op.getNumOperands() > 0 &&
         isa<mlir::FloatType>(op.getResultTypes()[0]) &&
         op.getOperandTypes()[0] == op.getResultTypes()[0];
}

/// A name for profiles: the first few kinds of op in the kernel.
std::string summarize(KernelOp kernel) {
  llvm::SetVector<StringRef> kinds;
  for (Operation &op : kernel.getBody()->without_terminator()) {
    if (!isa<ConstantOp, ExpandOp>(op) && kinds.size() < 5)
      kinds.insert(op.getName().stripDialect());
  }
  return kinds.empty() ? "fill" : llvm::join(kinds, "_");
}

/// A kernel that is written by hand must be one that `fleet-fuse` could have made.
LogicalResult verifyOneLoopNest(KernelOp kernel) {
  Operation *yield = &kernel.getBody()->back();
  const auto isInside = [&](Value value) { return value.getParentBlock() == kernel.getBody(); };
  if (!llvm::all_of(yield->getOperands(), isInside))
    return yield->emitOpError("must give results of its kernel's ops");
  Attribute reduced;
  for (Operation &op : kernel.getBody()->without_terminator()) {
    if (!isGenerated(&op))
      return op.emitOpError("cannot be generated; it must stay outside kernels");
    const auto isYield = [&](Operation *user) { return user == yield; };
    const bool isLast = isa<ReduceOp>(op) || isStore(&op);
    if ((isLast && !llvm::all_of(op.getUsers(), isYield)) ||
        (isStore(&op) && isInside(op.getOperand(1)))) {
      return op.emitOpError(
          "works on a whole tensor, which the same kernel cannot also compute or use");
    }
    auto reduce = dyn_cast<ReduceOp>(op);
    if ((reduce && reduced && reduced != reduce.getDimsAttr()) ||
        (llvm::any_of(op.getUsers(), isYield) &&
         loopsOf(&op) != loopsOf(yield->getOperand(0).getDefiningOp()))) {
      return op.emitOpError("needs other loops than the rest of its kernel");
    }
    if (reduce) reduced = reduce.getDimsAttr();
  }
  return success();
}

void replaceWithLaunch(KernelOp kernel, KernelTable &table) {
  KernelBody body(kernel);
  eraseUnusedScalars(body);
  joinLoops(body);
  KernelFunction function(body, kernel.getContext());

  Builder b(kernel);
  const auto inputs =
      llvm::map_to_vector(body.inputs, [](const KernelBuffer &in) { return in.tensor; });
  const auto stores = llvm::map_to_vector(
      body.outputs, [&](const KernelBuffer &output) { return describeStore(b, body, output); });
  const auto cost = static_cast<int64_t>(inputs.size() + stores.size() +
                                         body.block.getOperations().size() / kOpsPerAccess);
  const Extent range = body.loops.empty() ? 1 : body.loops.front();
  const int64_t flops = llvm::count_if(body.block, isFloatArithmetic);
  auto launch = b.make<LaunchOp>(
      kernel.getResultTypes(), table.add(function.function(), summarize(kernel)), inputs,
      function.sizes(), range.str(), (product(body.loops) * cost).str(), b.getArrayAttr(stores));
  kernel->replaceAllUsesWith(withFlops(launch, product(body.loops) * flops));
  kernel.erase();
}

struct GenerateKernels : impl::GenerateKernelsBase<GenerateKernels> {
  void runOnOperation() override {
    const auto verify = [](KernelOp kernel) { return mlir::WalkResult(verifyOneLoopNest(kernel)); };
    if (getOperation().walk(verify).wasInterrupted()) return signalPassFailure();
    KernelTable table(getOperation());
    getOperation().walk([&](KernelOp kernel) { replaceWithLaunch(kernel, table); });
  }
};

}  // namespace
}  // namespace fleet::passes
