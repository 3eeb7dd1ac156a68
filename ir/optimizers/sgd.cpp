// Stochastic gradient descent.

#include "ir/optimizers/parameter_update.h"

namespace fleet::ir {
namespace {

void updateSgd(ParameterUpdate &u) {
  u.assign(u.parameter(), u.b.apply<SgdOp>(u.parameter(), u.gradient(), u.rate()));
}

const OptimizerRegistration kSgd({
    .kind = "sgd",
    .apiName = "SGD",
    .ignoresZeroGradient = true,
    .update = updateSgd,
});

}  // namespace

SmallVector<Value> SgdOp::decompose(Builder &b) {
  return {b(getParam()) - b(getRate()) * b(getGrad())};
}

}  // namespace fleet::ir
