#pragma once

#include "config.h"
#include "fleet/models.h"

namespace fleet::models {

/// Throws if an option that is not among `used` is set, or a size is not positive.
void requireOnly(const std::string &model, const Options &options, const Names &used);

/// A model's view of its options. Each size comes from the option, or else from the config, or else
/// is the usual size. The chosen size is saved in the model's own config.
class Choices {
 public:
  /// Throws if an option that is not among `used` is set, an option is out of range, or the config
  /// is of another `type` of model. `type` is by default the name `model`.
  Choices(std::string model, const Options &options, const Names &used,
          const std::string &type = {});

  [[nodiscard]] const Options &options() const { return options_; }
  [[nodiscard]] const std::string &size() const { return size_; }

  /// Returns the entry of `sizes` for the chosen size. It is for a model whose config lists each
  /// setting of the size, through sized().
  template <typename T>
  [[nodiscard]] T preset(const std::vector<std::pair<std::string, T>> &sizes) const {
    std::string known;
    for (const auto &[name, entry] : sizes) {
      if (name == size_) return entry;
      known += (known.empty() ? "" : ", ") + name;
    }
    refuse("has the sizes " + known + ", not '" + size_ + "'");
  }
  /// Returns the entry for the chosen size as preset() does, for a model whose config names its
  /// size.
  template <typename T>
  [[nodiscard]] T among(const std::vector<std::pair<std::string, T>> &sizes) {
    size_ = sized<std::string>("model_size", size_, "base");
    return preset(sizes);
  }

  /// Returns a setting from the config or, without a config, the chosen size's value `own`. A
  /// config without the key means `absent`. Throws if the options name a size, and the config
  /// contradicts it.
  template <typename T>
  T sized(const std::string &key, const T &own, const T &absent) {
    const T value = config.exists() ? config.find<T>(key).value_or(absent) : own;
    if (value != own && !options_.size.empty())
      config.refuse(key, "that contradicts the size '" + options_.size + "'; leave the size out");
    config.fix(key, value, absent);
    return value;
  }
  std::int64_t layers(const std::string &key, std::int64_t own, std::int64_t absent);
  std::int64_t heads(const std::string &key, std::int64_t own, std::int64_t width);
  void requireFewLayers(const std::string &key, std::int64_t layers) const;

  std::string dataSet();
  std::int64_t classes(std::int64_t usual, bool followsConfig = true);
  std::int64_t vocabulary(std::int64_t usual);
  std::int64_t imageSize(std::int64_t usual);
  std::int64_t beam(std::int64_t usual);
  /// Returns the length of the windows of tokens. Throws if it is above `most`.
  std::int64_t length(std::int64_t usual, std::int64_t most = INT64_MAX);
  /// Returns the length that sentences are cut to, if the options or the config give one. Throws if
  /// it is above `most`.
  std::optional<std::int64_t> cut(std::int64_t most = INT64_MAX);
  double dropout(double usual, const std::string &key = "dropout");

  /// Gives the default main program its Architecture, with the head and embeddings of `parts`.
  [[nodiscard]] Model declare(Model model, const Architecture &parts) const;

  [[noreturn]] void refuse(const std::string &problem) const;

  Config config;

 private:
  template <typename T>
  T chosen(const std::optional<T> &option, const std::string &key, const T &usual);

  std::string model_;
  const Options &options_;
  std::string size_;
};

}  // namespace fleet::models
