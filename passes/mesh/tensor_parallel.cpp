#include "ir/op_properties.h"
#include "passes/analysis/gradients.h"
#include "passes/analysis/whole_parameters.h"
#include "passes/mesh/dimension_groups.h"

namespace fleet::passes {

#define GEN_PASS_DEF_TENSORPARALLEL
#include "passes/passes.h.inc"

namespace {

/// An embedding that is only looked up costs an all-reduce, which a smaller one does not repay.
constexpr int64_t kSmallestCutTable = 1 << 20;

bool holdsFloats(Value value) { return typeOf(value).getElementType().isF32(); }

/// How a value is cut. Dimension `dim` holds runs of `extent` positions, and each trainer has a
/// `chunk` of every run.
struct Part {
  unsigned dim = 0;
  int64_t extent = 0;
  int64_t chunk = 0;
};

/// Changes each op to work on this trainer's parts of its values.
///
/// The last parts end in padding if the ranks do not divide a run. The padding is always finite,
/// and its gradient zero. An op that is linear in each part keeps that so. Any other op gets a
/// mask on its operands, which stops its gradients, and a mask on its results.
class PartRewriter {
 public:
  PartRewriter(int64_t ranks, ArrayRef<const DimensionGroup *> groups) : ranks_(ranks) {
    for (const DimensionGroup *group : groups) {
      const int64_t units = llvm::divideCeilSigned(group->units, ranks);
      for (const auto &[value, dim, unit] : group->members)
        parts_[value] = {dim, group->units * unit, units * unit};
      for (const auto &[op, factor] : group->factors) {
        const Part first = parts_.at(factor.dims.front().valueIn(op));
        factors_[op] = {&factor, first};
      }
    }
  }

  void run(Block &main, const DenseSet<Operation *> &needed) {
    SmallVector<Value> cut;
    for (Operation &op : main) {
      llvm::copy_if(op.getResults(), std::back_inserter(cut),
                    [&](Value result) { return parts_.contains(result); });
    }
    // An op that only a fetch needs is dropped if it uses a divided value.
    const auto isSpare = [&](Operation *user) {
      return !isa<NameOp>(user) && !needed.contains(main.findAncestorOpInBlock(*user));
    };
    for (const Value value : cut) {
      while (llvm::any_of(value.getUsers(), isSpare))
        eraseWithUsers(main.findAncestorOpInBlock(**llvm::find_if(value.getUsers(), isSpare)));
    }
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(main))) rewrite(op);
  }

 private:
  void rewrite(Operation *op) {
    Builder b(op);
    if (auto name = dyn_cast<NameOp>(op); name && parts_.contains(name.getValue())) {
      name.setPartOfAttr(name.getLabelAttr());
      name.setLabel((name.getLabel() + "@PART").str());
    }
    if (op->getNumResults() == 0) return;
    if (auto read = dyn_cast<ReadOp>(op); read && parts_.contains(read)) return narrowRead(read);
    const auto [factor, first] = factors_.lookup(op);
    if (factor == nullptr) return;

    for (const Value result : op->getResults()) narrowType(result);
    for (mlir::OpOperand &operand : op->getOpOperands()) operand.set(fannedOut(b, operand.get()));
    const bool needsMasks = first.chunk * ranks_ != first.extent;
    if (needsMasks) maskOperands(b, op, *factor);
    if (factor->kind != Factor::Kind::Plain) narrowAttributes(b, op, first);
    b.setInsertionPointAfter(op);
    for (const mlir::OpResult result : op->getResults()) {
      if (!factor->hasResult(result.getResultNumber())) {
        replaceUses(result, b.apply<CombineOp>(*factor->reduction, result));
      } else if (needsMasks && holdsFloats(result) && !isLinearInParts(op) && !result.use_empty()) {
        replaceUses(result, masked(b, result, 0));
      }
    }
  }

  static void replaceUses(Value value, Value replacement) {
    value.replaceAllUsesExcept(replacement, replacement.getDefiningOp());
  }

