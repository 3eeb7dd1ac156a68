// Sizes as tensors, and the sizes that the compiler can read from a tensor.

#include <numeric>

#include "frontends/layers/layer.h"

namespace fleet::layers {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

Expr sizeScalar(Builder &b, const Extent &size) {
  if (!size.isStatic()) return sizeOf(b, size);
  return b.constant(static_cast<double>(size.constant()), tensorType({}, b.getI64Type()));
}

/// Works out the elements of small tensors of integers or booleans, in row-major order.
class SizeFolder {
 public:
  using Known = std::optional<Extents>;

  Known fold(Value value) {
    constexpr int64_t kMostElements = 64;
    constexpr int kDeepest = 256;
    if (const auto found = known_.find(value); found != known_.end()) return found->second;
    const RankedTensorType type = typeOf(value);
    Operation *op = value.getDefiningOp();
    if (op == nullptr || !type.getElementType().isInteger() || !type.hasStaticShape() ||
        type.getNumElements() > kMostElements || depth_ == kDeepest)
      return std::nullopt;
    SmallVector<Extents, 2> operands;
    ++depth_;
    for (const Value operand : op->getOperands()) {
      if (const Known elements = fold(operand)) operands.push_back(*elements);
    }
    --depth_;
    const bool isKnown = operands.size() == op->getNumOperands();
    return known_[value] = isKnown ? compute(op, operands, type.getNumElements()) : std::nullopt;
  }

 private:
  static Known compute(Operation *op, ArrayRef<Extents> x, int64_t count) {
    if (isa<ReshapeOp, CastOp, CheckIndicesOp>(op)) return x[0];
    if (auto constant = dyn_cast<ConstantOp>(op))
      return Extents(count, static_cast<int64_t>(constant.getValue()));
    if (auto extent = dyn_cast<ExtentOp>(op))
      return Extents{Extent::of(extent.getExtent()).replace(Dim::GlobalBatch, Dim::Batch)};
    if (auto array = dyn_cast<ArrayOp>(op)) {
      return Extents(llvm::map_range(
          array.getElements().getValues<llvm::APInt>(), [](const llvm::APInt &number) {
            return number.getBitWidth() > 8 ? number.getSExtValue()
                                            : static_cast<int64_t>(number.getZExtValue());
          }));
    }
    if (isa<ExpandOp>(op) && x[0].size() == 1) return Extents(count, x[0][0]);
    if (op->hasTrait<Pointwise>()) {
      Extents result;
      for (int64_t at = 0; at < count; ++at) {
        const Extents here(
            llvm::map_range(x, [&](const Extents &all) { return all[all.size() > 1 ? at : 0]; }));
        const std::optional<Extent> element = computeOne(op, here);
        if (!element) return std::nullopt;
        result.push_back(*element);
      }
      return result;
    }
    const auto isVector = [](Type type) { return shapeOf(type).size() <= 1; };
    if (!llvm::all_of(op->getOperandTypes(), isVector) || !isVector(op->getResult(0).getType()))
      return std::nullopt;
    return computeVector(op, x, count);
  }

  static Known computeVector(Operation *op, ArrayRef<Extents> x, int64_t count) {
    Extents result;
    if (auto slice = dyn_cast<SliceOp>(op); slice && slice.getFrom().isStatic()) {
      llvm::append_range(result, ArrayRef(x[0]).slice(slice.getFrom().constant(), count));
    } else if (isa<ConcatOp>(op)) {
      for (const Extents &part : x) llvm::append_range(result, part);
    } else if (isa<IotaOp>(op)) {
      llvm::append_range(result, llvm::seq(count));
    } else if (isa<TakeOp>(op)) {
      for (const Extent &position : x[1]) {
        if (!position.isStatic() || position.constant() < 0 ||
            position.constant() >= std::ssize(x[0]))
          return std::nullopt;
        result.push_back(x[0][position.constant()]);
      }
    } else if (auto sum = dyn_cast<ReduceOp>(op); sum && sum.getKind() == Reduction::Sum) {
      result.push_back(std::accumulate(x[0].begin(), x[0].end(), Extent()));
    } else if (auto running = dyn_cast<CumulateOp>(op);
               running && running.getKind() == ir::Cumulation::Product) {
      for (int64_t at = 0; at < count; ++at)
        result.push_back(product(running.getReverse() ? ArrayRef(x[0]).drop_front(at)
                                                      : ArrayRef(x[0]).take_front(at + 1)));
    }
    return result.empty() ? Known() : result;
  }

  static std::optional<Extent> computeOne(Operation *op, ArrayRef<Extent> x) {
    if (isa<AddOp>(op)) return x[0] + x[1];
    if (isa<SubOp>(op)) return x[0] - x[1];
    if (isa<MulOp>(op)) return x[0] * x[1];
    if (isa<MinOp>(op)) return lesser(x[0], x[1]);
    if (isa<MaxOp>(op)) return x[0] + x[1] - lesser(x[0], x[1]);
    if (isa<FloorDivOp>(op))
      return x[1].isStatic() && x[1].constant() > 0 ? x[0].floorDivide(x[1].constant())
                                                    : x[0].divide(x[1]);
    if (isa<SelectOp>(op) && x[0].isStatic()) return x[0] == 0 ? x[2] : x[1];
    auto comparison = dyn_cast<CompareOp>(op);
    const Extent excess = comparison ? x[0] - x[1] : Extent();
    if (!comparison || !(excess.isStatic() || excess.isAtLeast(1) || (excess * -1).isAtLeast(1)))
      return std::nullopt;
    const bool isAbove = excess.isAtLeast(1);
    const bool isEqual = excess == 0;
    const std::array holds = {isEqual,  !isEqual, !isAbove && !isEqual,
                              !isAbove, isAbove,  isAbove || isEqual};
    return holds.at(static_cast<size_t>(comparison.getPredicate())) ? 1 : 0;
  }

  DenseMap<Value, Known> known_;
  int depth_ = 0;
};

}  // namespace

Variable size_value(const Size &size, Where where) {
  Layer layer("size", where);
  return layer.finish(sizeScalar(layer.b, Access::extent(size)));
}

Variable shape_of(const Variable &x, Where where) {
  Layer layer("shape", where);
  SmallVector<Value> sizes;
  for (const Extent &size : layer.useStored(x).shape())
    sizes.push_back(layer.b.reshape(sizeScalar(layer.b, size), Extent(1)));
  if (sizes.empty())
    layer.refuse("{} has no dimensions, and a tensor cannot be empty", layer.called(x));
  return layer.finish(layer.b.concat(sizes, 0));
}

std::optional<SizeList> known_sizes(const Variable &x) {
  NameOp name = Access::graph(x)->findName(x.name());
  if (!name || !isa<RankedTensorType>(name.getValue().getType())) return std::nullopt;
  const SizeFolder::Known sizes = SizeFolder().fold(name.getValue());
  return sizes ? std::optional(sizesOf(*sizes)) : std::nullopt;
}

}  // namespace fleet::layers
