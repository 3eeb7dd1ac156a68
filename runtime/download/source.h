#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "fleet/error.h"
#include "runtime/download/progress_reporter.h"
#include "runtime/download/settings.h"

namespace fleet::download {

/// A failure that another attempt may not meet.
class TransientError : public Error {
 public:
  using Error::Error;
};

/// The server has too much to do: HTTP's 429 or 503.
class BusyError : public TransientError {
 public:
  BusyError(const std::string &cause, Seconds wait) : TransientError(cause), retryAfter(wait) {}

  Seconds retryAfter;  ///< The wait that the server asks for, or 0.
};

/// A remote folder. Several threads may fetch from it at once.
class Source {
 public:
  virtual ~Source() = default;

  /// Where the file is, for messages.
  [[nodiscard]] virtual std::string locate(const std::string &name) const = 0;

  /// Makes one attempt to complete `file`, which may already hold the beginning. An Error gives
  /// only the cause.
  virtual void fetch(const std::string &name, const std::filesystem::path &file,
                     ProgressReporter &progress) const = 0;
};

[[nodiscard]] bool isWebAddress(const std::string &text);

[[nodiscard]] std::unique_ptr<Source> makeWebSource(const Settings &settings);

/// Makes a source that runs Hadoop, which works in folders under `scratch`.
[[nodiscard]] std::unique_ptr<Source> makeHadoopSource(const Settings &settings,
                                                       const std::filesystem::path &scratch);

inline std::string joinRemote(std::string_view folder, std::string_view name) {
  return std::string(folder).append(folder.ends_with('/') ? "" : "/").append(name);
}

}  // namespace fleet::download
