// A convolution and its gradients as packed products of windows.

#include "runtime/cpu/algorithms.h"
#include "runtime/cpu/packed_product.h"

namespace fleet::runtime {
namespace {

using Index = std::int64_t;

/// A convolution along one side of its images.
struct Side {
  Index input, output, window, stride, padding;

  [[nodiscard]] Windows::Axis patches(Index unit) const {
    return {input * unit, window * unit, output, -padding * unit, stride * unit};
  }
};

/// The inputs that lie `offset` past a multiple of the stride. They all meet the same taps of the
/// filter, so their gradient is a convolution of stride 1.
struct Phase {
  Phase(const Side &side, Index offset)
      : side(side),
        offset(offset),
        places((side.input - offset + side.stride - 1) / side.stride),
        firstTap((offset + side.padding) % side.stride),
        taps((side.window - firstTap + side.stride - 1) / side.stride) {}

  /// The tap that meets the `index`th output of a window.
  [[nodiscard]] Index tapAt(Index index) const {
    return firstTap + (taps - 1 - index) * side.stride;
  }
  [[nodiscard]] Windows::Axis outputs(Index unit) const {
    const Index last = (offset + side.padding) / side.stride;
    return {side.output * unit, taps * unit, places, (last - taps + 1) * unit, unit};
  }
  [[nodiscard]] Windows::Axis inputs(Index unit) const {
    return {side.input * unit, unit, places, offset * unit, side.stride * unit};
  }

  Side side;
  Index offset, places, firstTap, taps;
};

/// A filter is [output, channel, tap]. Unless it has one tap, the products take it from the scratch
/// memory, with the channels last.
class PackedConvolution {
 public:
  explicit PackedConvolution(const BoundStep &bound)
      : scratch_(bound.scratch), team_(*bound.team), kind_(bound.step.convolution().kind()) {
    const bool forward = kind_ == plan::Convolution::FORWARD;
    const bool toInput = kind_ == plan::Convolution::GRAD_INPUT;
    const View &x = toInput ? bound.outputs[0] : bound.inputs[0];
    const View &y = forward ? bound.outputs[0] : bound.inputs[toInput ? 0 : 1];
    const View &filter = forward || toInput ? bound.inputs[1] : bound.outputs[0];
    const auto sideAt = [&](int dim) {
      const plan::Convolution &window = bound.step.convolution();
      return Side{x.shape[dim + 1], y.shape[dim + 1], filter.shape[dim + 2], window.strides(dim),
                  window.padding(dim)};
    };
    const Side down = sideAt(0);
    const Side across = sideAt(1);
    filter_ = filter.as<float>().data();
    outputs_ = filter.shape[0];
    channels_ = filter.shape[1];
    taps_ = down.window * across.window;

    if (toInput) {
      addPhases(x, y, down, across);
    } else {
      const Windows patches{x.as<float>().data(), x.shape[0], down.patches(1),
                            across.patches(channels_)};
      const Windows pixels = Windows::of(y.as<float>().data(), patches.rows(), outputs_);
      const Windows weights = Windows::of(filter_, outputs_, patches.columns());
      products_.push_back(forward ? PackedProduct({patches}, {weights, true}, pixels, team_)
                                  : PackedProduct({pixels, true}, {patches}, weights, team_));
      for (Index tap = 0; tap < taps_; ++tap) slots_.push_back(tap * channels_);
    }
    filterBytes_ = taps_ > 1 ? Scratch::align(filter.bytes.size()) : 0;
    for (const PackedProduct &product : products_)
      scratch_.reserve(filterBytes_ + product.scratchBytes());
  }

  void operator()(const Peers & /*peers*/) {
    const bool writesFilter = kind_ == plan::Convolution::GRAD_FILTER;
    float *packed = taps_ > 1 ? reinterpret_cast<float *>(scratch_.data()) : filter_;
    if (taps_ > 1 && !writesFilter) reorder<true>(packed);
    std::ranges::fill(unreached_, 0.0F);
    float *next = packed;
    for (PackedProduct &product : products_) {
      Windows &weights = writesFilter ? product.result : product.rhs.matrix;
      weights.data = next;
      next += weights.rows() * weights.columns();
      product.run(scratch_.data() + filterBytes_);
    }
    if (taps_ > 1 && writesFilter) reorder<false>(packed);
  }

 private:
  /// Each phase's filter is [tap, output, channel].
  void addPhases(const View &x, const View &y, const Side &down, const Side &across) {
    slots_.assign(taps_, -1);
    Index slot = 0;
    for (Index offset = 0; offset < down.stride * across.stride; ++offset) {
      const Phase rows(down, offset / across.stride);
      const Phase columns(across, offset % across.stride);
      if (rows.places * columns.places == 0) continue;
      const Index taps = rows.taps * columns.taps;
      if (taps == 0) {
        unreached_ = x.as<float>();
        continue;
      }
      for (Index tap = 0; tap < taps; ++tap) {
        slots_[rows.tapAt(tap / columns.taps) * across.window + columns.tapAt(tap % columns.taps)] =
            slot++ * outputs_ * channels_;
      }
      const Index images = x.shape[0];
      products_.emplace_back(
          PackedProduct::Operand{
              {y.as<float>().data(), images, rows.outputs(1), columns.outputs(outputs_)}},
          PackedProduct::Operand{Windows::of(nullptr, taps * outputs_, channels_)},
          Windows{x.as<float>().data(), images, rows.inputs(1), columns.inputs(channels_)}, team_);
    }
  }

  template <bool Packs>
  void reorder(float *packed) const {
    team_.share(team_.size(), [&](Index part) {
      reorder<Packs>(packed, startOfPart(outputs_, part, team_.size()),
                     startOfPart(outputs_, part + 1, team_.size()));
    });
  }

  template <bool Packs>
  void reorder(float *packed, Index first, Index last) const {
    const Index stride = kind_ == plan::Convolution::GRAD_INPUT ? channels_ : taps_ * channels_;
    for (Index output = first; output < last; ++output) {
      for (Index tap = 0; tap < taps_; ++tap) {
        if (slots_[tap] < 0) continue;
        float *line = packed + slots_[tap] + output * stride;
        float *own = filter_ + output * channels_ * taps_ + tap;
        for (Index channel = 0; channel < channels_; ++channel, own += taps_)
          (Packs ? line[channel] : *own) = Packs ? *own : line[channel];
      }
    }
  }

  Scratch &scratch_;
  ThreadTeam &team_;
  plan::Convolution::Kind kind_;
  float *filter_;
  Index outputs_, channels_, taps_;
  std::vector<Index>
      slots_;  ///< Where each tap begins in the packed filter, or -1 if it is unused.
  std::size_t filterBytes_;
  std::vector<PackedProduct> products_;
  std::span<float> unreached_;  ///< The images' gradient, if no window covers some pixels.
};

}  // namespace

Action bindPackedConvolution(const BoundStep &bound) { return PackedConvolution(bound); }

}  // namespace fleet::runtime
