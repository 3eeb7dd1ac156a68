// Optimizers, schedules and clipping, with the keywords of both of Paddle's generations.

#include "frontends/api/graph.h"
#include "frontends/python/define.h"
#include "ir/optimizers/definition.h"

namespace fleet::python {
namespace {

using Fixed = std::variant<LearningRate, double>;
using Rate = nb::typed<nb::object, nb::any>;
using Names = std::vector<std::string>;

LearningRate rateOf(const Fixed &rate) {
  return std::visit([](const auto &own) { return LearningRate(own); }, rate);
}

/// Gives an optimizer a variable of its own for its rate, and tells a scheduler to set that
/// variable. Also returns the variable's name.
std::pair<LearningRate, std::string> ownRate(const Rate &given) {
  const nb::object kind = nb::module_::import_("fleet.optimizer.lr").attr("LRScheduler");
  const bool isScheduler = nb::isinstance(given, kind);
  Fixed rate = 0.0;
  if (nb::isinstance<Variable>(given)) {
    rate = LearningRate(nb::cast<Variable>(given));
  } else if (!nb::try_cast(isScheduler ? given() : nb::borrow(given), rate)) {
    refuseArgument("optimizer", "learning_rate",
                   "a number, a schedule, an LRScheduler or a Variable", given);
  }
  const int number = frontend::mainGraphOf(default_main_program())->uniqueNumber("learning_rate");
  LearningRate own = rateOf(rate).numbered(number);
  const std::string name = "learning_rate_" + std::to_string(number);
  if (isScheduler) {
    own.rule.settings.emplace_back("epoch", nb::cast<double>(given.attr("last_epoch")));
    given.attr("_attach")(name);
  }
  return {own, name};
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

/// Converts some of the settings of an optimizer of this kind.
Rule makeRule(const std::string &kind, const Defaults &settings) {
  Rule rule = {kind, {}};
  for (const ir::OptimizerSetting &setting : ir::optimizers().at(kind).settings) {
    const std::string &name = setting.name;
    if (!settings.contains(name.c_str())) continue;
    const nb::object value = settings[name.c_str()];
    if (isFlag(setting)) {
      rule.settings.emplace_back(name, convertOrRefuse<bool>(kind.c_str(), name.c_str(), value));
    } else {
      rule.settings.emplace_back(name, convertOrRefuse<double>(kind.c_str(), name.c_str(), value));
    }
  }
  return rule;
}

void bindGroups(nb::module_ &m) {
  nb::class_<Rule>(m, "Rule").def(
      "__init__", [](Rule *self, const std::string &kind, const Defaults &settings) {
        new (self) Rule(makeRule(kind, settings));
      });
  nb::class_<ParameterGroup>(m, "ParameterGroup")
      .def(
          "__init__",
          [](ParameterGroup *self, const Names &names, double rate,
             Maybe<Regularizer> regularization, const Maybe<GradientClip> &clip,
             const Maybe<Rule> &rule) {
            new (self)
                ParameterGroup{names, rate, regularization, clip, rule.value_or(Rule()).settings};
          },
          "parameters"_a, "learning_rate"_a = 1.0, "regularization"_a = nb::none(),
          "grad_clip"_a = nb::none(), "rule"_a = nb::none());
}

void bindMovingAverage(nb::module_ &m) {
  using Average = ExponentialMovingAverage;
  nb::class_<Average>(m, "MovingAverage")
      .def(nb::init<double, Maybe<Variable>>(), "decay"_a, "thres_steps"_a.none())
      .def(
          "update", [](Average &self) { self.update(here()); }, nb::call_guard<Turn>())
      .def("apply", &Average::apply, nb::call_guard<Released>())
      .def("restore", &Average::restore, nb::call_guard<Released>());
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
      .def("GradientClipByGlobalNorm", clip::GradientClipByGlobalNorm, "clip_norm"_a)
      .def(
          "set_gradient_clip",
          [](const GradientClip &own, const Maybe<Names> &names, const Program &program) {
            clip::set_gradient_clip(own, names, program, here());
          },
          "clip"_a, "parameters"_a.none(), "program"_a, nb::call_guard<Turn>());
  bindGroups(m);
  bindMovingAverage(m);
  nb::class_<Optimizer> optimizerType(m, "Optimizer");
  optimizerType
      .def(nb::init<Rule, LearningRate, Maybe<Regularizer>, Maybe<GradientClip>, Maybe<Names>,
                    Names, std::vector<ParameterGroup>>(),
           "rule"_a, "learning_rate"_a, "regularization"_a.none(), "grad_clip"_a.none(),
           "parameters"_a.none(), "no_grad_set"_a, "groups"_a)
      .def(
          "trained_by",
          [](const Optimizer &self, const Variable &loss) {
            // The name, and whether it is a hash table.
            std::vector<std::pair<std::string, bool>> all;
            for (const std::string &name : self.trained_by(loss, here())) {
              auto var = frontend::Access::graph(loss)->source().lookupSymbol<ir::VarOp>(name);
              all.emplace_back(name, var.getTable().has_value());
            }
            return all;
          },
          nb::call_guard<Turn>());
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
      .def("own_rate", ownRate, "learning_rate"_a.none())
      .def("program_of",
           [](const Variable &x) { return frontend::programOf(frontend::Access::graph(x)); });
}

}  // namespace fleet::python
