#include "fleet/optimizer.h"

#include "frontends/layers/layer.h"
#include "passes/training/parameter_marks.h"

namespace fleet {
namespace {

LearningRate decay(const char *kind, double rate, double steps, double factor, bool staircase) {
  return LearningRate(Rule{
      kind,
      {{"rate", rate}, {"decay_steps", steps}, {"decay_rate", factor}, {"staircase", staircase}}});
}

template <typename Options>
Optimizer makeOptimizer(Rule rule, LearningRate rate, const Options &options) {
  return {std::move(rule), std::move(rate), options.regularization, options.grad_clip};
}

}  // namespace

namespace layers {

LearningRate exponential_decay(double learning_rate, double decay_steps, double decay_rate,
                               bool staircase) {
  return decay("exponential", learning_rate, decay_steps, decay_rate, staircase);
}

LearningRate natural_exp_decay(double learning_rate, double decay_steps, double decay_rate,
                               bool staircase) {
  return decay("natural_exp", learning_rate, decay_steps, decay_rate, staircase);
}

LearningRate inverse_time_decay(double learning_rate, double decay_steps, double decay_rate,
                                bool staircase) {
  return decay("inverse_time", learning_rate, decay_steps, decay_rate, staircase);
}

LearningRate polynomial_decay(double learning_rate, double decay_steps, double end_learning_rate,
                              double power, bool cycle) {
  return LearningRate(Rule{"polynomial",
                           {{"rate", learning_rate},
                            {"decay_steps", decay_steps},
                            {"end_rate", end_learning_rate},
                            {"power", power},
                            {"cycle", cycle}}});
}

LearningRate piecewise_decay(std::vector<double> boundaries, std::vector<double> values) {
  return LearningRate(
      Rule{"piecewise", {{"boundaries", std::move(boundaries)}, {"values", std::move(values)}}});
}

LearningRate cosine_decay(double learning_rate, double step_each_epoch, double epochs) {
  return LearningRate(
      Rule{"cosine",
           {{"rate", learning_rate}, {"steps_per_epoch", step_each_epoch}, {"epochs", epochs}}});
}

LearningRate noam_decay(double d_model, double warmup_steps, double learning_rate) {
  return LearningRate(Rule{
      "noam", {{"d_model", d_model}, {"warmup_steps", warmup_steps}, {"rate", learning_rate}}});
}

LearningRate linear_lr_warmup(const LearningRate &learning_rate, double warmup_steps,
                              double start_lr, double end_lr) {
  return LearningRate(Rule{"warmup",
                           {{"steps", warmup_steps},
                            {"start_rate", start_lr},
                            {"end_rate", end_lr},
                            {"then", std::make_shared<const Rule>(learning_rate.rule)}}});
}

}  // namespace layers

namespace clip {

GradientClip GradientClipByValue(double max, std::optional<double> min) {
  return {{"value", {{"max", max}, {"min", min.value_or(-max)}}}};
}

GradientClip GradientClipByNorm(double clip_norm) { return {{"norm", {{"clip_norm", clip_norm}}}}; }

GradientClip GradientClipByGlobalNorm(double clip_norm) {
  return {{"global_norm", {{"clip_norm", clip_norm}}}};
}

void set_gradient_clip(const GradientClip &clip,
                       const std::optional<std::vector<std::string>> &parameters,
                       const Program &program, Where where) {
  frontend::Layer layer("set_gradient_clip", where, frontend::mainGraphOf(program));
  if (layer.graph().findMinimize()) layer.refuse("it must come before minimize");
  for (const std::string &name : parameters.value_or(std::vector<std::string>())) {
    if (!layer.graph().source().lookupSymbol<ir::VarOp>(name))
      layer.refuse("'{}' is not a parameter of the program", name);
  }
  for (ir::VarOp var : layer.graph().source().getOps<ir::VarOp>()) {
    if (var.getKind() == ir::VarKind::Parameter &&
        (!parameters || llvm::is_contained(*parameters, var.getName())))
      var->setAttr(passes::kClipAttr, frontend::toAttribute(var.getContext(), clip.rule));
  }
  layer.graph().touch();
}

}  // namespace clip

namespace optimizer {

Optimizer SGD(LearningRate learning_rate, const SGDOptions &options) {
  return makeOptimizer({"sgd", {}}, std::move(learning_rate), options);
}

Optimizer Momentum(LearningRate learning_rate, double momentum, const MomentumOptions &options) {
  return makeOptimizer(
      {"momentum", {{"momentum", momentum}, {"use_nesterov", options.use_nesterov}}},
      std::move(learning_rate), options);
}

Optimizer Adam(LearningRate learning_rate, const AdamOptions &options) {
  return makeOptimizer({"adam",
                        {{"beta1", options.beta1},
                         {"beta2", options.beta2},
                         {"epsilon", options.epsilon},
                         {"lazy_mode", options.lazy_mode}}},
                       std::move(learning_rate), options);
}

Optimizer AdamW(LearningRate learning_rate, double weight_decay, const AdamOptions &options) {
  Optimizer adam = Adam(std::move(learning_rate), options);
  adam.rule.kind = "adamw";
  adam.rule.settings.emplace_back("weight_decay", weight_decay);
  return adam;
}

Optimizer Adagrad(LearningRate learning_rate, const AdagradOptions &options) {
  return makeOptimizer({"adagrad",
                        {{"epsilon", options.epsilon},
                         {"initial_accumulator_value", options.initial_accumulator_value}}},
                       std::move(learning_rate), options);
}

Optimizer Adadelta(LearningRate learning_rate, const AdadeltaOptions &options) {
  return makeOptimizer({"adadelta", {{"epsilon", options.epsilon}, {"rho", options.rho}}},
                       std::move(learning_rate), options);
}

Optimizer RMSProp(LearningRate learning_rate, const RMSPropOptions &options) {
  return makeOptimizer({"rmsprop",
                        {{"rho", options.rho},
                         {"epsilon", options.epsilon},
                         {"momentum", options.momentum},
                         {"centered", options.centered}}},
                       std::move(learning_rate), options);
}

Optimizer Adamax(LearningRate learning_rate, const AdamaxOptions &options) {
  return makeOptimizer(
      {"adamax",
       {{"beta1", options.beta1}, {"beta2", options.beta2}, {"epsilon", options.epsilon}}},
      std::move(learning_rate), options);
}

Optimizer Lamb(LearningRate learning_rate, double weight_decay, const LambOptions &options) {
  return {{"lamb",
           {{"beta1", options.beta1},
            {"beta2", options.beta2},
            {"epsilon", options.epsilon},
            {"weight_decay", weight_decay},
            {"adapts_only_decayed", !options.always_adapt}}},
          std::move(learning_rate),
          std::nullopt,
          options.grad_clip};
}

Optimizer Ftrl(LearningRate learning_rate, const FtrlOptions &options) {
  return makeOptimizer(
      {"ftrl", {{"l1", options.l1}, {"l2", options.l2}, {"lr_power", options.lr_power}}},
      std::move(learning_rate), options);
}

Optimizer DecayedAdagrad(LearningRate learning_rate, const DecayedAdagradOptions &options) {
  return makeOptimizer(
      {"decayed_adagrad", {{"decay", options.decay}, {"epsilon", options.epsilon}}},
      std::move(learning_rate), options);
}

}  // namespace optimizer

Optimizer Optimizer::only_for(std::vector<std::string> names) const {
  Optimizer copy = *this;
  copy.parameters = std::move(names);
  return copy;
}

LearningRate LearningRate::numbered(int number) const {
  LearningRate copy = *this;
  if (number != 0) copy.rule.settings.emplace_back("number", static_cast<double>(number));
  return copy;
}

namespace frontend {
Rule toRule(const Regularizer &regularizer) {
  return {regularizer.kind == Regularizer::Kind::L1 ? "l1" : "l2", {{"coeff", regularizer.coeff}}};
}

mlir::DictionaryAttr toAttribute(mlir::MLIRContext *context, const Rule &rule) {
  mlir::Builder b(context);
  const auto convert = llvm::makeVisitor(
      [&](double number) -> Attribute { return b.getF64FloatAttr(number); },
      [&](bool flag) -> Attribute { return b.getBoolAttr(flag); },
      [&](const std::vector<double> &list) -> Attribute { return b.getF64ArrayAttr(list); },
      [&](const std::shared_ptr<const Rule> &inner) -> Attribute {
        return toAttribute(context, *inner);
      });
  mlir::NamedAttrList entries;
  entries.set("kind", b.getStringAttr(rule.kind));
  for (const auto &[key, setting] : rule.settings) entries.set(key, std::visit(convert, setting));
  return entries.getDictionary(context);
}

}  // namespace frontend
}  // namespace fleet
