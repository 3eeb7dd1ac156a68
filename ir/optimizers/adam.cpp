// Adam (Kingma and Ba, 2015), and AdamW (Loshchilov and Hutter, 2019), which also shrinks the
// parameter. Also the variant of Adam that Paddle's servers have for dense parameters.

#include "ir/optimizers/parameter_update.h"

namespace fleet::ir {
namespace {

void updateAdam(ParameterUpdate &u, double decay) {
  const double beta1 = u.number("beta1");
  const double beta2 = u.number("beta2");
  const Expr moment1 = u.state("moment1");
  const Expr moment2 = u.state("moment2");
  const Expr beta1Power = u.power("beta1_pow_acc", beta1);
  const Expr beta2Power = u.power("beta2_pow_acc", beta2);
  u.assignResults(
      {u.parameter(), moment1, moment2},
      u.b.make<AdamOp>(u.parameter(), u.gradient(), u.rate(), moment1, moment2, beta1Power,
                       beta2Power, beta1, beta2, u.number("epsilon"), decay));
}

/// The momentum has no correction of its bias, and the mean square is a quotient of two decaying
/// sums. Paddle fixes the constants, so Adam's settings apply only to tables.
void updateAdamD2Sum(ParameterUpdate &u) {
  if (u.isTable()) return updateAdam(u, 0);
  constexpr double kMomentDecay = 0.99;
  constexpr double kSumDecay = 0.9999;
  constexpr double kEpsilon = 1e-8;
  const Expr steps = u.state("d2sum");
  const Expr squares = u.state("g2sum");
  const Expr moment = u.state("moment");
  const Expr newSteps = kSumDecay * steps + 1.0;
  const Expr keptSquares = kSumDecay * squares;
  const Expr newSquares = keptSquares + u.gradient() * u.gradient();
  const Expr keptMoment = kMomentDecay * moment;
  const Expr newMoment = keptMoment + (1 - kMomentDecay) * u.gradient();
  const Expr scale = u.b.sqrt(newSquares / newSteps + kEpsilon);
  u.assign(steps, newSteps);
  u.assign(squares, newSquares);
  u.assign(moment, newMoment);
  u.assign(u.parameter(), u.parameter() - u.rate() * newMoment / scale);
}

const OptimizerSetting kAdamBeta1 = OptimizerSetting::number("beta1", kFraction, 0.9);
const OptimizerSetting kAdamBeta2 = OptimizerSetting::number("beta2", kFraction, 0.999);
const OptimizerSetting kAdamEpsilon = OptimizerSetting::number("epsilon", kNonNegative, 1e-8);

const OptimizerRegistration kAdam({
    .kind = "adam",
    .apiName = "Adam",
    .settings = {kAdamBeta1, kAdamBeta2, kAdamEpsilon, OptimizerSetting::flag(kLazyMode)},
    .dividesByGradient = true,
    .update = [](ParameterUpdate &u) { updateAdam(u, 0); },
});

const OptimizerRegistration kAdamD2Sum({
    .kind = "adam_d2sum",
    .settings = {kAdamBeta1, kAdamBeta2, kAdamEpsilon, OptimizerSetting::flag(kLazyMode)},
    .dividesByGradient = true,
    .update = updateAdamD2Sum,
});

const OptimizerRegistration kAdamW({
    .kind = "adamw",
    .apiName = "AdamW",
    .settings = {kAdamBeta1, kAdamBeta2, kAdamEpsilon,
                 OptimizerSetting::number("weight_decay", kNonNegative, 0.01),
                 OptimizerSetting::flag(kLazyMode)},
    .dividesByGradient = true,
    .update = [](ParameterUpdate &u) { updateAdam(u, u.number("weight_decay")); },
});

}  // namespace

SmallVector<Value> AdamOp::decompose(Builder &b) {
  const Expr g = b(getGrad());
  const Expr correction = b.sqrt(1.0 - b(getBeta2Pow()));
  const Expr step = b(getRate()) * correction / (1.0 - b(getBeta1Pow()));
  const Expr epsilon = getEpsilon() * correction;
  const Expr p =
      getDecay() == 0 ? b(getParam()) : b(getParam()) * (1.0 - b(getRate()) * getDecay());
  const Expr m = getBeta1() * b(getMoment1()) + (1 - getBeta1()) * g;
  const Expr v = getBeta2() * b(getMoment2()) + (1 - getBeta2()) * g * g;
  return {p - step * m / (b.sqrt(v) + epsilon), m, v};
}

}  // namespace fleet::ir
