// Convolutions and pools over one, two or three dimensions, all on the ops for two.

#include <fmt/ranges.h>

#include "frontends/layers/layer.h"

namespace fleet::layers {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

/// How a window slides along one dimension.
struct Slide {
  int64_t size = 1, stride = 1, before = 0, after = 0, dilation = 1;
  int64_t extra = 0;  ///< What a transposed convolution adds at the end.

  [[nodiscard]] int64_t reach() const { return (size - 1) * dilation + 1; }
};
using Slides = SmallVector<Slide, 3>;

Expr windowedInput(Layer &layer, const Variable &input) {
  const Expr x = layer.floats(input);
  const Extents shape = x.shape();
  if (shape.size() < 3 || shape.size() > 5 || !shape[1].isStatic()) {
    layer.refuse("{} must be [batch, channels] and then 1 to 3 more dimensions, not {}",
                 layer.called(input), describe(shape));
  }
  return x;
}

/// Sets one field of each slide, unless `numbers` is empty.
void setEach(Layer &layer, Slides &slides, int64_t Slide::*field, ArrayRef<int64_t> numbers,
             StringRef what, int64_t least) {
  constexpr int64_t kMost = 65536;
  if (numbers.empty()) return;
  const auto isValid = [&](int64_t number) { return number >= least && number <= kMost; };
  if (numbers.size() != slides.size() || !llvm::all_of(numbers, isValid)) {
    layer.refuse("the {} must be {} number(s) from {} to {}, not [{}]", what.str(), slides.size(),
                 least, kMost, fmt::join(numbers, ", "));
  }
  for (auto [slide, number] : llvm::zip_equal(slides, numbers)) slide.*field = number;
}

WindowAttr windowOf(Builder &b, const Slide &down, const Slide &across, int64_t groups = 1,
                    bool ceil = false) {
  const auto both = [&](int64_t Slide::*field) {
    return b.getDenseI64ArrayAttr({down.*field, across.*field});
  };
  return WindowAttr::get(b.getContext(), both(&Slide::size), both(&Slide::stride),
                         both(&Slide::before), both(&Slide::dilation), ceil, false, groups);
}

/// `x` with zeros at the ends of `dim`. A negative count cuts positions off.
Expr withMargins(const Expr &x, int64_t dim, int64_t before, int64_t after) {
  Builder &b = x.builder();
  Extents shape = x.shape();
  SmallVector<Value> parts = {x};
  if (std::min(before, after) < 0)
    parts = {
        b.slice(x, dim, std::max<int64_t>(-before, 0), shape[dim] + std::min<int64_t>(after, 0))};
  for (const auto &[place, count] : {std::pair(1, after), std::pair(0, before)}) {
    shape[dim] = count;
    if (count > 0)
      parts.insert(parts.begin() + place, b.constant(0, tensorType(shape, b.getF32Type())));
  }
  return b.concat(parts, dim);
}

Expr withUnitDim(const Expr &x, int64_t dim) {
  Extents shape = x.shape();
  shape.insert(shape.begin() + dim, 1);
  return x.builder().reshape(x, shape);
}

Expr withoutUnitDim(const Expr &x, int64_t dim) {
  Extents shape = x.shape();
  shape.erase(shape.begin() + dim);
  return x.builder().reshape(x, shape);
}

/// [batch, channels, depth, ...] as [batch × depth, channels, ...].
Expr asPlanes(const Expr &x) {
  const Extents shape = x.shape();
  return x.builder().reshape(moveDim(x, 2, 1), {shape[0] * shape[2], shape[1], shape[3], shape[4]});
}

Expr asVolumes(const Expr &planes, const Extent &batch, const Extent &depth) {
  const Extents shape = planes.shape();
  return moveDim(planes.builder().reshape(planes, {batch, depth, shape[1], shape[2], shape[3]}), 1,
                 2);
}

/// [batch, windows × size]: the depth that each tap of each window meets.
Expr depthsOfTaps(Builder &b, const Extent &batch, const Extent &windows, const Slide &slide) {
  const Extents taps = {batch, windows, slide.size};
  const Expr starts =
      b.iota(taps, 1) * static_cast<double>(slide.stride) - static_cast<double>(slide.before);
  return b.reshape(starts + b.iota(taps, 2) * static_cast<double>(slide.dilation),
                   {batch, windows * slide.size});
}

class Convolver {
 public:
  Convolver(Layer &layer, const Variable &input, const Variable &filter,
            const ConvolutionOptions &options)
      : layer_(layer),
        b_(layer.b),
        x_(windowedInput(layer, input)),
        filter_(layer.floats(filter)),
        groups_(options.groups),
        slides_(x_.shape().size() - 2) {
    if (filter_.shape().size() != x_.shape().size() || !typeOf(filter_).hasStaticShape()) {
      layer.refuse("an input of {} needs a filter of as many fixed sizes, not {}",
                   describe(x_.shape()), describe(filter_.shape()));
    }
    setEach(layer, slides_, &Slide::size, typeOf(filter_).getShape().drop_front(2),
            "filter's sizes", 1);
    setEach(layer, slides_, &Slide::stride, options.strides, "strides", 1);
    setEach(layer, slides_, &Slide::before, options.padding_before, "padding", 0);
    setEach(layer, slides_, &Slide::after, options.padding_after, "padding", 0);
    setEach(layer, slides_, &Slide::dilation, options.dilations, "dilations", 1);
  }

