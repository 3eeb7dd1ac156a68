#include "passes/mesh/dimension_groups.h"

#include <numeric>

#include "llvm/ADT/IntEqClasses.h"

namespace fleet::passes {
namespace {

int64_t sizeOf(const DimensionGroup::Member &member) {
  return denseType(member.value.getType()).getDimSize(member.dim);
}

/// Finds the smallest units of a group's members with which each op's factor has whole positions.
class UnitSearch {
 public:
  explicit UnitSearch(DimensionGroup &group) : group_(group) {
    for (DimensionGroup::Member &member : group.members)
      members_[{member.value, member.dim}] = &member;
  }

  /// Sets the units. Returns an op whose dimensions do not fit them, or null.
  Operation *run() {
    for (bool hasGrown = true; std::exchange(hasGrown, false);) {
      for (const auto &[op, factor] : group_.factors) {
        if (failed(growUnits(op, factor, hasGrown))) return op;
      }
    }
    group_.units = std::numeric_limits<int64_t>::max();
    for (const DimensionGroup::Member &member : group_.members)
      group_.units = std::min(group_.units, sizeOf(member) / member.unit);
    for (const auto &[op, factor] : group_.factors) {
      if (!fitsRuns(op, factor)) return op;
    }
    return nullptr;
  }

 private:
  DimensionGroup::Member &memberOf(Operation *op, const OpDimension &dimension) const {
    return *members_.at({dimension.valueIn(op), dimension.dim});
  }

  LogicalResult growUnits(Operation *op, const Factor &factor, bool &hasGrown) const {
    int64_t positions = 1;  // Of the factor, in one unit.
    for (const OpDimension &dimension : factor.dims) {
      const int64_t unit = memberOf(op, dimension).unit;
      positions = std::lcm(positions, unit / std::gcd(unit, dimension.unit));
    }
    for (const OpDimension &dimension : factor.dims) {
      DimensionGroup::Member &member = memberOf(op, dimension);
      const int64_t unit = std::lcm(member.unit, positions * dimension.unit);
      if (mlir::ShapedType::isDynamic(sizeOf(member)) || sizeOf(member) % unit != 0)
        return failure();
      hasGrown |= std::exchange(member.unit, unit) != unit;
    }
    return success();
  }

  /// Whether the op sees whole runs, and only one if the numbers of the positions matter.
  bool fitsRuns(Operation *op, const Factor &factor) const {
    const bool takesRuns =
        factor.kind == Factor::Kind::Plain || factor.kind == Factor::Kind::Ranges;
    return llvm::all_of(factor.dims, [&](const OpDimension &dimension) {
      const DimensionGroup::Member &member = memberOf(op, dimension);
      const int64_t run = group_.units * member.unit;
      return takesRuns ? sizeOf(member) % run == 0 && factor.begin % run == 0
                       : sizeOf(member) == run;
    });
  }

  DimensionGroup &group_;
  DenseMap<std::pair<Value, unsigned>, DimensionGroup::Member *> members_;
};

class GroupSearch {
 public:
  GroupSearch(Block &main, bool allowsMaxima) : allowsMaxima_(allowsMaxima) {
    const auto block = [&](Operation *access) {
      otherAccesses_.try_emplace(accessedVar(access), access);
    };
    main.walk([&](WriteOp write) { block(write); });
    findFunc(main.getParentOp()->getParentOp(), kStartup).walk([&](ReadOp read) { block(read); });
    main.walk([&](ReadOp read) {
      if (read->getBlock() != &main) block(read);
    });
  }

  void visit(Operation *op) {
    if (auto read = dyn_cast<ReadOp>(op)) return visitRead(read);
    if (isa<NameOp>(op)) return;
    if (op->getNumRegions() > 0) {
      for (const Value value : valuesUsedBy(op)) {
        for (const unsigned dim : llvm::seq(rankOf(value)))
          nodes_[nodeOf(value, dim)].obstacle = op;
      }
    }
    const ShardingRule rule(op);
    for (const OpDimension &dimension : allDimensionsOf(op)) {
      const Value value = dimension.valueIn(op);
      if (dimension.dim == rankOf(value)) continue;  // The entries of a sparse gradient.
      const unsigned node = nodeOf(value, dimension.dim);
      const Factor *factor = rule.factorOf(dimension);
      if (factor == nullptr || !canDivide(op, rule, *factor)) nodes_[node].obstacle = op;
    }
    for (const Factor &factor : rule.factors()) {
      if (!canDivide(op, rule, factor)) continue;
      const unsigned first = nodeOf(factor.dims.front().valueIn(op), factor.dims.front().dim);
      for (const OpDimension &dimension : factor.dims)
        classes_.join(first, nodeOf(dimension.valueIn(op), dimension.dim));
      links_.push_back({first, op, factor});
    }
  }

