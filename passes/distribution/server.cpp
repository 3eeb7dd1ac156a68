#include "passes/distribution/server.h"

#include "ir/sharding_rule.h"
#include "llvm/ADT/StringMap.h"

namespace fleet::passes {
namespace {

/// Whether `op` is a reduction that an all-reduce completes.
bool isSharedReduction(Operation *op) {
  return isa<ReduceOp>(op) && op->hasOneUse() && isa<AllReduceOp>(*op->user_begin());
}

/// Whether a block of rows of the results needs only the same rows of the operands.
bool worksByRow(Operation *op) {
  // These ops only carry values. ServerBuilder gives a random op its block's own numbers.
  if (!accessedVar(op).empty() || isa<IfOp, YieldOp, NameOp, RandomOp>(op)) return true;
  // A block of a sparse gradient has the entries of its own rows.
  const auto countsRows = [&](const OpDimension &dimension) {
    const Type type = dimension.valueIn(op).getType();
    return dimension.unit == 1 &&
           (dimension.dim == 0 || dimension.dim == denseType(type).getRank());
  };
  const ShardingRule rule(op);
  return llvm::all_of(allDimensionsOf(op), [&](const OpDimension &dimension) {
    if (dimension.dim != 0) return true;
    const Factor *factor = rule.factorOf(dimension);
    return factor != nullptr && llvm::all_of(factor->dims, countsRows) &&
           (factor->kind == Factor::Kind::Indexed ||
            (factor->kind == Factor::Kind::Plain && !factor->reduction));
  });
}

/// Whether a block of the first value that `write` gives can be made without the other rows.
bool startsByRow(WriteOp write) {
  llvm::SetVector<Operation *> ops;
  ops.insert(write);
  for (size_t next = 0; next < ops.size(); ++next) {
    for (const Value operand : ops[next]->getOperands()) {
      Operation *source = operand.getDefiningOp();
      if (shapeOf(operand).empty() || isa<ConstantOp>(source)) continue;
      if (shapeOf(operand) != shapeOf(write.getValue()) || source->getNumOperands() == 0 ||
          !worksByRow(source))
        return false;
      ops.insert(source);
    }
  }
  return true;
}

/// The type of `result` on a server, where the operands of its op are cut already.
RankedTensorType typeOnServer(mlir::OpResult result, const ShardingRule &rule, const Shard &shard) {
  Operation *op = result.getOwner();
  const Factor *rows = rule.factorOf(resultDim(result.getResultNumber(), 0));
  if (rows == nullptr || rows->dims.front().isResult) return shard.cut(typeOf(result));
  Extents shape = shapeOf(result);
  shape[0] = rows->dims.front().sizeIn(op);
  return tensorType(shape, typeOf(result).getElementType());
}

class ServerBuilder {
 public:
  ServerBuilder(const ServerWork &work, RoleOp role, int index)
      : work_(work), role_(role), b_(role.getBody(), role.getLoc()) {
    for (const auto &[parameter, shards] : work.placement) {
      for (const Shard &shard : shards) {
        if (shard.server == index) shards_[parameter] = &shard;
      }
    }
    for (auto [var, owner] : work.owners) owners_[VarOp(var).getName()] = owner;
  }

  LogicalResult build() {
    declareVars();
    if (failed(buildStartup())) return failure();
    enter(kMain);
    receiveUploads();
    for (Operation *op : work_.update) {
      if (failed(moveUpdate(op))) return failure();
    }
    if (work_.sendsEachStep) sendParameters();
    eraseDeadOps(role_);
    return success();
  }

 private:
  bool holds(StringRef owner) const { return owner.empty() || shards_.contains(owner); }

  void enter(StringRef function) {
    b_.setInsertionPointToEnd(findFunc(role_, function).getBody());
    copies_.clear();
  }

  void declareVars() {
    b_.setInsertionPoint(findFunc(role_, kStartup));
    for (auto [var, owner] : work_.owners) {
      if (!holds(owner)) continue;
      auto copy = cast<VarOp>(b_.clone(*var));
      if (const Shard *shard = shards_.lookup(owner)) {
        if (shard->block) copy.makeBlockOf(copy.getName(), *shard->block);
        copy.setName(shard->name(copy.getName()));
        copy.setType(shard->cut(copy.getType()));
        if (const TableAttr table = copy.getTableAttr()) {
          const auto parts = std::ssize(work_.placement.find(owner)->second);
          copy.setTableAttr(table.with(llvm::divideCeilSigned(table.getMaxBytes(), parts), false));
        }
      }
    }
  }

  LogicalResult buildStartup() {
    enter(kStartup);
    for (WriteOp write : FuncOp(work_.startup).getOps<WriteOp>()) {
      const auto owner = owners_.find(write.getVar());
      if (owner == owners_.end() || !holds(owner->second)) continue;
      copies_.clear();
      const Shard *shard = shards_.lookup(owner->second);
      const bool cutsLast = shard != nullptr && !shard->isWhole() && !startsByRow(write);
      if (failed(copyWithOperands(write, cutsLast ? nullptr : shard))) return failure();
      if (!cutsLast) continue;
      auto whole = cast<WriteOp>(copies_.lookup(write.getOperation()));
      whole.setVar(shard->name(whole.getVar()));
      whole.getValueMutable().set(
          Builder(whole).slice(whole.getValue(), 0, shard->begin, shard->end));
    }
    sendParameters();
    return success();
  }

