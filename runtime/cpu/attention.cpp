// Attention, one head and one tile of queries at a time. The backward pass computes the weights
// again.

#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "runtime/base/fail.h"
#include "runtime/base/random.h"
#include "runtime/cpu/onednn.h"
#include "runtime/cpu/steps.h"
#include "runtime/x86/clones.h"

namespace fleet::runtime {
namespace {

using std::int64_t;

constexpr int64_t kTileQueries = 64;
/// The lanes of a vector share this many terms of a row's sum in f32, and those sums add up in f64.
constexpr int64_t kKeysPerRun = 512;
constexpr float kNothing = -std::numeric_limits<float>::infinity();

/// e^x for x up to about 0, to within 2 ulp, and zero where that would be denormal.
[[gnu::always_inline]] inline float exponential(float x) {
  constexpr float kLeast = -87;
  constexpr float kRounder = 0x1.8p23F;
  const float shifted = x * std::numbers::log2e_v<float> + kRounder;
  const float whole = shifted - kRounder;
  // NOLINTNEXTLINE(modernize-use-std-numbers): ln 2 in two parts, of which the first is short.
  const float rest = x - whole * 0x1.62e4p-1F - whole * 0x1.7f7d1cp-20F;
  float series = 1.0F / 5040;
  for (const float factor : {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F})
    series = series * rest + factor;
  const auto power = std::bit_cast<float>((std::bit_cast<std::uint32_t>(shifted) + 127) << 23);
  return x < kLeast ? 0 : series * power;
}

/// Turns scores into weights. Returns the logarithm of the sum that they were divided by.
FLEET_VECTORIZED float softmax(float *row, const float *bias, int64_t count) {
  float most = std::numeric_limits<float>::lowest();
#pragma omp simd reduction(max : most)
  for (int64_t j = 0; j < count; ++j) most = row[j] + bias[j] > most ? row[j] + bias[j] : most;
  double total = 0;
  for (int64_t first = 0; first < count; first += kKeysPerRun) {
    const int64_t end = std::min(first + kKeysPerRun, count);
    float run = 0;
#pragma omp simd reduction(+ : run)
    for (int64_t j = first; j < end; ++j) {
      row[j] = exponential(row[j] + bias[j] - most);
      run += row[j];
    }
    total += run;
  }
  const auto sum = static_cast<float>(total);
  if (sum == 0) return 0;
  const float share = 1 / sum;
  for (int64_t j = 0; j < count; ++j) row[j] *= share;
  return most + std::log(sum);
}

/// What dropout multiplies each weight by.
FLEET_VECTORIZED void drawFactors(float *factors, int64_t count, std::uint64_t key,
                                  std::uint64_t first, float rate) {
  const float kept = 1 / (1 - rate);
  for (int64_t j = 0; j < count; ++j) factors[j] = randomUnit(key, first + j) >= rate ? kept : 0;
}

FLEET_VECTORIZED void multiplyEach(float *row, const float *factors, int64_t count) {
  for (int64_t j = 0; j < count; ++j) row[j] *= factors[j];
}

FLEET_VECTORIZED float dot(const float *x, const float *y, int64_t count) {
  float sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t j = 0; j < count; ++j) sum += x[j] * y[j];
  return sum;
}

/// Turns scores into weights after dropout, and the gradients of those into the scores'.
FLEET_VECTORIZED void differentiate(float *row, float *slopes, const float *bias,
                                    const float *factors, int64_t count, float total, float mean) {
#pragma omp simd
  for (int64_t j = 0; j < count; ++j) {
    const float weight = exponential(row[j] + bias[j] - total);
    slopes[j] = weight * (slopes[j] * factors[j] - mean);
    row[j] = weight * factors[j];
  }
}

/// One head of one sample.
class Head {
 public:
  static int64_t scratchFloats(const AttentionTask &task) {
    return (2 * kTileQueries + 2) * task.keyCount;
  }

  Head(const AttentionTask &task, int64_t number, float *scratch)
      : t_(task),
        number_(number),
        stride_(task.heads * task.width),
        firstQuery_(offsetIn(task.queryCount)),
        firstKey_(offsetIn(task.keyCount)),
        bias_(scratch),
        factors_(bias_ + task.keyCount),
        scores_(factors_ + task.keyCount),
        slopes_(scores_ + kTileQueries * task.keyCount) {
    const bool *mask = task.mask + number / task.heads * task.keyCount;
    for (int64_t key = 0; key < task.keyCount; ++key) {
      bias_[key] = mask[key] ? 0 : kNothing;
      factors_[key] = 1;
      if (mask[key]) unpadded_ = key + 1;
    }
  }

  /// Returns false if oneDNN fails.
  bool run() {
    if (t_.gradient != nullptr) {
      clear(t_.keysGrad + firstKey_, t_.keyCount);
      clear(t_.valuesGrad + firstKey_, t_.keyCount);
    }
    for (int64_t first = 0; first < t_.queryCount; first += kTileQueries) {
      const int64_t rows = std::min(kTileQueries, t_.queryCount - first);
      const Tile tile{first, rows, seenBy(first + rows - 1), firstQuery_ + first * stride_};
      pair(tile, t_.scale, t_.queries, t_.keys, scores_);
      t_.gradient != nullptr ? backward(tile) : forward(tile);
    }
    return succeeded_;
  }