  std::vector<DimensionGroup> finish() {
    classes_.compress();
    std::vector<DimensionGroup> groups(classes_.getNumClasses());
    for (const auto [number, node] : llvm::enumerate(nodes_)) {
      DimensionGroup &group = groups[classes_[number]];
      group.members.push_back(node.member);
      if (node.variable) group.variables.insert(node.variable);
      if (group.obstacle == nullptr) group.obstacle = node.obstacle;
    }
    for (Link &link : links_)
      groups[classes_[link.node]].factors.emplace_back(link.op, std::move(link.factor));
    std::erase_if(groups, [](const DimensionGroup &group) { return group.variables.empty(); });
    for (DimensionGroup &group : groups) {
      if (group.obstacle == nullptr) group.obstacle = UnitSearch(group).run();
    }
    return groups;
  }

 private:
  struct Node {
    DimensionGroup::Member member;
    VarOp variable;
    Operation *obstacle = nullptr;
  };
  struct Link {
    unsigned node;
    Operation *op;
    Factor factor;
  };

  static unsigned rankOf(Value value) { return denseType(value.getType()).getRank(); }

  unsigned nodeOf(Value value, unsigned dim) {
    const auto [first, isNew] = firstNodes_.try_emplace(value, nodes_.size());
    for (unsigned each = 0; isNew && each < rankOf(value); ++each)
      nodes_.push_back({.member = {value, each}});
    classes_.grow(nodes_.size());
    return first->second + dim;
  }

  void visitRead(ReadOp read) {
    VarOp var = vars_.find(read, read.getVar());
    const Value first = firstReads_.try_emplace(var, read).first->second;
    for (const unsigned dim : llvm::seq(rankOf(read))) {
      const unsigned node = nodeOf(read, dim);
      classes_.join(node, nodeOf(first, dim));
      nodes_[node].variable = var;
      nodes_[node].obstacle =
          var.getKind() == VarKind::State ? read : otherAccesses_.lookup(read.getVar());
    }
  }

  /// Whether the ranks of @tensor can each give `op` a part of `factor`.
  bool canDivide(Operation *op, const ShardingRule &rule, const Factor &factor) const {
    using enum Factor::Kind;
    if (llvm::any_of(op->getOperandTypes(), llvm::IsaPred<SparseType>)) return false;
    // A lookup is divided only by its rows. Its width usually runs through the whole model, and
    // dividing that would put an all-reduce after every product.
    const auto isIndexed = [](const Factor &own) { return own.kind == Indexed; };
    if (!isIndexed(factor) && llvm::any_of(rule.factors(), isIndexed)) return false;
    if (factor.kind == Decomposed) return true;
    if (factor.kind != Plain && !isa<Narrowable>(op)) return false;
    const bool combines = factor.reduction == Reduction::Sum || (factor.reduction && allowsMaxima_);
    return llvm::all_of(op->getResults(), [&](mlir::OpResult result) {
      return factor.hasResult(result.getResultNumber()) ||
             (combines && typeOf(result).getElementType().isF32());
    });
  }

  bool allowsMaxima_;
  /// By variable: an access that keeps the variable whole.
  DenseMap<StringRef, Operation *> otherAccesses_;
  VarIndex vars_;
  DenseMap<VarOp, Value> firstReads_;
  DenseMap<Value, unsigned> firstNodes_;
  std::vector<Node> nodes_;
  std::vector<Link> links_;
  llvm::IntEqClasses classes_;
};

}  // namespace

int64_t DimensionGroup::elements() const {
  int64_t count = 0;
  for (VarOp var : variables) count += var.getType().getNumElements();
  return count;
}

std::vector<DimensionGroup> findDimensionGroups(Block &main, const DenseSet<Operation *> &needed,
                                                bool allowsMaxima) {
  GroupSearch search(main, allowsMaxima);
  for (Operation &op : main) {
    if (needed.contains(&op) || isa<ReadOp>(op)) search.visit(&op);
  }
  return search.finish();
}

}  // namespace fleet::passes
