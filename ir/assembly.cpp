#include "ir/assembly.h"

#include <fmt/format.h>

#include <bit>
#include <cmath>

#include "ir/program.h"

namespace fleet::ir {

ParseResult parseTags(OpAsmParser &parser, mlir::NamedAttrList &attributes) {
  if (succeeded(parser.parseOptionalLBrace())) {
    const llvm::SMLoc loc = parser.getCurrentLocation();
    StringRef role;
    if (parser.parseKeyword(&role)) return failure();
    if (!symbolizeOpRole(role)) {
      return parser.emitError(loc, "expected forward, backward, optimize, rpc or lr_sched");
    }
    if (symbolizeOpRole(role) != OpRole::Forward) {
      attributes.set(kRoleAttr, parser.getBuilder().getStringAttr(role));
    }
    if (mlir::StringAttr serves; succeeded(parser.parseOptionalSymbolName(serves))) {
      attributes.set(kServesAttr, mlir::FlatSymbolRefAttr::get(serves));
    }
    if (parser.parseRBrace()) return failure();
  }
  return parser.parseOptionalAttrDictWithKeyword(attributes);
}

void printTags(OpAsmPrinter &printer, Operation *op, mlir::DictionaryAttr /*attributes*/) {
  if (const Tags tags = Tags::of(op); tags.role != OpRole::Forward || tags.serves) {
    printer << " {" << stringifyEnum(tags.role);
    if (tags.serves) printer << " " << tags.serves;
    printer << "}";
  }
  printer.printOptionalAttrDictWithKeyword(op->getDiscardableAttrDictionary().getValue(),
                                           {kRoleAttr, kServesAttr});
}

ParseResult parseNumber(OpAsmParser &parser, mlir::FloatAttr &number) {
  double value = 0;
  if (parser.parseFloat(value)) return failure();
  number = parser.getBuilder().getF64FloatAttr(value);
  return success();
}

void printNumber(OpAsmPrinter &printer, Operation * /*op*/, mlir::FloatAttr number) {
  const double value = number.getValueAsDouble();
  if (!std::isfinite(value)) {
    printer << fmt::format("0x{:X}", std::bit_cast<uint64_t>(value));
    return;
  }
  std::string text = fmt::format("{}", value);
  if (!StringRef(text).contains('.')) text.insert(std::min(text.find('e'), text.size()), ".0");
  printer << text;
}

ParseResult parsePosition(OpAsmParser &parser, mlir::StringAttr &position) {
  std::string text;
  if (failed(parser.parseOptionalString(&text))) {
    int64_t number = 0;
    if (parser.parseInteger(number)) return failure();
    text = std::to_string(number);
  }
  position = parser.getBuilder().getStringAttr(text);
  return success();
}

void printPosition(OpAsmPrinter &printer, Operation * /*op*/, mlir::StringAttr position) {
  const Extent extent = Extent::of(position.getValue());
  extent.isStatic() ? printer << extent.constant() : printer << position;
}

ParseResult parseTypePair(OpAsmParser &parser, Type &first, Type &second) {
  if (parser.parseType(first)) return failure();
  second = first;
  return succeeded(parser.parseOptionalComma()) ? parser.parseType(second) : ParseResult(success());
}

void printTypePair(OpAsmPrinter &printer, Operation * /*op*/, Type first, Type second) {
  printer << first;
  if (second != first) printer << ", " << second;
}

ParseResult parseBody(OpAsmParser &parser, mlir::Region &region) {
  if (parser.parseRegion(region)) return failure();
  if (region.empty()) region.emplaceBlock();
  return success();
}

void printBody(OpAsmPrinter &printer, Operation * /*op*/, mlir::Region &region) {
  printer.printRegion(region);
}

}  // namespace fleet::ir
