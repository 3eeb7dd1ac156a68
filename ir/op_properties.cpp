#include "ir/op_properties.h"

namespace fleet::ir {

//===-- Linearity ---------------------------------------------------------------------------===//

OperandGroups linearOperandsOf(Operation *op) {
  if (op->hasTrait<IsLinear>()) return {llvm::to_vector<2>(llvm::seq(op->getNumOperands()))};
  auto linear = dyn_cast<LinearInSome>(op);
  return linear ? linear.getLinearOperands() : OperandGroups();
}

OperandGroups MulOp::getLinearOperands() { return {{0U}, {1U}}; }
OperandGroups MatmulOp::getLinearOperands() { return {{0U}, {1U}}; }
OperandGroups DivOp::getLinearOperands() { return {{0U}}; }
OperandGroups GatherOp::getLinearOperands() { return {{0U}}; }
OperandGroups TakeOp::getLinearOperands() { return {{0U}}; }
OperandGroups SelectOp::getLinearOperands() { return {{1U, 2U}}; }

OperandGroups ReduceOp::getLinearOperands() {
  if (getKind() != Reduction::Sum) return {};
  return {{0U}};
}

OperandGroups CumulateOp::getLinearOperands() {
  if (getKind() != Cumulation::Sum) return {};
  return {{0U}};
}

// A cast that rounds is not linear.
OperandGroups CastOp::getLinearOperands() {
  if (!isHalf(getInput()) && getInput().getType() != getType()) return {};
  return {{0U}};
}

//===-- Costs -------------------------------------------------------------------------------===//

Extent costPerElementOf(Operation *op) {
  auto costed = dyn_cast<HasCost>(op);
  return costed ? costed.getCostPerElement() : Extent(1);
}

Extent ReshapeOp::getCostPerElement() { return 0; }
Extent ExpandOp::getCostPerElement() { return 0; }
Extent AssumeOp::getCostPerElement() { return 0; }
Extent MatmulOp::getCostPerElement() {
  return shapeOf(getLhs()).end()[getTransposeLhs() ? -2 : -1];
}
Extent AttentionOp::getCostPerElement() { return shapeOf(getKeys())[1] * 2; }

Extent Conv2dOp::getCostPerElement() {
  return product(ArrayRef(shapeOf(getFilter())).drop_front());
}

}  // namespace fleet::ir
