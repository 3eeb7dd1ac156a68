#include "passes/codegen/kernel_table.h"
#include "passes/codegen/tiled_product.h"
#include "passes/lowering/algorithms.h"

namespace fleet::passes {

#define GEN_PASS_DEF_GENERATEPRODUCTS
#include "passes/passes.h.inc"

namespace {

/// A panel is this many registers wide.
constexpr int64_t kPanelRegisters = 2;

/// [rows, inner] times [panel, inner, width], over a range of panels. The one size is the rows.
void generate(TileBuilder &b, const Registers &registers, int64_t inner, int64_t columns) {
  const int64_t width = kPanelRegisters * registers.lanes;
  const Value rows = b.size(0);
  const std::array buffers = {b.buffer(0), b.buffer(1), b.buffer(2)};
  b.forEach(b.begin(), b.end(), 1, [&](Value panel) {
    Value first = b.integer(0);
    // Each height leaves a whole number of the next one's tiles to a batch that is a power of two.
    const int64_t even = registers.count / 4;
    for (int64_t height = even * 3 / 2; height > 0; height = height > even ? even : height / 2) {
      const int64_t unit = height > even ? 2 * height : height;
      const Value last = b.mul(b.div(rows, unit), unit);
      b.forEach(first, last, height, [&](Value row) {
        b.multiply(
            {.rows = height,
             .columns = width,
             .outerBegin = b.integer(0),
             .outerEnd = b.integer(1),
             .inner = inner,
             .scalars = {buffers[0], b.mul(row, inner), inner, 0, 1},
             .vectors = {buffers[1], b.mul(panel, inner * width), 0, 0, width},
             .result = {buffers[2], b.add(b.mul(row, columns), b.mul(panel, width)), columns},
             .accumulates = false,
             .lookahead = inner * width});
      });
      first = last;
    }
  });
}

void replaceWithLaunch(MatmulOp op, const Registers &registers, KernelTable &table) {
  const int64_t width = kPanelRegisters * registers.lanes;
  const RankedTensorType weights = op.getRhs().getType();
  const int64_t inner = op.getLhs().getType().getDimSize(1);
  const int64_t panels = op.getType().getDimSize(1) / width;
  Builder outside(op->getParentOfType<ScanOp>());
  const Value packed =
      op.getTransposeRhs()
          ? outside.transpose(outside.reshape(op.getRhs(), {panels, width, inner}), {0, 2, 1})
          : outside.transpose(outside.reshape(op.getRhs(), {inner, panels, width}), {1, 0, 2});

  TileBuilder kernel(op.getContext(), registers);
  generate(kernel, registers, inner, panels * width);
  Builder b(op);
  const Extent rows = shapeOf(op)[0];
  const Extent work = rows * (weights.getNumElements() / kProductsPerAccess);
  auto launch = b.make<LaunchOp>(op.getType(), table.add(kernel.function(), "product"),
                                 ValueRange{op.getLhs(), packed}, b.getStrArrayAttr({rows.str()}),
                                 std::to_string(panels), work.str(),
                                 b.getArrayAttr({Attribute(b.getArrayAttr({}))}));
  setAlgorithm(launch, algorithmOf(op));
  op->replaceAllUsesWith(withFlops(launch, rows * (2 * weights.getNumElements())));
  op.erase();
}

struct GenerateProducts : impl::GenerateProductsBase<GenerateProducts> {
  void runOnOperation() override {
    const FailureOr<Target> target = targetOf(getOperation());
    if (failed(target)) return signalPassFailure();
    const Registers registers = Registers::of(*target);
    KernelTable table(getOperation());
    const mlir::WalkResult result = getOperation().walk([&](MatmulOp op) -> mlir::WalkResult {
      if (algorithmOf(op) != plan::Step::PREPACKED) return success();
      if (isHalf(op) || !canPrepack(op, registers)) return refuseAlgorithm(op);
      replaceWithLaunch(op, registers, table);
      return success();
    });
    if (result.wasInterrupted()) signalPassFailure();
  }
};

}  // namespace

bool canPrepack(MatmulOp product, const Registers &registers) {
  auto scan = product->getParentOfType<ScanOp>();
  return scan && !product.isOfStacks() && !product.getTransposeLhs() &&
         product.getRhs().getType().hasStaticShape() &&
         !scan.getRegion().isAncestor(product.getRhs().getParentRegion()) &&
         product.getType().getDimSize(1) % (kPanelRegisters * registers.lanes) == 0;
}

}  // namespace fleet::passes
