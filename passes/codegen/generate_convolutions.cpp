#include "passes/codegen/convolution.h"
#include "passes/codegen/kernel_table.h"
#include "passes/lowering/algorithms.h"
#include "passes/lowering/halves.h"

namespace fleet::passes {

#define GEN_PASS_DEF_GENERATECONVOLUTIONS
#include "passes/passes.h.inc"

namespace {

using Generator = void (*)(TileBuilder &, const Geometry &);

/// Generates each kernel once, since a network repeats a few geometries many times.
class Kernels {
 public:
  Kernels(ModuleOp program, Registers registers) : table_(program), registers_(registers) {}

  mlir::SymbolRefAttr of(Generator generate, StringRef name, WindowAttr window, const Geometry &g) {
    mlir::SymbolRefAttr &symbol =
        known_[{name, window, g.element, g.height, g.width, g.channels, g.outputs}];
    if (!symbol) {
      TileBuilder kernel(window.getContext(), registers_);
      generate(kernel, g);
      symbol = table_.add(kernel.function(), name);
    }
    return symbol;
  }

 private:
  KernelTable table_;
  Registers registers_;
  DenseMap<std::tuple<StringRef, Attribute, Type, int64_t, int64_t, int64_t, int64_t>,
           mlir::SymbolRefAttr>
      known_;
};

/// Replaces a convolution, or one of its gradients, with launches that pack its filter and use it.
class Launcher {
 public:
  Launcher(Operation *op, const Geometry &geometry, Kernels &kernels)
      : op_(op), g_(geometry), kernels_(kernels), b_(op) {}

  Value direct() {
    const bool pairs = g_.element.isBF16();
    if (isa<Conv2dOp>(op_)) {
      return convolve(direct::forward, "conv2d",
                      pairs ? pairedFilter(1, {3, 4, 1, 0, 2}) : filterAs({2, 3, 1, 0}));
    }
    if (isa<Conv2dGradInputOp>(op_)) {
      return convolve(direct::gradInput, "conv2d_grad_input",
                      pairs ? pairedFilter(0, {3, 0, 4, 2, 1}) : filterAs({2, 0, 3, 1}));
    }
    return unpack(sumOverSamples(direct::gradFilter, "conv2d_grad_filter", packedType()));
  }

  Value winograd() {
    const Type points = floats({winograd::kPoints, g_.channels * g_.outputs});
    if (isa<Conv2dGradFilterOp>(op_)) {
      const Value sums = sumOverSamples(winograd::gradFilter, "winograd_grad_filter", points);
      return unpack(once(winograd::transformFilterGrad, "winograd_unpack", sums, packedType()));
    }
    const bool forward = isa<Conv2dOp>(op_);
    const Value filter = forward ? filterAs({2, 3, 1, 0}) : filterAs({2, 3, 0, 1});
    const Value packed = once(winograd::transformFilter, "winograd_pack", filter, points);
    return forward ? convolve(winograd::forward, "winograd", packed)
                   : convolve(winograd::gradInput, "winograd_grad_input", packed);
  }

 private:
  Type floats(ArrayRef<Extent> shape) { return tensorType(shape, b_.getF32Type()); }
  Type packedType() { return floats({g_.windowRows, g_.windowColumns, g_.channels, g_.outputs}); }
  Value filterAs(ArrayRef<int64_t> order) {
    const Value filter = op_->getOperand(1);
    return b_.transpose(isHalf(filter) ? b_.convert(filter, b_.getF32Type()) : filter, order);
  }
  /// The filter with dimension `dim` cut into pairs, in that `order`.
  Value pairedFilter(unsigned dim, ArrayRef<int64_t> order) {
    Extents shape = shapeOf(op_->getOperand(1));
    shape[dim] = shape[dim].constant() / 2;
    shape.insert(shape.begin() + dim + 1, 2);
    return b_.transpose(b_.reshape(op_->getOperand(1), shape), order);
  }
  Value unpack(Value gradient) { return b_.transpose(gradient, {3, 2, 0, 1}); }

