#pragma once

#include "passes/passes.h"
#include "runtime/plan/plan.pb.h"

namespace fleet::passes {

plan::DType dtypeOf(Type tensor);
plan::Extent toPlan(const Extent &extent);

/// Gives each value of a function its memory, in the order in which its steps are emitted.
///
/// A value read from a variable stays in the variable's memory, and a value that will be written to
/// one is computed there, wherever no live value is lost by it. Otherwise a result overwrites an
/// operand that dies with its op, if the op allows that, or gets a new buffer.
class BufferAssignment {
 public:
  BufferAssignment(FuncOp function, plan::Function &plan);

  plan::Operand operandOf(Value value) const;

  void assignConstant(Value value, std::string bytes);
  /// `value` lies in `whole`'s memory, `offset` bytes after its start.
  void assignView(Value value, Value whole, int64_t offset);
  void assignNew(Value value);
  /// A buffer that a scan moves from step to step, as its argument.
  uint32_t assignWindow(mlir::BlockArgument argument);
  /// One for what a scan's step yields. The value is computed there if it can be.
  uint32_t addWindow(mlir::OpOperand &yielded);
  /// Where an operand of a `fleet.yield` must end up.
  plan::Operand destinationOf(mlir::OpOperand &yielded) const;
  /// All of a buffer, as a vector of bytes.
  plan::Operand bytesIn(uint32_t buffer) const;
  /// Memory that holds no value.
  plan::Operand addSpare(Type type);
  /// For the result of an op that can overwrite its operands with these numbers.
  void assignResult(Value result, ArrayRef<int64_t> overwritable = {});
  /// Puts the part of an insert for which arrivesInPlace() holds in its rows of the variable.
  void assignInVariable(InsertOp insert);
  /// Returns false if the value outlives the variable's next change, and so needs a copy.
  bool assignRead(ReadOp read);

  /// The variable that `access`, a read or a write, names.
  plan::Operand variableOf(Operation *access);

 private:
  struct Place {
    uint32_t buffer = 0;
    int64_t offset = 0;
  };
  /// The positions of an op and of the last op in its regions.
  struct Span {
    int begin = 0, end = 0;
  };

  void number(mlir::Block &block, int &next);
  int lastUse(Value value) const;
  /// The first read or write (or only write) of a variable after a position.
  Operation *nextAccess(StringRef variable, int after, bool writesOnly) const;
  bool outlivesNextWrite(Value value, StringRef variable, int after) const;
  bool canOverwrite(uint32_t buffer, Value result, ArrayRef<int64_t> overwritable) const;
  WriteOp directWrite(Value result) const;
  std::optional<uint32_t> windowFor(Value value) const;
  uint32_t addBuffer(Type type);
  void put(Value value, Place place);

  plan::Function &plan_;
  DenseMap<Operation *, Span> spans_;
  DenseMap<StringRef, SmallVector<Operation *>> accesses_;
  DenseMap<StringRef, uint32_t> variables_;
  DenseMap<Value, Place> places_;
  DenseMap<mlir::OpOperand *, uint32_t> windows_;
  /// For each buffer, the last use of what it holds now.
  SmallVector<int> busyUntil_;
  SmallVector<Extent> bytes_;
};

}  // namespace fleet::passes
