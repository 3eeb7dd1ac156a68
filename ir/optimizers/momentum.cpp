// Gradient descent with Polyak's momentum, or with Nesterov's.

#include "ir/optimizers/parameter_update.h"

namespace fleet::ir {
namespace {

void updateMomentum(ParameterUpdate &u) {
  const Expr velocity = u.state("velocity");
  u.assignResults({u.parameter(), velocity},
                  u.b.make<MomentumOp>(u.parameter(), u.gradient(), u.rate(), velocity,
                                       u.number("momentum"), u.holds("use_nesterov")));
}

const OptimizerRegistration kMomentum({
    .kind = "momentum",
    .apiName = "Momentum",
    .settings = {OptimizerSetting::number("momentum", kFraction, 0.9),
                 OptimizerSetting::flag("use_nesterov")},
    .update = updateMomentum,
});

}  // namespace

SmallVector<Value> MomentumOp::decompose(Builder &b) {
  const Expr g = b(getGrad());
  const Expr velocity = getMomentum() * b(getVelocity()) + g;
  const Expr direction = getNesterov() ? g + getMomentum() * velocity : velocity;
  return {b(getParam()) - b(getRate()) * direction, velocity};
}

}  // namespace fleet::ir