  LaunchOp launch(Generator generate, StringRef name, ValueRange inputs, Type type,
                  const Extent &range, Attribute store) {
    const auto kernel = kernels_.of(generate, name, op_->getAttrOfType<WindowAttr>("window"), g_);
    const Extent work =
        range * (g_.outHeight * g_.outWidth * g_.filterSize() / kProductsPerAccess + 1);
    return b_.make<LaunchOp>(type, kernel, inputs, b_.getArrayAttr({}), range.str(), work.str(),
                             b_.getArrayAttr(store));
  }

  Value once(Generator generate, StringRef name, Value input, Type type) {
    return launch(generate, name, input, type, 1, b_.getArrayAttr({})).getResult(0);
  }

  /// A launch over the samples, whose flops are those of the direct method, as libraries count
  /// them.
  Value overSamples(Generator generate, StringRef name, ValueRange inputs, Type type,
                    Attribute store) {
    const Extent samples = shapeOf(inputs[0])[0];
    const Extent flops = samples * (2 * g_.outHeight * g_.outWidth * g_.filterSize());
    const LaunchOp product = launch(generate, name, inputs, type, samples, store);
    setAlgorithm(product, algorithmOf(op_));
    return withFlops(product, flops).getResult(0);
  }

  Value convolve(Generator generate, StringRef name, Value filter) {
    return overSamples(generate, name, {op_->getOperand(0), filter}, op_->getResult(0).getType(),
                       b_.getArrayAttr({}));
  }

  Value sumOverSamples(Generator generate, StringRef name, Type type) {
    return overSamples(generate, name, op_->getOperands(), type, b_.getStringAttr("sum"));
  }

  Operation *op_;
  const Geometry &g_;
  Kernels &kernels_;
  Builder b_;
};

bool hasGeneratedKernel(Algorithm algorithm) {
  return llvm::is_contained({plan::Step::DIRECT, plan::Step::DIRECT_BF16, plan::Step::WINOGRAD},
                            algorithm);
}

bool covers(Algorithm algorithm, const Geometry &g, const Registers &registers) {
  if (algorithm == plan::Step::WINOGRAD) return winograd::covers(g);
  return algorithm == plan::Step::DIRECT ? direct::covers(g)
                                         : direct::multipliesPairs(g, registers);
}

void replaceWithLaunches(Operation *op, Geometry g, Kernels &kernels) {
  const Algorithm algorithm = algorithmOf(op);
  if (algorithm == plan::Step::DIRECT) {
    widenProduct(op);
    g.element = mlir::Float32Type::get(op->getContext());
  }
  Launcher launcher(op, g, kernels);
  const Value result = algorithm == plan::Step::WINOGRAD ? launcher.winograd() : launcher.direct();
  op->replaceAllUsesWith(ValueRange(result));
  op->erase();
  hoistAround(result.getDefiningOp());
}

struct GenerateConvolutions : impl::GenerateConvolutionsBase<GenerateConvolutions> {
  void runOnOperation() override {
    const FailureOr<Target> target = targetOf(getOperation());
    if (failed(target)) return signalPassFailure();
    const Registers registers = Registers::of(*target);
    SmallVector<Operation *> generated;
    getOperation().walk([&](Operation *op) {
      if (isConvolution(op) && hasGeneratedKernel(algorithmOf(op))) generated.push_back(op);
    });
    Kernels kernels(getOperation(), registers);
    for (Operation *op : generated) {
      const std::optional<Geometry> g = Geometry::of(op);
      if (!g || !covers(algorithmOf(op), *g, registers)) {
        std::ignore = refuseAlgorithm(op);
        return signalPassFailure();
      }
      replaceWithLaunches(op, *g, kernels);
    }
  }
};

}  // namespace
}  // namespace fleet::passes
