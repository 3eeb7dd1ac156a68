// Matrix products of floats: how threads share one, and which code computes each share.

#include "runtime/base/fail.h"
#include "runtime/cpu/algorithms.h"
#include "runtime/cpu/onednn.h"
#include "runtime/cpu/packed_product.h"
#include "runtime/cpu/sparse_product.h"

namespace fleet::runtime {
namespace {

using x86::kLineFloats;

/// Weights up to this size stay in each core's own cache.
constexpr std::int64_t kSmallWeights = 1 << 18;
constexpr std::int64_t kLeastShare = 192;

/// The fewest multiplications that pay for another thread.
constexpr std::int64_t kProductsPerPart = 128 << 10;

/// Rows or columns of a result.
struct Stretch {
  std::int64_t first, count;
};

/// Computes a block of the result on the calling thread. Returns false if oneDNN fails.
bool multiplyBlock(const Matrix &lhs, const Matrix &rhs, float *result, Stretch rows,
                   Stretch columns) {
  const auto layout = [](const Matrix &m) { return m.isTransposed ? 'T' : 'N'; };
  const auto stride = [](const Matrix &m) { return m.isTransposed ? m.rows : m.columns; };
  return dnnl::sgemm(layout(lhs), layout(rhs), rows.count, columns.count, lhs.columns, 1,
                     lhs.data + rows.first * (lhs.isTransposed ? 1 : lhs.columns), stride(lhs),
                     rhs.data + columns.first * (rhs.isTransposed ? rhs.rows : 1), stride(rhs), 0,
                     result + rows.first * rhs.columns + columns.first,
                     rhs.columns) == dnnl::status::success;
}

/// With small weights and many samples, each thread keeps the samples that it has in the kernels
/// before and after. Moving the samples between cores would cost more than moving the weights.
/// Otherwise, each thread computes a block of the result.
class Product {
 public:
  Product(const BoundStep &bound, bool skipsZeros)
      : lhs_(matrixOf(bound.inputs[0], bound.step.matmul().transpose_lhs())),
        rhs_(matrixOf(bound.inputs[1], bound.step.matmul().transpose_rhs())),
        result_(bound.outputs[0].as<float>()),
        samples_(bound.inputs[0].shape[0]),
        skipsZeros_(skipsZeros),
        scratch_(bound.scratch),
        team_(*bound.team),
        source_(bound.step.source()) {
    bySamples_ = !(lhs_.isTransposed && rhs_.isTransposed) &&
                 samples_ >= kLeastShare * team_.size() &&
                 bound.inputs[0].shape[1] * rhs_.columns <= kSmallWeights;
    if (!bySamples_) {
      chooseBlocks();
    } else if (lhs_.isTransposed) {
      scratch_.reserve((team_.size() - 1) * result_.size_bytes());
    }
  }

  void operator()(const Peers & /*peers*/) const {
    if (skipsZeros_ && !bySamples_ && multiplyIfSparse(lhs_, rhs_, result_.data(), &team_)) return;
    std::atomic<bool> succeeded = true;
    team_.share(bySamples_ ? team_.size() : down_ * across_, [&](std::int64_t part) {
      if (!(bySamples_ ? multiplySamples(part) : multiplyBlockAt(part))) succeeded = false;
    });
    if (!succeeded) fail("oneDNN failed in the matrix product at {}", source_);
    if (bySamples_ && lhs_.isTransposed)
      team_.share(team_.size(), [&](std::int64_t part) { addTerms(part); });
  }

 private:
  static Matrix matrixOf(const View &view, bool flips) {
    return {view.as<float>().data(), view.shape[flips ? 1 : 0], view.shape[flips ? 0 : 1], flips};
  }

