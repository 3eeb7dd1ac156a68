#include "runtime/data/class_names.h"

#include <nlohmann/json.hpp>

#include "fleet/model_folder.h"
#include "runtime/base/fail.h"
#include "runtime/base/files.h"

namespace fleet::runtime {
namespace {

namespace fs = std::filesystem;
using OrderedJson = nlohmann::ordered_json;

constexpr std::string_view kClassesFile = "classes.json";

std::string unnamedClass(std::size_t number) { return fmt::format("LABEL_{}", number); }

/// Writes JSON with invalid bytes replaced, since the name of a class folder need not be UTF-8.
std::string textOf(const OrderedJson &json, int indent) {
  return json.dump(indent, ' ', false, OrderedJson::error_handler_t::replace) + "\n";
}

}  // namespace

std::vector<std::string> readClasses(const fs::path &folder) try {
  if (folder.empty() || !fs::exists(folder / kClassesFile)) return {};
  return OrderedJson::parse(readFile(folder / kClassesFile)).get<std::vector<std::string>>();
} catch (const OrderedJson::exception &error) {
  fail("{} is not a list of names: {}", (folder / kClassesFile).string(), error.what());
}

void writeClasses(const fs::path &folder, const std::vector<std::string> &classes) {
  writeFile(folder / kClassesFile, textOf(classes, -1));
}

std::vector<std::string> classesInConfig(const fs::path &folder) try {
  const std::optional<fs::path> file = folder.empty() ? std::nullopt : find_config(folder);
  if (!file) return {};
  const auto names = nlohmann::json::parse(read_config(*file)).value("id2label", nlohmann::json());
  std::vector<std::string> classes(names.size());
  bool hasNames = false;
  for (std::size_t number = 0; number < classes.size(); ++number) {
    classes[number] = names.at(std::to_string(number)).get<std::string>();
    hasNames |= classes[number] != unnamedClass(number);
  }
  return hasNames ? classes : std::vector<std::string>();
} catch (const OrderedJson::exception &error) {
  fail("id2label in the config of {} must name the classes from 0: {}", folder.string(),
       error.what());
}

std::string withClasses(const std::string &config, std::vector<std::string> classes,
                        bool hasBackground) {
  OrderedJson all = OrderedJson::parse(config);
  const auto count = all.value<std::size_t>("num_labels", 0);
  if (classes.empty() || classes.size() > count) return config;
  if (hasBackground) classes.insert(classes.begin(), "background");
  while (classes.size() < count) classes.push_back(unnamedClass(classes.size()));
  for (std::size_t number = 0; number < count; ++number) {
    all["id2label"][std::to_string(number)] = classes[number];
    all["label2id"][classes[number]] = number;
  }
  return textOf(all, 2);
}

}  // namespace fleet::runtime