  Expr convolve() {
    requireChannels(typeOf(filter_).getDimSize(1) * groups_);
    for (const auto [axis, slide] : llvm::enumerate(slides_)) {
      if ((slide.reach() - slide.before - slide.after - x_.shape()[axis + 2]).isAtLeast(1))
        layer_.refuse("a filter of {} does not fit an input of {}", describe(filter_.shape()),
                      describe(x_.shape()));
    }
    if (slides_.size() == 1)
      return withoutUnitDim(
          convolvePlanes(withUnitDim(x_, 2), withUnitDim(filter_, 2), {}, slides_[0]), 2);
    if (slides_.size() == 2) return convolvePlanes(x_, filter_, slides_[0], slides_[1]);

    // The depths that a window covers become further channels.
    const Extents x = x_.shape();
    const Extents filter = filter_.shape();
    const Slide &deep = slides_[0];
    const Extent depth =
        (x[2] + (deep.before + deep.after - deep.reach())).floorDivide(deep.stride) + 1;
    const Expr taps = b_.take(moveDim(x_, 2, 1), depthsOfTaps(b_, x[0], depth, deep));
    const Expr apart = moveDim(b_.reshape(taps, {x[0], depth, deep.size, x[1], x[3], x[4]}), 2, 3);
    const Expr planes = b_.reshape(apart, {x[0] * depth, x[1] * deep.size, x[3], x[4]});
    const Expr flat = b_.reshape(filter_, {filter[0], filter[1] * deep.size, filter[3], filter[4]});
    return asVolumes(convolvePlanes(planes, flat, slides_[1], slides_[2]), x[0], depth);
  }

  Expr transpose(const Shape &outputPadding) {
    requireChannels(typeOf(filter_).getDimSize(0));
    setEach(layer_, slides_, &Slide::extra, outputPadding, "output_padding", 0);
    for (const auto [axis, slide] : llvm::enumerate(slides_)) {
      if ((spreadSize(x_.shape()[axis + 2], slide) * -1).isAtLeast(0))
        layer_.refuse("the padding leaves nothing of an input of {}", describe(x_.shape()));
    }
    if (slides_.size() == 1)
      return withoutUnitDim(
          transposePlanes(withUnitDim(x_, 2), withUnitDim(filter_, 2), {}, slides_[0]), 2);
    if (slides_.size() == 2) return transposePlanes(x_, filter_, slides_[0], slides_[1]);

    // Each plane gives a plane for every tap, and those of one depth add up.
    const Extents x = x_.shape();
    const Extents filter = filter_.shape();
    const Slide &deep = slides_[0];
    const Expr flat = b_.reshape(filter_, {filter[0], filter[1] * deep.size, filter[3], filter[4]});
    const Expr planes = transposePlanes(asPlanes(x_), flat, slides_[1], slides_[2]);
    const Extent outputs = filter[1] * groups_;
    const Extents y = planes.shape();
    const Expr apart =
        moveDim(b_.reshape(planes, {x[0], x[2], outputs, deep.size, y[2], y[3]}), 3, 2);
    const Expr taps = b_.reshape(apart, {x[0], x[2] * deep.size, outputs, y[2], y[3]});
    const Expr depths = depthsOfTaps(b_, x[0], x[2], deep);
    return moveDim(b_.segment(Reduction::Sum, taps, depths, spreadSize(x[2], deep)), 1, 2);
  }

 private:
  void requireChannels(int64_t channels) {
    if (groups_ >= 1 && x_.shape()[1] == channels && typeOf(filter_).getDimSize(0) % groups_ == 0)
      return;
    layer_.refuse("a filter of {} in {} group(s) does not fit the channels of {}",
                  describe(filter_.shape()), groups_, describe(x_.shape()));
  }

  static Extent spreadSize(const Extent &size, const Slide &slide) {
    return (size - 1) * slide.stride + (slide.reach() - slide.before - slide.after + slide.extra);
  }

  Expr convolvePlanes(Expr x, const Expr &filter, Slide down, Slide across) {
    // The op pads both ends alike.
    for (const auto &[dim, slide] : {std::pair(2, &down), std::pair(3, &across)}) {
      const int64_t shared = std::min(slide->before, slide->after);
      x = withMargins(x, dim, slide->before - shared, slide->after - shared);
      slide->before = shared;
    }
    return b_.apply<Conv2dOp>(x, filter, windowOf(b_, down, across, groups_));
  }

