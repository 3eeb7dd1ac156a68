#pragma once

// The custom directives of the ops' assembly formats.

#include "ir/ops.h"

namespace fleet::ir {

using mlir::OpAsmParser;
using mlir::OpAsmPrinter;
using mlir::ParseResult;

/// `{optimize @w}`, or nothing for a forward op that serves no variable.
ParseResult parseTags(OpAsmParser &parser, mlir::NamedAttrList &attributes);
void printTags(OpAsmPrinter &printer, Operation *op, mlir::DictionaryAttr attributes);

/// The shortest digits that read back exactly.
ParseResult parseNumber(OpAsmParser &parser, mlir::FloatAttr &number);
void printNumber(OpAsmPrinter &printer, Operation *op, mlir::FloatAttr number);

/// A whole number, or an extent in quotes.
ParseResult parsePosition(OpAsmParser &parser, mlir::StringAttr &position);
void printPosition(OpAsmPrinter &printer, Operation *op, mlir::StringAttr position);

/// Two types, or one if they are equal.
ParseResult parseTypePair(OpAsmParser &parser, Type &first, Type &second);
void printTypePair(OpAsmPrinter &printer, Operation *op, Type first, Type second);

/// A region of one block, which may be empty.
ParseResult parseBody(OpAsmParser &parser, mlir::Region &region);
void printBody(OpAsmPrinter &printer, Operation *op, mlir::Region &region);

}  // namespace fleet::ir
