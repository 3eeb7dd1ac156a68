// FTRL-Proximal (McMahan et al., "Ad click prediction: a view from the trenches", 2013).

#include "ir/optimizers/parameter_update.h"

namespace fleet::ir {
namespace {

void updateFtrl(ParameterUpdate &u) {
  const double exponent = -u.number("lr_power");
  const auto raised = [&](const Expr &x) {
    return exponent == 0.5 ? u.b.sqrt(x) : power(x, exponent);
  };
  const Expr squares = u.state("squared");
  const Expr linear = u.state("linear");
  const Expr g = u.gradient();
  const Expr newSquares = squares + g * g;
  const Expr curvature = raised(newSquares) / u.rate();
  const Expr added = curvature - raised(squares) / u.rate();
  const Expr gathered = linear + g;
  const Expr newLinear = gathered - added * u.parameter();
  // The excess is 0 within the L1 penalty, where the divisor may be 0 too.
  const Expr excess = minimum(maximum(newLinear, -u.number("l1")), u.number("l1")) - newLinear;
  const Expr divisor = maximum(curvature + 2 * u.number("l2"), 2e-10);
  u.assign(squares, newSquares);
  u.assign(linear, newLinear);
  u.assign(u.parameter(), excess / divisor);
}

const OptimizerRegistration kFtrl({
    .kind = "ftrl",
    .apiName = "Ftrl",
    .settings = {OptimizerSetting::number("l1", kNonNegative, 0),
                 OptimizerSetting::number("l2", kNonNegative, 0),
                 OptimizerSetting::number(
                     "lr_power", {kFinite.least, 0, "a number that is not positive"}, -0.5)},
    .isAlwaysLazy = true,
    .dividesByGradient = true,
    .update = updateFtrl,
});

}  // namespace

}  // namespace fleet::ir
