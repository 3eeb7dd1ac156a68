#include "ir/payload.h"

#include "ir/program.h"
#include "mlir/IR/DialectImplementation.h"

namespace fleet::ir {
namespace {

/// Parses what may follow a value's type, and makes the payload that has this `name`.
mlir::ParseResult parseRelation(mlir::OpAsmParser &parser, StringRef name, Attribute &payload) {
  payload = parser.getBuilder().getStringAttr(name);
  if (failed(parser.parseOptionalKeyword("as"))) return success();
  const FailureOr<PayloadKind> kind = mlir::FieldParser<PayloadKind>::parse(parser);
  mlir::StringAttr variable;
  if (failed(kind) || parser.parseKeyword("of") || parser.parseSymbolName(variable))
    return failure();
  std::optional<uint64_t> block;
  if (succeeded(parser.parseOptionalKeyword("block")) && parser.parseInteger(block.emplace()))
    return failure();
  payload = PayloadAttr::get(parser.getContext(), name, *kind, variable.getValue(), block);
  return success();
}

mlir::ParseResult parsePayloadList(mlir::OpAsmParser &parser, mlir::ArrayAttr &payloads,
                                   llvm::SmallVectorImpl<Type> &types,
                                   llvm::function_ref<mlir::ParseResult()> parseValue) {
  SmallVector<Attribute> parsed;
  const mlir::ParseResult result =
      parser.parseCommaSeparatedList(mlir::OpAsmParser::Delimiter::Paren, [&] {
        std::string name;
        return failure(parser.parseString(&name) || parseValue() ||
                       parser.parseColonType(types.emplace_back()) ||
                       parseRelation(parser, name, parsed.emplace_back()));
      });
  payloads = parser.getBuilder().getArrayAttr(parsed);
  return result;
}

}  // namespace

ArrayRef<Attribute> payloadsOf(Operation *op) {
  if (!op->hasTrait<Communicates>()) return {};
  const auto payloads = op->getAttrOfType<mlir::ArrayAttr>(kPayloadsAttr);
  return payloads ? payloads.getValue() : ArrayRef<Attribute>();
}

StringRef payloadName(Attribute payload) {
  const auto typed = dyn_cast<PayloadAttr>(payload);
  return typed ? typed.getName() : cast<mlir::StringAttr>(payload).getValue();
}

bool isGradient(Attribute payload) {
  const auto typed = dyn_cast<PayloadAttr>(payload);
  return typed && typed.getKind() == PayloadKind::Gradient;
}

PayloadAttr valuePayload(mlir::MLIRContext *context, StringRef variable) {
  return PayloadAttr::get(context, variable, PayloadKind::Value, variable, std::nullopt);
}

PayloadAttr gradientPayload(mlir::MLIRContext *context, StringRef parameter) {
  return PayloadAttr::get(context, gradientName(parameter), PayloadKind::Gradient, parameter,
                          std::nullopt);
}

std::string describeRelation(Attribute payload) {
  std::string text;
  const auto typed = dyn_cast<PayloadAttr>(payload);
  if (!typed) return text;
  llvm::raw_string_ostream stream(text);
  stream << " as " << stringifyEnum(typed.getKind()) << " of "
         << mlir::FlatSymbolRefAttr::get(payload.getContext(), typed.getVariable());
  if (const std::optional<uint64_t> block = typed.getBlock()) stream << " block " << *block;
  return text;
}

mlir::ParseResult parsePayload(mlir::OpAsmParser &parser, mlir::ArrayAttr &payloads,
                               llvm::SmallVectorImpl<mlir::OpAsmParser::UnresolvedOperand> &values,
                               llvm::SmallVectorImpl<Type> &types) {
  return parsePayloadList(parser, payloads, types, [&] {
    return failure(parser.parseEqual() || parser.parseOperand(values.emplace_back()));
  });
}

void printPayload(mlir::OpAsmPrinter &printer, Operation * /*op*/, mlir::ArrayAttr payloads,
                  ValueRange values, mlir::TypeRange types) {
  printer << "(";
  printer.increaseIndent();
  for (const auto [index, payload] : llvm::enumerate(payloads)) {
    if (index > 0) printer << ",";
    if (payloads.size() > 1) printer.printNewline();
    printer.printString(payloadName(payload));
    if (!values.empty()) printer << " = " << values[index];
    printer << " : " << types[index] << describeRelation(payload);
  }
  printer.decreaseIndent();
  printer << ")";
}

mlir::ParseResult parseExpected(mlir::OpAsmParser &parser, mlir::ArrayAttr &payloads,
                                llvm::SmallVectorImpl<Type> &types) {
  return parsePayloadList(parser, payloads, types, [] { return success(); });
}

void printExpected(mlir::OpAsmPrinter &printer, Operation *op, mlir::ArrayAttr payloads,
                   mlir::TypeRange types) {
  printPayload(printer, op, payloads, {}, types);
}

}  // namespace fleet::ir