  LogicalResult copyWithOperands(Operation *op, const Shard *shard) {
    for (const Value value : valuesUsedBy(op)) {
      if (!copies_.contains(value) && failed(copyWithOperands(value.getDefiningOp(), shard))) {
        return failure();
      }
    }
    return copy(op, shard);
  }

  /// Copies `op` so that it computes only `shard`, which may be null.
  LogicalResult copy(Operation *op, const Shard *shard) {
    b_.clone(*op, copies_);
    if (!shard || shard->isWhole() || isSharedReduction(op)) return success();
    if (Operation *obstacle = findOpThatMixesRows(op)) {
      return obstacle->emitOpError("needs all of @")
             << VarOp(shard->parameter).getName()
             << ", which is cut into blocks; set slice_var_up to false";
    }
    // The originals have the rules, since the types of a copy disagree until it is narrowed.
    const auto narrowCopy = [&](Operation *original) -> mlir::WalkResult {
      return narrow(copies_.lookup(original), ShardingRule(original), *shard);
    };
    return failure(op->walk(narrowCopy).wasInterrupted());
  }

  LogicalResult narrow(Operation *op, const ShardingRule &rule, const Shard &shard) {
    VarOp parameter = shard.parameter;
    if (const auto var = op->getAttrOfType<mlir::FlatSymbolRefAttr>("var");
        var && owners_.lookup(var.getValue()) == parameter.getName()) {
      op->setAttr("var",
                  mlir::FlatSymbolRefAttr::get(op->getContext(), shard.name(var.getValue())));
    }
    if (auto random = dyn_cast<RandomOp>(op); random && random.getType() == parameter.getType()) {
      const int64_t rowSize = random.getType().getNumElements() / random.getType().getDimSize(0);
      random.setFirst((Extent::of(random.getFirst()) + shard.begin * rowSize).str());
    }
    if (isa<mlir::InferTypeOpInterface>(op)) return reinferTypes(op);
    for (mlir::OpResult result : op->getResults())
      result.setType(typeOnServer(result, rule, shard));
    return success();
  }

  void receiveUploads() {
    SmallVector<const Upload *> uploads;
    SmallVector<Attribute> payloads;
    SmallVector<Type> types;
    for (const Upload &upload : work_.uploads) {
      const Shard *shard = shards_.lookup(upload.parameter);
      if (!holds(upload.parameter)) continue;
      const auto dense = dyn_cast<RankedTensorType>(upload.value.getType());
      uploads.push_back(&upload);
      payloads.push_back(shard ? Attribute(shard->payload(PayloadKind::Gradient))
                               : b_.getStringAttr(kCommonUpload));
      types.push_back(shard && dense ? shard->cut(dense) : joinedType(upload.value.getType()));
    }
    if (uploads.empty()) return;
    b_.tags = {.role = OpRole::Rpc};
    auto recv = b_.make<RecvOp>(types, kTrainerRole, b_.getArrayAttr(payloads));
    for (auto [upload, received] : llvm::zip_equal(uploads, recv.getOutputs())) {
      const Shard *shard = shards_.lookup(upload->parameter);
      Value own = received;
      // Trainers send a table's shard only its own ids, which it keeps as they are.
      if (isa<SparseType>(own.getType()) && !shard->isWhole() &&
          !VarOp(shard->parameter).getTable()) {
        own = b_.apply<SparseSliceOp>(own, shard->begin, shard->end);
      }
      copies_.map(upload->value, own);
    }
  }

  LogicalResult moveUpdate(Operation *op) {
    const Tags tags = Tags::of(op);
    if (auto total = dyn_cast<AllReduceOp>(op)) {
      // A server that holds nothing of a parameter still takes part.
      const double nothing =
          total.getKind() == Reduction::Sum ? 0 : -std::numeric_limits<double>::infinity();
      b_.tags = tags;
      for (const Value input : total.getInputs()) {
        if (!copies_.contains(input)) copies_.map(input, b_.scalar(nothing));
      }
      return copy(op, nullptr);
    }
    const StringRef owner = tags.serves ? tags.serves.getValue() : "";
    if (!holds(owner)) return success();
    for (const Value value : valuesUsedBy(op)) {
      if (copies_.contains(value)) continue;
      return op->emitOpError(
          "uses a value of another parameter's update, which may be on another "
          "server; only a reduction to a scalar can be shared");
    }
    return copy(op, shards_.lookup(owner));
  }

  void sendParameters() {
    b_.tags = {.role = OpRole::Rpc};
    SmallVector<Attribute> payloads;
    SmallVector<Value> values;
    for (const auto &[parameter, shard] : shards_) {
      if (work_.tables.contains(parameter)) continue;
      payloads.push_back(shard->payload(PayloadKind::Value));
      values.push_back(b_.read(findVar(role_, shard->name(parameter))));
    }
    if (!values.empty()) b_.make<SendOp>(kTrainerRole, b_.getArrayAttr(payloads), values);
  }

  const ServerWork &work_;
  RoleOp role_;
  Builder b_;
  llvm::MapVector<StringRef, const Shard *> shards_;
  llvm::StringMap<StringRef> owners_;
  mlir::IRMapping copies_;
};

}  // namespace

Operation *findOpThatMixesRows(Operation *root) {
  Operation *found = nullptr;
  root->walk([&](Operation *op) {
    if (found == nullptr && !worksByRow(op)) found = op;
  });
  return found;
}

LogicalResult buildServer(const ServerWork &work, RoleOp role, int index) {
  return ServerBuilder(work, role, index).build();
}

}  // namespace fleet::passes
