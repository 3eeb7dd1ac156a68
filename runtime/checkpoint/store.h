#pragma once

#include <map>
#include <memory>
#include <optional>

#include "runtime/base/files.h"

namespace fleet::checkpoint {

constexpr const char *kManifestFile = "manifest";
constexpr const char *kLockFile = "lock";

/// A folder of checkpoints, as one process sees it. Each checkpoint is a folder `step-N` of shards,
/// and is complete once it has a manifest.
class Store {
 public:
  explicit Store(std::string folder) : folder_(std::move(folder)) {}
  virtual ~Store() = default;

  [[nodiscard]] const std::string &folder() const { return folder_; }
  /// The path of a checkpoint's folder, or of a file in it.
  [[nodiscard]] std::string locate(std::int64_t step, std::string_view name = "") const;

  /// Tries to make this process the folder's keeper on behalf of `job`, and returns whether it is.
  /// The keeper is the one process that completes and removes checkpoints in the folder.
  virtual bool claim(const std::string &job) = 0;
  /// Throws if the folder has been claimed for another job. If somebody has removed the folder, it
  /// is made and claimed again if `renews` is set, and otherwise the call throws too.
  virtual void requireClaimedBy(const std::string &job, bool renews) = 0;
  /// Whether another process of the job lists the folder on behalf of this process.
  [[nodiscard]] virtual bool isListedElsewhere() const { return false; }

  /// The step of each checkpoint, and whether that checkpoint is complete.
  [[nodiscard]] virtual std::map<std::int64_t, bool> list() = 0;
  virtual void write(std::int64_t step, const std::string &name, const ByteSource &source) = 0;
  /// Returns a local path of a checkpoint's file, which is valid until the next call. The path is
  /// empty if the file does not exist.
  [[nodiscard]] virtual std::filesystem::path fetch(std::int64_t step, const std::string &name) = 0;
  /// Removes a checkpoint, beginning with its manifest. Files that Fleet did not write stay.
  virtual void remove(std::int64_t step) = 0;

 private:
  std::string folder_;
};

/// The step in the name of a checkpoint's folder.
[[nodiscard]] std::optional<std::int64_t> stepOf(std::string_view name);

[[nodiscard]] std::unique_ptr<Store> openLocalStore(std::string folder);
/// Opens a folder through `hadoop fs`. The process that `leads` is the keeper. A long call ends if
/// `watch` throws.
[[nodiscard]] std::unique_ptr<Store> openHadoopStore(std::string folder, bool leads,
                                                     std::function<void()> watch);

}  // namespace fleet::checkpoint
