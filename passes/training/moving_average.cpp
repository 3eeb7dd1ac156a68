#include "passes/training/moving_average.h"

#include "passes/training/parameter_marks.h"

namespace fleet::passes {

void buildMovingAverages(Builder &b, Settings &average, llvm::MutableArrayRef<Gradient> gradients) {
  b.tags = {.role = OpRole::Optimize};
  Expr decay = b.scalar(average.number("decay", kFraction));
  if (average.has("steps")) {
    const Expr steps = average.scalar(b, "steps");
    const Expr divisor = steps + 10.0;
    decay = minimum(decay, (steps + 1.0) / divisor);
  }
  const VarOp counter = declareState(b, "@EMA_STEP_COUNTER@", tensorType({}, b.getI64Type()), 0);
  const Expr count = b.read(counter) + 1.0;
  b.write(counter, count);
  // An average that starts from zeros is too small by this factor. The variables hold it corrected.
  const VarOp bias = declareState(b, "@EMA_BIAS@", decay.getType(), 0);
  const Expr before = b.read(bias);
  const Expr now = 1.0 - power(decay, b.toFloats(count));
  b.write(bias, now);
  const Expr ofOld = decay * before / now;
  const Expr ofNew = (1.0 - decay) / now;

  for (Gradient &gradient : gradients) {
    VarOp parameter = gradient.parameter;
    if (parameter.getTable() || parameter->hasAttr(kUnaveragedAttr)) continue;
    gradient.select(b);
    const VarOp var = declareState(b, averageName(parameter.getName()), parameter.getType(), 0);
    const Expr kept = b.read(var) * ofOld;
    b.write(var, kept + b.read(parameter) * ofNew);
  }
}

}  // namespace fleet::passes
