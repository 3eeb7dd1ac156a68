#include "passes/plan/buffers.h"

#include "passes/lowering/op_kinds.h"

namespace fleet::passes {
namespace {

constexpr int kForever = std::numeric_limits<int>::max();

Extent bytesOf(Type tensor) { return product(shapeOf(tensor)) * elementBytes(tensor); }

plan::Operand makeOperand(uint32_t buffer, int64_t offset, Type type) {
  plan::Operand operand;
  operand.set_buffer(buffer);
  operand.set_offset(offset);
  operand.set_dtype(dtypeOf(type));
  for (const Extent &extent : shapeOf(type)) *operand.add_shape() = toPlan(extent);
  return operand;
}

}  // namespace

plan::DType dtypeOf(Type tensor) {
  const Type element = mlir::getElementTypeOrSelf(tensor);
  if (element.isF32()) return plan::FLOAT32;
  if (element.isBF16()) return plan::BFLOAT16;
  if (element.isF16()) return plan::FLOAT16;
  if (element.isInteger(1)) return plan::BOOL;
  if (element.isInteger(8)) return plan::UINT8;
  return element.isInteger(32) ? plan::INT32 : plan::INT64;
}

plan::Extent toPlan(const Extent &extent) {
  plan::Extent result;
  for (const auto &[dims, factor] : extent.terms()) {
    plan::Extent::Term &term = *result.add_terms();
    term.set_factor(factor);
    for (const Dim dim : dims) {
      const Derived *derived = Extent::derivationOf(dim);
      if (derived == nullptr) {
        term.add_dims(static_cast<plan::Dim>(dim));
        continue;
      }
      plan::Extent::Derived &described = *term.add_derived();
      *described.mutable_first() = toPlan(derived->first);
      *described.mutable_second() = toPlan(derived->second);
      described.set_divisor(derived->divisor);
    }
  }
  return result;
}

BufferAssignment::BufferAssignment(FuncOp function, plan::Function &plan) : plan_(plan) {
  int next = 0;
  number(*function.getBody(), next);
}

void BufferAssignment::number(Block &block, int &next) {
  for (Operation &op : block) {
    const int begin = next++;
    if (isa<ReadOp, WriteOp>(op)) accesses_[accessedVar(&op)].push_back(&op);
    for (mlir::Region &region : op.getRegions()) number(region.front(), next);
    // A use inside a region lasts beyond all its ops, so nothing there overwrites the value.
    spans_[&op] = {begin, op.getNumRegions() == 0 ? begin : next++};
  }
}

int BufferAssignment::lastUse(Value value) const {
  int last = value.getDefiningOp() ? spans_.at(value.getDefiningOp()).end : 0;
  for (Operation *user : value.getUsers()) {
    if (isa<NameOp>(user)) return kForever;
    last = std::max(last, spans_.at(value.getParentBlock()->findAncestorOpInBlock(*user)).end);
    if (isView(user)) last = std::max(last, lastUse(user->getResult(0)));
  }
  return last;
}

Operation *BufferAssignment::nextAccess(StringRef variable, int after, bool writesOnly) const {
  for (Operation *access : accesses_.at(variable)) {
    if (spans_.at(access).begin > after && (!writesOnly || isa<WriteOp>(access))) return access;
  }
  return nullptr;
}

bool BufferAssignment::outlivesNextWrite(Value value, StringRef variable, int after) const {
  Operation *write = nextAccess(variable, after, /*writesOnly=*/true);
  return write && lastUse(value) > spans_.at(write).begin;
}

uint32_t BufferAssignment::addBuffer(Type type) {
  bytes_.push_back(bytesOf(type));
  busyUntil_.push_back(-1);
  *plan_.add_buffers()->mutable_bytes() = toPlan(bytes_.back());
  return bytes_.size() - 1;
}

void BufferAssignment::put(Value value, Place place) {
  places_[value] = place;
  busyUntil_[place.buffer] = std::max(busyUntil_[place.buffer], lastUse(value));
}

plan::Operand BufferAssignment::operandOf(Value value) const {
  const Place place = places_.at(value);
  return makeOperand(place.buffer, place.offset, value.getType());
}

plan::Operand BufferAssignment::variableOf(Operation *access) {
  const StringRef name = accessedVar(access);
  const RankedTensorType type =
      typeOf(isa<ReadOp>(access) ? access->getResult(0) : access->getOperand(0));
  if (!variables_.contains(name)) {
    variables_[name] = addBuffer(type);
    Operation *first = accesses_.at(name).front();
    plan::Variable &variable = *plan_.mutable_buffers()->rbegin()->mutable_variable();
    variable.set_name(name.str());
    variable.set_dtype(dtypeOf(type));
    variable.mutable_shape()->Add(type.getShape().begin(), type.getShape().end());
    variable.set_must_exist(isa<ReadOp>(first) || !isa<FuncOp>(first->getParentOp()));
  }
  return makeOperand(variables_[name], 0, type);
}

void BufferAssignment::assignNew(Value value) {
  const std::optional<uint32_t> window =
      value.getDefiningOp<EmptyOp>() ? windowFor(value) : std::nullopt;
  put(value, {.buffer = window ? *window : addBuffer(value.getType())});
}

uint32_t BufferAssignment::assignWindow(mlir::BlockArgument argument) {
  const uint32_t buffer = addBuffer(argument.getType());
  plan_.mutable_buffers()->rbegin()->set_window(true);
  put(argument, {.buffer = buffer});
  return buffer;
}

uint32_t BufferAssignment::addWindow(mlir::OpOperand &yielded) {
  const uint32_t buffer = addBuffer(yielded.get().getType());
  plan_.mutable_buffers()->rbegin()->set_window(true);
  return windows_[&yielded] = buffer;
}

plan::Operand BufferAssignment::destinationOf(mlir::OpOperand &yielded) const {
  const auto window = windows_.find(&yielded);
  if (window != windows_.end()) return makeOperand(window->second, 0, yielded.get().getType());
  return operandOf(yielded.getOwner()->getParentOp()->getResult(yielded.getOperandNumber()));
}

plan::Operand BufferAssignment::bytesIn(uint32_t buffer) const {
  plan::Operand operand;
  operand.set_buffer(buffer);
  operand.set_dtype(plan::BOOL);
  *operand.add_shape() = toPlan(bytes_[buffer]);
  return operand;
}

plan::Operand BufferAssignment::addSpare(Type type) {
  return makeOperand(addBuffer(type), 0, type);
}

// It looks through reshapes, and through launches that change only a part of their operand.
std::optional<uint32_t> BufferAssignment::windowFor(Value value) const {
  for (mlir::OpOperand &use : value.getUses()) {
    Operation *user = use.getOwner();
    if (user->getBlock() != value.getParentBlock()) continue;
    if (const auto window = windows_.find(&use); window != windows_.end()) return window->second;
    auto launch = dyn_cast<LaunchOp>(user);
    const auto target = launch ? dyn_cast<mlir::IntegerAttr>(launch.getStores()[0]) : nullptr;
    if (value.hasOneUse() &&
        (isa<ReshapeOp>(user) || (target && target.getInt() == use.getOperandNumber())))
      return windowFor(user->getResult(0));
  }
  return std::nullopt;
}

void BufferAssignment::assignConstant(Value value, std::string bytes) {
  assignNew(value);
  plan_.mutable_buffers()->rbegin()->set_constant(std::move(bytes));
}

void BufferAssignment::assignView(Value value, Value whole, int64_t offset) {
  const Place place = places_.at(whole);
  put(value, {place.buffer, place.offset + offset});
}

void BufferAssignment::assignInVariable(InsertOp insert) {
  const int64_t rowBytes = bytesOf(insert.getType()).constant() / insert.getType().getDimSize(0);
  put(insert.getPart(), {variableOf(insert.getTarget().getDefiningOp()).buffer(),
                         Extent::of(insert.getBegin()).constant() * rowBytes});
}

bool BufferAssignment::assignRead(ReadOp read) {
  if (outlivesNextWrite(read, read.getVar(), spans_.at(read).begin)) {
    assignNew(read);
    return false;
  }
  put(read, {.buffer = variableOf(read).buffer()});
  return true;
}

bool BufferAssignment::canOverwrite(uint32_t buffer, Value result,
                                    ArrayRef<int64_t> overwritable) const {
  Operation *op = result.getDefiningOp();
  const auto isTaken = [&](Value other) {
    return places_.contains(other) && places_.at(other).buffer == buffer;
  };
  const auto isInTheWay = [&](mlir::OpOperand &operand) {
    return isTaken(operand.get()) &&
           (!llvm::is_contained(overwritable, operand.getOperandNumber()) ||
            bytesOf(operand.get().getType()) != bytes_[buffer]);
  };
  return busyUntil_[buffer] <= spans_.at(op).begin && bytes_[buffer] == bytesOf(result.getType()) &&
         llvm::none_of(op->getResults(), isTaken) && llvm::none_of(op->getOpOperands(), isInTheWay);
}

WriteOp BufferAssignment::directWrite(Value result) const {
  const int now = spans_.at(result.getDefiningOp()).begin;
  SmallVector<Operation *> users(result.getUsers());
  for (size_t next = 0; next < users.size(); ++next) {
    if (isa<ReshapeOp>(users[next])) llvm::append_range(users, users[next]->getUsers());
    auto write = dyn_cast<WriteOp>(users[next]);
    if (write && write->getBlock() == result.getParentBlock() &&
        nextAccess(write.getVar(), now, /*writesOnly=*/false) == write &&
        !outlivesNextWrite(result, write.getVar(), spans_.at(write).begin)) {
      return write;
    }
  }
  return {};
}

void BufferAssignment::assignResult(Value result, ArrayRef<int64_t> overwritable) {
  if (const std::optional<uint32_t> window = windowFor(result))
    return put(result, {.buffer = *window});
  SmallVector<uint32_t> candidates;
  if (const WriteOp write = directWrite(result)) candidates.push_back(variableOf(write).buffer());
  for (const int64_t number : overwritable) {
    const uint32_t buffer = places_.at(result.getDefiningOp()->getOperand(number)).buffer;
    const plan::Buffer &memory = plan_.buffers(static_cast<int>(buffer));
    if (memory.storage_case() == plan::Buffer::STORAGE_NOT_SET) candidates.push_back(buffer);
  }
  for (const uint32_t buffer : candidates) {
    if (canOverwrite(buffer, result, overwritable)) return put(result, {.buffer = buffer});
  }
  assignNew(result);
}

}  // namespace fleet::passes
