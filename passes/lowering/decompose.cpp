#include "ir/payload.h"
#include "passes/passes.h"

namespace fleet::passes {

#define GEN_PASS_DEF_DECOMPOSE
#include "passes/passes.h.inc"

namespace {

bool carriesSparse(Operation *op) {
  return op->hasTrait<Communicates>() &&
         (llvm::any_of(op->getOperandTypes(), llvm::IsaPred<SparseType>) ||
          llvm::any_of(op->getResultTypes(), llvm::IsaPred<SparseType>));
}

/// The payload of the rows or of the values of a sparse gradient.
Attribute halfOf(Attribute payload, PayloadKind half) {
  const std::string name =
      (payloadName(payload) + (half == PayloadKind::GradientRows ? ".rows" : ".values")).str();
  const auto gradient = dyn_cast<PayloadAttr>(payload);
  if (!gradient) return mlir::StringAttr::get(payload.getContext(), name);
  return PayloadAttr::get(payload.getContext(), name, half, gradient.getVariable(),
                          gradient.getBlock());
}

/// Makes a communication op carry the rows and the values of each sparse gradient as two tensors.
SmallVector<Value> splitPayload(Builder &b, Operation *op) {
  mlir::OperationState state(op->getLoc(), op->getName(), {}, {}, op->getAttrs());
  SmallVector<Attribute> payloads;
  for (const auto [index, payload] : llvm::enumerate(payloadsOf(op))) {
    const Value input = isa<RecvOp>(op) ? Value() : op->getOperand(index);
    const Value output = isa<SendOp>(op) ? Value() : op->getResult(index);
    const auto sparse = dyn_cast<SparseType>((output ? output : input).getType());
    if (!sparse) {
      payloads.push_back(payload);
      if (input) state.addOperands(input);
      if (output) state.addTypes(output.getType());
      continue;
    }
    payloads.push_back(halfOf(payload, PayloadKind::GradientRows));
    payloads.push_back(halfOf(payload, PayloadKind::GradientValues));
    if (input) state.addOperands(input.getDefiningOp()->getOperands());
    if (output) state.addTypes({sparse.getRowsType(), sparse.getValuesType()});
  }
  state.attributes.set(kPayloadsAttr, b.getArrayAttr(payloads));

  ValueRange rest = b.create(state)->getResults();
  SmallVector<Value> results;
  for (const Type type : op->getResultTypes()) {
    const bool isSparse = isa<SparseType>(type);
    results.push_back(isSparse ? b.apply<SparseOp>(type, rest[0], rest[1]) : rest[0]);
    rest = rest.drop_front(isSparse ? 2 : 1);
  }
  return results;
}

/// Goes in order, and on into what it has just built, so each op sees primitive operands.
void decompose(Block &block) {
  for (auto next = block.begin(); next != block.end();) {
    Operation *op = &*next;
    Tags().applyTo(op);
    for (mlir::Region &region : op->getRegions()) decompose(region.front());
    auto composite = dyn_cast<Composite>(op);
    if (!composite && !carriesSparse(op)) {
      ++next;
      continue;
    }
    Builder b(op);
    b.setInsertionPointAfter(op);
    op->replaceAllUsesWith(composite ? composite.decompose(b) : splitPayload(b, op));
    ++next;
    op->erase();
  }
}

/// Joins a reshape to the one before it. One that then changes nothing would only end a kernel.
void foldReshape(ReshapeOp op) {
  if (auto inner = op.getInput().getDefiningOp<ReshapeOp>())
    op.getInputMutable().set(inner.getInput());
  if (op.getInput().getType() == op.getType()) op.replaceAllUsesWith(op.getInput());
}

/// One column among a few others that are constant, as in the gradient of `x[:, ::2]`, is made in
/// one pass rather than by a fill and a scatter.
void selectColumn(InsertOp op) {
  constexpr int64_t kMostColumns = 16;
  const Extents shape = shapeOf(op);
  const Extent begin = Extent::of(op.getBegin());
  const auto dim = static_cast<int64_t>(op.getDim());
  if (!op.getTarget().getDefiningOp<ConstantOp>() || dim == 0 || dim + 1 != std::ssize(shape) ||
      shapeOf(op.getPart())[dim] != 1 || !begin.isStatic() || !shape[dim].isStatic() ||
      shape[dim].constant() > kMostColumns || llvm::any_of(op->getUsers(), llvm::IsaPred<InsertOp>))
    return;
  Builder b(op);
  const Expr column = b.spread(b.reshape(op.getPart(), ArrayRef(shape).drop_back()), shape, dim);
  const Expr isHere =
      compare(b.iota(shape, dim), Predicate::Eq, static_cast<double>(begin.constant()));
  op.replaceAllUsesWith(Value(b.select(isHere, column, b(op.getTarget()))));
}

/// Checks the fed indices before all else, so that a refused batch changes no variable.
void checkFeedsFirst(Block &body) {
  Operation *rest = nullptr;
  for (Operation &op : llvm::make_early_inc_range(body)) {
    const bool checksFeed = isa<CheckIndicesOp>(op) && op.getOperand(0).getDefiningOp<FeedOp>();
    if (isa<FeedOp>(op) || checksFeed) {
      if (rest) op.moveBefore(rest);
    } else if (!rest) {
      rest = &op;
    }
  }
}

struct Decompose : impl::DecomposeBase<Decompose> {
  void runOnOperation() override {
    getOperation().walk([](FuncOp function) {
      checkFeedsFirst(*function.getBody());
      decompose(*function.getBody());
      function.walk(selectColumn);
      function.walk(foldReshape);
    });
    eraseDeadOps(getOperation());
  }
};

}  // namespace
}  // namespace fleet::passes
