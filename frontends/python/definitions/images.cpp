#include "fleet/image_layers.h"
#include "frontends/python/define.h"

namespace fleet::python {

template <>
inline constexpr std::string_view kWords<layers::PadMode> = "constant reflect replicate circular";
template <>
inline constexpr std::string_view kWords<layers::Interpolation> = "nearest linear cubic";
template <>
inline constexpr std::string_view kWords<layers::Outside> = "zeros border reflection";

namespace {

using namespace layers;  // NOLINT(google-build-using-namespace)

void defineWindows(nb::module_ &m) {
  using V = const Variable &;
  using Optional = const MaybeVariable &;
  using Numbers = const Shape &;
  using Sizes = const SizeList &;
  define(m, "conv",
         +[](V x, V filter, Optional bias, Numbers strides, Sizes padding, Numbers dilations,
             std::int64_t groups, Where where) {
           return conv(x, filter, bias, {strides, padding, dilations}, groups, where);
         },
         {"x", "weight", "bias", "stride", "padding", "dilation", "groups"});
  define(m, "conv_transpose",
         +[](V x, V filter, Optional bias, Numbers strides, Sizes padding, Numbers dilations,
             std::int64_t groups, Numbers more, Sizes sides, Where where) {
           return conv_transpose(x, filter, bias, {strides, padding, dilations}, groups, more,
                                 sides, where);
         },
         {"x", "weight", "bias", "stride", "padding", "dilation", "groups", "output_padding",
          "output_size"});
  define(m, "deform_conv2d",
         +[](V x, V offsets, Optional mask, V filter, Optional bias, Numbers strides, Sizes padding,
             Numbers dilations, std::int64_t groups, Where where) {
           return deformable_convolution(x, offsets, mask, filter, bias,
                                         {strides, padding, dilations}, groups, where);
         },
         {"x", "offset", "mask", "weight", "bias", "stride", "padding", "dilation", "groups"});
  define(m, "unfold",
         +[](V x, Numbers window, Numbers strides, Sizes padding, Numbers dilations, Where where) {
           return unfold(x, window, {strides, padding, dilations}, where);
         },
         {"x", "kernel_sizes", "strides", "paddings", "dilations"});
  define(m, "fold",
         +[](V x, Sizes sides, Numbers window, Numbers strides, Sizes padding, Numbers dilations,
             Where where) { return fold(x, sides, window, {strides, padding, dilations}, where); },
         {"x", "output_sizes", "kernel_sizes", "strides", "paddings", "dilations"});
  define(m, "pool",
         +[](V x, PoolType type, Numbers window, Numbers strides, Sizes padding, bool ceil,
             bool exclusive, Where where) {
           return padded_pool(x, type, window, {strides, padding}, ceil, exclusive, where);
         },
         {"x", "pool_type", "kernel_size", "stride", "padding", "ceil_mode", "exclusive"});
  define(m, "pool_positions",
         +[](V x, Sizes sides, Numbers window, Numbers strides, Sizes padding, Where where) {
           return pool_positions(x, sides, window, {strides, padding}, where);
         },
         {"x", "output_size", "kernel_size", "stride", "padding"});
}

Variable interpolated(const Variable &x, const SizeList &sides, Interpolation mode, bool corners,
                      bool halfPixel, const std::vector<Maybe<double>> &steps, Where where) {
  return interpolate(x, sides, {mode, corners, halfPixel, steps}, where);
}

void defineImages(nb::module_ &m) {
  defineWindows(m);
  define(m, "adaptive_pool", adaptive_pool, {"x", "pool_type", "output_size"});
  define(m, "unpool", unpool, {"x", "indices", "output_size"});
  define(m, "pad", pad_with, {"x", "pad", "mode", "value"});
  define(m, "interpolate", interpolated,
         {"x", "size", "mode", "align_corners", "half_pixel", "steps"});
  define(m, "grid_sample", grid_sample, {"x", "grid", "nearest", "padding_mode", "align_corners"});
  define(m, "affine_grid", affine_grid, {"theta", "out_shape", "align_corners"});
  define(m, "pixel_shuffle", pixel_shuffle, {"x", "upscale_factor"});
  define(m, "pixel_unshuffle", pixel_unshuffle, {"x", "downscale_factor"});
  define(m, "channel_shuffle", channel_shuffle, {"x", "groups"});
  define(m, "temporal_shift", temporal_shift, {"x", "seg_num", "shift_ratio"});
}

const Definitions kImages("images", defineImages);

}  // namespace
}  // namespace fleet::python
