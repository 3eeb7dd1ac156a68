#pragma once

// What passes between a process and whoever started it.

#include <atomic>
#include <csignal>
#include <string>

#include "runtime/distributed/cluster/watchdog.h"

namespace fleet::runtime {

/// Tells fleetrun something about this process for as long as it lives, by an empty file whose
/// path is $FLEET_NOTES, a dot and `topic`. A killed process leaves the file.
class Note {
 public:
  explicit Note(std::string_view topic);
  ~Note();
  Note(const Note &) = delete;
  Note &operator=(const Note &) = delete;

  /// Empty without fleetrun.
  [[nodiscard]] const std::string &file() const { return file_; }

 private:
  std::string file_;
};

/// While it lives, SIGTERM sets a flag, and ends the process only after the stop timeout. It ends a
/// forked child at once.
class SavesOnSigterm {
 public:
  SavesOnSigterm();
  ~SavesOnSigterm();
  SavesOnSigterm(const SavesOnSigterm &) = delete;
  SavesOnSigterm &operator=(const SavesOnSigterm &) = delete;

  [[nodiscard]] static const std::atomic<bool> &flag();

 private:
  struct sigaction before_{};
  Note note_{"saves"};
};

}  // namespace fleet::runtime
