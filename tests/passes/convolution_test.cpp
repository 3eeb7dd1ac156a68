// Generated convolutions and the runtime's, forward and backward, against plain loops.

#include <array>

#include <cmath>

#include "tests/support/fixture.h"

namespace fleet {
namespace {

using layers::Size2d;

struct Geometry {
  const char *name;
  std::int64_t channels, filters;
  Size2d image, window;
  Size2d stride = 1, padding = 0, dilation = 1;

  Size2d output() const {
    const auto along = [&](std::int64_t Size2d::*side) {
      const std::int64_t reach = dilation.*side * (window.*side - 1) + 1;
      return (image.*side + 2 * padding.*side - reach) / stride.*side + 1;
    };
    return {along(&Size2d::height), along(&Size2d::width)};
  }
};

void PrintTo(const Geometry &geometry, std::ostream *stream) { *stream << geometry.name; }

// Channels in, channels out, image, window, stride, padding, dilation.
const std::vector<Geometry> kGeometries = {
    {"mnist_first", 1, 20, 28, 5},
    {"mnist_second", 20, 50, 12, 5},
    {"resnet_first", 3, 16, 32, 3, 1, 1},
    {"resnet_16", 16, 16, 32, 3, 1, 1},
    {"resnet_16_to_32", 16, 32, 32, 3, 2, 1},
    {"resnet_shortcut", 32, 64, 16, 1, 2},
    {"resnet_64", 64, 64, 8, 3, 1, 1},
    {"odd_image_in_pairs", 16, 48, {7, 9}, {3, 2}, {1, 2}, {2, 1}},
    {"one_channel", 1, 1, {7, 5}, 3, 1, 1},
    {"one_filter", 70, 1, {5, 6}, 3},
    {"one_pixel", 50, 70, 1, 1},
    {"one_pixel_padded", 3, 20, 1, 3, 1, 1},
    {"one_output", 20, 3, {4, 5}, {4, 5}},
    {"pointwise", 70, 50, {7, 9}, 1},
    {"pointwise_padded", 16, 3, {3, 4}, 1, 1, {2, 1}},
    {"row_window", 3, 70, {6, 19}, {1, 7}, 1, {0, 3}},
    {"column_window", 50, 16, {13, 3}, {5, 1}, 1, {2, 0}},
    {"even_window", 20, 64, {9, 7}, {2, 4}, 1, {1, 2}},
    {"uneven_strides", 3, 50, {11, 17}, {3, 2}, {2, 3}, {0, 1}},
    {"stride_leaves_a_rest", 64, 20, {10, 12}, 3, 2},
    {"stride_skips_pixels", 16, 70, {13, 11}, 2, {3, 4}, 1},
    {"wide_window", 3, 64, {23, 21}, 7, 2, 3},
    {"padding_beyond_window", 1, 3, {5, 4}, 2, {1, 2}, 3},
    {"long_rows", 1, 16, {2, 131}, {2, 3}},
    {"odd_channels", 70, 70, {5, 7}, 3, 1, 1},
    {"dilated", 3, 20, {11, 9}, 3, {1, 2}, 2, {3, 2}},
    {"large_filter", 70, 64, 6, 5, 1, 1},
    {"stride_beyond_image", 20, 20, 2, 3, 4, 1},
    {"large_image", 16, 3, {83, 79}, 3, 2, 1},
};

/// The output, and the gradients of the images and of the filter.
using Results = std::array<Tensor, 3>;

/// `dy` says how many samples of `x` count.
Results convolveByLoops(const Geometry &g, const Tensor &x, const Tensor &w, const Tensor &dy) {
  const std::span<const float> images = x.values<float>();
  const std::span<const float> filter = w.values<float>();
  const std::span<const float> slopes = dy.values<float>();
  std::vector<double> y(dy.numel());
  std::vector<double> dx(x.numel());
  std::vector<double> dw(w.numel());
  const Size2d out = g.output();
  for (std::int64_t at = 0; at < dy.numel(); ++at) {
    const std::int64_t left = at % out.width * g.stride.width - g.padding.width;
    const std::int64_t top = at / out.width % out.height * g.stride.height - g.padding.height;
    const std::int64_t plane = at / out.width / out.height;
    std::int64_t weight = plane % g.filters * (w.numel() / g.filters);
    for (std::int64_t channel = 0; channel < g.channels; ++channel) {
      const std::int64_t image = plane / g.filters * g.channels + channel;
      for (std::int64_t i = 0; i < g.window.height; ++i) {
        for (std::int64_t j = 0; j < g.window.width; ++j, ++weight) {
          const std::int64_t row = top + i * g.dilation.height;
          const std::int64_t col = left + j * g.dilation.width;
          if (row < 0 || row >= g.image.height || col < 0 || col >= g.image.width) continue;
          const std::int64_t pixel = (image * g.image.height + row) * g.image.width + col;
          y[at] += images[pixel] * filter[weight];
          dx[pixel] += slopes[at] * filter[weight];
          dw[weight] += slopes[at] * images[pixel];
        }
      }
    }
  }
  const auto like = [](const Tensor &model, const std::vector<double> &values) {
    return Tensor(model.shape(), std::vector<float>(values.begin(), values.end()));
  };
  return {like(dy, y), like(x, dx), like(w, dw)};
}

/// Sixteenths, which half floats hold exactly.
Tensor coarse(Tensor tensor) {
  for (float &value : tensor.values<float>()) value = std::round(value * 16) / 16;
  return tensor;
}

/// Compares a convolution and its gradients with plain loops, however they are computed.
void checkConvolution(const Geometry &g, bool halves) {
  constexpr std::int64_t kSamples = 5;
  const auto values = [&](const Shape &shape, int seed) {
    return halves ? coarse(uniform(shape, seed)) : uniform(shape, seed);
  };
  const Tensor x = values({kSamples, g.channels, g.image.height, g.image.width}, 1);
  const Tensor w = values({g.filters, g.channels, g.window.height, g.window.width}, 2);
  const Tensor dy = values({kSamples, g.filters, g.output().height, g.output().width}, 3);

  Fixture fixture;
  const Variable y = layers::conv2d(fixture.samples("x", x), g.filters, g.window,
                                    {.stride = g.stride,
                                     .padding = g.padding,
                                     .dilation = g.dilation,
                                     .param_attr = fixture.given("w", w),
                                     .bias_attr = std::nullopt});
  init(RoleMaker());
  distributed_optimizer(optimizer::SGD(0), {.amp = halves})
      .minimize(layers::reduce_sum(y * fixture.input("dy", dy)));
  fixture.start();

  std::vector<std::pair<std::string, Executor>> executors;
  if (testsGpu()) executors.emplace_back("cuDNN", fixture.executor);
  for (int threads = 1; threads <= 3 && !testsGpu(); ++threads) {
    for (const auto &[name, code] : {std::pair("generated", Convolutions::Generated),
                                     std::pair("library", Convolutions::Library)}) {
      executors.emplace_back(
          name + (" on " + std::to_string(threads)),
          Executor(CPUPlace{threads}, {.scope = fixture.scope, .convolutions = code}));
    }
  }
  // A result in bfloat16 is rounded once, to 8 bits.
  const double tolerance = halves ? 0x1p-8 : 1e-5;
  // The largest batch comes first, so that the others run in memory that it has left dirty.
  for (const std::int64_t batch : {kSamples, 0L, 1L}) {
    const Results expected = convolveByLoops(g, x, w, dy.head(batch));
    for (auto &[name, executor] : executors) {
      SCOPED_TRACE(testing::Message() << name << ", batch " << batch);
      const std::vector<Tensor> results =
          executor.run(fixture.main, {{"x.ids", countTo(batch)}, {"dy", dy.head(batch)}},
                       {y, "x@GRAD", "w@GRAD"});
      EXPECT_TRUE(isClose(results[0], expected[0], tolerance)) << "in the output";
      EXPECT_TRUE(isClose(results[1], expected[1], tolerance)) << "in the gradient of the images";
      EXPECT_TRUE(isClose(results[2], expected[2], tolerance)) << "in the gradient of the filter";
    }
  }
}

using ConvolutionTest = testing::TestWithParam<Geometry>;

TEST_P(ConvolutionTest, EqualsPlainLoops) { checkConvolution(GetParam(), /*halves=*/false); }

TEST_P(ConvolutionTest, EqualsPlainLoopsInBfloat16) {
  checkConvolution(GetParam(), /*halves=*/true);
}

INSTANTIATE_TEST_SUITE_P(Shapes, ConvolutionTest, testing::ValuesIn(kGeometries),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace fleet