 private:
  struct Tile {
    int64_t first, rows, columns;
    int64_t offset;  ///< In the queries, and in all that has their shape.
  };

  [[nodiscard]] int64_t offsetIn(int64_t positions) const {
    return number_ / t_.heads * positions * stride_ + number_ % t_.heads * t_.width;
  }

  [[nodiscard]] int64_t seenBy(int64_t query) const {
    return t_.causal ? std::min(unpadded_, query + 1) : unpadded_;
  }

  void clear(float *rows, int64_t count) const {
    for (int64_t row = 0; row < count; ++row) std::fill_n(rows + row * stride_, t_.width, 0.0F);
  }

  void check(dnnl::status status) { succeeded_ = succeeded_ && status == dnnl::status::success; }

  /// The products of each query's features with each key's.
  void pair(const Tile &tile, float scale, const float *ofQueries, const float *ofKeys,
            float *pairs) {
    check(dnnl::sgemm('N', 'T', tile.rows, tile.columns, t_.width, scale, ofQueries + tile.offset,
                      stride_, ofKeys + firstKey_, stride_, 0, pairs, tile.columns));
  }

  void sumOverKeys(const Tile &tile, float scale, const float *pairs, const float *ofKeys,
                   float *ofQueries) {
    check(dnnl::sgemm('N', 'N', tile.rows, t_.width, tile.columns, scale, pairs, tile.columns,
                      ofKeys + firstKey_, stride_, 0, ofQueries + tile.offset, stride_));
  }

  void addOverQueries(const Tile &tile, float scale, const float *pairs, const float *ofQueries,
                      float *ofKeys) {
    check(dnnl::sgemm('T', 'N', tile.columns, t_.width, tile.rows, scale, pairs, tile.columns,
                      ofQueries + tile.offset, stride_, 1, ofKeys + firstKey_, stride_));
  }

  void draw(int64_t query) {
    const auto head = static_cast<std::uint64_t>(t_.firstHead + number_ / t_.heads * t_.allHeads +
                                                 number_ % t_.heads);
    const std::uint64_t first = ((head << kAttentionPositionBits) + query)
                                << kAttentionPositionBits;
    drawFactors(factors_, seenBy(query), *t_.randomKey, first, t_.dropout);
  }

  void forward(const Tile &tile) {
    for (int64_t row = 0, query = tile.first; row < tile.rows; ++row, ++query) {
      float *weights = scores_ + row * tile.columns;
      t_.totals[number_ * t_.queryCount + query] = softmax(weights, bias_, seenBy(query));
      std::fill(weights + seenBy(query), weights + tile.columns, 0.0F);
      if (t_.dropout == 0) continue;
      draw(query);
      multiplyEach(weights, factors_, seenBy(query));
    }
    sumOverKeys(tile, 1, scores_, t_.values, t_.output);
  }

  void backward(const Tile &tile) {
    pair(tile, 1, t_.gradient, t_.values, slopes_);
    for (int64_t row = 0, query = tile.first; row < tile.rows; ++row, ++query) {
      float *weights = scores_ + row * tile.columns;
      float *slopes = slopes_ + row * tile.columns;
      const int64_t features = tile.offset + row * stride_;
      if (t_.dropout > 0) draw(query);
      differentiate(weights, slopes, bias_, factors_, seenBy(query),
                    t_.totals[number_ * t_.queryCount + query],
                    dot(t_.gradient + features, t_.output + features, t_.width));
      std::fill(weights + seenBy(query), weights + tile.columns, 0.0F);
      std::fill(slopes + seenBy(query), slopes + tile.columns, 0.0F);
    }
    addOverQueries(tile, 1, scores_, t_.gradient, t_.valuesGrad);
    addOverQueries(tile, t_.scale, slopes_, t_.queries, t_.keysGrad);
    sumOverKeys(tile, t_.scale, slopes_, t_.keys, t_.queriesGrad);
  }

  const AttentionTask &t_;
  int64_t number_, stride_, firstQuery_, firstKey_;
  int64_t unpadded_ = 1;  ///< No key from here on is seen.
  float *bias_, *factors_, *scores_, *slopes_;
  bool succeeded_ = true;
};

}  // namespace

Action bindAttention(const BoundStep &bound) {
  const AttentionTask task =
      describeAttention(bound.step.attention(), bound.sizes, bound.inputs, bound.outputs);
  const std::size_t bytes = Scratch::align(Head::scratchFloats(task) * sizeof(float));
  const int64_t heads = task.samples * task.heads;
  const int64_t parts = std::clamp<int64_t>(heads, 1, bound.team->size());
  bound.scratch.reserve(bytes * parts);
  return [task, bytes, heads, parts, bound](const Peers &) {
    std::atomic<int64_t> next = 0;
    std::atomic<bool> succeeded = true;
    bound.team->share(parts, [&](int64_t part) {
      auto *scratch = reinterpret_cast<float *>(bound.scratch.data() + part * bytes);
      for (int64_t head = next++; head < heads; head = next++) {
        if (!Head(task, head, scratch).run()) succeeded = false;
      }
    });
    if (!succeeded) fail("oneDNN failed in the attention at {}", bound.step.source());
  };
}

}  // namespace fleet::runtime
