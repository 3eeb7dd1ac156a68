// Adamax (Kingma and Ba, 2015): Adam with the largest recent gradient in place of the root of the
// mean square.

#include "ir/optimizers/parameter_update.h"

namespace fleet::ir {
namespace {

void updateAdamax(ParameterUpdate &u) {
  const double beta1 = u.number("beta1");
  const Expr moment = u.state("moment");
  const Expr largest = u.state("inf_norm");
  const Expr rate = u.rate() / (1.0 - u.power("beta1_pow_acc", beta1));
  const Expr g = u.gradient();
  const Expr kept = beta1 * moment;
  const Expr newMoment = kept + (1 - beta1) * g;
  const Expr size = maximum(g, -g);
  const Expr newLargest = maximum(size, u.number("beta2") * largest + u.number("epsilon"));
  u.assign(moment, newMoment);
  u.assign(largest, newLargest);
  u.assign(u.parameter(), u.parameter() - rate * newMoment / newLargest);
}

const OptimizerRegistration kAdamax({
    .kind = "adamax",
    .apiName = "Adamax",
    .settings = {OptimizerSetting::number("beta1", kFraction, 0.9),
                 OptimizerSetting::number("beta2", kFraction, 0.999),
                 OptimizerSetting::number("epsilon", kPositive, 1e-8)},
    .dividesByGradient = true,
    .update = updateAdamax,
});

}  // namespace

}  // namespace fleet::ir
