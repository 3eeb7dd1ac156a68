#include "fleet/model_folder.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "runtime/base/fail.h"
#include "runtime/base/files.h"
#include "runtime/data/class_names.h"

namespace fleet {
namespace {

namespace fs = std::filesystem;
using OrderedJson = nlohmann::ordered_json;

constexpr std::string_view kConfigFile = "config.json";
/// Where in a folder a tokenizer may be: translation has one for each side.
constexpr std::array<std::string_view, 3> kTokenizerPlaces = {"", "source", "target"};

OrderedJson readConfig(const fs::path &file) try {
  return OrderedJson::parse(readFile(file));
} catch (const OrderedJson::exception &error) {
  fail("{} is not JSON: {}", file.string(), error.what());
}

std::map<std::string, std::string> vocabularyFilesOf(const Reader &reader) {
  const ScratchFolder scratch;
  reader.save_vocabulary(scratch.path());
  return filesIn(scratch.path());
}

}  // namespace

fs::path folder_of_model(const fs::path &model) {
  return model.empty() || fs::is_directory(model) ? model : fs::absolute(model).parent_path();
}

std::string read_config(const fs::path &file) { return readConfig(file).dump(); }

std::optional<fs::path> find_config(const fs::path &model) {
  if (!fs::exists(model)) return std::nullopt;
  const fs::path file = model.extension() == ".json" && !fs::is_directory(model)
                            ? model
                            : folder_of_model(model) / kConfigFile;
  if (!fs::exists(file)) return std::nullopt;
  const OrderedJson config = readConfig(file);
  // The first published files of BERT and GPT-2 have no model_type.
  const bool isOfModel = config.contains("model_type") || config.contains("num_attention_heads") ||
                         config.contains("n_head");
  return isOfModel ? std::optional(file) : std::nullopt;
}

Architecture Architecture::from_json(const std::string &text) try {
  if (text.empty()) return {};
  const OrderedJson all = OrderedJson::parse(text);
  const auto textOf = [&](const char *key) {
    return all.contains(key) ? all[key].dump(2) + "\n" : "";
  };
  return {textOf("config"), textOf("settings"), all.value("head", std::vector<std::string>()),
          all.value("embeddings", std::vector<std::string>())};
} catch (const OrderedJson::exception &error) {
  fail("the program's architecture is damaged: {}", error.what());
}

std::string Architecture::to_json() const try {
  OrderedJson all = {{"head", head}, {"embeddings", embeddings}};
  if (!config.empty()) all["config"] = OrderedJson::parse(config);
  if (!settings.empty()) all["settings"] = OrderedJson::parse(settings);
  return all.dump();
} catch (const OrderedJson::exception &error) {
  fail("an architecture's config and settings must be JSON: {}", error.what());
}

void Architecture::require_agreement(const fs::path &model, bool any_vocabulary,
                                     const std::string &shown_name) const {
  const std::optional<fs::path> file = settings.empty() ? std::nullopt : find_config(model);
  if (!file) return;
  const OrderedJson saved = readConfig(*file);
  const OrderedJson wanted = OrderedJson::parse(settings);
  for (const auto &[key, values] : wanted.items()) {
    const OrderedJson value = saved.value(key, OrderedJson());
    if (std::ranges::count(values, value) > 0) continue;
    if (key == "vocab_size" && any_vocabulary) continue;
    const auto describe = [&key = key](const OrderedJson &one) {
      return one.is_null() ? "no " + key : key + " " + one.dump();
    };
    fail(
        "{} has {}, but the model has {}; build the model from that config, with nothing that "
        "contradicts it{}",
        shown_name.empty() ? file->string() : shown_name, describe(value),
        describe(values.empty() ? OrderedJson() : values.front()),
        key == "vocab_size" ? ", or have the embeddings start fresh" : "");
  }
}

void Architecture::require_savable(const fs::path &folder) const {
  const fs::path file = folder / kConfigFile;
  if (!config.empty() && fs::exists(file) && !find_config(folder))
    fail("saving would replace {}, which describes no model; save to another folder",
         file.string());
}

void Architecture::save(const fs::path &folder, std::string_view reader) const {
  require_savable(folder);
  if (config.empty()) return;
  writeFile(folder / kConfigFile, runtime::withClasses(config, runtime::readClasses(folder),
                                                       Reader::has_background(reader)));
}

fs::path find_vocabulary(const fs::path &model) {
  const fs::path folder = folder_of_model(model);
  return has_tokenizer(folder) || has_tokenizer(folder / "target") ? folder : fs::path();
}

fs::path find_classes(const fs::path &model) {
  const fs::path folder = folder_of_model(model);
  const bool hasNames =
      !runtime::readClasses(folder).empty() || !runtime::classesInConfig(folder).empty();
  return hasNames ? folder : fs::path();
}

void require_same_ids(const fs::path &model, const fs::path &vocab_path) {
  const fs::path folder = find_vocabulary(model);
  std::error_code ignored;
  if (folder.empty() || fs::equivalent(folder, folder_of_model(vocab_path), ignored)) return;
  for (const std::string_view place : kTokenizerPlaces) {
    if (!has_tokenizer(folder / place)) continue;
    const auto saved = load_tokenizer(folder / place);
    const auto given = load_tokenizer(place.empty() ? vocab_path : vocab_path / place);
    for (std::int64_t id = 0; id < saved->size(); ++id) {
      const std::string token = saved->decode({&id, 1});
      if (id < given->size() && given->decode({&id, 1}) == token) continue;
      fail(
          "id {} is '{}' in {}, but not in the vocabulary of {}; leave out vocab_path, or have "
          "the embeddings start fresh",
          id, token, folder.string(), vocab_path.string());
    }
  }
}

bool have_same_ids(const Reader &one, const Reader &other) {
  return vocabularyFilesOf(one) == vocabularyFilesOf(other);
}

void copy_vocabulary(const fs::path &model, const fs::path &folder) {
  const fs::path origin = find_vocabulary(model);
  if (origin.empty()) return;
  for (const std::string_view place : kTokenizerPlaces) {
    if (has_tokenizer(origin / place)) load_tokenizer(origin / place)->save(folder / place);
  }
}

}  // namespace fleet
