// LAMB (You et al., "Large batch optimization for deep learning", 2020). The strategy `lamb` puts
// it in place of Adam.

#include "ir/optimizers/parameter_update.h"

namespace fleet::ir {
namespace {

void updateLamb(ParameterUpdate &u) {
  const double decay = u.holds(kExcludeFromDecay) ? 0 : u.number("weight_decay");
  const double beta1 = u.number("beta1");
  const double beta2 = u.number("beta2");
  const Expr moment1 = u.state("moment1");
  const Expr moment2 = u.state("moment2");
  const Expr beta1Power = u.power("beta1_pow_acc", beta1);
  const Expr beta2Power = u.power("beta2_pow_acc", beta2);
  const Expr p = u.parameter();
  const Expr g = u.gradient();
  const Expr m = beta1 * moment1 + (1 - beta1) * g;
  const Expr v = beta2 * moment2 + (1 - beta2) * g * g;
  const Expr spread = u.b.sqrt(v / (1.0 - beta2Power)) + u.number("epsilon");
  const Expr direction = m / (1.0 - beta1Power) / spread + decay * p;
  u.assign(moment1, m);
  u.assign(moment2, v);
  if (decay == 0 && u.holds("adapts_only_decayed")) return u.assign(p, p - u.rate() * direction);
  const auto [pNorm, norm] = normsOf(p, direction);
  u.assign(p, p - u.rate() * trustRatio(pNorm / norm, pNorm, norm) * direction);
}

const OptimizerRegistration kLamb({
    .kind = "lamb",
    .settings = {OptimizerSetting::number("beta1", kFraction, 0.9),
                 OptimizerSetting::number("beta2", kFraction, 0.999),
                 OptimizerSetting::number("epsilon", kPositive, 1e-8),
                 OptimizerSetting::number("weight_decay", kNonNegative),
                 OptimizerSetting::nameEnds(kExcludeFromDecay),
                 OptimizerSetting::flag("adapts_only_decayed")},
    .dividesByGradient = true,
    .update = updateLamb,
});

}  // namespace

}  // namespace fleet::ir