  void narrowType(Value value) const {
    const auto found = parts_.find(value);
    if (found == parts_.end()) return;
    const auto [dim, extent, chunk] = found->second;
    Extents shape = shapeOf(value);
    shape[dim] = shape[dim].constant() / extent * chunk;
    value.setType(tensorType(shape, typeOf(value).getElementType()));
  }

  void narrowRead(ReadOp read) {
    const ArrayRef<int64_t> whole = read.getType().getShape();
    narrowType(read);
    if (!cutVariables_.insert(read.getVar()).second) return;
    const auto count = [](ArrayRef<int64_t> sizes) {
      return mlir::ShapedType::getNumElements(sizes);
    };
    const auto [dim, extent, chunk] = parts_.at(read);
    const auto cut =
        CutAttr::get(read.getContext(), kTensorAxis, count(whole.take_front(dim + 1)) / extent,
                     extent, count(whole.drop_front(dim + 1)), chunk);
    cutVariable(findVar(read, read.getVar()), cut, shapeOf(read));
  }

  void narrowAttributes(Builder &b, Operation *op, const Part &part) {
    const SmallVector<mlir::OpOperand *> uses(llvm::make_pointer_range(op->getResult(0).getUses()));
    cast<Narrowable>(op).narrow(b, {part.extent, part.chunk, ranks_, firstPosition(b, part)});
    // The op may have given its users another value, which is then divided in the same way.
    if (const auto own = parts_.find(op->getResult(0)); own != parts_.end() && !uses.empty())
      parts_.try_emplace(uses.front()->get(), Part(own->second));
  }

  /// `value` as an operand of an op on parts.
  Value fannedOut(Builder &b, Value value) {
    if (!isFloatWhole(value)) return value;
    // The products that share an input each reshape it, but can share the sum of its gradient.
    if (auto reshape = value.getDefiningOp<ReshapeOp>(); reshape && !findName(value))
      return b.apply<ReshapeOp>(value.getType(), fannedOut(b, reshape.getInput()));
    Value &copy = fannedOut_[value];
    if (!copy) copy = b.apply<FanOutOp>(value);
    return copy;
  }

  static Expr firstPosition(Builder &b, const Part &part) {
    return coordinateOn(b, kTensorAxis) * static_cast<double>(part.chunk);
  }

  bool isFloatPart(Value value) const { return parts_.contains(value) && holdsFloats(value); }

  /// Whether `value` is not divided, and may have a gradient.
  bool isFloatWhole(Value value) const {
    return !parts_.contains(value) && holdsFloats(value) && !value.getDefiningOp<ConstantOp>();
  }

  bool isLinearInParts(Operation *op) const {
    const OperandGroups groups = linearOperandsOf(op);
    return llvm::all_of(op->getOpOperands(), [&](mlir::OpOperand &operand) {
      return !isFloatPart(operand.get()) || llvm::any_of(groups, [&](ArrayRef<unsigned> group) {
        return llvm::is_contained(group, operand.getOperandNumber());
      });
    });
  }

  void maskOperands(Builder &b, Operation *op, const Factor &factor) {
    if (isLinearInParts(op)) {
      // One operand of zeros keeps the padding out of a sum of products.
      const auto isMasked = [&](Value value) { return zeroPadded_.contains(value); };
      if (!factor.reduction || factor.kind != Factor::Kind::Plain ||
          llvm::any_of(op->getOperands(), isMasked))
        return;
      const OpDimension &first = factor.dims.front();
      return op->setOperand(first.number, masked(b, first.valueIn(op), 0));
    }
    if (llvm::none_of(op->getResults(), holdsFloats)) return;
    const double filler =
        factor.reduction == Reduction::Max ? -std::numeric_limits<double>::infinity() : 0;
    for (mlir::OpOperand &operand : op->getOpOperands()) {
      Value value = operand.get();
      // A scalar's gradient is a sum over all the positions.
      if (op->hasTrait<Pointwise>() && isFloatWhole(value)) {
        value = b.expand(value, shapeOf(op->getResult(0)), {});
        parts_[value] = Part(parts_.at(op->getResult(0)));
      }
      if (isFloatPart(value)) operand.set(masked(b, value, filler));
    }
  }

