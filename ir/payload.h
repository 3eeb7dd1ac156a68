#pragma once

// What collectives and messages carry. Each value has a payload: a PayloadAttr, or only a name (a
// StringAttr) if the value belongs to no variable.

#include "ir/ops.h"

namespace fleet::ir {

/// The attribute in which a communication op lists its payloads.
constexpr llvm::StringLiteral kPayloadsAttr = "payloads";

/// The payloads of `op`, which are none unless the op communicates values.
ArrayRef<Attribute> payloadsOf(Operation *op);
StringRef payloadName(Attribute payload);
/// Whether the payload is the gradient of a parameter or of one of its blocks.
bool isGradient(Attribute payload);

/// The payloads of the whole value and of the whole gradient of a variable.
PayloadAttr valuePayload(mlir::MLIRContext *context, StringRef variable);
PayloadAttr gradientPayload(mlir::MLIRContext *context, StringRef parameter);

/// The text that follows a payload's type, such as " as gradient of @w". Empty for a mere name.
std::string describeRelation(Attribute payload);

/// `("name" = %value : type as gradient of @w, ...)`, with a line for each if there are several.
mlir::ParseResult parsePayload(mlir::OpAsmParser &parser, mlir::ArrayAttr &payloads,
                               llvm::SmallVectorImpl<mlir::OpAsmParser::UnresolvedOperand> &values,
                               llvm::SmallVectorImpl<Type> &types);
void printPayload(mlir::OpAsmPrinter &printer, Operation *op, mlir::ArrayAttr payloads,
                  ValueRange values, mlir::TypeRange types);

/// The same list without the values: `("name" : type as gradient of @w, ...)`.
mlir::ParseResult parseExpected(mlir::OpAsmParser &parser, mlir::ArrayAttr &payloads,
                                llvm::SmallVectorImpl<Type> &types);
void printExpected(mlir::OpAsmPrinter &printer, Operation *op, mlir::ArrayAttr payloads,
                   mlir::TypeRange types);

}  // namespace fleet::ir
