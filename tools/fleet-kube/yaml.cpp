#include "tools/fleet-kube/yaml.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

namespace fleet::kube {
namespace {

/// Whether the text is lines that a literal block keeps exactly.
bool isBlock(const std::string &text) {
  const auto plain = [](unsigned char c) { return c == '\n' || std::isprint(c) != 0; };
  return text.ends_with('\n') && !text.ends_with("\n\n") && std::ranges::all_of(text, plain) &&
         text.front() > ' ';
}

void emit(YAML::Emitter &out, const Object &value) {
  if (value.is_object()) {
    out << YAML::BeginMap;
    for (const auto &[key, member] : value.items()) emit(out << key, member);
    out << YAML::EndMap;
  } else if (value.is_array()) {
    out << YAML::BeginSeq;
    for (const Object &element : value) emit(out, element);
    out << YAML::EndSeq;
  } else if (value.is_string()) {
    const auto &text = value.get_ref<const std::string &>();
    if (isBlock(text)) {
      out << YAML::Literal << text;
    } else {
      // Readers differ on which characters beyond ASCII end a line.
      out << YAML::EscapeNonAscii << YAML::DoubleQuoted << text;
    }
  } else {
    out << value.dump();
  }
}

}  // namespace

std::string toYaml(const Object &objects) {
  YAML::Emitter out;
  for (const Object &object : objects) emit(out << YAML::BeginDoc, object);
  return std::string(out.c_str()) + '\n';
}

bool fitsYaml(const std::string &text) {
  return YAML::Load(toYaml({{{"text", text}}}))["text"].Scalar() == text;
}

}  // namespace fleet::kube
