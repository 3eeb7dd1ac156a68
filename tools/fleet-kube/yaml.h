#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace fleet::kube {

/// Unlike a YAML::Node, it knows the string "1" from the number.
using Object = nlohmann::ordered_json;

/// A YAML document for each element of `objects`.
[[nodiscard]] std::string toYaml(const Object &objects);

/// Whether YAML can hold this text, which it cannot unless that is UTF-8.
[[nodiscard]] bool fitsYaml(const std::string &text);

}  // namespace fleet::kube
