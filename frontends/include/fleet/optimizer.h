#pragma once

// Optimizers, with their schedules and clipping. `minimize` checks the numbers.

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "fleet/param_attr.h"
#include "fleet/program.h"

namespace fleet {

/// A kind of optimizer, schedule or clipping and its settings, as `fleet.minimize` stores them.
struct Rule {
  using Setting = std::variant<double, bool, std::vector<double>, std::shared_ptr<const Rule>>;

  std::string kind;
  std::vector<std::pair<std::string, Setting>> settings;
};

/// A number, or a schedule from the functions below. The rate is kept in the variable
/// `learning_rate_0`, which a schedule overwrites at each step.
struct LearningRate {
  LearningRate(double rate) : rule{"constant", {{"rate", rate}}} {}
  explicit LearningRate(Rule rule) : rule(std::move(rule)) {}
  /// A rate that the program computes, or is fed, as one float.
  LearningRate(const Variable &rate) : rule{"computed", {}}, computed(rate) {}

  /// Returns the same rate, kept in the variable `learning_rate_N`, for one of several optimizers
  /// whose programs share a scope.
  [[nodiscard]] LearningRate numbered(int number) const;

  Rule rule;
  std::optional<Variable> computed;
};

namespace layers {

// t counts updates from 0. d is t / decay_steps, rounded down with `staircase`.

/// learning_rate × decay_rate^d
LearningRate exponential_decay(double learning_rate, double decay_steps, double decay_rate,
                               bool staircase = false);
/// learning_rate × exp(-decay_rate × d)
LearningRate natural_exp_decay(double learning_rate, double decay_steps, double decay_rate,
                               bool staircase = false);
/// learning_rate / (1 + decay_rate × d)
LearningRate inverse_time_decay(double learning_rate, double decay_steps, double decay_rate,
                                bool staircase = false);
/// (learning_rate - end_learning_rate) × (1 - min(d, 1))^power + end_learning_rate. With `cycle`,
/// decay_steps grows to the next multiple of itself that t has not passed.
LearningRate polynomial_decay(double learning_rate, double decay_steps,
                              double end_learning_rate = 1e-4, double power = 1,
                              bool cycle = false);
/// values[i] for the first i with t < boundaries[i], and the last value after all boundaries.
LearningRate piecewise_decay(std::vector<double> boundaries, std::vector<double> values);
/// learning_rate × (cos(π × ⌊t / step_each_epoch⌋ / epochs) + 1) / 2
LearningRate cosine_decay(double learning_rate, double step_each_epoch, double epochs);
/// learning_rate × d_model^-0.5 × min(n^-0.5, n × warmup_steps^-1.5), where n is t + 1.
LearningRate noam_decay(double d_model, double warmup_steps, double learning_rate = 1);
/// A rate that goes linearly from `start_lr` to `end_lr` while t < warmup_steps, and then is
/// `learning_rate` at the same t.
LearningRate linear_lr_warmup(const LearningRate &learning_rate, double warmup_steps,
                              double start_lr, double end_lr);

}  // namespace layers

struct GradientClip {
  Rule rule;
};

namespace clip {

/// Clips each element of each gradient to [`min`, `max`]. `min` is -`max` by default.
GradientClip GradientClipByValue(double max, std::optional<double> min = std::nullopt);
/// Scales each gradient down to a norm of at most `clip_norm`.
GradientClip GradientClipByNorm(double clip_norm);
/// Scales all gradients down, so that together they have a norm of at most `clip_norm`.
GradientClip GradientClipByGlobalNorm(double clip_norm);

/// Gives the named parameters, by default all that exist, a clip for optimizers that have none.
void set_gradient_clip(const GradientClip &clip,
                       const std::optional<std::vector<std::string>> &parameters = {},
                       const Program &program = default_main_program(),
                       Where where = Where::current());

}  // namespace clip

/// What differs for some of an optimizer's parameters. Where two groups have one parameter, their
/// rates multiply, and the later group's other settings win.
struct ParameterGroup {
  std::vector<std::string> parameters;
  double learning_rate = 1;  ///< Multiplies the optimizer's rate.
  std::optional<Regularizer> regularization;
  /// The gradients that have equal settings for clipping share one global norm.
  std::optional<GradientClip> grad_clip;
  /// Settings of the optimizer's own rule, such as `{"weight_decay", 0.0}` for AdamW.
  std::vector<std::pair<std::string, Rule::Setting>> settings;
};

/// An optimizer with its settings, as the functions of the namespace `optimizer` return it.
struct Optimizer {
  /// Makes the loss's program minimize `loss`: each run of that main program then takes a step.
  /// `loss` has one element. Throws a CompileError, and changes nothing, if the program cannot be
  /// trained, or if `init` has put this process in a job of several trainers, which needs
  /// `distributed_optimizer`.
  ///
  /// Several optimizers may minimize one program, each for its own parameters and with any loss.
  /// All take their gradients from the same forward pass, before any of them updates.
  void minimize(const Variable &loss, Where where = Where::current()) const;
  /// Does what `minimize` does, in any job, for a model that each process trains for itself.
  void minimize_locally(const Variable &loss, Where where = Where::current()) const;

