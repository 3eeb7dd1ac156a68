#pragma once

#include "fleet/reader.h"
#include "fleet/scope.h"
#include "runtime/plan/plan.pb.h"

namespace fleet::training {

/// The samples of a run.
class Data {
 public:
  /// For the feeds of `function`. Throws if a flag has no effect on the reader.
  Data(const plan::Run &run, const plan::Function &function, int trainers, int threads,
       bool unlabelled = false);

  /// Throws if the samples do not fit the feeds.
  [[nodiscard]] std::shared_ptr<const Dataset> open(Split split);
  [[nodiscard]] const Reader &reader() const { return reader_; }
  [[nodiscard]] std::int64_t badLines() const { return options_.bad_lines->count(); }
  [[nodiscard]] bool isLabelled() const { return !options_.unlabelled; }

 private:
  const plan::Run &run_;
  const plan::Function &function_;
  int trainers_;
  ReaderOptions options_;
  Reader reader_;
};

/// In a folder of checkpoints: the vocabulary that their ids are of.
constexpr const char *kVocabularyFolder = "vocabulary";

/// Makes the run read with the vocabulary of the checkpoint that it starts from, if it needs one.
void takeVocabulary(plan::Run &run, const std::filesystem::path &warmStart);

/// Fills the variables of the program's tree, if it has one, after its startup.
void setTree(const plan::Run &run, Scope scope);

}  // namespace fleet::training
