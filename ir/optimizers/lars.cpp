// LARS (You et al., "Large batch training of convolutional networks", 2017). The strategy `lars`
// puts it in place of Momentum, and gives all its settings.

#include "ir/optimizers/parameter_update.h"

namespace fleet::ir {
namespace {

void updateLars(ParameterUpdate &u) {
  const double decay = u.holds(kExcludeFromDecay) ? 0 : u.number("weight_decay");
  const Expr velocity = u.state("velocity");
  const Expr p = u.parameter();
  Expr g = u.gradient();
  Expr rate = u.rate();
  if (decay > 0) {
    const auto [pNorm, gNorm] = normsOf(p, g);
    const Expr denominator = gNorm + decay * pNorm + u.number("epsilon");
    rate = rate * trustRatio(u.number("lars_coeff") * pNorm / denominator, pNorm, gNorm);
    g = g + decay * p;
  }
  const Expr kept = u.number("momentum") * velocity;
  const Expr step = kept + rate * g;
  u.assign(velocity, step);
  u.assign(p, p - step);
}

const OptimizerRegistration kLars({
    .kind = "lars",
    .settings = {OptimizerSetting::number("momentum", kFraction),
                 OptimizerSetting::number("lars_coeff", kPositive),
                 OptimizerSetting::number("weight_decay", kNonNegative),
                 OptimizerSetting::number("epsilon", kNonNegative),
                 OptimizerSetting::nameParts(kExcludeFromDecay)},
    .update = updateLars,
});

}  // namespace

}  // namespace fleet::ir