  /// Chooses the smallest blocks, and among equal ones those whose threads read least.
  void chooseBlocks() {
    const std::int64_t threads = std::clamp<std::int64_t>(
        std::ssize(result_) * lhs_.columns / kProductsPerPart, 1, team_.size());
    const std::int64_t lines = divideUp(rhs_.columns, kLineFloats);
    const auto costOf = [&](std::int64_t down, std::int64_t across) {
      constexpr std::int64_t kProductsPerRead = 16;
      const std::int64_t rows = divideUp(lhs_.rows, down);
      const std::int64_t columns = divideUp(lines, across) * kLineFloats;
      return rows * columns + kProductsPerRead * (rows + columns);
    };
    for (std::int64_t down = 1; down <= std::min(threads, lhs_.rows); ++down) {
      const std::int64_t across = std::min(threads / down, lines);
      if (costOf(down, across) < costOf(down_, across_))
        std::tie(down_, across_) = std::pair(down, across);
    }
  }

  [[nodiscard]] bool multiplyBlockAt(std::int64_t part) const {
    const auto cut = [](std::int64_t size, std::int64_t unit, std::int64_t at, std::int64_t parts) {
      const std::int64_t units = divideUp(size, unit);
      const std::int64_t first = units * at / parts * unit;
      return Stretch{first, std::min(size, units * (at + 1) / parts * unit) - first};
    };
    return multiplyBlock(lhs_, rhs_, result_.data(), cut(lhs_.rows, 1, part / across_, down_),
                         cut(rhs_.columns, kLineFloats, part % across_, across_));
  }

  /// Where a part's term goes, if the product sums over the samples.
  [[nodiscard]] float *termOf(std::int64_t part) const {
    return part == 0 ? result_.data()
                     : reinterpret_cast<float *>(scratch_.data()) + (part - 1) * result_.size();
  }

  [[nodiscard]] bool multiply(const Matrix &lhs, const Matrix &rhs, float *result) const {
    return (skipsZeros_ && multiplyIfSparse(lhs, rhs, result)) ||
           multiplyBlock(lhs, rhs, result, {0, lhs.rows}, {0, rhs.columns});
  }

  [[nodiscard]] bool multiplySamples(std::int64_t part) const {
    const std::int64_t first = startOfPart(samples_, part, team_.size());
    const std::int64_t count = startOfPart(samples_, part + 1, team_.size()) - first;
    if (!lhs_.isTransposed) {
      return multiply({lhs_.data + first * lhs_.columns, count, lhs_.columns, false}, rhs_,
                      &result_[first * rhs_.columns]);
    }
    return multiply({lhs_.data + first * lhs_.rows, lhs_.rows, count, true},
                    {rhs_.data + first * rhs_.columns, count, rhs_.columns, false}, termOf(part));
  }

  void addTerms(std::int64_t part) const {
    const std::int64_t first = startOfPart(std::ssize(result_), part, team_.size());
    const std::span own =
        result_.subspan(first, startOfPart(std::ssize(result_), part + 1, team_.size()) - first);
    for (std::int64_t term = 1; term < team_.size(); ++term)
      combine(plan::SUM, own, termOf(term) + first);
  }

  Matrix lhs_, rhs_;
  std::span<float> result_;
  std::int64_t samples_;
  bool skipsZeros_, bySamples_;
  std::int64_t down_ = 1, across_ = 1;
  Scratch &scratch_;
  ThreadTeam &team_;
  const std::string &source_;
};

}  // namespace

Action bindFloatMatmul(const BoundStep &bound, bool skipsZeros) {
  return Product(bound, skipsZeros);
}

Action bindPackedMatmul(const BoundStep &bound) {
  const auto matrixOf = [](const View &view) {
    return Windows::of(view.as<float>().data(), view.shape[0], view.shape[1]);
  };
  const PackedProduct product({matrixOf(bound.inputs[0]), bound.step.matmul().transpose_lhs()},
                              {matrixOf(bound.inputs[1]), bound.step.matmul().transpose_rhs()},
                              matrixOf(bound.outputs[0]), *bound.team);
  bound.scratch.reserve(product.scratchBytes());
  return [product, &scratch = bound.scratch](const Peers &) { product.run(scratch.data()); };
}

}  // namespace fleet::runtime