  /// `x` with `filler` in its padding.
  Value masked(Builder &b, Value x, double filler) {
    if (filler == 0 && zeroPadded_.contains(x)) return x;
    const Part part = parts_.at(x);
    const auto isFilled = [&](ArrayRef<Extent> shape, int64_t dim) {
      const Expr position = b.iota(shape, dim) + firstPosition(b, part);
      return compare(position, Predicate::Lt, static_cast<double>(part.extent));
    };
    const Extents shape = shapeOf(x);
    const int64_t runs = shape[part.dim].constant() / part.chunk;
    const Value mask = runs == 1
                           ? isFilled(shape, part.dim)
                           : b.expand(b.reshape(isFilled({runs, part.chunk}, 1), shape[part.dim]),
                                      shape, int64_t{part.dim});
    const Value result = b.select(mask, b(x), filler);
    parts_[result] = part;
    if (filler == 0) zeroPadded_.insert(result);
    return result;
  }

  int64_t ranks_;
  DenseMap<Value, Part> parts_;
  /// The divided factor of each op, and how that factor's first dimension is cut.
  DenseMap<Operation *, std::pair<const Factor *, Part>> factors_;
  DenseSet<Value> zeroPadded_;
  DenseMap<Value, Value> fannedOut_;
  DenseSet<StringRef> cutVariables_;
};

bool isMultiplied(const DimensionGroup &group) {
  return llvm::any_of(llvm::make_first_range(group.factors),
                      [](Operation *op) { return op->hasTrait<IsProduct>(); });
}

/// Whether dividing `group` costs an all-reduce that saves no product any work.
bool hasPlainReduction(const DimensionGroup &group) {
  return llvm::any_of(group.factors, [](const std::pair<Operation *, Factor> &use) {
    return use.second.kind == Factor::Kind::Plain && use.second.reduction &&
           !use.first->hasTrait<IsProduct>();
  });
}

/// Replaces each op that can be divided along one of `groups` only through its decomposition.
void decomposeOpsOf(ArrayRef<const DimensionGroup *> groups) {
  for (const DimensionGroup *group : groups) {
    for (const auto &[op, factor] : group->factors) {
      if (factor.kind != Factor::Kind::Decomposed) continue;
      Builder b(op);
      op->replaceAllUsesWith(cast<Composite>(op).decompose(b));
      op->erase();
    }
  }
}

/// The groups that tensor parallelism divides. No value is cut along two dimensions.
struct GroupChoice {
  /// Takes `group` unless an op stands against that, and then notes the op.
  void offer(const DimensionGroup &group) {
    if (Operation *obstacle = findObstacle(group)) {
      for (const VarOp var : group.variables) obstacles[var].emplace_back(obstacle, &group);
      return;
    }
    groups.push_back(&group);
    for (const DimensionGroup::Member &member : group.members) values.insert(member.value);
    variables.insert_range(group.variables);
  }

  [[nodiscard]] Operation *findObstacle(const DimensionGroup &group) const {
    if (group.obstacle != nullptr) return group.obstacle;
    DenseSet<Value> seen;
    for (const auto &[value, dim, unit] : group.members) {
      const bool hasOneUnit = typeOf(value).getDimSize(dim) == unit;
      if (hasOneUnit || values.contains(value) || !seen.insert(value).second)
        return value.getDefiningOp();
    }
    return nullptr;
  }

  SmallVector<const DimensionGroup *> groups;
  DenseSet<Value> values;
  DenseSet<VarOp> variables;
  /// By variable: each op that keeps a dimension whole, and the dimension's group.
  llvm::MapVector<VarOp, SmallVector<std::pair<Operation *, const DimensionGroup *>, 2>> obstacles;
};

/// The size of the dimension of `var` that is in `group`.
int64_t sizeIn(const DimensionGroup &group, VarOp var) {
  const auto *member = llvm::find_if(group.members, [&](const DimensionGroup::Member &own) {
    return accessedVar(own.value.getDefiningOp()) == var.getName();
  });
  return var.getType().getDimSize(member->dim);
}

