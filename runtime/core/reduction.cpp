#include "runtime/core/reduction.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "runtime/base/fail.h"
#include "runtime/core/binding.h"
#include "runtime/x86/clones.h"

namespace fleet::runtime {
namespace {

/// Calls `action` with `bytes` as a span of their elements.
template <typename Action>
void withElements(plan::DType dtype, std::span<std::byte> bytes, Action action) {
  const View view{bytes};
  if (dtype == plan::FLOAT32) return action(view.as<float>());
  if (dtype == plan::INT32) return action(view.as<std::int32_t>());
  if (dtype == plan::INT64) return action(view.as<std::int64_t>());
  fail("the plan reduces elements of {}, which Fleet cannot", plan::DType_Name(dtype));
}

template <std::integral T>
void combine(plan::Reduction reduction, std::span<T> totals, const T *terms) {
  using Unsigned = std::make_unsigned_t<T>;
  for (std::size_t i = 0; i < totals.size(); ++i) {
    totals[i] = reduction == plan::SUM ? static_cast<T>(Unsigned(totals[i]) + Unsigned(terms[i]))
                                       : std::max(totals[i], terms[i]);
  }
}

}  // namespace

void combine(plan::Reduction reduction, std::span<float> totals, const float *terms) {
  if (reduction == plan::SUM) {
    for (std::size_t i = 0; i < totals.size(); ++i) totals[i] += terms[i];
    return;
  }
  for (std::size_t i = 0; i < totals.size(); ++i) {
    if (terms[i] > totals[i] || std::isnan(terms[i])) totals[i] = terms[i];
  }
}

void combine(plan::Reduction reduction, plan::DType dtype, std::span<std::byte> totals,
             const std::byte *terms) {
  withElements(dtype, totals, [&]<typename T>(std::span<T> elements) {
    combine(reduction, elements, reinterpret_cast<const T *>(terms));
  });
}

void fillWithIdentity(plan::Reduction reduction, plan::DType dtype, std::span<std::byte> totals) {
  withElements(dtype, totals, [&]<typename T>(std::span<T> elements) {
    using Limits = std::numeric_limits<T>;
    const T least = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    std::ranges::fill(elements, reduction == plan::SUM ? 0 : least);
  });
}

FLEET_VECTORIZED
void moveRunToTotals(std::span<float> run, double *totals) {
  for (std::size_t i = 0; i < run.size(); ++i) totals[i] += std::exchange(run[i], 0.0F);
}

FLEET_VECTORIZED
void addTotalsToRun(std::span<float> run, double *totals) {
  for (std::size_t i = 0; i < run.size(); ++i) run[i] = static_cast<float>(totals[i] + run[i]);
}

}  // namespace fleet::runtime
