#pragma once

#include <cmath>
#include <functional>
#include <utility>

#include "fleet/tensor.h"
#include "runtime/base/fail.h"

namespace fleet::runtime {

/// Stops training at a loss that is not finite. It looks at each loss one step late, so a GPU has
/// its next step while the host waits.
class LossWatch {
 public:
  /// `beforeFailing` may throw a better explanation.
  explicit LossWatch(std::function<void()> beforeFailing = {})
      : beforeFailing_(std::move(beforeFailing)) {}

  void add(std::int64_t step, std::function<Tensor()> loss) {
    flush();
    step_ = step;
    loss_ = std::move(loss);
  }

  void flush() {
    const float loss = loss_ ? std::exchange(loss_, {})().item() : 0;
    if (std::isfinite(loss)) return;
    if (beforeFailing_) beforeFailing_();
    fail("step {}: the loss is {}; check_nan_inf names the op that this comes from", step_,
         std::isnan(loss) ? "NaN" : "infinite");
  }

 private:
  std::function<void()> beforeFailing_;
  std::int64_t step_ = 0;
  std::function<Tensor()> loss_;
};

}  // namespace fleet::runtime
