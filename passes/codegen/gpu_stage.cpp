#include "passes/codegen/gpu_stage.h"

#include "passes/codegen/vector_body.h"

namespace fleet::passes {
namespace {

/// A longer row is better shared among blocks than left to one.
constexpr int64_t kLongestRow = 1 << 16;
/// The threads of a block hold their stages' pointers in registers and constant memory.
constexpr size_t kMostStages = 8;

bool isShortRow(const std::optional<Extent> &length) {
  return length && length->isStatic() && length->constant() <= kLongestRow;
}

bool reducesRows(const GpuStage &stage) {
  return stage.reduces() && llvm::is_sorted(stage.isReduced) && isShortRow(stage.terms());
}

/// Whether each of `rows` equal parts of the stage reads only that part of `memref`.
bool readsOwnRow(const GpuStage &stage, Value memref, const Extent &rows) {
  return llvm::all_of(memref.getUses(), [&](mlir::OpOperand &use) {
    if (use.getOwner() != stage.generic) return false;
    const mlir::AffineMap map = stage.generic.getMatchingIndexingMap(&use);
    const auto isInPlace = [&](unsigned dim) { return map.getDimPosition(dim) == dim; };
    return llvm::all_of(llvm::seq(map.getNumResults()), isInPlace) &&
           isShortRow(product(stage.shapes.at(memref)).divide(rows));
  });
}

bool canJoin(const GpuStages &group, const GpuStage &stage) {
  const Extent rows = group.front().items();
  const bool fits = stage.reduces() ? reducesRows(stage) && stage.items() == rows
                                    : isShortRow(stage.items().divide(rows));
  if (!fits || stage.scatters() || group.size() == kMostStages) return false;
  return llvm::all_of(stage.launch->getOpOperands(), [&](mlir::OpOperand &operand) {
    Operation *producer = beforeReshapes(operand.get()).getDefiningOp();
    const auto isProducer = [&](const GpuStage &earlier) { return earlier.launch == producer; };
    return llvm::none_of(group, isProducer) ||
           readsOwnRow(stage, stage.generic->getBlock()->getArgument(operand.getOperandNumber()),
                       rows);
  });
}

}  // namespace

Value beforeReshapes(Value tensor) {
  while (auto reshape = tensor.getDefiningOp<ReshapeOp>()) tensor = reshape.getInput();
  return tensor;
}

GpuStage::GpuStage(LaunchOp launch, linalg::GenericOp generic) : launch(launch), generic(generic) {
  auto sizes = launch.getSizes().getAsValueRange<mlir::StringAttr>().begin();
  const auto bind = [&](Value memref, llvm::function_ref<Extent()> dynamicSize) {
    Extents &shape = shapes[memref];
    for (const int64_t size : cast<mlir::MemRefType>(memref.getType()).getShape())
      shape.push_back(mlir::ShapedType::isDynamic(size) ? dynamicSize() : Extent(size));
  };
  DenseMap<Value, Extent> scalars;
  for (const Value argument : generic->getBlock()->getArguments()) {
    if (isa<mlir::MemRefType>(argument.getType())) {
      bind(argument, [&] { return Extent::of(*sizes++); });
    } else {
      scalars[argument] = Extent::of(*sizes++);
    }
  }
  for (memref::AllocaOp domain : generic->getBlock()->getOps<memref::AllocaOp>()) {
    auto next = domain.getDynamicSizes().begin();
    bind(domain, [&] { return scalars.at(*next++); });
  }
  for (unsigned loop = 0; loop < generic.getNumLoops(); ++loop) {
    Value operand;
    unsigned dim = 0;
    if (succeeded(generic.mapIterationSpaceDimToOperandDim(loop, operand, dim)))
      loops.push_back(shapes.at(operand)[dim]);
    isReduced.push_back(passes::isReduced(generic, loop));
  }
}

Extent GpuStage::count(bool reduced) const {
  Extent total = 1;
  for (const auto &[extent, kind] : llvm::zip_equal(loops, isReduced)) {
    if (kind == reduced) total = total * extent;
  }
  return total;
}

bool GpuStage::scatters() const {
  return generic.walk([](memref::StoreOp) { return mlir::WalkResult::interrupt(); })
      .wasInterrupted();
}

Value GpuStage::tensorOf(mlir::BlockArgument memref) const {
  const unsigned number = memref.getArgNumber();
  const unsigned inputs = launch.getNumOperands();
  return number < inputs ? launch.getOperand(number) : launch.getResult(number - inputs);
}

std::vector<GpuStages> groupStages(Block &block,
                                   llvm::function_ref<linalg::GenericOp(LaunchOp)> genericOf) {
  std::vector<GpuStages> groups;
  // The groups that can still move down to a later launch, because nothing else has used them.
  DenseSet<size_t> open;
  DenseMap<Operation *, size_t> groupOf;
  for (Operation &op : block) {
    if (isa<ReshapeOp>(op)) continue;
    llvm::SetVector<size_t> used;
    for (const Value value : valuesUsedBy(&op)) {
      const auto found = groupOf.find(beforeReshapes(value).getDefiningOp());
      if (found != groupOf.end() && open.erase(found->second)) used.insert(found->second);
    }
    auto launch = dyn_cast<LaunchOp>(op);
    const linalg::GenericOp generic = launch ? genericOf(launch) : nullptr;
    if (!generic) continue;
    GpuStage stage(launch, generic);
    const auto joined =
        llvm::find_if(used, [&](size_t number) { return canJoin(groups[number], stage); });
    const size_t number = joined == used.end() ? groups.size() : *joined;
    if (number == groups.size()) groups.emplace_back();
    groups[number].push_back(std::move(stage));
    groupOf[launch] = number;
    if (reducesRows(groups[number].front())) open.insert(number);
  }
  return groups;
}

}  // namespace fleet::passes
