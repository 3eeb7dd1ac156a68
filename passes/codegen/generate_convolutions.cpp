#include "passes/codegen/convolution.h"
#include "passes/codegen/kernel_table.h"
#include "passes/lowering/halves.h"

namespace fleet::passes {

#define GEN_PASS_DEF_GENERATECONVOLUTIONS
#include "passes/passes.h.inc"

namespace {

/// Up to here, bf16's double rate gains more than Winograd's method, whose products need f32.
constexpr int64_t kMostPairedChannels = 16;

using Generator = void (*)(TileBuilder &, const Geometry &);

/// Generates each kernel once, since a network repeats a few geometries many times.
class Kernels {
 public:
  explicit Kernels(ModuleOp program) : table_(program) {}

  mlir::SymbolRefAttr of(Generator generate, StringRef name, WindowAttr window, const Geometry &g) {
    mlir::SymbolRefAttr &symbol =
        known_[{name, window, g.element, g.height, g.width, g.channels, g.outputs}];
    if (!symbol) {
      TileBuilder kernel(window.getContext(), Registers::ofHost());
      generate(kernel, g);
      symbol = table_.add(kernel.function(), name);
    }
    return symbol;
  }

 private:
  KernelTable table_;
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

  /// A launch over the samples. It counts the operations of the direct method, as libraries do.
  Value overSamples(Generator generate, StringRef name, ValueRange inputs, Type type,
                    Attribute store) {
    const Extent samples = shapeOf(inputs[0])[0];
    const Extent flops = samples * (2 * g_.outHeight * g_.outWidth * g_.filterSize());
    return withFlops(launch(generate, name, inputs, type, samples, store), flops).getResult(0);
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

void replaceWithLaunches(Operation *op, Kernels &kernels) {
  const auto window = op->getAttrOfType<WindowAttr>("window");
  if (!window.getChannelsLast() || window.getGroups() != 1 ||
      window.getDilations().asArrayRef() != ArrayRef<int64_t>{1, 1})
    return;
  const Value result = op->getResult(0);
  Geometry g(window, typeOf(isa<Conv2dGradInputOp>(op) ? result : op->getOperand(0)),
             typeOf(isa<Conv2dGradFilterOp>(op) ? result : op->getOperand(1)));
  if (!winograd::covers(g) && !direct::covers(g)) return;
  const bool pairs = direct::multipliesPairs(g, Registers::ofHost());
  const bool transforms =
      winograd::covers(g) && !(pairs && std::min(g.channels, g.outputs) <= kMostPairedChannels);
  if (!transforms && !pairs) {
    widenProduct(op);
    g.element = mlir::Float32Type::get(op->getContext());
  }
  Launcher launcher(op, g, kernels);
  op->replaceAllUsesWith(ValueRange(transforms ? launcher.winograd() : launcher.direct()));
  op->erase();
}

struct GenerateConvolutions : impl::GenerateConvolutionsBase<GenerateConvolutions> {
  void runOnOperation() override {
    Kernels kernels(getOperation());
    getOperation().walk([&](Operation *op) {
      if (isa<Conv2dOp, Conv2dGradInputOp, Conv2dGradFilterOp>(op))
        replaceWithLaunches(op, kernels);
    });
  }
};

}  // namespace
}  // namespace fleet::passes