  Expr transposePlanes(const Expr &x, const Expr &filter, const Slide &down, const Slide &across) {
    Extents shape = x.shape();
    shape[1] = filter.shape()[1] * groups_;
    std::array given = {down, across};
    // The op gives any size that its convolution turns into the input's. Other sizes are cut from
    // its result without padding.
    for (auto [axis, slide] : llvm::enumerate(given)) {
      const int64_t spare = slide.before - slide.after + slide.extra;
      if (spare < 0 || spare >= slide.stride) slide.before = slide.after = slide.extra = 0;
      shape[axis + 2] = spreadSize(shape[axis + 2], slide);
    }
    Expr y = b_.apply<Conv2dGradInputOp>(tensorType(shape, b_.getF32Type()), x, filter,
                                         windowOf(b_, given[0], given[1], groups_));
    for (const auto [axis, wanted, own] : llvm::enumerate(std::array{down, across}, given)) {
      y = withMargins(y, static_cast<int64_t>(axis) + 2, own.before - wanted.before,
                      own.after - own.extra - wanted.after + wanted.extra);
    }
    return y;
  }

  Layer &layer_;
  Builder &b_;
  Expr x_, filter_;
  int64_t groups_;
  Slides slides_;
};

Expr poolPlanes(const Expr &x, PoolType type, const Slide &down, const Slide &across,
                const PoolOptions &options) {
  // The kernels unroll their window.
  constexpr int64_t kLargestWindow = 1024;
  Builder &b = x.builder();
  const Extents shape = x.shape();
  const bool coversAll =
      shape[2] == down.size && shape[3] == across.size && down.before == 0 && across.before == 0;
  const bool isLarge = down.size * across.size > kLargestWindow;
  if (coversAll && (type == PoolType::Avg || isLarge)) {
    const Expr pooled =
        type == PoolType::Max ? b.reduce(Reduction::Max, x, {2, 3}) : meanOver(b, x, {2, 3});
    return b.reshape(pooled, {shape[0], shape[1], 1, 1});
  }
  if (isLarge && std::min(down.size, across.size) > 1)
    return poolPlanes(poolPlanes(x, type, {}, across, options), type, down, {}, options);
  const WindowAttr window = windowOf(b, down, across, 1, options.ceil_mode);
  return type == PoolType::Max ? b.apply<MaxPoolOp>(x, window)
                               : b.apply<AvgPoolOp>(x, window, !options.exclusive);
}

}  // namespace

Variable convolution(const Variable &x, const Variable &filter, const ConvolutionOptions &options,
                     Where where) {
  Layer layer("convolution", where);
  return layer.finish(Convolver(layer, x, filter, options).convolve());
}

Variable transposed_convolution(const Variable &x, const Variable &filter,
                                const ConvolutionOptions &options, const Shape &output_padding,
                                Where where) {
  Layer layer("transposed_convolution", where);
  return layer.finish(Convolver(layer, x, filter, options).transpose(output_padding));
}

Variable pool(const Variable &x, PoolType type, const Shape &window, const PoolOptions &options,
              Where where) {
  constexpr int64_t kLongestSide = 1024;
  Layer layer("pool", where);
  Builder &b = layer.b;
  const Expr input = windowedInput(layer, x);
  const Extents shape = input.shape();
  Slides slides(shape.size() - 2);
  setEach(layer, slides, &Slide::size, window, "window", 1);
  setEach(layer, slides, &Slide::stride, options.strides, "strides", 1);
  setEach(layer, slides, &Slide::before, options.padding, "padding", 0);
  bool coversAll = slides.size() < 3;
  for (const auto [slide, size] : llvm::zip(slides, ArrayRef(shape).drop_front(2))) {
    if (slide.before >= slide.size) layer.refuse("the padding must be smaller than the window");
    if (size.isStatic()) slide.size = std::min(slide.size, size.constant() + 2 * slide.before);
    coversAll = coversAll && size == slide.size && slide.before == 0;
  }
  if (!coversAll &&
      llvm::any_of(slides, [](const Slide &slide) { return slide.size > kLongestSide; }))
    layer.refuse("a window may be at most {} long, unless it covers the input", kLongestSide);
  if (slides.size() == 1)
    return layer.finish(
        withoutUnitDim(poolPlanes(withUnitDim(input, 2), type, {}, slides[0], options), 2));
  if (slides.size() == 2)
    return layer.finish(poolPlanes(input, type, slides[0], slides[1], options));
  // Each plane is pooled, and then each line of depths.
  const Expr volumes = asVolumes(poolPlanes(asPlanes(input), type, slides[1], slides[2], options),
                                 shape[0], shape[2]);
  Extents pooled = volumes.shape();
  const Expr lines = b.reshape(volumes, {pooled[0], pooled[1], pooled[2], pooled[3] * pooled[4]});
  const Expr result = poolPlanes(lines, type, slides[0], {}, options);
  pooled[2] = result.shape()[2];
  return layer.finish(b.reshape(result, pooled));
}

}  // namespace fleet::layers
