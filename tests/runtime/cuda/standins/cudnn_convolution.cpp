#include "tests/runtime/cuda/standins/cudnn_convolution.h"

#include <fmt/ranges.h>

namespace fleet::standin {
namespace {

using std::int64_t;

/// Dimensions, from the outermost to the innermost.
using Order = std::array<int, 4>;
constexpr Order kNhwc = {0, 2, 3, 1}, kRsck = {2, 3, 1, 0}, kRskc = {2, 3, 0, 1};

/// Calls `visit` with the offset of each element.
void walk(const Tensor &tensor, Order order, const auto &visit) {
  const auto [a, b, c, d] = order;
  const auto &sizes = tensor.sizes, &strides = tensor.strides;
  for (int64_t i = 0; i < sizes[a]; ++i) {
    for (int64_t j = 0; j < sizes[b]; ++j) {
      for (int64_t k = 0; k < sizes[c]; ++k) {
        const int64_t row = i * strides[a] + j * strides[b] + k * strides[c];
        for (int64_t l = 0; l < sizes[d]; ++l) visit(row + l * strides[d]);
      }
    }
  }
}

/// Calls `visit` with each pixel of x, tap of w and pixel of y that meet in a product.
void forEachTap(const Convolution &conv, const auto &visit) {
  const auto &[x, w, y] = conv.tensors;
  const int64_t taps = w.sizes[2] * w.sizes[3], pixels = y.sizes[2] * y.sizes[3];
  for (int64_t to = 0; to < y.sizes[0] * pixels; ++to) {
    const int64_t image = to / pixels;
    const int64_t top = to % pixels / y.sizes[3] * conv.strides[0] - conv.before[0];
    const int64_t left = to % y.sizes[3] * conv.strides[1] - conv.before[1];
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t row = top + tap / w.sizes[3] * conv.dilations[0];
      const int64_t column = left + tap % w.sizes[3] * conv.dilations[1];
      if (row < 0 || row >= x.sizes[2] || column < 0 || column >= x.sizes[3]) continue;
      visit((image * x.sizes[2] + row) * x.sizes[3] + column, conv.flipped ? taps - 1 - tap : tap,
            to);
    }
  }
}

}  // namespace

Range Tensor::range(const void *data) const {
  int64_t last = 0;
  for (int i = 0; i < 4; ++i) last += (sizes[i] - 1) * strides[i];
  return {data, (last + 1) * sizeOf(format)};
}

Convolution::Operand Convolution::result() const { return std::array{kY, kX, kW}[direction]; }

std::string Convolution::str() const {
  return fmt::format("{} type={} x={} w={} y={}",
                     std::array{"forward", "backward_data", "backward_filter"}[direction],
                     nameOf(tensors[kX].format), fmt::join(tensors[kX].sizes, "x"),
                     fmt::join(tensors[kW].sizes, "x"), fmt::join(tensors[kY].sizes, "x"));
}

void Convolution::verify() const {
  const auto &[x, w, y] = tensors;
  expect(x.id != w.id && x.id != y.id && w.id != y.id, "cuDNN: two tensors share an id");
  expect(x.format == w.format && x.format == y.format, "cuDNN: x is {}, w is {} and y is {}",
         nameOf(x.format), nameOf(w.format), nameOf(y.format));
  expect(x.sizes[0] == y.sizes[0] && w.sizes[0] == y.sizes[1],
         "cuDNN: the batches or outputs of {} differ", str());
  expect(x.sizes[1] % w.sizes[1] == 0 && w.sizes[0] % (x.sizes[1] / w.sizes[1]) == 0,
         "cuDNN: the channels of {} do not make groups", str());
  for (int i = 0; i < 2; ++i) {
    expect(strides[i] > 0 && dilations[i] > 0 && before[i] >= 0 && after[i] >= 0,
           "cuDNN: a stride, dilation or padding of {} is too small", str());
    const int64_t room =
        x.sizes[i + 2] + before[i] + after[i] - (w.sizes[i + 2] - 1) * dilations[i] - 1;
    expect(room >= 0 && y.sizes[i + 2] == room / strides[i] + 1,
           "cuDNN: dimension {} of y does not follow from x and w in {}", i + 2, str());
  }
}

void Convolution::compute(const std::array<void *, 3> &data, bool tf32) const {
  // Dense copies, in which the result's channels are innermost.
  const std::array orders = {kNhwc, direction == kBackwardData ? kRskc : kRsck, kNhwc};
  const Operand out = result();
  std::array<std::vector<float>, 3> dense;
  for (const Operand operand : {kX, kW, kY}) {
    walk(tensors[operand], orders[operand], [&](int64_t offset) {
      const bool unused = operand == out && beta == 0;
      const float value = unused ? 0 : load(tensors[operand].format, data[operand], offset);
      dense[operand].push_back(tf32 && operand != out ? roundToTf32(value) : value);
    });
  }

  std::vector<double> sums(dense[out].size());
  const int64_t cs = tensors[kW].sizes[1], ks = tensors[kW].sizes[0];
  const int64_t groups = tensors[kX].sizes[1] / cs, own = ks / groups;
  forEachTap(*this, [&](int64_t pixel, int64_t tap, int64_t result) {
    for (int64_t group = 0, first = 0; group < groups; ++group, first += own) {
      const int64_t from = (pixel * groups + group) * cs, to = result * ks + first;
      const float *x = &dense[kX][from], *y = &dense[kY][to];
      const float *w = &dense[kW][tap * cs * ks];
      if (direction == kForward) {
        for (int64_t c = 0; c < cs; ++c) addScaled(&sums[to], x[c], w + c * ks + first, own);
      } else if (direction == kBackwardData) {
        for (int64_t k = 0; k < own; ++k) addScaled(&sums[from], y[k], w + (first + k) * cs, cs);
      } else {
        for (int64_t c = 0; c < cs; ++c)
          addScaled(&sums[(tap * cs + c) * ks + first], x[c], y, own);
      }
    }
  });

  std::size_t i = 0;
  walk(tensors[out], orders[out], [&](int64_t offset) {
    store(tensors[out].format, data[out], offset, alpha * sums[i] + beta * dense[out][i]);
    ++i;
  });
}

}  // namespace fleet::standin
