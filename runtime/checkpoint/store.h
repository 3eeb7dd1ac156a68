#pragma once

#include <map>
#include <memory>
#include <optional>

#include "runtime/base/files.h"

namespace fleet::checkpoint {

constexpr const char *kManifestFile = "manifest";
constexpr const char *kLockFile = "lock";

/// A folder of checkpoints, as one process sees it. Each is a folder `step-N` of shards, and is
/// complete once it has a manifest.
class Store {
 public:
  explicit Store(std::string folder) : folder_(std::move(folder)) {}
  virtual ~Store() = default;

  [[nodiscard]] const std::string &folder() const { return folder_; }
  /// The path of a checkpoint's folder, or of a file in it.
  [[nodiscard]] std::string locate(std::int64_t step, std::string_view name = "") const;

  /// Tries to make this process the folder's keeper, the one that completes and removes
  /// checkpoints there, on behalf of `job`. Returns whether it is.
  virtual bool claim(const std::string &job) = 0;
  /// Throws if the folder has been claimed for another job. If somebody has removed the folder,
  /// this either `renews` it for the same job, or throws too.
  virtual void requireClaimedBy(const std::string &job, bool renews) = 0;
  /// Whether another process of the job looks into the folder for this one.
  [[nodiscard]] virtual bool isListedElsewhere() const { return false; }

  /// The steps, and whether each is complete.
  [[nodiscard]] virtual std::map<std::int64_t, bool> list() = 0;
  virtual void write(std::int64_t step, const std::string &name, const ByteSource &source) = 0;
  /// Where to open a file, until the next call. Empty if there is none.
  [[nodiscard]] virtual std::filesystem::path fetch(std::int64_t step, const std::string &name) = 0;
  /// Removes the manifest first, and no file that is not Fleet's.
  virtual void remove(std::int64_t step) = 0;

 private:
  std::string folder_;
};

/// The step in the name of a checkpoint's folder.
[[nodiscard]] std::optional<std::int64_t> stepOf(std::string_view name);

[[nodiscard]] std::unique_ptr<Store> openLocalStore(std::string folder);
/// The process that `leads` is the keeper. Long calls end if `watch` throws.
[[nodiscard]] std::unique_ptr<Store> openHadoopStore(std::string folder, bool leads,
                                                     std::function<void()> watch);

}  // namespace fleet::checkpoint
