#pragma once

#include <map>

#include "fleet/optimizer.h"
#include "tools/support/flags.h"

namespace fleet::training {

/// The settings of `fleet.minimize` that the flags replace, by key. `kind` and `rate` are the
/// program's own optimizer and constant learning rate, if it has those. Throws if a flag would have
/// no effect.
[[nodiscard]] std::map<std::string, Rule> overridesOf(const OptimizerFlags &flags,
                                                      const std::string &kind,
                                                      std::optional<double> rate);

}  // namespace fleet::training
