#pragma once

#include <functional>

#include "fleet/data_loader.h"
#include "fleet/reader.h"
#include "fleet/trained_images.h"

namespace fleet::applications {

/// The files that an Application's loaders read. A script may make its loaders and its trainer in
/// any order, so a loader's files are opened again if a later call changes its samples or its ids.
/// A loader's samples and ids are final from its first use on.
class LoaderFiles : public std::enable_shared_from_this<LoaderFiles> {
 public:
  using MakeLoader = std::function<DataLoader(std::shared_ptr<const Dataset>)>;

  /// Until follow() is called, the ids come from the saved model at `config`, if it has any.
  explicit LoaderFiles(std::filesystem::path config) : origin_(std::move(config)) {}

  DataLoader addTraining(ReaderOptions files, const MakeLoader &make);
  DataLoader addValidation(ReaderOptions files, const MakeLoader &make);

  /// Makes the loaders use the ids of `weights`, which the model has been given. Throws if a loader
  /// cannot have those ids.
  void follow(const std::filesystem::path &weights, bool keepsEmbeddings);

  /// Writes the vocabulary or the classes, and the TrainedImages.
  void save(const std::filesystem::path &folder) const;

 private:
  struct Source;

  /// Returns the path that a source's ids come from, which is empty if they come from its own data.
  [[nodiscard]] std::filesystem::path idsOf(const Source &source) const;
  void open(Source &source) const;
  /// Opens a source again. Throws if the source has been used, and would get other ids.
  void reopen(Source &source) const;
  void reopenValidationOf(const Source &training) const;
  void holdOut(Source &training, const std::filesystem::path &path) const;
  DataLoader loaderOf(const std::shared_ptr<Source> &source, const MakeLoader &make);
  void fixIds(Source &source);

  std::filesystem::path origin_;
  bool keepsEmbeddings_ = false;
  TrainedImages trainedImages_;
  std::vector<std::weak_ptr<Source>> sources_;
  std::shared_ptr<Source> training_;  ///< The source of the last training loader.
  /// The sources of the validation loaders that were made before any training loader.
  std::vector<std::shared_ptr<Source>> waiting_;
  /// The reader of the last training loader that was used, or else of any used loader.
  std::optional<Reader> used_;
};

}  // namespace fleet::applications
