#pragma once

// The `fleet` dialect. docs/reference/dialect.md describes its ops.

#include "ir/extent.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/TypeSwitch.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace fleet::ir {

// Fleet's compiler is written in MLIR's vocabulary.
using llvm::ArrayRef;
using llvm::cast;
using llvm::DenseMap;
using llvm::DenseSet;
using llvm::dyn_cast;
using llvm::failure;
using llvm::FailureOr;
using llvm::isa;
using llvm::LogicalResult;
using llvm::SmallVector;
using llvm::StringRef;
using llvm::success;
using mlir::Attribute;
using mlir::Block;
using mlir::Location;
using mlir::ModuleOp;
using mlir::Operation;
using mlir::RankedTensorType;
using mlir::Type;
using mlir::Value;
using mlir::ValueRange;

class Builder;
class CustomGradientOp;
class Pullback;
class ScanOp;
class ShardingRule;
class WhileOp;
struct FactorPart;

/// Groups of an op's operands, by their numbers.
using OperandGroups = SmallVector<SmallVector<unsigned, 2>, 2>;

/// What a step of a scan yields, or the results that come of it.
struct ScanValues {
  SmallVector<Value> carried, stacked, summed;

  [[nodiscard]] SmallVector<Value> all() const {
    SmallVector<Value> values = carried;
    values.append(stacked);
    values.append(summed);
    return values;
  }
};

/// A double as the parameter of an attribute, which must be hashable.
struct Real {
  Real(double value = 0) : value(value) {}
  operator double() const { return value; }
  // NOLINTNEXTLINE(readability-identifier-naming): LLVM looks for this name.
  friend llvm::hash_code hash_value(Real real) { return std::hash<double>()(real); }

  double value;
};

// base.td says what these traits mean.
template <typename Op>
class Pointwise : public mlir::OpTrait::TraitBase<Op, Pointwise> {};
template <typename Op>
class Windowed : public mlir::OpTrait::TraitBase<Op, Windowed> {};
template <typename Op>
class Communicates : public mlir::OpTrait::TraitBase<Op, Communicates> {};
template <typename Op>
class IsLinear : public mlir::OpTrait::TraitBase<Op, IsLinear> {};
template <typename Op>
class Rearranges : public mlir::OpTrait::TraitBase<Op, Rearranges> {};
template <typename Op>
class IsProduct : public mlir::OpTrait::TraitBase<Op, IsProduct> {};
template <typename Op>
class HalfSafe : public mlir::OpTrait::TraitBase<Op, HalfSafe> {};
template <typename Op>
class IsCheap : public mlir::OpTrait::TraitBase<Op, IsCheap> {};
template <typename Op>
class LocalStatistics : public mlir::OpTrait::TraitBase<Op, LocalStatistics> {};

}  // namespace fleet::ir

// clang-format off
#include "ir/dialect.h.inc"
#include "ir/enum.h.inc"
#define GET_ATTRDEF_CLASSES
#include "ir/attrdef.h.inc"
#define GET_TYPEDEF_CLASSES
#include "ir/typedef.h.inc"
#include "ir/op-interface.h.inc"
#define GET_OP_CLASSES
#include "ir/program_ops.h.inc"
#define GET_OP_CLASSES
#include "ir/math_ops.h.inc"
#define GET_OP_CLASSES
#include "ir/tensor_ops.h.inc"
#define GET_OP_CLASSES
#include "ir/index_ops.h.inc"
#define GET_OP_CLASSES
#include "ir/network_ops.h.inc"
#define GET_OP_CLASSES
#include "ir/update_ops.h.inc"
#define GET_OP_CLASSES
#include "ir/distributed_ops.h.inc"
#define GET_OP_CLASSES
#include "ir/table_ops.h.inc"
#define GET_OP_CLASSES
#include "ir/sequence_ops.h.inc"
#define GET_OP_CLASSES
#include "ir/control_ops.h.inc"
#define GET_OP_CLASSES
#include "ir/mesh_ops.h.inc"
// clang-format on
