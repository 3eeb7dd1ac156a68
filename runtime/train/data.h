#pragma once

#include "fleet/reader.h"
#include "fleet/scope.h"
#include "runtime/checkpoint/manifest.h"
#include "runtime/plan/plan.pb.h"

namespace fleet::training {

/// The samples of a run.
class Data {
 public:
  /// Prepares the data for the feeds of `function`. Throws if a flag has no effect on the reader.
  /// If the folder `saved` is given, the ids come from the files that saveVocabulary() has left
  /// there.
  Data(const plan::Run &run, const plan::Function &function, int trainers, int threads,
       bool unlabelled = false, const std::filesystem::path &saved = {});

  /// Replaces the files with samples of the caller's own, unless both are null.
  void use(std::shared_ptr<const Dataset> train, std::shared_ptr<const Dataset> test);

  /// Opens a split's samples. Throws if the samples do not fit the feeds.
  [[nodiscard]] std::shared_ptr<const Dataset> open(Split split);
  [[nodiscard]] const Reader &reader() const { return reader_; }
  [[nodiscard]] std::int64_t badLines() const { return options_.bad_lines->count(); }
  [[nodiscard]] bool isLabelled() const { return !options_.unlabelled; }

  /// Writes what the ids of the open data stand for: words, or classes.
  void saveVocabulary(const std::filesystem::path &folder) const;
  /// The files that saveVocabulary() would write.
  [[nodiscard]] checkpoint::ModelFiles vocabulary() const;

 private:
  [[nodiscard]] std::shared_ptr<const Dataset> openNgrams(Split split);

  const plan::Run &run_;
  const plan::Function &function_;
  int trainers_;
  ReaderOptions options_;
  Reader reader_;
  std::vector<std::string> ngramWords_;
  std::shared_ptr<const Dataset> ownTrain_, ownTest_;
};

/// The subfolder of a checkpoint folder that holds the vocabulary of the checkpoints, for people
/// and for `--vocab_path`.
constexpr const char *kVocabularyFolder = "vocabulary";

/// Fills the variables of the program's tree, if it has one, after its startup.
void setTree(const plan::Run &run, Scope scope);

}  // namespace fleet::training
