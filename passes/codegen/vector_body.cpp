#include "passes/codegen/vector_body.h"

namespace fleet::passes {

linalg::GenericOp genericOf(func::FuncOp kernel) {
  auto generics = llvm::to_vector(kernel.getOps<linalg::GenericOp>());
  if (generics.size() == 1 && generics.front().hasPureBufferSemantics()) return generics.front();
  kernel.emitOpError(
      "must hold exactly one 'linalg.generic' to be a kernel, and it must work on memrefs");
  return {};
}

bool isReduced(linalg::GenericOp generic, unsigned loop) {
  return generic.getIteratorTypesArray()[loop] == mlir::utils::IteratorType::reduction;
}

BoundKernel::BoundKernel(KernelBuilder &b, linalg::GenericOp generic, Getter buffer, Getter size)
    : generic(generic) {
  const auto bind = [&](Value memref, Value base, llvm::function_ref<Value()> dynamicSize) {
    Buffer &bound = buffers[memref] = {.base = base};
    for (const int64_t extent : cast<mlir::MemRefType>(memref.getType()).getShape()) {
      bound.sizes.push_back(mlir::ShapedType::isDynamic(extent) ? dynamicSize()
                                                                : b.integer(extent));
    }
  };
  Block &body = *generic->getBlock();
  unsigned nextSize = 0;
  for (const mlir::BlockArgument argument : body.getArguments()) {
    if (isa<mlir::MemRefType>(argument.getType())) {
      bind(argument, buffer(argument.getArgNumber()), [&] { return size(nextSize++); });
    } else {
      scalars[argument] = size(nextSize++);
    }
  }
  for (memref::AllocaOp domain : body.getOps<memref::AllocaOp>()) {
    auto next = domain.getDynamicSizes().begin();
    bind(domain, {}, [&] { return scalars.at(*next++); });
  }

  for (unsigned loop = 0; loop < generic.getNumLoops(); ++loop) {
    Value operand;
    unsigned dim = 0;
    if (succeeded(generic.mapIterationSpaceDimToOperandDim(loop, operand, dim)))
      bounds.push_back(buffers.at(operand).sizes[dim]);
  }
  for (mlir::OpOperand &output : generic.getDpsInitsMutable()) {
    if (generic.getMatchingIndexingMap(&output).getNumResults() == bounds.size()) continue;
    reductions.push_back(&output);
    Operation *last = generic.getMatchingYieldValue(&output)->get().getDefiningOp();
    const bool sums = llvm::isa_and_present<arith::AddFOp, arith::AddIOp>(last);
    kinds.push_back(sums ? Reduction::Sum : Reduction::Max);
    const Type type = sumTypes.emplace_back(mlir::getElementTypeOrSelf(output.get()));
    totalTypes_.push_back(sums && type.isF32() ? b.getF64Type() : type);
  }
}

BoundKernel::Values BoundKernel::identities(KernelBuilder &b, int64_t width,
                                            ArrayRef<Type> types) const {
  Values sums;
  for (const auto [kind, type] : llvm::zip_equal(kinds, types))
    sums.push_back(b.identity(kind, KernelBuilder::vectorOf(type, width)));
  return sums;
}

BoundKernel::Values BoundKernel::identities(KernelBuilder &b, int64_t width) const {
  return identities(b, width, sumTypes);
}

bool BoundKernel::sumsFloats() const { return totalTypes_ != sumTypes; }

BoundKernel::Values BoundKernel::emptyTotals(KernelBuilder &b, int64_t width) const {
  return identities(b, width, totalTypes_);
}

BoundKernel::Values BoundKernel::addRun(KernelBuilder &b, ValueRange totals,
                                        ValueRange sums) const {
  Values next;
  for (const auto [kind, type, total, sum] : llvm::zip_equal(kinds, totalTypes_, totals, sums))
    next.push_back(b.combine(kind, total, b.convert(sum, type)));
  return next;
}

BoundKernel::Values BoundKernel::roundTotals(KernelBuilder &b, ValueRange totals) const {
  Values sums;
  for (const auto [type, total] : llvm::zip_equal(sumTypes, totals))
    sums.push_back(b.convert(total, type));
  return sums;
}

VectorBody::VectorBody(KernelBuilder &b, const BoundKernel &kernel, ValueRange indices,
                       int64_t width)
    : b_(b), kernel_(kernel), width_(width) {
  for (const auto &[argument, value] : kernel.scalars) lanes_[argument] = {value};
  for (const Value index : indices) loops_.push_back({index});
  if (width > 1) loops_.back().kind = Lanes::Consecutive;
}

void VectorBody::provide(mlir::OpOperand *input, Value elements) {
  lanes_[kernel_.generic.getMatchingBlockArgument(input)] = {elements, Lanes::Varying};
}

VectorBody::Values VectorBody::compute(ValueRange sums) {
  linalg::GenericOp generic = kernel_.generic;
  for (auto [output, sum] : llvm::zip_equal(kernel_.reductions, sums)) {
    lanes_[generic.getMatchingBlockArgument(output)] = {
        sum, width_ == 1 ? Lanes::Uniform : Lanes::Varying};
  }
  for (mlir::OpOperand *input : generic.getDpsInputOperands()) {
    const mlir::BlockArgument element = generic.getMatchingBlockArgument(input);
    if (!element.use_empty() && !lanes_.contains(element))
      lanes_[element] = load(input->get(), indexOf(input));
  }
  for (Operation &op : generic.getBody()->without_terminator()) emit(&op, {});
  Values next;
  for (mlir::OpOperand &output : generic.getDpsInitsMutable()) {
    const Value result = widen(lanes_.at(generic.getMatchingYieldValue(&output)->get()));
    if (llvm::is_contained(kernel_.reductions, &output)) {
      next.push_back(result);
    } else {
      elements_.emplace_back(&output, result);
    }
  }
  return next;
}

void VectorBody::prefetchRows() {
  constexpr int64_t kLineBytes = 64;
  constexpr int64_t kMostLines = 4;
  constexpr int64_t kLongestRow = 32 << 10;  // A longer one would leave the cache before its use.
  if (width_ == 1) return;
  const int64_t trips = mlir::getConstantIntValue(kernel_.bounds.back()).value_or(0);
  for (memref::LoadOp read : kernel_.generic.getBody()->getOps<memref::LoadOp>()) {
    SmallVector<Lanes> index = lanesOf(read.getIndices());
    const auto varies = [](const Lanes &lanes) { return lanes.kind != Lanes::Uniform; };
    if (trips < 2 * width_ || index.size() < 2 || index.back().kind != Lanes::Varying ||
        llvm::count_if(index, varies) > 1 || read.getMemRefType().isDynamicDim(index.size() - 1))
      continue;
    const int64_t size = read.getMemRefType().getShape().back();
    const int64_t perLine = kLineBytes * 8 / std::max(read.getType().getIntOrFloatBitWidth(), 8U);
    const int64_t lines = llvm::divideCeilSigned(size * width_, trips * perLine);
    if (lines > kMostLines || size > kLongestRow) continue;
    for (int64_t line = 0; line < lines; ++line) {
      const Value share = b_.div(b_.mul(loops_.back().value, size), trips);
      index.back() = {b_.add(share, size + line * perLine)};
      const Value place = b_.address(kernel_.buffers.at(read.getMemref()).base,
                                     offsetOf(read.getMemref(), index).value, read.getType());
      b_.make<LLVM::Prefetch>(place, /*write=*/0, /*locality=*/3, /*data=*/1);
    }
  }
}

void VectorBody::storeElements() {
  for (const auto &[output, value] : elements_) store(value, output->get(), indexOf(output));
}

void VectorBody::storeSums(ValueRange sums, bool accumulate) {
  for (auto [output, kind, sum] : llvm::zip_equal(kernel_.reductions, kernel_.kinds, sums)) {
    const SmallVector<Lanes> index = indexOf(output);
    store(accumulate ? b_.combine(kind, widen(load(output->get(), index)), sum) : sum,
          output->get(), index);
  }
}

bool VectorBody::isAligned(Value memref, ArrayRef<Lanes> index) const {
  return kernel_.buffers.at(memref).aligned && width_ > 1 && !index.empty() &&
         index.back().value == loops_.back().value && index.back().kind == Lanes::Consecutive;
}

Value VectorBody::widen(const Lanes &lanes) {
  if (lanes.kind == Lanes::Varying) return lanes.value;
  const Value first = b_.splat(lanes.value, width_);
  if (lanes.kind == Lanes::Uniform) return first;
  const auto steps = llvm::to_vector(llvm::seq<int64_t>(width_));
  return b_.add(first, b_.make<arith::ConstantOp>(b_.getI64VectorAttr(steps)));
}

SmallVector<VectorBody::Lanes> VectorBody::indexOf(mlir::OpOperand *operand) const {
  return llvm::map_to_vector(
      kernel_.generic.getMatchingIndexingMap(operand).getResults(),
      [&](mlir::AffineExpr loop) { return loops_[cast<mlir::AffineDimExpr>(loop).getPosition()]; });
}

SmallVector<VectorBody::Lanes> VectorBody::lanesOf(ValueRange values) const {
  return llvm::map_to_vector(values, [&](Value value) { return lanes_.at(value); });
}

VectorBody::Lanes VectorBody::add(const Lanes &lhs, const Lanes &rhs) {
  const bool shifts = std::min(lhs.kind, rhs.kind) == Lanes::Uniform &&
                      std::max(lhs.kind, rhs.kind) != Lanes::Varying;
  if (shifts) return {b_.add(lhs.value, rhs.value), std::max(lhs.kind, rhs.kind)};
  const Value left = widen(lhs);
  return {b_.add(left, widen(rhs)), Lanes::Varying};
}

/// The row-major offset, with a scalar part kept apart for as long as possible.
VectorBody::Lanes VectorBody::offsetOf(Value memref, ArrayRef<Lanes> index) {
  Lanes uniform{b_.integer(0)};
  std::optional<Lanes> rest;
  Value stride = b_.integer(1);
  for (auto [position, size] :
       llvm::reverse(llvm::zip_equal(index, kernel_.buffers.at(memref).sizes))) {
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

VectorBody::Lanes VectorBody::load(Value memref, ArrayRef<Lanes> index) {
  const Lanes offset = offsetOf(memref, index);
  const bool uniform = offset.kind == Lanes::Uniform;
  const Type type =
      KernelBuilder::vectorOf(mlir::getElementTypeOrSelf(memref), uniform ? 1 : width_);
  return {b_.load(kernel_.buffers.at(memref).base, offset.value, type, isAligned(memref, index)),
          uniform ? Lanes::Uniform : Lanes::Varying};
}

void VectorBody::store(Value value, Value memref, ArrayRef<Lanes> index, Value mask) {
  const Lanes offset = offsetOf(memref, index);
  const bool contiguous = !mask && offset.kind == Lanes::Consecutive;
  b_.store(value, kernel_.buffers.at(memref).base, contiguous ? offset.value : widen(offset), mask,
           isAligned(memref, index));
}

void VectorBody::emitIf(scf::IfOp op) {
  const Lanes condition = lanes_.at(op.getCondition());
  const mlir::OpBuilder::InsertionGuard guard(b_);
  const bool uniform = condition.kind == Lanes::Uniform;
  if (uniform) b_.setInsertionPointToStart(b_.make<scf::IfOp>(condition.value, false).thenBlock());
  for (Operation &inner : op.thenBlock()->without_terminator()) {
    emit(&inner, uniform ? Value() : condition.value);
  }
}

void VectorBody::emit(Operation *op, Value mask) {
  if (auto branch = dyn_cast<scf::IfOp>(op)) return emitIf(branch);
  if (auto write = dyn_cast<memref::StoreOp>(op)) {
    return store(widen(lanes_.at(write.getValue())), write.getMemref(), lanesOf(write.getIndices()),
                 mask);
  }
  const Lanes result = resultOf(op);
  lanes_[op->getResult(0)] = result;
}

VectorBody::Lanes VectorBody::resultOf(Operation *op) {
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
  const Type type = KernelBuilder::vectorOf(op->getResult(0).getType(), uniform ? 1 : width_);
  const mlir::OperationState state(op->getLoc(), op->getName(), values, type, op->getAttrs());
  return {b_.create(state)->getResult(0), uniform ? Lanes::Uniform : Lanes::Varying};
}

}  // namespace fleet::passes
