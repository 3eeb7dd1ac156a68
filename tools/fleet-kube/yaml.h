#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace fleet::kube {

/// A tree of data to write as YAML. Unlike a YAML::Node, it tells the string "1" from the number.
using Object = nlohmann::ordered_json;

/// A YAML document for each element of `objects`.
[[nodiscard]] std::string toYaml(const Object &objects);

/// Whether YAML can hold this text, which must be UTF-8 for that.
[[nodiscard]] bool fitsYaml(const std::string &text);

}  // namespace fleet::kube
