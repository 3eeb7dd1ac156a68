#include "fleet/optimizer.h"

#include "frontends/layers/layer.h"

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

}  // namespace optimizer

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

void requestMinimize(const Optimizer &optimizer, const Variable &loss, const Where &where) {
  Layer layer("minimize", where, Access::graph(loss));
  Graph &graph = layer.graph();
  if (graph.findMinimize() || graph.isForTest()) {
    layer.refuse("the program is already minimized, or is a clone for testing");
  }
  const Expr value = layer.floats(loss);
  if (product(value.shape()) != 1) {
    layer.refuse("the loss must be one number, but '{}' has shape {}; take its mean", loss.name(),
                 describe(value.shape()));
  }
  mlir::MLIRContext *context = layer.b.getContext();
  mlir::NamedAttrList settings;
  settings.set("optimizer", toAttribute(context, optimizer.rule));
  settings.set("schedule", toAttribute(context, optimizer.learning_rate.rule));
  if (optimizer.grad_clip) settings.set("clip", toAttribute(context, optimizer.grad_clip->rule));
  if (optimizer.regularization) {
    settings.set("regularizer", toAttribute(context, toRule(*optimizer.regularization)));
  }
  layer.b.make<MinimizeOp>(layer.b.reshape(value, {}), settings.getDictionary(context));
  layer.commit();
  graph.source()->setAttr(kLossAttr, layer.b.getStringAttr(loss.name()));
}

}  // namespace frontend
}  // namespace fleet
