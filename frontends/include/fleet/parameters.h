#pragma once

// Parameters that exist: finding them, and changing their settings before `minimize`.

#include "fleet/param_attr.h"
#include "fleet/program.h"

namespace fleet {

/// The program's parameters, frozen ones too, in the order in which they were made. Layers can use
/// each of them.
[[nodiscard]] std::vector<Variable> all_parameters(const Program &program);
/// The parameter or other stored variable of this name, if the program has one.
[[nodiscard]] std::optional<Variable> find_stored(const Program &program, const std::string &name);

/// The settings that `parameter` has now.
[[nodiscard]] ParamAttr settings_of(const Variable &parameter);
/// Gives `parameter` each setting that `changes` has. An initializer replaces the first value in
/// the startup program. With `trainable`, any stored variable becomes a parameter.
void change_settings(const Variable &parameter, const ParamAttr &changes,
                     Where where = Where::current());

namespace layers {

/// Creates a parameter with the norms that the parameter `direction` starts with: one for each
/// position along `dim`, or else one for the whole.
Variable create_lengths(const Variable &direction, std::optional<int> dim, const std::string &name,
                        Where where = Where::current());
/// `direction`, scaled so that its norms are `lengths`.
Variable with_lengths(const Variable &direction, const Variable &lengths, std::optional<int> dim,
                      Where where = Where::current());

}  // namespace layers
}  // namespace fleet
