// Adagrad with a moving average of the squares in place of their sum.

#include "ir/optimizers/parameter_update.h"

namespace fleet::ir {
namespace {

void updateDecayedAdagrad(ParameterUpdate &u) {
  const double decay = u.number("decay");
  const Expr moment = u.state("moment");
  const Expr g = u.gradient();
  const Expr kept = decay * moment;
  const Expr newMoment = kept + (1 - decay) * g * g;
  const Expr divisor = u.b.sqrt(newMoment) + u.number("epsilon");
  u.assign(moment, newMoment);
  u.assign(u.parameter(), u.parameter() - u.rate() * g / divisor);
}

const OptimizerRegistration kDecayedAdagrad({
    .kind = "decayed_adagrad",
    .apiName = "DecayedAdagrad",
    .settings = {OptimizerSetting::number("decay", kFraction, 0.95),
                 OptimizerSetting::number("epsilon", kPositive, 1e-6)},
    .dividesByGradient = true,
    .update = updateDecayedAdagrad,
});

}  // namespace

}  // namespace fleet::ir
