#include "frontends/checker/blame.h"

#include <set>

#include "mlir/Parser/Parser.h"
#include "passes/pipeline/pipeline.h"

namespace fleet::checking {
namespace {

using mlir::Operation;

std::string describeOp(Operation *op) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  const auto line = op->getLoc()->findInstanceOf<mlir::FileLineColLoc>();
  stream << "'" << op->getName() << "' in @" << op->getParentOfType<ir::FuncOp>().getName()
         << " of @" << op->getParentOfType<ir::RoleOp>().getName();
  if (line) stream << ", at " << line.getFilename().getValue() << ":" << line.getLine();
  op->print(stream << "\n    ", mlir::OpPrintingFlags().skipRegions());
  return text;
}

/// Lists each op of the roles' functions, in order, with a hash of what it is and of all that leads
/// to it.
std::vector<std::pair<Operation *, llvm::hash_code>> hashOps(mlir::ModuleOp program) {
  std::vector<std::pair<Operation *, llvm::hash_code>> ops;
  llvm::DenseMap<Operation *, llvm::hash_code> hashes;
  program.walk<mlir::WalkOrder::PreOrder>([&](Operation *op) {
    // The two programs need not share a context, so attributes and types count by their text.
    std::string text;
    llvm::raw_string_ostream stream(text);
    stream << op->getName();
    if (const mlir::Attribute properties = op->getPropertiesAsAttribute()) stream << properties;
    for (const mlir::Type type : op->getResultTypes()) stream << type;
    llvm::hash_code hash = llvm::hash_combine(text, hashes.lookup(op->getParentOp()));
    for (mlir::Value operand : op->getOperands()) {
      const auto result = llvm::dyn_cast<mlir::OpResult>(operand);
      hash =
          result
              ? llvm::hash_combine(hash, hashes.lookup(result.getOwner()), result.getResultNumber())
              : llvm::hash_combine(hash, llvm::cast<mlir::BlockArgument>(operand).getArgNumber());
    }
    hashes[op] = hash;
    if (op->getParentOfType<ir::FuncOp>() && !llvm::isa<ir::NameOp>(op)) ops.emplace_back(op, hash);
  });
  return ops;
}

/// Returns the first op of `program` that `other` lacks, or null. Constants and reads are skipped,
/// so that the op which uses them is reported.
Operation *firstExtra(mlir::ModuleOp program, mlir::ModuleOp other) {
  std::multiset<std::size_t> known;
  for (const auto &[op, hash] : hashOps(other)) known.insert(hash);
  for (const auto &[op, hash] : hashOps(program)) {
    if (const auto found = known.find(hash); found != known.end()) {
      known.erase(found);
    } else if (!llvm::isa<ir::ConstantOp, ir::ReadOp>(op)) {
      return op;
    }
  }
  return nullptr;
}

}  // namespace

std::string firstChange(mlir::ModuleOp faultyProgram, mlir::ModuleOp soundProgram) {
  // An attribute that has its default value is there or not, depending on how its op was made.
  const auto reread = [](mlir::ModuleOp program) {
    return mlir::parseSourceString<mlir::ModuleOp>(passes::printProgram(program),
                                                   program.getContext());
  };
  const mlir::OwningOpRef<mlir::ModuleOp> faulty = reread(faultyProgram);
  const mlir::OwningOpRef<mlir::ModuleOp> sound = reread(soundProgram);
  if (Operation *op = firstExtra(*faulty, *sound))
    return "the first op that differs is " + describeOp(op);
  if (Operation *op = firstExtra(*sound, *faulty))
    return "the first op that is missing is " + describeOp(op);
  return {};
}

std::string writerOf(mlir::ModuleOp program, llvm::StringRef variable, bool atStartup) {
  Operation *writer = nullptr;
  program.walk([&](ir::WriteOp write) {
    Operation *source = write.getValue().getDefiningOp();
    const bool isDue =
        (write->getParentOfType<ir::FuncOp>().getName() == ir::kStartup) == atStartup;
    if (isDue && ir::findVar(write, write.getVar()).getWholeName() == variable &&
        (writer == nullptr || llvm::isa<ir::RecvOp, ir::ConcatOp>(writer)))
      writer = source;
  });
  return writer == nullptr ? "no op writes it" : "it comes from " + describeOp(writer);
}

}  // namespace fleet::checking
