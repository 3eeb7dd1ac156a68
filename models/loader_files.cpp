#include "loader_files.h"

#include "fleet/error.h"
#include "fleet/model_folder.h"

namespace fleet::applications {

namespace fs = std::filesystem;

struct LoaderFiles::Source {
  ReaderOptions files;  ///< The options as the script gave them.
  Split split;
  std::shared_ptr<Source> training;  ///< For validation data, the source whose ids they take.
  fs::path heldOut;                  ///< Validation data among the training files.
  bool isUsed = false;

  fs::path ids;  ///< What idsOf() gave when the source was opened.
  std::optional<Reader> reader;
  std::shared_ptr<const Dataset> data;
};

fs::path LoaderFiles::idsOf(const Source &source) const {
  const ReaderOptions &files = source.files;
  if (origin_.empty()) return files.vocab_path;
  if (!Reader::has_vocabulary(files.format)) return find_classes(origin_);
  if (!files.vocab_path.empty()) {
    if (keepsEmbeddings_) require_same_ids(origin_, files.vocab_path);
    return files.vocab_path;
  }
  if (source.training) return source.training->ids;
  const fs::path saved = find_vocabulary(origin_);
  if (saved.empty() && keepsEmbeddings_) {
    throw Error(origin_.string() + " has no vocabulary beside its weights; give the loader of " +
                files.data_path.string() + " a vocab_path");
  }
  return saved;
}

void LoaderFiles::open(Source &source) const {
  ReaderOptions files = source.files;
  source.ids = idsOf(source);
  if (source.training) {
    source.reader = source.training->reader;
    source.data = source.reader->open_test(files.data_path, files.columns, files.vocab_path);
    return;
  }
  (Reader::has_vocabulary(files.format) ? files.vocab_path : files.classes_path) = source.ids;
  if (source.split == Split::Test) {
    files.test_only = true;
    files.test_data_path = files.data_path;
  }
  Reader reader(std::move(files));
  if (!source.heldOut.empty()) reader = reader.holding_out(source.heldOut).value_or(reader);
  source.data = reader.open(source.split);
  source.reader = std::move(reader);
}

void LoaderFiles::reopen(Source &source) const {
  Source other = source;
  open(other);
  if (!source.isUsed) {
    source = std::move(other);
  } else if (source.files.vocab_path.empty() && !have_same_ids(*source.reader, *other.reader)) {
    throw Error("the loader of " + source.files.data_path.string() +
                " has been used with other words or classes than those of " +
                (other.ids.empty() ? "the training data" : other.ids.string()) +
                "; make the trainer and the training loader before its first use, even for its "
                "length, or build the model with the saved one as its config");
  }
}

void LoaderFiles::reopenValidationOf(const Source &training) const {
  for (const std::weak_ptr<Source> &each : sources_) {
    const std::shared_ptr<Source> source = each.lock();
    if (source && source->training.get() == &training) reopen(*source);
  }
}

void LoaderFiles::holdOut(Source &training, const fs::path &path) const {
  std::optional<Reader> other = training.reader->holding_out(path);
  if (!other) return;
  std::shared_ptr<const Dataset> rest = other->open(Split::Train);
  if (rest->size() == training.data->size()) return;
  if (training.isUsed || !training.heldOut.empty()) {
    throw Error("the training loader reads the validation data at " + path.string() +
                "; make one validation loader for them before the training loader is first used, "
                "even for its length");
  }
  training.heldOut = path;
  training.reader = std::move(other);
  training.data = std::move(rest);
  reopenValidationOf(training);
}

void LoaderFiles::fixIds(Source &source) {
  const bool hasOwnWords = source.reader->tokenizer() && source.ids.empty();
  if (used_ && hasOwnWords && !have_same_ids(*used_, *source.reader)) {
    throw Error("the loader of " + source.files.data_path.string() +
                " would give words other ids than an earlier loader of this model; give both a "
                "vocab_path");
  }
  trainedImages_.require_unseen_test(*source.reader);
  if (source.split == Split::Train) trainedImages_.add(*source.reader, *source.data);
  source.isUsed = true;
  if (source.split == Split::Train || !used_) used_ = source.reader;
}

DataLoader LoaderFiles::loaderOf(const std::shared_ptr<Source> &source, const MakeLoader &make) {
  std::erase_if(sources_, [](const std::weak_ptr<Source> &each) { return each.expired(); });
  sources_.push_back(source);
  // The data keep their source alive, and so it lasts as long as its loader.
  const auto dataOf = [source] {
    const auto both =
        std::make_shared<std::pair<decltype(source), decltype(source->data)>>(source, source->data);
    return std::shared_ptr<const Dataset>(both, both->second.get());
  };
  DataLoader loader = make(dataOf());
  loader.choose_at_first_use([self = shared_from_this(), source, dataOf] {
    self->fixIds(*source);
    return dataOf();
  });
  return loader;
}

DataLoader LoaderFiles::addTraining(ReaderOptions files, const MakeLoader &make) {
  const auto training = std::make_shared<Source>(Source{std::move(files), Split::Train});
  open(*training);
  for (const std::shared_ptr<Source> &earlier : waiting_) {
    const fs::path &path = earlier->files.data_path;
    try {
      std::ignore = training->reader->open_test(path, earlier->files.columns);
    } catch (const Error &error) {
      throw Error("the validation loader of " + path.string() +
                  " may read training data; make it after the training loader (" + error.what() +
                  ")");
    }
    holdOut(*training, path);
  }
  for (const std::shared_ptr<Source> &earlier : waiting_) {
    if (!earlier->training) earlier->training = training;
  }
  reopenValidationOf(*training);
  training_ = training;
  return loaderOf(training, make);
}

DataLoader LoaderFiles::addValidation(ReaderOptions files, const MakeLoader &make) {
  const auto source = std::make_shared<Source>(Source{std::move(files), Split::Test, training_});
  if (training_) holdOut(*training_, source->files.data_path);
  open(*source);
  if (!training_) waiting_.push_back(source);
  return loaderOf(source, make);
}

void LoaderFiles::follow(const fs::path &weights, bool keepsEmbeddings) {
  origin_ = fs::absolute(weights);
  keepsEmbeddings_ = keepsEmbeddings;
  trainedImages_ = TrainedImages(weights);
  used_.reset();
  for (const bool hasOwnIds : {true, false}) {
    for (const std::weak_ptr<Source> &each : sources_) {
      const std::shared_ptr<Source> source = each.lock();
      if (!source || (source->training == nullptr) != hasOwnIds) continue;
      const fs::path ids = idsOf(*source);
      if (!ids.empty() && (source->ids.empty() || !fs::equivalent(ids, source->ids)))
        reopen(*source);
      if (source->isUsed) fixIds(*source);
    }
  }
}

void LoaderFiles::save(const fs::path &folder) const {
  trainedImages_.save(folder);
  if (used_) {
    used_->save_vocabulary(folder);
  } else if (training_) {
    training_->reader->save_vocabulary(folder);
  } else if (keepsEmbeddings_) {
    copy_vocabulary(origin_, folder);
  }
}

}  // namespace fleet::applications
