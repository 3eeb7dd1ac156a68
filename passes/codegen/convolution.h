#pragma once

// Kernels for convolutions on channels-last images. Each takes the buffers of its op, with the
// filter packed as it says, and runs over a range of samples.

#include "passes/codegen/tiled_product.h"

namespace fleet::passes {

struct Geometry {
  Geometry(WindowAttr window, RankedTensorType images, RankedTensorType filter)
      : element(images.getElementType()),
        height(images.getDimSize(1)),
        width(images.getDimSize(2)),
        channels(images.getDimSize(3)),
        outputs(filter.getDimSize(0)),
        outHeight(window.getOutputSize(0, height)),
        outWidth(window.getOutputSize(1, width)),
        windowRows(window.getSize()[0]),
        windowColumns(window.getSize()[1]),
        rowStride(window.getStrides()[0]),
        columnStride(window.getStrides()[1]),
        rowPadding(window.getPadding()[0]),
        columnPadding(window.getPadding()[1]) {}

  /// The geometry of a convolution or of one of its gradients. Empty unless the images are
  /// channels-last and of a static size, and the window is neither dilated nor grouped.
  static std::optional<Geometry> of(Operation *op) {
    const auto window = op->getAttrOfType<WindowAttr>("window");
    if (!window.getChannelsLast() || window.getGroups() != 1 ||
        window.getDilations().asArrayRef() != ArrayRef<int64_t>{1, 1})
      return std::nullopt;
    const Value result = op->getResult(0);
    const RankedTensorType images = typeOf(isa<Conv2dGradInputOp>(op) ? result : op->getOperand(0));
    if (images.isDynamicDim(1) || images.isDynamicDim(2)) return std::nullopt;
    return Geometry(window, images,
                    typeOf(isa<Conv2dGradFilterOp>(op) ? result : op->getOperand(1)));
  }

  int64_t filterSize() const { return windowRows * windowColumns * channels * outputs; }

  Type element;  ///< The element type of the images and the outputs.
  int64_t height, width, channels, outputs, outHeight, outWidth;
  int64_t windowRows, windowColumns, rowStride, columnStride, rowPadding, columnPadding;
};

namespace direct {

/// Whether the filter and an image fit the second-level cache.
bool covers(const Geometry &g);
/// Whether the kernels take these images' half floats as they are. They then multiply pairs, and
/// the dimension that a packed filter is summed over is halved, with a last one of 2 added.
bool multipliesPairs(const Geometry &g, const Registers &registers);

/// The filter is [window row, window column, channel, output].
void forward(TileBuilder &b, const Geometry &g);
/// The filter is [window row, output, window column, channel].
void gradInput(TileBuilder &b, const Geometry &g);
/// Adds to a gradient of floats that is packed as for `forward`.
void gradFilter(TileBuilder &b, const Geometry &g);

}  // namespace direct

namespace winograd {

/// A transformed tile or filter has a value at each of these points.
constexpr int64_t kPoints = 36;

/// Whether Winograd's method applies, and saves enough products to pay for its transforms.
bool covers(const Geometry &g);

/// [window row, window column, pair] -> [point, pair], where a pair is a channel and an output in
/// either order. The range is one of these kernels' only iteration.
void transformFilter(TileBuilder &b, const Geometry &g);
/// The gradient of transformFilter().
void transformFilterGrad(TileBuilder &b, const Geometry &g);

/// The filter is [point, channel, output].
void forward(TileBuilder &b, const Geometry &g);
/// The filter is [point, output, channel].
void gradInput(TileBuilder &b, const Geometry &g);
/// Adds to a gradient that is packed as for `forward`.
void gradFilter(TileBuilder &b, const Geometry &g);

}  // namespace winograd
}  // namespace fleet::passes
