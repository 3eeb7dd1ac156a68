#include "passes/analysis/whole_parameters.h"

namespace fleet::passes {

void WholeParameters::add(VarOp parameter, Operation *cause, StringRef reason) {
  constexpr int64_t kLargeParameter = 1 << 20;
  if (parameter.getType().getNumElements() >= kLargeParameter)
    parameters_[{cause->getLoc(), cause->getName(), reason}].push_back(parameter);
}

void WholeParameters::warn(StringRef strategy) const {
  for (const auto &[cause, parameters] : parameters_) {
    const auto &[loc, op, reason] = cause;
    auto warning = mlir::emitWarning(loc) << strategy << " leaves ";
    llvm::interleaveComma(parameters, warning, [&](VarOp var) { warning << "@" << var.getName(); });
    int64_t elements = 0;
    for (VarOp var : parameters) elements += var.getType().getNumElements();
    warning << " (" << elements << " elements) whole: ";
    if (op.getStringRef() != VarOp::getOperationName()) warning << "'" << op << "' ";
    warning << reason;
  }
}

}  // namespace fleet::passes
