// Adagrad (Duchi et al., 2011).

#include "ir/optimizers/parameter_update.h"

namespace fleet::ir {
namespace {

void updateAdagrad(ParameterUpdate &u) {
  const Expr moment = u.state("moment", u.number("initial_accumulator_value"));
  u.assignResults(
      {u.parameter(), moment},
      u.b.make<AdagradOp>(u.parameter(), u.gradient(), u.rate(), moment, u.number("epsilon")));
}

const OptimizerRegistration kAdagrad({
    .kind = "adagrad",
    .apiName = "Adagrad",
    .settings = {OptimizerSetting::number("epsilon", kPositive, 1e-6),
                 OptimizerSetting::number("initial_accumulator_value", kNonNegative, 0)},
    .ignoresZeroGradient = true,
    .dividesByGradient = true,
    .update = updateAdagrad,
});

}  // namespace

SmallVector<Value> AdagradOp::decompose(Builder &b) {
  const Expr g = b(getGrad());
  const Expr h = b(getMoment()) + g * g;
  return {b(getParam()) - b(getRate()) * g / (b.sqrt(h) + getEpsilon()), h};
}

}  // namespace fleet::ir
