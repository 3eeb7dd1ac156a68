#include "passes/mesh/factors.h"

#include <deque>
#include <numeric>

#include "llvm/ADT/IntEqClasses.h"

namespace fleet::passes {
namespace {

/// These give finite results and gradients for the zeros that pad a part.
bool toleratesPadding(Operation *op) {
  if (auto quotient = dyn_cast<DivOp>(op)) return typeOf(quotient.getRhs()).getRank() == 0;
  return isa<AddOp, SubOp, MulOp, MaxOp, MinOp, ReluOp, GeluOp, TanhOp, SigmoidOp, ErfOp, CompareOp,
             SelectOp, CastOp>(op);
}

class FactorSearch {
 public:
  explicit FactorSearch(Block &main) {
    main.walk([&](WriteOp write) { written_.insert(write.getVar()); });
    findFunc(main.getParentOp()->getParentOp(), kStartup).walk([&](ReadOp read) {
      written_.insert(read.getVar());
    });
    main.walk([&](ReadOp read) {
      if (read->getBlock() != &main) written_.insert(read.getVar());
    });
  }

  void visit(Operation *op) {
    linked_.clear();
    link(op);
    if (isa<NameOp, ConstantOp>(op)) return;
    llvm::SetVector<Value> values = valuesUsedBy(op);
    values.insert_range(op->getResults());
    for (const Value value : values) {
      for (unsigned dim = 0; dim < denseType(value.getType()).getRank(); ++dim) {
        const unsigned node = nodeOf(value, dim);
        if (!linked_.contains(node)) nodes_[node].obstacle = op;
      }
    }
  }

  std::vector<Factor> finish() {
    classes_.compress();
    std::vector<Factor> factors(classes_.getNumClasses());
    const auto extentOf = [](const Node &node) {
      return denseType(node.member.value.getType()).getDimSize(node.member.dim);
    };
    for (const auto [number, node] : llvm::enumerate(nodes_)) {
      Factor &factor = factors[classes_[number]];
      factor.extent =
          factor.members.empty() ? extentOf(node) : std::min(factor.extent, extentOf(node));
      factor.members.push_back(node.member);
      if (node.variable) factor.variables.insert(node.variable);
      factor.unit = std::lcm(factor.unit, node.unit);
      factor.isMultiplied |= node.isMultiplied;
      if (factor.obstacle == nullptr) factor.obstacle = node.obstacle;
    }
    for (const auto [number, node] : llvm::enumerate(nodes_)) {
      Factor &factor = factors[classes_[number]];
      if (factor.variables.empty() || factor.obstacle != nullptr) continue;
      if (node.takesOneRun != nullptr && extentOf(node) != factor.extent)
        factor.obstacle = node.takesOneRun;
      if (extentOf(node) % factor.extent != 0 || node.begin % factor.extent != 0)
        factor.obstacle = node.member.value.getDefiningOp();
    }
    std::erase_if(factors, [](const Factor &factor) { return factor.variables.empty(); });
    return factors;
  }

 private:
  struct Node {
    Factor::Member member;
    VarOp variable;
    int64_t unit = 1;
    int64_t begin = 0;  ///< Of a slice.
    bool isMultiplied = false;
    Operation *obstacle = nullptr;
    Operation *takesOneRun = nullptr;
  };

  unsigned nodeOf(Value value, unsigned dim) {
    const auto [first, isNew] = firstNodes_.try_emplace(value, nodes_.size());
    const unsigned node = first->second + dim;
    for (unsigned each = 0; isNew && each < denseType(value.getType()).getRank(); ++each)
      nodes_.push_back({.member = {value, each}});
    classes_.grow(nodes_.size());
    return node;
  }

  /// Says that the op at hand can do with a part of a dimension.
  Node &allow(Value value, unsigned dim) {
    const unsigned node = nodeOf(value, dim);
    linked_.insert(node);
    return nodes_[node];
  }

  void join(Value one, unsigned dim, Value other, unsigned otherDim) {
    allow(one, dim);
    allow(other, otherDim);
    classes_.join(nodeOf(one, dim), nodeOf(other, otherDim));
  }

