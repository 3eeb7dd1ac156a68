#include "config.h"

#include <nlohmann/json.hpp>

#include "fleet/error.h"

namespace fleet::models {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr std::int64_t kLargestSize = 1 << 24;

Json toJson(const Config::Value &value) {
  return std::visit([](const auto &held) { return Json(held); }, value);
}

/// Says what `value` must be to convert to a `T`. Returns an empty string if `value` converts.
template <typename T>
std::string lackOf(const Json &value) {
  if constexpr (std::is_same_v<T, bool>) {
    return value.is_boolean() ? "" : "true or false";
  } else if constexpr (std::is_same_v<T, std::int64_t>) {
    const bool isSize = value.is_number_integer() && value >= 1 && value <= kLargestSize;
    return isSize ? "" : "a whole number from 1 to " + std::to_string(kLargestSize);
  } else if constexpr (std::is_same_v<T, double>) {
    return value.is_number() && value >= 0 ? "" : "a number of at least 0";
  } else if constexpr (std::is_same_v<T, std::string>) {
    return value.is_string() ? "" : "a string";
  } else {
    if (!value.is_array()) return "a list";
    for (const Json &element : value) {
      const std::string lack = lackOf<typename T::value_type>(element);
      if (!lack.empty()) return "a list, each element " + lack;
    }
    return "";
  }
}

}  // namespace

Config::Config(const fs::path &path)
    : read_(std::make_unique<Json>(Json::object())),
      settings_(std::make_unique<Json>(Json::object())) {
  if (!path.empty()) {
    file_ = find_config(path).value_or("");
    if (file_.empty()) throw Error("there is no config.json of a model at " + path.string());
    *read_ = Json::parse(read_config(file_));
  }
  // The other keys, such as the ids of special tokens, stay for transformers. The keys erased here
  // would describe the weights before training.
  written_ = std::make_unique<Json>(*read_);
  for (const char *key : {"_name_or_path", "_num_labels", "dtype", "id2label", "label2id",
                          "num_labels", "problem_type", "torch_dtype"})
    written_->erase(key);
}

Config::~Config() = default;

template <typename T>
std::optional<T> Config::find(const std::string &key) const {
  const Json value = read_->value(key, Json());
  if (value.is_null()) return std::nullopt;
  if (const std::string lack = lackOf<T>(value); !lack.empty()) refuse(key, "it must be " + lack);
  return value.get<T>();
}

std::optional<std::int64_t> Config::classes() const {
  const Json names = read_->value("id2label", Json());
  return names.empty() ? find<std::int64_t>("num_labels")
                       : std::optional(static_cast<std::int64_t>(names.size()));
}

void Config::note(const std::string &key, const Value &value) { (*written_)[key] = toJson(value); }

void Config::fix(const std::string &key, const Value &value, const Value &absent) {
  Json &values = (*settings_)[key] = Json::array({toJson(value)});
  if (values[0].is_null()) return;
  note(key, value);
  if (value == absent) values.push_back(nullptr);
}

std::string Config::takeOneOf(const std::string &key, const std::vector<Names> &choices) {
  const std::string name = take(key, choices[0][0]);
  std::string known;
  for (const Names &spellings : choices) {
    for (const std::string &spelling : spellings) known += (known.empty() ? "" : ", ") + spelling;
    if (std::ranges::count(spellings, name) == 0) continue;
    Json &values = (*settings_)[key] = Json::array({name});
    for (const std::string &spelling : spellings) {
      if (spelling != name) values.push_back(spelling);
    }
    if (spellings == choices[0]) values.push_back(nullptr);
    return spellings[0];
  }
  refuse(key, "Fleet has only " + known);
}

void Config::require(const std::string &key, const Value &only, bool isSaved) {
  const Json own = toJson(only);
  if (const Json value = read_->value(key, own); value != own && !value.is_null())
    refuse(key, own.is_null() ? "Fleet cannot honour that key" : "this model has " + own.dump());
  fix(key, only, only);
  if (!isSaved) written_->erase(key);
}

void Config::requireImagenetPixels() const {
  const fs::path file = file_.parent_path() / "preprocessor_config.json";
  if (!exists() || !fs::exists(file)) return;
  const Json saved = Json::parse(read_config(file));
  const Json own = {{"do_rescale", true},
                    {"do_normalize", true},
                    {"image_mean", {0.485, 0.456, 0.406}},
                    {"image_std", {0.229, 0.224, 0.225}}};
  for (const auto &[key, value] : own.items()) {
    if (!saved.contains(key) || saved[key] == value) continue;
    throw Error(file.string() + " has " + key + " " + saved[key].dump() +
                ", but Fleet's reader of images has " + value.dump());
  }
}

void Config::refuse(const std::string &key, const std::string &problem) const {
  const Json value = read_->value(key, Json());
  throw Error(file_.string() + " has " +
              (value.is_null() ? "no " + key : key + " " + value.dump()) + ", but " + problem);
}

Architecture Config::architecture() const {
  return {.config = written_->dump(2) + "\n", .settings = settings_->dump()};
}

template std::optional<bool> Config::find(const std::string &) const;
template std::optional<std::int64_t> Config::find(const std::string &) const;
template std::optional<double> Config::find(const std::string &) const;
template std::optional<std::string> Config::find(const std::string &) const;
template std::optional<Sizes> Config::find(const std::string &) const;
template std::optional<Names> Config::find(const std::string &) const;

}  // namespace fleet::models
