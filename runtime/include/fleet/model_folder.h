#pragma once

// The files that lie beside saved weights and say what they mean: config.json, and a vocabulary. In
// this header, `model` is the path of the weights, or of their folder.

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fleet/reader.h"

namespace fleet {

/// The folder that holds the weights. The result is empty if `model` is empty.
[[nodiscard]] std::filesystem::path folder_of_model(const std::filesystem::path &model);

/// The JSON in a file such as config.json. Throws, naming the file, if it holds anything else.
[[nodiscard]] std::string read_config(const std::filesystem::path &file);

/// Finds the model's config.json. A file of that name that describes no model is ignored.
[[nodiscard]] std::optional<std::filesystem::path> find_config(const std::filesystem::path &model);

/// What a program declares about its model, for starting from saved weights and for saving them.
struct Architecture {
  /// Parses the output of to_json(). Empty text gives an architecture that declares nothing.
  [[nodiscard]] static Architecture from_json(const std::string &text);
  [[nodiscard]] std::string to_json() const;

  /// Throws if the model has a config.json that contradicts `settings`. With `any_vocabulary`, its
  /// vocab_size may differ. The error calls the file `shown_name`, or else by its path.
  void require_agreement(const std::filesystem::path &model, bool any_vocabulary,
                         const std::string &shown_name = {}) const;
  /// Throws if save() would replace a config.json that describes no model.
  void require_savable(const std::filesystem::path &folder) const;
  /// Writes `config` to `folder` as config.json, unless it is empty, adding the class names that
  /// were saved there before. `reader` is the format of the program's data, as in ReaderOptions: it
  /// tells whether label 0 is the background.
  void save(const std::filesystem::path &folder, std::string_view reader = {}) const;

  std::string config;  ///< The text of the model's config.json.
  /// A JSON object. For each key of config.json that changes the mathematics, the object lists the
  /// values that are compatible with this model, beginning with the model's own. Null stands for a
  /// key that is absent.
  std::string settings;
  /// Prefixes of the variables that start fresh if the weights lack them or have another shape.
  std::vector<std::string> head;
  /// Prefixes of the variables that have a row for each id of the vocabulary.
  std::vector<std::string> embeddings;
};

/// Returns the model's folder if that holds a tokenizer, or a translation model's two tokenizers.
/// Otherwise the result is empty.
[[nodiscard]] std::filesystem::path find_vocabulary(const std::filesystem::path &model);
/// Returns the model's folder if that names the classes of images, in classes.json or config.json.
/// Otherwise the result is empty.
[[nodiscard]] std::filesystem::path find_classes(const std::filesystem::path &model);

/// Throws unless each token of the model's vocabulary has the same id in the vocabulary at
/// `vocab_path`.
void require_same_ids(const std::filesystem::path &model, const std::filesystem::path &vocab_path);
/// Whether two readers that have opened data give words and classes the same ids.
[[nodiscard]] bool have_same_ids(const Reader &one, const Reader &other);
/// Writes the model's vocabulary, if it has one, to another folder.
void copy_vocabulary(const std::filesystem::path &model, const std::filesystem::path &folder);

}  // namespace fleet
