#include "runtime/download/settings.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <array>
#include <set>
#include <variant>

#include "runtime/base/fail.h"
#include "runtime/data/files/line_reader.h"
#include "runtime/download/source.h"

namespace fleet::download {
namespace {

constexpr double kMaxSeconds = 86400;

struct Key {
  std::string_view name;
  std::variant<std::string Settings::*, Seconds Settings::*, std::optional<int> Settings::*> field;
};

constexpr std::array<Key, 11> kKeys{{{"bos_path", &Settings::bosPath},
                                     {"ca_file", &Settings::caFile},
                                     {"data_path", &Settings::dataPath},
                                     {"hadoop_home", &Settings::hadoopHome},
                                     {"java_home", &Settings::javaHome},
                                     {"fs.default.name", &Settings::fileSystem},
                                     {"hadoop.job.ugi", &Settings::ugi},
                                     {"connect_timeout", &Settings::connectTimeout},
                                     {"stall_timeout", &Settings::stallTimeout},
                                     {"lock_timeout", &Settings::lockTimeout},
                                     {"retries", &Settings::retries}}};

void assign(std::string &field, const std::string &text, const std::string & /*what*/) {
  field = text;
}

void assign(Seconds &field, const std::string &text, const std::string &what) {
  double seconds = 0;
  if (!absl::SimpleAtod(text, &seconds) || !(seconds > 0 && seconds <= kMaxSeconds)) {
    fail("{} is '{}'; it must be a number of seconds, over 0 and up to {}", what, text,
         kMaxSeconds);
  }
  field = Seconds(seconds);
}

void assign(std::optional<int> &field, const std::string &text, const std::string &what) {
  if (!absl::SimpleAtoi(text, &field.emplace()) || *field < 0) {
    fail("{} is '{}'; it must be a whole number, 0 or more", what, text);
  }
}

const Key &findKey(const std::string &name, const std::string &place) {
  const auto *key = std::ranges::find(kKeys, name, &Key::name);
  if (key != kKeys.end()) return *key;
  std::array<std::string_view, kKeys.size()> names;
  std::ranges::transform(kKeys, names.begin(), &Key::name);
  fail("{}: unknown key '{}'; the keys are {}", place, name, fmt::join(names, ", "));
}

YAML::Node parse(const std::filesystem::path &file, const std::string &name) {
  std::string text;
  runtime::LineReader lines(file);
  while (auto line = lines.next()) {
    // YAML forbids tabs at the start of a line.
    while (line->starts_with('\t')) line->remove_prefix(1);
    text.append(*line).push_back('\n');
  }
  try {
    return YAML::Load(text);
  } catch (const YAML::Exception &error) {
    fail("{}, line {}: this is not YAML: {}", name, error.mark.line + 1, error.msg);
  }
}

}  // namespace

Settings readSettings(const std::filesystem::path &file, const std::string &name,
                      std::string_view requiredKey) {
  const YAML::Node root = parse(file, name);
  if (!root.IsMap() && !root.IsNull()) {
    fail("{} must consist of lines such as '{}: VALUE'", name, requiredKey);
  }
  Settings settings;
  std::set<std::string_view> seen;
  for (const auto &entry : root) {
    const std::string place = fmt::format("{}, line {}", name, entry.first.Mark().line + 1);
    const Key &key = findKey(entry.first.Scalar(), place);
    const std::string what = fmt::format("{}: '{}'", place, key.name);
    if (!seen.insert(key.name).second) fail("{} is given twice", what);
    if (entry.second.IsMap() || entry.second.IsSequence()) fail("{} must be one value", what);

    const std::string text(absl::StripAsciiWhitespace(entry.second.Scalar()));
    if (text.empty() && key.name == requiredKey) fail("{} has no value", what);
    if (text.empty()) continue;
    if (key.name == "bos_path" && key.name == requiredKey &&
        (!isWebAddress(text) || text.find_first_of("?# ") != std::string::npos)) {
      fail("{} must be a folder's http:// or https:// address, with no '?', '#' or space", what);
    }
    std::visit([&](auto field) { assign(settings.*field, text, what); }, key.field);
  }
  if (!seen.contains(requiredKey)) fail("{}: the key '{}' is missing", name, requiredKey);
  return settings;
}

}  // namespace fleet::download
