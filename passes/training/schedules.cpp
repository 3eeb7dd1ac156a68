// Learning-rate schedules, as functions of the number of updates made so far.

#include <numbers>

#include "passes/training/update.h"
#include "runtime/plan/names.h"

namespace fleet::passes {
namespace {

StringRef kindOf(Settings &schedule) {
  return schedule.kind({"constant", "exponential", "natural_exp", "inverse_time", "polynomial",
                        "piecewise", "cosine", "annealing", "noam", "warmup", "computed"});
}

Expr choose(const Expr &step, double boundary, llvm::function_ref<Value()> before,
            llvm::function_ref<Value()> after) {
  Builder &b = step.builder();
  const auto early = [&] { return SmallVector<Value>{before()}; };
  const auto late = [&] { return SmallVector<Value>{after()}; };
  return b(b.branch(compare(step, Predicate::Lt, std::ceil(boundary)), early, late).getResult(0));
}

Expr piecewise(const Expr &step, ArrayRef<double> boundaries, ArrayRef<double> values) {
  Builder &b = step.builder();
  if (boundaries.empty()) return b.scalar(values.front());
  const size_t middle = boundaries.size() / 2;
  return choose(
      step, boundaries[middle],
      [&] { return piecewise(step, boundaries.take_front(middle), values); },
      [&] {
        return piecewise(step, boundaries.drop_front(middle + 1), values.drop_front(middle + 1));
      });
}

Expr decay(Settings &s, StringRef kind, const Expr &t) {
  Builder &b = t.builder();
  const double rate = s.number("rate", kNonNegative);
  const double decayRate = s.number("decay_rate", kNonNegative);
  Expr progress = t / s.number("decay_steps", kPositive);
  if (s.flag("staircase")) progress = b.floor(progress);
  if (kind == "exponential") return rate * power(decayRate, progress);
  if (kind == "natural_exp") return rate * b.exp(-decayRate * progress);
  return rate / (1.0 + decayRate * progress);
}

Expr polynomial(Settings &s, const Expr &t) {
  Builder &b = t.builder();
  const double rate = s.number("rate", kNonNegative);
  const double end = s.number("end_rate", kNonNegative, 1e-4);
  Expr period = b.scalar(s.number("decay_steps", kPositive));
  if (s.flag("cycle")) period = period * maximum(-b.floor(-t / period), 1.0);
  const Expr left = 1.0 - minimum(t, period) / period;
  return (rate - end) * power(left, s.number("power", kPositive, 1)) + end;
}

Expr annealing(Settings &s, const Expr &t) {
  Builder &b = t.builder();
  const Expr period =
      s.has("decay_steps")
          ? b.scalar(s.number("decay_steps", kPositive))
          : b.read(declareState(b, StringRef(plan::kDecaySteps), t.getType(), 1000));
  const Expr angle = minimum(t / period, 1.0) * std::numbers::pi;
  return (b.apply<CosOp>(angle) + 1.0) * (s.number("rate", kNonNegative) / 2);
}

Expr evaluate(Settings &s, const Expr &step) {
  Builder &b = step.builder();
  const StringRef kind = kindOf(s);
  if (kind == "constant") return b.scalar(s.number("rate", kNonNegative));
  if (kind == "computed") {
    s.reject("cannot follow a warm-up; compute that too");
    return b.scalar(0);
  }
  if (kind == "piecewise") {
    const SmallVector<double> boundaries = s.numbers("boundaries", kNonNegative);
    const SmallVector<double> values = s.numbers("values", kNonNegative);
    if (values.size() == boundaries.size() + 1 && llvm::is_sorted(boundaries)) {
      return piecewise(step, boundaries, values);
    }
    s.reject("needs rising boundaries, and one more value than boundaries");
    return b.scalar(0);
  }
  const Expr t = b.convert(step, b.getF32Type());
  if (kind == "polynomial") return polynomial(s, t);
  if (kind == "annealing") return annealing(s, t);
  if (kind == "cosine") {
    const Expr epoch = b.floor(t / s.number("steps_per_epoch", kPositive));
    const Expr angle = epoch * (std::numbers::pi / s.number("epochs", kPositive));
    return (b.apply<CosOp>(angle) + 1.0) * (s.number("rate", kNonNegative) / 2);
  }
  if (kind == "noam") {
    const double rate = s.number("rate", kNonNegative, 1);
    const double scale = rate / std::sqrt(s.number("d_model", kPositive));
    const double slope = std::pow(s.number("warmup_steps", kPositive), -1.5);
    const Expr count = t + 1.0;
    const Expr rising = count * slope;
    return scale * minimum(1.0 / b.sqrt(count), rising);
  }
  if (kind == "warmup") {
    const double steps = s.number("steps", kPositive);
    const double start = s.number("start_rate", kNonNegative);
    const double end = s.number("end_rate", kNonNegative);
    Settings then = s.child("then");
    return choose(
        step, steps, [&] { return start + t * ((end - start) / steps); },
        [&] { return evaluate(then, step); });
  }
  return decay(s, kind, t);
}

}  // namespace

Expr buildLearningRate(Builder &b, Settings &schedule) {
  b.tags = {.role = OpRole::LrSched};
  const Type scalar = tensorType({}, b.getF32Type());
  const auto number = static_cast<int>(schedule.number("number", {0, 1e9, "a count"}, 0));
  const std::string own = kRatePrefix.str() + std::to_string(number);
  if (kindOf(schedule) == "constant") {
    if (schedule.has("epoch")) {
      declareState(b, own + plan::kEpochSuffix, tensorType({}, b.getI64Type()),
                   schedule.number("epoch", {-1, 1e15, "a count"}))
          .setPurpose(Purpose::EpochCounter);
    }
    VarOp rate = declareState(b, own, scalar, schedule.number("rate", kNonNegative));
    rate.setPurpose(Purpose::LearningRate);
    return b.read(rate);
  }
  if (kindOf(schedule) == "computed") {
    const Expr rate = schedule.scalar(b, "name");
    VarOp current = declareState(b, own, scalar, 0);
    current.setPurpose(Purpose::LearningRate);
    b.write(current, rate);
    return rate;
  }
  const std::string counterName = kCounterVar.str() + (number > 0 ? std::to_string(number) : "");
  VarOp counter = declareState(b, counterName, tensorType({}, b.getI64Type()), 0);
  counter.setPurpose(Purpose::StepCounter);
  const Expr step = b.read(counter);
  const Expr rate = evaluate(schedule, step);
  VarOp current = declareState(b, own, scalar, 0);
  current.setPurpose(Purpose::LearningRate);
  b.write(current, rate);
  b.write(counter, step + 1.0);
  return rate;
}

}  // namespace fleet::passes