  /// Returns the same optimizer, for only the parameters with these names.
  [[nodiscard]] Optimizer only_for(std::vector<std::string> names) const;
  /// The names of the parameters that `minimize(loss)` trains.
  [[nodiscard]] std::vector<std::string> trained_by(const Variable &loss,
                                                    Where where = Where::current()) const;

  Rule rule;
  LearningRate learning_rate;
  std::optional<Regularizer> regularization;
  std::optional<GradientClip> grad_clip;
  std::optional<std::vector<std::string>> parameters;  ///< By default, all.
  /// The names of the parameters and the other variables through which no gradient flows.
  std::vector<std::string> no_grad_set;
  std::vector<ParameterGroup> groups;
};

namespace optimizer {

struct SGDOptions {
  std::optional<Regularizer> regularization;
  std::optional<GradientClip> grad_clip;
};

struct MomentumOptions {
  bool use_nesterov = false;
  std::optional<Regularizer> regularization;
  std::optional<GradientClip> grad_clip;
};

struct AdamOptions {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  bool lazy_mode = false;  ///< A sparse gradient updates only the rows that it has.
  std::optional<Regularizer> regularization;
  std::optional<GradientClip> grad_clip;
};

struct AdagradOptions {
  double epsilon = 1e-6;
  double initial_accumulator_value = 0;
  std::optional<Regularizer> regularization;
  std::optional<GradientClip> grad_clip;
};

struct AdadeltaOptions {
  double epsilon = 1e-6;
  double rho = 0.95;
  std::optional<Regularizer> regularization;
  std::optional<GradientClip> grad_clip;
};

struct RMSPropOptions {
  double rho = 0.95;
  double epsilon = 1e-6;
  double momentum = 0;
  bool centered = false;
  std::optional<Regularizer> regularization;
  std::optional<GradientClip> grad_clip;
};

struct AdamaxOptions {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  std::optional<Regularizer> regularization;
  std::optional<GradientClip> grad_clip;
};

struct LambOptions {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-6;
  bool always_adapt = false;  ///< The trust ratio also applies to parameters without weight decay.
  std::optional<GradientClip> grad_clip;
};

struct FtrlOptions {
  double l1 = 0;
  double l2 = 0;
  double lr_power = -0.5;
  std::optional<Regularizer> regularization;
  std::optional<GradientClip> grad_clip;
};

struct DecayedAdagradOptions {
  double decay = 0.95;
  double epsilon = 1e-6;
  std::optional<Regularizer> regularization;
  std::optional<GradientClip> grad_clip;
};

Optimizer SGD(LearningRate learning_rate, const SGDOptions &options = {});
Optimizer Momentum(LearningRate learning_rate, double momentum,
                   const MomentumOptions &options = {});
Optimizer Adam(LearningRate learning_rate = 0.001, const AdamOptions &options = {});
Optimizer AdamW(LearningRate learning_rate = 0.001, double weight_decay = 0.01,
                const AdamOptions &options = {});
Optimizer Adagrad(LearningRate learning_rate, const AdagradOptions &options = {});
Optimizer Adadelta(LearningRate learning_rate = 0.001, const AdadeltaOptions &options = {});
Optimizer RMSProp(LearningRate learning_rate, const RMSPropOptions &options = {});
Optimizer Adamax(LearningRate learning_rate = 0.001, const AdamaxOptions &options = {});
Optimizer Lamb(LearningRate learning_rate = 0.001, double weight_decay = 0.01,
               const LambOptions &options = {});
/// A sparse gradient updates only the rows that it has.
Optimizer Ftrl(LearningRate learning_rate, const FtrlOptions &options = {});
Optimizer DecayedAdagrad(LearningRate learning_rate, const DecayedAdagradOptions &options = {});

}  // namespace optimizer
}  // namespace fleet
