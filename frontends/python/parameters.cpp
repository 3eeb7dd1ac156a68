// Parameters, their settings and their names.

#include "frontends/python/parameters.h"

#include <fmt/format.h>

#include "frontends/python/define.h"

namespace fleet::python {
namespace {

template <typename T>
Maybe<T> optionalOf(const char *function, const char *argument, const char *expected,
                    nb::handle given) {
  Maybe<T> result;
  if (!nb::try_cast(given, result)) refuseArgument(function, argument, expected, given);
  return result;
}

Maybe<Initializer> initializerOf(const char *function, const char *argument, nb::handle given) {
  return optionalOf<Initializer>(function, argument, "None or an initializer", given);
}

/// Lets `copy` and `deepcopy` copy the objects of `type`.
template <typename T>
void bindCopies(nb::class_<T> &type) {
  type.def("__copy__", [](const T &self) { return self; })
      .def("__deepcopy__", [](const T &self, nb::handle /*memo*/) { return self; });
}

void bindInitializers(nb::module_ &m) {
  nb::class_<Initializer> type(m, "Initializer");
  bindCopies(type);
  type.def(
          "__init__",
          [](Initializer *self, const Initializer &rule, std::int64_t seed) {
            new (self) Initializer(rule);
            self->seed = seed;
          },
          "rule"_a, "seed"_a = 0)
      .def(
          "__call__",
          [](const Initializer &self, nb::handle parameter, nb::handle /*block*/) {
            change_settings(convertOrRefuse<Variable>("initializer", "param", parameter),
                            {.initializer = self}, here());
          },
          "param"_a, "block"_a = nb::none(), nb::call_guard<Turn>(),
          "Replaces the value that the startup program gives the parameter.");
  nb::module_ rules = m.def_submodule("initializers");
  define(rules, "Constant", initializer::Constant, {"value"});
  define(rules, "Uniform", initializer::Uniform, {"low", "high"});
  define(rules, "Normal", initializer::Normal, {"mean", "std"});
  define(rules, "TruncatedNormal", initializer::TruncatedNormal, {"mean", "std"});
  define(rules, "Xavier", initializer::Xavier, {"uniform", "fan_in", "fan_out"});
  define(rules, "MSRA", initializer::MSRA, {"uniform", "fan_in", "gain"});
  define(rules, "Assign", initializer::Assign, {"value"});
  define(rules, "Dirac", initializer::Dirac, {"groups"});
  define(rules, "Orthogonal", initializer::Orthogonal, {"gain"});
  define(rules, "calculate_gain", initializer::calculate_gain, {"nonlinearity", "param"});
  rules.def("Bilinear", initializer::Bilinear)
      .def(
          "set_global_initializer",
          [](nb::handle weight, nb::handle bias) {
            initializer::set_global(initializerOf("set_global_initializer", "weight_init", weight),
                                    initializerOf("set_global_initializer", "bias_init", bias));
          },
          "weight_init"_a.none(), "bias_init"_a = nb::none(), nb::call_guard<Turn>());
}

/// A setting of a ParamAttr, which reads as `usual` while it is not given.
template <typename T>
void bindSetting(nb::class_<ParamAttr> &type, const char *name, Maybe<T> ParamAttr::*setting,
                 T usual) {
  type.def_prop_rw(
      name, [=](const ParamAttr &self) { return (self.*setting).value_or(usual); },
      [=](ParamAttr &self, T value) { self.*setting = value; });
}

void bindParamAttr(nb::module_ &m) {
  nb::class_<Regularizer> regularizerType(m, "Regularizer");
  bindCopies(regularizerType);
  regularizerType.def_ro("_coeff", &Regularizer::coeff);
  m.def("L1Decay", regularizer::L1Decay, "coeff"_a = 0.0)
      .def("L1Decay", regularizer::L1Decay, "regularization_coeff"_a)
      .def("L2Decay", regularizer::L2Decay, "coeff"_a = 0.0)
      .def("L2Decay", regularizer::L2Decay, "regularization_coeff"_a);

  nb::class_<ParamAttr> type(m, "ParamAttr");
  bindCopies(type);
  type.def(
          "__init__",
          [](ParamAttr *self, nb::handle name, nb::handle first, nb::handle rate,
             nb::handle penalty, nb::handle trainable, nb::handle averages, nb::handle clips) {
            const auto text = convertOrRefuse<Maybe<std::string>>("ParamAttr", "name", name);
            if (text == "") throw nb::value_error("the name in a ParamAttr cannot be empty");
            new (self)
                ParamAttr{text.value_or(""),
                          initializerOf("ParamAttr", "initializer", first),
                          convertOrRefuse<Maybe<double>>("ParamAttr", "learning_rate", rate),
                          optionalOf<Regularizer>("ParamAttr", "regularizer",
                                                  "None, an L1Decay or an L2Decay", penalty),
                          convertOrRefuse<Maybe<bool>>("ParamAttr", "trainable", trainable),
                          convertOrRefuse<Maybe<bool>>("ParamAttr", "need_clip", clips),
                          convertOrRefuse<Maybe<bool>>("ParamAttr", "do_model_average", averages)
                              .value_or(true)};
          },
          "name"_a = nb::none(), "initializer"_a = nb::none(), "learning_rate"_a = nb::none(),
          "regularizer"_a = nb::none(), "trainable"_a = nb::none(),
          "do_model_average"_a = nb::none(), "need_clip"_a = nb::none())
      .def_prop_rw(
          "name",
          [](const ParamAttr &self) { return self.name.empty() ? std::nullopt : Maybe(self.name); },
          [](ParamAttr &self, const Maybe<std::string> &name) { self.name = name.value_or(""); },
          nb::for_setter(nb::arg("name").none()))
      .def_rw("initializer", &ParamAttr::initializer, nb::for_getter(nb::rv_policy::copy),
              nb::for_setter(nb::arg("initializer").none()))
      .def_rw("regularizer", &ParamAttr::regularizer, nb::for_getter(nb::rv_policy::copy),
              nb::for_setter(nb::arg("regularizer").none()))
      .def(
          "set_weight_norm", [](ParamAttr &self, Maybe<int> dim) { self.weight_norm = {{dim}}; },
          "dim"_a.none());
  bindSetting(type, "learning_rate", &ParamAttr::learning_rate, 1.0);
  bindSetting(type, "trainable", &ParamAttr::trainable, true);
  bindSetting(type, "need_clip", &ParamAttr::need_clip, true);
}

/// Each program has its own settings. Python's are those of the default main program, if that uses
/// the parameter, or else of the program in which it was made.
Variable inUse(const Variable &parameter) {
  return find_stored(default_main_program(), parameter.name()).value_or(parameter);
}

/// A flag of a parameter. With `isInverse`, Python sees its opposite.
void bindFlag(nb::class_<Parameter, Variable> &type, const char *name, Maybe<bool> ParamAttr::*flag,
              bool isInverse = false) {
  type.def_prop_rw(
      name, [=](const Parameter &self) { return settings_of(inUse(self)).*flag == !isInverse; },
      [=](const Parameter &self, nb::handle value) {
        ParamAttr changes;
        changes.*flag = convertOrRefuse<bool>("parameter", name, value) != isInverse;
        if (changes.*flag != settings_of(inUse(self)).*flag)
          change_settings(inUse(self), changes, here());
      },
      nb::call_guard<Turn>());
}

nb::object helper(const char *name) { return nb::module_::import_("fleet._parameters").attr(name); }

void bindParameter(nb::module_ &m) {
  nb::class_<Parameter, Variable> type(m, "Parameter");
  bindFlag(type, "trainable", &ParamAttr::trainable);
  bindFlag(type, "stop_gradient", &ParamAttr::trainable, /*isInverse=*/true);
  bindFlag(type, "need_clip", &ParamAttr::need_clip);
  type.def(nb::init<const Variable &>())
      .def_prop_ro("persistable", [](const Parameter &) { return true; })
      .def_prop_rw(
          "regularizer", [](const Parameter &self) { return settings_of(inUse(self)).regularizer; },
          [](const Parameter &self, const Regularizer &penalty) {
            change_settings(inUse(self), {.regularizer = penalty}, here());
          },
          nb::call_guard<Turn>())
      .def_prop_rw(
          "learning_rate",
          [](const Parameter &self) { return settings_of(inUse(self)).learning_rate.value_or(1); },
          [](const Parameter &self, double rate) {
            change_settings(inUse(self), {.learning_rate = rate}, here());
          },
          nb::call_guard<Turn>())
      .def_prop_rw(
          "optimize_attr",
          [](nb::handle self) { return nb::borrow<nb::any>(helper("OptimizeAttr")(self)); },
          [](nb::handle self, nb::handle given) {
            helper("OptimizeAttr")(self).attr("update")(given);
          })
      .def(
          "get_value",
          [](nb::handle self, nb::handle scope) {
            return nb::borrow<nb::any>(helper("stored")(self, scope));
          },
          "scope"_a = nb::none())
      .def(
          "set_value",
          [](nb::handle self, nb::handle value, nb::handle scope) {
            helper("set_value")(self, value, scope);
          },
          "value"_a, "scope"_a = nb::none());
  define(m, "create_lengths", layers::create_lengths, {"weight", "dim", "parameter"});
  define(m, "with_lengths", layers::with_lengths, {"direction", "lengths", "dim"});
}

void bindNames(nb::module_ names) {
  // As in Paddle, layers are numbered across all programs.
  static const unique_name::Guard kFirstSeries;
  define(names, "generate", unique_name::generate, {"key"});
  define(names, "new_series", unique_name::new_series, {"prefix"});
  define(names, "switch_to", unique_name::switch_to, {"series"});
}

ParamAttr paramAttrOf(nb::handle given) {
  ParamAttr attr;
  if (given.is_none() || given.is(nb::bool_(true)) || nb::try_cast(given, attr) ||
      nb::try_cast(given, attr.name) || nb::try_cast(given, attr.initializer) ||
      nb::try_cast(given, attr.regularizer))
    return attr;
  refuseArgument("create_parameter", "attr", "a ParamAttr, a name, an initializer or a regularizer",
                 given);
}

Parameter frozenParameter(const Shape &shape, DType dtype, const ParamAttr &attr) {
  if (attr.trainable.value_or(true) || attr.weight_norm) {
    throw DTypeError(fmt::format(
        "{}:{}: create_parameter: only a float32 parameter can be trained; give this {} one "
        "ParamAttr(trainable=False), or make it float32 and set DistributedStrategy.amp",
        here().file_name(), here().line(), to_string(dtype)));
  }
  const Variable made = layers::create_variable(
      shape, dtype, attr.initializer.value_or(initializer::Constant()), attr.name, here());
  change_settings(made, {.trainable = false}, here());
  return Parameter(made);
}

}  // namespace

std::vector<Parameter> parametersOf(const Program &program) {
  const std::vector<Variable> all = all_parameters(program);
  return {all.begin(), all.end()};
}

nb::typed<nb::object, Parameter> createParameter(nb::handle shape, nb::handle dtype,
                                                 const Maybe<std::string> &name, nb::handle attr,
                                                 bool isBias, nb::handle first) {
  constexpr const char *kTitle = "create_parameter";
  const auto sizes = convertOrRefuse<Shape>(kTitle, "shape", shape);
  const auto type = convertOrRefuse<DType>(kTitle, "dtype", dtype);
  ParamAttr own = paramAttrOf(attr);
  if (own.name.empty()) own.name = name.value_or("");
  if (own.name.empty())
    own.name = unique_name::generate(unique_name::generate(kTitle) + (isBias ? ".b" : ".w"));
  // A parameter that is shared keeps its initializer.
  if (!own.initializer && !find_stored(default_main_program(), own.name)) {
    const Initializer usual = isBias ? initializer::Constant() : initializer::Xavier();
    own.initializer = initializer::global(isBias).value_or(
        initializerOf(kTitle, "default_initializer", first).value_or(usual));
  }
  if (type != DType::Float32) return nb::cast(frozenParameter(sizes, type, own));
  const Variable made = layers::create_parameter(sizes, own, here());
  if (own.weight_norm) return nb::cast(made);
  return nb::cast(Parameter(find_stored(default_main_program(), own.name).value_or(made)));
}

void bindParameters(nb::module_ &m) {
  bindInitializers(m);
  bindParamAttr(m);
  bindParameter(m);
  bindNames(m.def_submodule("unique_name"));
}

}  // namespace fleet::python