  void joinAll(Value one, Value other) {
    for (unsigned dim = 0; dim < typeOf(one).getRank(); ++dim) join(one, dim, other, dim);
  }

  static unsigned lastOf(Value value) { return typeOf(value).getRank() - 1; }

  void link(Operation *op) {
    if (toleratesPadding(op)) {
      for (const Value operand : op->getOperands()) joinAll(operand, op->getResult(0));
      return;
    }
    llvm::TypeSwitch<Operation *>(op)
        .Case([&](ReadOp read) {
          VarOp var = vars_.find(read, read.getVar());
          if (var.getKind() == VarKind::State || written_.contains(read.getVar())) return;
          joinAll(read, firstReads_.try_emplace(var, read).first->second);
          for (unsigned dim = 0; dim < read.getType().getRank(); ++dim)
            allow(read, dim).variable = var;
        })
        .Case([&](ExpandOp expand) {
          for (unsigned dim = 0; dim < expand.getType().getRank(); ++dim) allow(expand, dim);
          for (const auto [dim, target] : llvm::enumerate(expand.getDims()))
            join(expand.getInput(), dim, expand, target);
        })
        .Case([&](TransposeOp transpose) {
          for (const auto [dim, source] : llvm::enumerate(transpose.getOrder()))
            join(transpose, dim, transpose.getInput(), source);
        })
        .Case([&](ReshapeOp reshape) {
          const Extents before = shapeOf(reshape.getInput());
          const Extents after = shapeOf(reshape);
          if (!before.empty() && !after.empty() && before.back() == after.back())
            join(reshape.getInput(), before.size() - 1, reshape, after.size() - 1);
        })
        .Case([&](SliceOp slice) {
          joinAll(slice.getInput(), slice);
          allow(slice, slice.getDim()).begin = slice.getBeginAttr().getInt();
        })
        .Case([&](MatmulOp product) {
          const unsigned depth = product.getTransposeLhs() ? 0 : 1;
          const unsigned column = product.getTransposeRhs() ? 0 : 1;
          join(product.getLhs(), depth, product.getRhs(), 1 - column);
          join(product.getRhs(), column, product, 1);
          allow(product.getLhs(), depth).takesOneRun = op;
          allow(product.getRhs(), 0).isMultiplied = allow(product.getRhs(), 1).isMultiplied = true;
        })
        .Case([&](AttentionOp attention) {
          const Value output = attention.getOutput();
          if (!attention.getTotals().use_empty()) return;
          for (const Value input : op->getOperands().take_front(3)) join(input, 2, output, 2);
          allow(output, 2).unit = typeOf(output).getDimSize(2) / attention.getHeadsAttr().getInt();
          allow(output, 2).takesOneRun = op;
        })
        .Case([&](GatherOp lookup) {
          if (!lookup.getSparse() && lookup.getType().getElementType().isF32())
            allow(lookup.getTable(), 0).takesOneRun = op;
        })
        .Case<SoftmaxOp, SoftmaxCrossEntropyOp, InTopKOp>([&](Operation *) {
          const Value scores = op->getOperand(0);
          allow(scores, lastOf(scores)).takesOneRun = op;
          if (isa<SoftmaxOp>(op)) join(scores, lastOf(scores), op->getResult(0), lastOf(scores));
        });
  }

  DenseSet<StringRef> written_;  ///< And the other variables that must stay whole.
  VarIndex vars_;
  DenseMap<VarOp, Value> firstReads_;
  DenseMap<Value, unsigned> firstNodes_;
  std::deque<Node> nodes_;
  llvm::IntEqClasses classes_;
  DenseSet<unsigned> linked_;  ///< The nodes that the op at hand allows.
};

}  // namespace

int64_t Factor::elements() const {
  int64_t count = 0;
  for (VarOp var : variables) count += var.getType().getNumElements();
  return count;
}

std::vector<Factor> findFactors(Block &main, const DenseSet<Operation *> &needed) {
  FactorSearch search(main);
  for (Operation &op : main) {
    if (needed.contains(&op) || isa<ReadOp>(op)) search.visit(&op);
  }
  return search.finish();
}

}  // namespace fleet::passes
