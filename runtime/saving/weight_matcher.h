#pragma once

// Which tensors of a pretrained model a program's variables take, and which of them start fresh.

#include <map>
#include <set>

#include "fleet/model_folder.h"
#include "runtime/data/files/safetensors_stream.h"

namespace fleet::runtime {

struct PretrainedOptions {
  Architecture architecture;
  std::vector<std::string> fresh;  ///< Prefixes of variables, or of saved tensors, to leave out.
  bool needsAll = false;           ///< Requires every variable to be loaded, even the head's.
};

/// Lists the first few names for a message, and says how many more there are.
[[nodiscard]] std::string abridged(std::span<const std::string> names);

/// Whether `prefix` begins `name` without splitting a number: `h.1` begins `h.1.weight`, but not
/// `h.11.weight`.
[[nodiscard]] bool beginsWith(std::string_view name, std::string_view prefix);
/// Whether beginsWith() holds for one of `prefixes`. An empty prefix matches nothing.
[[nodiscard]] bool beginsWithAny(std::string_view name, const std::vector<std::string> &prefixes);

/// Matches a program's variables with the tensors of a saved model. A saved name may have or lack a
/// first part, as in `bert.`, and `gamma` and `beta` stand for `weight` and `bias`.
class WeightMatcher {
 public:
  WeightMatcher(const SafetensorsReader &reader, const PretrainedOptions &options)
      : reader_(reader), options_(options) {}

  /// Finds a variable's tensor. In `shape`, -1 stands for any size.
  void match(const std::string &name, DType dtype, const Shape &shape);

  /// Checks the matches of a server, which holds only some of the variables. Throws if config.json
  /// is another model's, or if a variable has no tensor and may not start fresh.
  void requirePartFits() const;
  /// Checks the matches of a whole model, as requirePartFits() does. It also throws if the file has
  /// further layers, or if a prefix in `fresh` names nothing.
  void requireWholeFits() const;

  /// The saved name of each variable that does not start fresh.
  [[nodiscard]] const std::map<std::string, std::string> &sources() const { return sources_; }
  /// Whether loaded values depend on the ids of the saved vocabulary. If the model declares no
  /// embeddings, any variable that starts fresh may be an embedding.
  [[nodiscard]] bool keepsEmbeddings() const;
  /// What is loaded, what starts fresh and what is not used.
  [[nodiscard]] std::string summary() const;

 private:
  void requireVariables() const;
  [[nodiscard]] std::vector<std::string> unused() const;
  [[nodiscard]] std::string file() const { return reader_.path(); }

  const SafetensorsReader &reader_;
  const PretrainedOptions &options_;
  std::vector<std::string> names_;
  std::map<std::string, std::string> sources_;
  std::set<std::string> used_;
  /// The variables that start fresh, each with its saved type or shape if that is the reason.
  std::vector<std::string> fresh_;
  /// The entries of `fresh_` that are not allowed to start fresh.
  std::vector<std::string> lacking_;
};

}  // namespace fleet::runtime
