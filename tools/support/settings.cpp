#include "tools/support/settings.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "ir/optimizers/definition.h"
#include "runtime/base/fail.h"

namespace fleet::training {
namespace {

void requireEffect(bool given, std::string_view flag, bool hasEffect, std::string_view needed) {
  if (given && !hasEffect) fail("--{} has no effect without {}", flag, needed);
}

Rule scheduleOf(const OptimizerFlags &flags, double rate) {
  const std::string &method = flags.decayMethod;
  const double steps = flags.decaySteps.value_or(1000);
  const double factor = flags.decayRate.value_or(0.5);
  if (method.empty()) return LearningRate(rate).rule;
  if (method == "polynomial") return layers::polynomial_decay(rate, steps).rule;
  if (method == "cosine") {
    Rule rule = {"annealing", {{"rate", rate}}};
    if (flags.decaySteps) rule.settings.emplace_back("decay_steps", steps);
    return rule;
  }
  if (method != "piecewise") {
    return {method, {{"rate", rate}, {"decay_steps", steps}, {"decay_rate", factor}}};
  }
  if (flags.decayBoundaries.empty()) fail("a piecewise decay needs --decay_boundaries");
  std::vector<double> values = {rate};
  while (values.size() <= flags.decayBoundaries.size()) values.push_back(values.back() * factor);
  return layers::piecewise_decay(flags.decayBoundaries, values).rule;
}

GradientClip clipOf(const std::string &method, double limit) {
  if (method == "Value") return clip::GradientClipByValue(limit);
  return method == "Norm" ? clip::GradientClipByNorm(limit) : clip::GradientClipByGlobalNorm(limit);
}

}  // namespace

std::vector<std::string> optimizerKinds(std::string_view setting) {
  std::vector<std::string> kinds;
  for (const auto &[kind, optimizer] : ir::optimizers()) {
    if (!optimizer.apiName.empty() && (setting.empty() || optimizer.findSetting(setting)))
      kinds.push_back(kind);
  }
  return kinds;
}

std::string momentumHelp() {
  std::vector<std::string> uses;
  for (const std::string &kind : optimizerKinds("momentum")) {
    const ir::OptimizerSetting &momentum = *ir::findOptimizer(kind)->findSetting("momentum");
    uses.push_back(fmt::format("{} (default: {})", kind, *momentum.byDefault));
  }
  return fmt::format("For {}", fmt::join(uses, " and "));
}

std::map<std::string, Rule> overridesOf(const OptimizerFlags &flags, const std::string &kind,
                                        std::optional<double> rate) {
  const std::string &optimizer = flags.optimizer.empty() ? kind : flags.optimizer;
  const std::string &decay = flags.decayMethod;
  constexpr std::string_view kDecay = "a --learning_rate_decay_method that uses it";
  const std::vector<std::string> withMomentum = optimizerKinds("momentum");
  requireEffect(flags.momentum.has_value(), "momentum",
                std::ranges::count(withMomentum, optimizer) > 0,
                fmt::format("--optimizer {}", fmt::join(withMomentum, " or ")));
  requireEffect(flags.decaySteps.has_value(), "decay_steps", !decay.empty() && decay != "piecewise",
                kDecay);
  requireEffect(flags.decayRate.has_value(), "decay_rate",
                !decay.empty() && decay != "polynomial" && decay != "cosine", kDecay);
  requireEffect(!flags.decayBoundaries.empty(), "decay_boundaries", decay == "piecewise", kDecay);
  requireEffect(flags.weightDecay.has_value(), "weight_decay", !flags.regularizerMethod.empty(),
                "--weight_decay_regularizer_method");
  requireEffect(flags.clip.has_value(), "gradient_clip", !flags.clipMethod.empty(),
                "--gradient_clip_method");

  std::map<std::string, Rule> rules;
  if (!flags.optimizer.empty() || flags.momentum) {
    Rule &rule = rules["optimizer"] = {optimizer, {}};
    if (flags.momentum) rule.settings.emplace_back("momentum", *flags.momentum);
  }
  if (flags.learningRate) rate = flags.learningRate;
  if (flags.learningRate || !decay.empty()) {
    if (!rate) fail("--learning_rate_decay_method needs --learning_rate for this program");
    rules["schedule"] = scheduleOf(flags, *rate);
  }
  if (!flags.regularizerMethod.empty()) {
    rules["regularizer"] = {flags.regularizerMethod == "L1" ? "l1" : "l2",
                            {{"coeff", flags.weightDecay.value_or(1e-4)}}};
  }
  if (!flags.clipMethod.empty())
    rules["clip"] = clipOf(flags.clipMethod, flags.clip.value_or(1)).rule;
  return rules;
}

}  // namespace fleet::training
