#pragma once

#include "frontends/python/binding.h"

namespace fleet::python {

/// A Variable that stands for a parameter. A Layer registers these by their type.
struct Parameter : Variable {
  explicit Parameter(const Variable &variable) : Variable(variable) {}
};

[[nodiscard]] std::vector<Parameter> parametersOf(const Program &program);

/// Paddle's `create_parameter`. The result is a Parameter, unless it has a weight norm.
nb::typed<nb::object, Parameter> createParameter(nb::handle shape, nb::handle dtype,
                                                 const Maybe<std::string> &name, nb::handle attr,
                                                 bool isBias, nb::handle first);

/// Binds parameters, their settings and their names.
void bindParameters(nb::module_ &m);

}  // namespace fleet::python
