#include "passes/analysis/gradients.h"
#include "passes/training/means.h"
#include "passes/training/update.h"

namespace fleet::passes {

#define GEN_PASS_DEF_LOCALSGD
#include "passes/passes.h.inc"

namespace {

constexpr double kLongestAdaptivePeriod = 16;

struct LocalSgd : impl::LocalSgdBase<LocalSgd> {
  using LocalSgdBase::LocalSgdBase;

  void runOnOperation() override {
    if (failed(apply())) signalPassFailure();
  }

  LogicalResult apply() {
    ModuleOp module = getOperation();
    FuncOp function = mainAt(module, Stage::Replicated, getArgument()).value_or(nullptr);
    if (!function) return failure();
    if (steps < 1 || beginStep < 1) {
      return mlir::emitError(module.getLoc(), "localsgd needs k_steps and begin_step of 1 or more");
    }
    Block &main = *function.getBody();
    const auto lossName = module->getAttrOfType<mlir::StringAttr>(kLossAttr);
    NameOp loss = lossName ? findLabel(main, lossName) : nullptr;
    if (adaptive && (!loss || !rateIn(module))) {
      return mlir::emitError(module.getLoc(),
                             "adaptive_localsgd needs the loss that fleet.loss names, and a "
                             "variable with the purpose learning_rate");
    }

    const auto parameters = llvm::filter_to_vector(module.getOps<VarOp>(), [&](VarOp var) {
      return !gradientsOf(main, var.getName()).empty();
    });
    updateLocally(main, parameters);
    Builder b(&main, module.getLoc(), {.role = OpRole::Optimize});
    const VarOp updates = declareState(b, "@LOCALSGD_STEP@", tensorType({}, b.getI64Type()), 0);
    b.write(updates, b.read(updates) + 1.0);
    // Averaging is not part of the update: it must also happen in the closing step.
    b.tags = {.role = OpRole::Backward};
    averageWhenDue(b, parameters, b.read(updates), adaptive ? loss.getValue() : Value());
    module->setAttr(kClosingStepAttr, b.getUnitAttr());
    return success();
  }

  static void updateLocally(Block &main, ArrayRef<VarOp> parameters) {
    Builder b(&main.front());
    b.tags = {.role = OpRole::Backward};
    // Under gradient merge, a trainer's share of the samples is that of the whole window.
    const bool merges = hasWeighing(main);
    const auto samples = [&](Dim batch, StringRef accumulator) {
      return merges ? b.apply<WindowSumOp>(b.extent(batch), accumulator) : b.extent(batch);
    };
    const Expr own = samples(Dim::Batch, "@MERGED_OWN_SAMPLES@");
    const Expr all = samples(Dim::GlobalBatch, "@MERGED_ALL_SAMPLES@");
    const Value toOwnMean = all / maximum(own, 1.0);
    for (VarOp parameter : parameters) {
      useLocalGradients(main, parameter.getName(), [&](const Expr &term) {
        if (merges) Gradient{parameter}.select(term.builder());
        return term * term.builder()(toOwnMean);
      });
    }
    b.tags = {.role = OpRole::Optimize};
    const Value hasSamples = compare(own, Predicate::Gt, 0.0);
    main.walk([&](WriteOp write) {
      if (Tags::of(write).isUpdate() && Tags::of(write).serves) guardWrite(write, hasSamples);
    });
  }

  void averageWhenDue(Builder &b, ArrayRef<VarOp> parameters, const Expr &now, Value loss) {
    const VarOp dueVar = declareState(b, "@LOCALSGD_DUE@", now.getType(), 1);
    const Expr closes = compare(b.extent(Dim::GlobalBatch), Predicate::Eq, 0.0);
    const Expr isDue = compare(now, Predicate::Ge, b.read(dueVar));
    const auto average = [&] {
      SmallVector<Value> values;
      SmallVector<StringRef> names;
      for (VarOp parameter : parameters) {
        values.push_back(b.read(parameter));
        names.push_back(parameter.getName());
      }
      auto sums = b.make<AllReduceOp>(Reduction::Sum, kTrainers, b.getStrArrayAttr(names), values);
      const auto trainers = static_cast<double>(findGroup(sums, kTrainers).getSize());
      for (auto [parameter, sum] : llvm::zip_equal(parameters, sums.getOutputs())) {
        b.write(parameter, b(sum) / trainers);
      }
      const Expr period = loss ? adaptedPeriod(b, now, loss) : b.constant(steps, now.getType());
      const Expr early = compare(now, Predicate::Lt, static_cast<double>(beginStep));
      b.write(dueVar, now + b.select(early, 1.0, period));
      return SmallVector<Value>();
    };
    b.branch(b.select(closes, closes, isDue), average, [] { return SmallVector<Value>(); });
  }

  static VarOp rateIn(ModuleOp module) {
    for (VarOp var : module.getOps<VarOp>()) {
      if (var.getPurpose() == Purpose::LearningRate) return var;
    }
    return nullptr;
  }

  /// Wang and Joshi's AdaComm: the period shrinks with the square root of loss / rate.
  Expr adaptedPeriod(Builder &b, const Expr &now, Value loss) {
    const Expr ratio = b.reshape(loss, {}) / b.read(rateIn(getOperation()));
    const VarOp firstVar = declareState(b, "@LOCALSGD_FIRST@", ratio.getType(), 0);
    // A step without samples has no loss, and leaves the choice to a later one.
    const Expr known = b.read(firstVar);
    const Expr first = b.select(compare(known, Predicate::Gt, 0.0), known, ratio);
    b.write(firstVar, first);
    const Expr period = -b.floor(-b.sqrt(static_cast<double>(steps) * ratio / first));
    // With the numbers on the left, a NaN gives the longest period.
    const Expr bounded =
        b.convert(maximum(1.0, minimum(kLongestAdaptivePeriod, period)), b.getI64Type());
    return b.select(compare(now, Predicate::Le, static_cast<double>(beginStep)),
                    static_cast<double>(steps), bounded);
  }
};

}  // namespace
}  // namespace fleet::passes
