#pragma once

#include <map>

#include "fleet/optimizer.h"
#include "tools/support/flags.h"

namespace fleet::training {

/// The choices of `--optimizer`, or only the choices that have `setting`.
[[nodiscard]] std::vector<std::string> optimizerKinds(std::string_view setting = {});
/// The help of `--momentum`: the optimizers that take it, with their defaults.
[[nodiscard]] std::string momentumHelp();

/// The settings of `fleet.minimize` that the flags replace, by key. `kind` and `rate` are the
/// program's own optimizer and constant learning rate, if it has them. Throws if a flag would have
/// no effect.
[[nodiscard]] std::map<std::string, Rule> overridesOf(const OptimizerFlags &flags,
                                                      const std::string &kind,
                                                      std::optional<double> rate);

}  // namespace fleet::training
