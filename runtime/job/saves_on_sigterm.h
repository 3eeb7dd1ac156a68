#pragma once

#include <atomic>
#include <csignal>

#include "runtime/job/status_file.h"

namespace fleet::runtime {

/// While an object of this class lives, SIGTERM sets a flag, and ends the process only after the
/// stop timeout. The signal still ends a forked child at once.
class SavesOnSigterm {
 public:
  /// Takes ClusterOptions::statusFilePrefix.
  explicit SavesOnSigterm(const std::string &statusFilePrefix);
  ~SavesOnSigterm();
  SavesOnSigterm(const SavesOnSigterm &) = delete;
  SavesOnSigterm &operator=(const SavesOnSigterm &) = delete;

  [[nodiscard]] static const std::atomic<bool> &flag();

 private:
  struct sigaction before_{};
  StatusFile status_;
};

}  // namespace fleet::runtime
