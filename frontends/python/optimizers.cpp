// Optimizers, schedules and clipping, with the keywords of both of Paddle's generations.

#include <fmt/format.h>

#include "frontends/api/graph.h"
#include "frontends/python/binding.h"
#include "ir/optimizers/definition.h"

namespace fleet::python {
namespace {

using Fixed = std::variant<LearningRate, double>;
using Rate = nb::typed<nb::object, nb::any>;
using Penalty = Maybe<std::variant<Regularizer, double>>;

LearningRate rateOf(const Fixed &rate) {
  return std::visit([](const auto &own) { return LearningRate(own); }, rate);
}

/// Gives an optimizer a variable of its own for its rate, and tells a scheduler to set that
/// variable.
LearningRate ownRate(const Rate &given) {
  const nb::object kind = nb::module_::import_("fleet.optimizer.lr").attr("LRScheduler");
  const bool isScheduler = nb::isinstance(given, kind);
  Fixed rate = 0.0;
  if (!nb::try_cast(isScheduler ? given() : nb::borrow(given), rate))
    throw nb::type_error("a learning rate is a number, a schedule or an LRScheduler");
  const int number = frontend::mainGraphOf(default_main_program())->uniqueNumber("learning_rate");
  LearningRate own = rateOf(rate).numbered(number);
  if (isScheduler) {
    own.rule.settings.emplace_back("epoch", nb::cast<double>(given.attr("last_epoch")));
    given.attr("_attach")("learning_rate_" + std::to_string(number));
  }
  return own;
}

bool isFlag(const ir::OptimizerSetting &setting) {
  return setting.type == ir::OptimizerSetting::Type::Flag;
}

/// The defaults of an optimizer's settings, in the order of its arguments.
using Defaults = nb::typed<nb::dict, nb::str, nb::any>;

/// The name, the kind and the defaults of each optimizer that `fleet.optimizer` offers.
std::vector<std::tuple<std::string, std::string, Defaults>> listOptimizers() {
  std::vector<std::tuple<std::string, std::string, Defaults>> list;
  for (const auto &[kind, optimizer] : ir::optimizers()) {
    if (optimizer.apiName.empty()) continue;
    nb::dict defaults;
    for (const ir::OptimizerSetting &setting : optimizer.settings)
      defaults[setting.name.c_str()] =
          isFlag(setting) ? nb::cast(false) : nb::cast(setting.byDefault);
    list.emplace_back(optimizer.apiName, kind, nb::borrow<Defaults>(defaults));
  }
  return list;
}

template <typename T>
T castSetting(const std::string &name, nb::handle value, const char *expected) {
  if (T cast{}; nb::try_cast(value, cast)) return cast;
  throw nb::type_error(
      fmt::format("{} must be {}, not {}", name, expected, nb::repr(value).c_str()).c_str());
}

/// `settings` has a value for each setting of the optimizer.
Optimizer makeOptimizer(const std::string &kind, const Defaults &settings, const Rate &rate,
                        const Penalty &decay, Maybe<Regularizer> regularization,
                        const Maybe<GradientClip> &clip) {
  if (decay && regularization)
    throw nb::value_error("give weight_decay or regularization, not both");
  if (decay) {
    regularization =
        decay->index() == 0 ? std::get<0>(*decay) : regularizer::L2Decay(std::get<1>(*decay));
  }
  Rule rule = {kind, {}};
  for (const ir::OptimizerSetting &setting : ir::optimizers().at(kind).settings) {
    const std::string &name = setting.name;
    const nb::object value = settings[name.c_str()];
    if (isFlag(setting)) {
      rule.settings.emplace_back(name, castSetting<bool>(name, value, "a bool"));
    } else {
      rule.settings.emplace_back(name, castSetting<double>(name, value, "a number"));
    }
  }
  return {std::move(rule), ownRate(rate), regularization, clip};
}

void bindSchedules(nb::module_ m) {
  const auto stepwise = [&](const char *name, auto schedule) {
    m.def(name, schedule, "learning_rate"_a, "decay_steps"_a, "decay_rate"_a,
          "staircase"_a = false);
  };
  stepwise("exponential_decay", layers::exponential_decay);
  stepwise("natural_exp_decay", layers::natural_exp_decay);
  stepwise("inverse_time_decay", layers::inverse_time_decay);
  m.def("polynomial_decay", layers::polynomial_decay, "learning_rate"_a, "decay_steps"_a,
        "end_learning_rate"_a = 1e-4, "power"_a = 1.0, "cycle"_a = false)
      .def("piecewise_decay", layers::piecewise_decay, "boundaries"_a, "values"_a)
      .def("cosine_decay", layers::cosine_decay, "learning_rate"_a, "step_each_epoch"_a, "epochs"_a)
      .def("noam_decay", layers::noam_decay, "d_model"_a, "warmup_steps"_a, "learning_rate"_a = 1.0)
      .def(
          "linear_lr_warmup",
          [](const Fixed &rate, double steps, double start, double end) {
            return layers::linear_lr_warmup(rateOf(rate), steps, start, end);
          },
          "learning_rate"_a, "warmup_steps"_a, "start_lr"_a, "end_lr"_a);
}

}  // namespace

void bindOptimizers(nb::module_ m) {
  const nb::class_<LearningRate> rateType(m, "LearningRate");
  const nb::class_<GradientClip> clipType(m, "GradientClip");
  bindSchedules(m.def_submodule("schedules"));
  m.def_submodule("clips")
      .def("GradientClipByValue", clip::GradientClipByValue, "max"_a, "min"_a = nb::none())
      .def("GradientClipByNorm", clip::GradientClipByNorm, "clip_norm"_a)
      .def("GradientClipByGlobalNorm", clip::GradientClipByGlobalNorm, "clip_norm"_a);
  nb::class_<Optimizer> optimizerType(m, "Optimizer");
  for (const auto &[name, method] : {std::pair("minimize", &Optimizer::minimize),
                                     std::pair("minimize_locally", &Optimizer::minimize_locally)}) {
    optimizerType.def(
        name,
        [method](const Optimizer &self, const Variable &loss, const Maybe<Program> &startup) {
          requireStartupOf(loss, startup);
          (self.*method)(loss, here());
        },
        "loss"_a, "startup_program"_a = nb::none(), nb::call_guard<Turn>());
  }
  m.def("list_optimizers", listOptimizers)
      .def("make_optimizer", makeOptimizer, "kind"_a, "settings"_a, "learning_rate"_a,
           "weight_decay"_a = nb::none(), "regularization"_a = nb::none(),
           "grad_clip"_a = nb::none());
}

}  // namespace fleet::python