struct TensorParallel : impl::TensorParallelBase<TensorParallel> {
  using TensorParallelBase::TensorParallelBase;

  void runOnOperation() override {
    if (failed(divide())) signalPassFailure();
  }

  LogicalResult divide() {
    const auto found = meshAndMainAt(getOperation(), Stage::Forward, getArgument());
    if (failed(found)) return failure();
    auto [mesh, main] = *found;
    if (mesh.tensor() == 1) return success();
    Block &body = *main.getBody();
    std::vector<DimensionGroup> groups =
        findDimensionGroups(body, findNeeded(body), /*allowsMaxima=*/false);
    llvm::stable_sort(groups, [](const DimensionGroup &one, const DimensionGroup &other) {
      return std::pair(hasPlainReduction(one), other.elements()) <
             std::pair(hasPlainReduction(other), one.elements());
    });
    GroupChoice choice;
    for (const DimensionGroup &group : groups) {
      if (isWanted(group)) choice.offer(group);
    }
    for (const std::string &name : parameters) {
      if (!choice.variables.contains(findVar(main, name))) return refuse(main, name, choice);
    }
    if (choice.groups.empty()) {
      return mlir::emitError(main.getLoc(),
                             "tensor_parallel finds no product or embedding to divide; sharding "
                             "divides any parameter");
    }
    warnOfWholeParameters(choice);
    return rewrite(body, choice.groups, mesh.tensor());
  }

  /// Decomposes the ops that need it, finds the `chosen` groups again, and divides them.
  LogicalResult rewrite(Block &main, ArrayRef<const DimensionGroup *> chosen, int64_t ranks) {
    // A group's first member comes before any op that is decomposed, and so stays.
    DenseSet<std::pair<Value, unsigned>> firstMembers;
    for (const DimensionGroup *group : chosen)
      firstMembers.insert({group->members.front().value, group->members.front().dim});
    decomposeOpsOf(chosen);
    const DenseSet<Operation *> needed = findNeeded(main);
    const std::vector<DimensionGroup> all =
        findDimensionGroups(main, needed, /*allowsMaxima=*/true);
    SmallVector<const DimensionGroup *> groups;
    for (const DimensionGroup &group : all) {
      if (!firstMembers.contains({group.members.front().value, group.members.front().dim}))
        continue;
      if (group.obstacle != nullptr)
        return group.obstacle->emitOpError("is part of a decomposition, but cannot be divided");
      groups.push_back(&group);
    }
    PartRewriter(ranks, groups).run(main, needed);
    eraseDeadOps(getOperation());
    return success();
  }

  [[nodiscard]] bool isWanted(const DimensionGroup &group) const {
    if (parameters.empty()) return isMultiplied(group) || group.elements() >= kSmallestCutTable;
    return llvm::any_of(group.variables,
                        [&](VarOp var) { return llvm::is_contained(parameters, var.getName()); });
  }

  /// A user who names the parameters to divide wants the others whole.
  void warnOfWholeParameters(const GroupChoice &choice) const {
    if (!parameters.empty()) return;
    WholeParameters whole;
    for (const auto &[var, obstacles] : choice.obstacles) {
      if (choice.variables.contains(var)) continue;
      const auto *longest = std::ranges::max_element(
          obstacles, {}, [var = var](const auto &entry) { return sizeIn(*entry.second, var); });
      whole.add(var, longest->first, "needs all of the longest dimension");
    }
    whole.warn("tensor_parallel");
  }

  static LogicalResult refuse(FuncOp main, StringRef name, const GroupChoice &choice) {
    VarOp var = findVar(main, name);
    auto error = mlir::emitError(var ? var.getLoc() : main.getLoc())
                 << "tensor_parallel cannot divide '" << name << "'"
                 << (var ? "" : ", which is not a variable");
    for (const auto &[obstacle, group] : choice.obstacles.lookup(var)) {
      error.attachNote(obstacle->getLoc())
          << "'" << obstacle->getName() << "' needs all " << sizeIn(*group, var)
          << " positions of one of its dimensions";
    }
    return error;
  }
};

}  // namespace
}  // namespace fleet::passes
