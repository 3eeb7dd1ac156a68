// RMSProp (Tieleman and Hinton, 2012), and its centered form (Graves, 2013).

#include "ir/optimizers/parameter_update.h"

namespace fleet::ir {
namespace {

void updateRmsProp(ParameterUpdate &u) {
  const Expr velocity = u.state("momentum");
  const Expr meanSquare = u.state("mean_square");
  const Expr meanGradient = u.state("mean_grad");
  u.assignResults({u.parameter(), velocity, meanSquare, meanGradient},
                  u.b.make<RmsPropOp>(u.parameter(), u.gradient(), u.rate(), velocity, meanSquare,
                                      meanGradient, u.number("rho"), u.number("epsilon"),
                                      u.number("momentum"), u.holds("centered")));
}

const OptimizerRegistration kRmsProp({
    .kind = "rmsprop",
    .apiName = "RMSProp",
    .settings = {OptimizerSetting::number("rho", kFraction, 0.95),
                 OptimizerSetting::number("epsilon", kPositive, 1e-6),
                 OptimizerSetting::number("momentum", kFraction, 0),
                 OptimizerSetting::flag("centered")},
    .dividesByGradient = true,
    .update = updateRmsProp,
});

}  // namespace

SmallVector<Value> RmsPropOp::decompose(Builder &b) {
  const Expr g = b(getGrad());
  const auto blend = [&](Value old, const Expr &now) {
    return getRho() * b(old) + (1 - getRho()) * now;
  };
  const Expr square = blend(getMeanSquare(), g * g);
  const Expr mean = getCentered() ? blend(getMeanGrad(), g) : b(getMeanGrad());
  const Expr spread = getCentered() ? square - mean * mean : square;
  const Expr velocity =
      getMomentum() * b(getVelocity()) + b(getRate()) * g / b.sqrt(spread + getEpsilon());
  return {b(getParam()) - velocity, velocity, square, mean};
}

}  // namespace fleet::ir
