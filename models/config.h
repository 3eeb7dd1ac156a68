#pragma once

// A model's config.json: the one that it is built from, and the one that is saved with it.

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <variant>

#include "fleet/model_folder.h"

namespace fleet::models {

using Sizes = std::vector<std::int64_t>;
using Names = std::vector<std::string>;

class Config {
 public:
  /// Null, or one of the types that a `T` below may be. Integers are positive.
  using Value = std::variant<std::nullptr_t, bool, std::int64_t, double, std::string, Sizes, Names>;

  /// Reads the config of a saved model. With an empty `path`, there is none.
  explicit Config(const std::filesystem::path &path);
  ~Config();
  Config(const Config &) = delete;
  Config &operator=(const Config &) = delete;

  [[nodiscard]] bool exists() const { return !file_.empty(); }

  /// Returns the value of `key`, if the file has one. Throws if the file has another kind of value.
  template <typename T>
  [[nodiscard]] std::optional<T> find(const std::string &key) const;
  /// The number of classes, in either of Hugging Face's spellings.
  [[nodiscard]] std::optional<std::int64_t> classes() const;

  /// Saves a setting that a later run may change.
  void note(const std::string &key, const Value &value);
  /// Saves a setting that changes the mathematics, so saved weights must have the same value.
  /// `absent` is what a file without the key means.
  void fix(const std::string &key, const Value &value, const Value &absent);

  /// Reads a setting, and saves it with fix().
  template <typename T>
  T take(const std::string &key, const T &absent) {
    const T value = find<T>(key).value_or(absent);
    fix(key, value, absent);
    return value;
  }
  /// Reads and fixes a setting whose value is one of several names. Each choice lists its
  /// spellings, and the first spelling is returned. A file without the key means the first choice.
  std::string takeOneOf(const std::string &key, const std::vector<Names> &choices);
  /// Fixes a setting of which Fleet has only the value `only`. With null, the key must be absent.
  void require(const std::string &key, const Value &only, bool isSaved = true);

  /// Throws if the images were normalized otherwise than Fleet's reader does.
  void requireImagenetPixels() const;

  /// Throws an Error that names the file, the key and its value, and ends with `problem`.
  [[noreturn]] void refuse(const std::string &key, const std::string &problem) const;

  /// Returns the saved settings as an Architecture, whose head and embeddings are empty.
  [[nodiscard]] Architecture architecture() const;

 private:
  std::filesystem::path file_;
  std::unique_ptr<nlohmann::ordered_json> read_, written_, settings_;
};

}  // namespace fleet::models
