// Matrix products of floats: how threads share one, and which code computes each share.

#include "runtime/cpu/onednn.h"
#include "runtime/cpu/packed_product.h"
#include "runtime/cpu/sparse_product.h"
#include "runtime/cpu/steps.h"
#include "runtime/fail.h"

namespace fleet::runtime {
namespace {

/// Weights up to this size stay in each core's own cache.
constexpr std::int64_t kSmallWeights = 1 << 18;
constexpr std::int64_t kLeastShare = 192;
/// A narrower result does not pay for packing.
constexpr std::int64_t kLeastPacked = 12;

/// Returns false if oneDNN fails. Inside a parallel region it uses one thread.
bool multiply(const Matrix &lhs, const Matrix &rhs, float *result) {
  const auto layout = [](const Matrix &m) { return m.isTransposed ? 'T' : 'N'; };
  const auto stride = [](const Matrix &m) { return m.isTransposed ? m.rows : m.columns; };
  return multiplyIfSparse(lhs, rhs, result) ||
         dnnl::sgemm(layout(lhs), layout(rhs), lhs.rows, rhs.columns, lhs.columns, 1, lhs.data,
                     stride(lhs), rhs.data, stride(rhs), 0, result,
                     rhs.columns) == dnnl::status::success;
}

/// With small weights and many samples, each thread keeps the samples that it has in the kernels
/// before and after. Moving those between cores would cost more than moving the weights.
class Product {
 public:
  explicit Product(const BoundStep &bound)
      : lhs_(matrixOf(bound.inputs[0], bound.step.matmul().transpose_lhs())),
        rhs_(matrixOf(bound.inputs[1], bound.step.matmul().transpose_rhs())),
        result_(bound.outputs[0].as<float>()),
        samples_(bound.inputs[0].shape[0]),
        scratch_(bound.scratch),
        source_(bound.step.source()) {
    const bool splits = !(lhs_.isTransposed && rhs_.isTransposed) &&
                        samples_ >= kLeastShare * bound.threads &&
                        bound.inputs[0].shape[1] * rhs_.columns <= kSmallWeights;
    parts_ = splits ? bound.threads : 1;
    if (lhs_.isTransposed) scratch_.reserve((parts_ - 1) * result_.size_bytes());
  }

  void operator()(const Peers & /*peers*/) const {
    if (parts_ == 1 ? multiply(lhs_, rhs_, result_.data()) : multiplyInParts()) return;
    fail("oneDNN failed in the matrix product at {}", source_);
  }

 private:
  static Matrix matrixOf(const View &view, bool flips) {
    return {view.as<float>().data(), view.shape[flips ? 1 : 0], view.shape[flips ? 0 : 1], flips};
  }

  /// Where a part's term goes, if the product sums over the samples.
  [[nodiscard]] float *termOf(std::int64_t part) const {
    return part == 0 ? result_.data()
                     : reinterpret_cast<float *>(scratch_.data()) + (part - 1) * result_.size();
  }

  [[nodiscard]] bool multiplyPart(std::int64_t part) const {
    const std::int64_t first = startOfPart(samples_, part, parts_);
    const std::int64_t count = startOfPart(samples_, part + 1, parts_) - first;
    if (!lhs_.isTransposed) {
      return multiply({lhs_.data + first * lhs_.columns, count, lhs_.columns, false}, rhs_,
                      &result_[first * rhs_.columns]);
    }
    return multiply({lhs_.data + first * lhs_.rows, lhs_.rows, count, true},
                    {rhs_.data + first * rhs_.columns, count, rhs_.columns, false}, termOf(part));
  }

  [[nodiscard]] bool multiplyInParts() const {
    bool succeeded = true;
#pragma omp parallel reduction(&& : succeeded)
    {
#pragma omp for schedule(static)
      for (std::int64_t part = 0; part < parts_; ++part)
        succeeded = multiplyPart(part) && succeeded;
      if (lhs_.isTransposed) {
#pragma omp for schedule(static) nowait
        for (std::int64_t part = 0; part < parts_; ++part) addTerms(part);
      }
    }
    return succeeded;
  }

  void addTerms(std::int64_t part) const {
    const std::int64_t first = startOfPart(std::ssize(result_), part, parts_);
    const std::span own =
        result_.subspan(first, startOfPart(std::ssize(result_), part + 1, parts_) - first);
    for (std::int64_t term = 1; term < parts_; ++term)
      combine(plan::SUM, own, termOf(term) + first);
  }

  Matrix lhs_, rhs_;
  std::span<float> result_;
  std::int64_t samples_;
  std::int64_t parts_ = 1;
  Scratch &scratch_;
  const std::string &source_;
};

}  // namespace

Action bindFloatProduct(const BoundStep &bound) {
  const auto matrixOf = [](const View &view) {
    return Windows::of(view.as<float>().data(), view.shape[0], view.shape[1]);
  };
  const Windows result = matrixOf(bound.outputs[0]);
  if (!PackedProduct::isPreferred() || std::min(result.rows(), result.columns()) < kLeastPacked)
    return Product(bound);
  const PackedProduct product({matrixOf(bound.inputs[0]), bound.step.matmul().transpose_lhs()},
                              {matrixOf(bound.inputs[1]), bound.step.matmul().transpose_rhs()},
                              result, bound.threads);
  bound.scratch.reserve(product.scratchBytes());
  return [product, &scratch = bound.scratch](const Peers &) { product.run(scratch.data()); };
}

}  // namespace fleet::runtime
