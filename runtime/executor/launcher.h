#pragma once

// What passes between a process and whoever started it.

#include <atomic>
#include <csignal>
#include <string>

namespace fleet::runtime {

/// Tells fleetrun something about this process for as long as it lives, by an empty file whose
/// path is $FLEET_NOTES, a dot and `topic`. A killed process leaves the file.
class Note {
 public:
  explicit Note(std::string_view topic);
  ~Note();
  Note(const Note &) = delete;
  Note &operator=(const Note &) = delete;

 private:
  std::string file_;
};

/// While it lives, SIGTERM only sets a flag.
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

/// A process exits with this after it has saved on SIGTERM, as if the signal had ended it.
constexpr int kStoppedStatus = 128 + SIGTERM;

}  // namespace fleet::runtime
