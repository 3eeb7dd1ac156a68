// Adadelta (Zeiler, 2012), with the step multiplied by the learning rate.

#include "ir/optimizers/parameter_update.h"

namespace fleet::ir {
namespace {

void updateAdadelta(ParameterUpdate &u) {
  const double rho = u.number("rho");
  const double epsilon = u.number("epsilon");
  const auto withSquare = [&](const Expr &average, const Expr &x) {
    const Expr kept = rho * average;
    return kept + (1 - rho) * x * x;
  };
  const Expr gradientSquares = u.state("_avg_squared_grad");
  const Expr stepSquares = u.state("_avg_squared_update");
  const Expr newGradientSquares = withSquare(gradientSquares, u.gradient());
  const Expr divisor = newGradientSquares + epsilon;
  const Expr step = u.b.sqrt((stepSquares + epsilon) / divisor) * u.gradient();
  u.assign(gradientSquares, newGradientSquares);
  u.assign(stepSquares, withSquare(stepSquares, step));
  u.assign(u.parameter(), u.parameter() - u.rate() * step);
}

// `epsilon` is in both terms of the quotient, so a tiny gradient makes a tiny step, and
// `dividesByGradient` does not apply.
const OptimizerRegistration kAdadelta({
    .kind = "adadelta",
    .apiName = "Adadelta",
    .settings = {OptimizerSetting::number("epsilon", kPositive, 1e-6),
                 OptimizerSetting::number("rho", kFraction, 0.95)},
    .update = updateAdadelta,
});

}  // namespace

}  // namespace fleet::ir
