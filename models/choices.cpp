#include "choices.h"

#include <algorithm>

#include "fleet/error.h"
#include "fleet/saving.h"

namespace fleet::models {
namespace {

constexpr std::int64_t kMostLayers = 1000;

}  // namespace

void requireOnly(const std::string &model, const Options &options, const Names &used) {
  const auto refuse = [&](const std::string &problem) { throw Error(model + " " + problem); };
  const auto check = [&](const std::string &name, bool isSet) {
    if (isSet && std::ranges::count(used, name) == 0) refuse("has no use for " + name);
  };
  check("model_size", !options.size.empty());
  check("model_config", !options.config.empty());
  check("is_distributed", options.is_distributed);
  check("data_set", options.data_set.has_value());
  check("task", options.task.has_value());
  check("dropout", options.dropout.has_value());
  const std::map<std::string, std::optional<std::int64_t>> sizes = {
      {"class_num", options.class_num},
      {"image_size", options.image_size},
      {"vocab_size", options.vocab_size},
      {"seq_len", options.seq_len},
      {"beam_size", options.beam_size}};
  for (const auto &[name, size] : sizes) {
    check(name, size.has_value());
    if (size && *size < 1) refuse("needs a positive " + name + ", not " + std::to_string(*size));
  }
}

Choices::Choices(std::string model, const Options &options, const Names &used,
                 const std::string &type)
    : config(options.config),
      model_(std::move(model)),
      options_(options),
      size_(options.size.empty() ? "base" : options.size) {
  Names all = used;
  all.insert(all.end(), {"model_size", "model_config"});
  requireOnly(model_, options, all);
  const bool isRate = options.dropout.value_or(0) >= 0 && options.dropout.value_or(0) < 1;
  if (!isRate) refuse("needs a dropout of at least 0 and below 1");

  config.require("model_type", type.empty() ? model_ : type);
  // With these keys, transformers runs other code on weights of the same names.
  config.require("auto_map", nullptr);
  config.require("quantization_config", nullptr);
}

std::int64_t Choices::layers(const std::string &key, std::int64_t own, std::int64_t absent) {
  const std::int64_t layers = sized(key, own, absent);
  requireFewLayers(key, layers);
  return layers;
}

std::int64_t Choices::heads(const std::string &key, std::int64_t own, std::int64_t width) {
  const auto heads = sized<std::int64_t>(key, own, 12);
  if (width % heads != 0) config.refuse(key, "it must divide the width " + std::to_string(width));
  return heads;
}

void Choices::requireFewLayers(const std::string &key, std::int64_t layers) const {
  if (layers > kMostLayers)
    config.refuse(key, "Fleet builds at most " + std::to_string(kMostLayers) + " layers");
}

template <typename T>
T Choices::chosen(const std::optional<T> &option, const std::string &key, const T &usual) {
  T value = option ? *option : config.find<T>(key).value_or(usual);
  config.note(key, value);
  return value;
}

std::string Choices::dataSet() {
  return chosen<std::string>(options_.data_set, "data_set", "flowers");
}

std::int64_t Choices::classes(std::int64_t usual, bool followsConfig) {
  const std::int64_t classes =
      options_.class_num.value_or(followsConfig ? config.classes().value_or(usual) : usual);
  config.note("num_labels", classes);
  return classes;
}

std::int64_t Choices::vocabulary(std::int64_t usual) {
  const std::int64_t size = chosen(options_.vocab_size, "vocab_size", usual);
  config.fix("vocab_size", size, size);
  return size;
}

std::int64_t Choices::imageSize(std::int64_t usual) {
  return chosen(options_.image_size, "image_size", usual);
}

std::int64_t Choices::beam(std::int64_t usual) {
  return chosen(options_.beam_size, "beam_size", usual);
}

std::int64_t Choices::length(std::int64_t usual, std::int64_t most) {
  const std::int64_t length = chosen(options_.seq_len, "seq_len", std::min(usual, most));
  if (length > most) refuse("takes a seq_len of at most " + std::to_string(most));
  return length;
}

std::optional<std::int64_t> Choices::cut(std::int64_t most) {
  if (!options_.seq_len && !config.find<std::int64_t>("seq_len")) return std::nullopt;
  return length(most, most);
}

double Choices::dropout(double usual, const std::string &key) {
  const double rate = chosen(options_.dropout, key, usual);
  if (rate >= 1) config.refuse(key, "a rate must be below 1");
  return rate;
}

Model Choices::declare(Model model, const Architecture &parts) const {
  Architecture architecture = config.architecture();
  architecture.head = parts.head;
  architecture.embeddings = parts.embeddings;
  set_architecture(default_main_program(), architecture);
  model.config = options_.config;
  return model;
}

void Choices::refuse(const std::string &problem) const { throw Error(model_ + " " + problem); }

}  // namespace fleet::models
