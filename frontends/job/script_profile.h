#pragma once

#include <filesystem>

#include "runtime/profile/profiler.h"

namespace fleet::frontend {

/// The profile of the steps that one executor takes for a script.
///
/// Several executors may name one file, as all do under FLEET_PROFILE. The file then shows the one
/// that has taken most training steps or, if none has trained, most runs of a forward program.
class ScriptProfile {
 public:
  /// Has the process write the file when it exits. Throws if the file cannot be written.
  explicit ScriptProfile(const std::filesystem::path &file);
  /// The executables that it watches must still be there.
  ~ScriptProfile();
  ScriptProfile(const ScriptProfile &) = delete;
  ScriptProfile &operator=(const ScriptProfile &) = delete;

  /// Records the programs that train, or else the others.
  [[nodiscard]] profile::Profiler &profiler(bool trains) { return trains ? training_ : forward_; }

  /// Writes what this process has recorded so far, if it is the first trainer.
  void write();
  /// Writes the recordings of a whole job, which nothing later replaces.
  void write(std::span<const profile::Recording> job);

 private:
  static void writeAtExit();
  /// Makes this recording the file's, unless that has one of more steps.
  void offer();

  std::filesystem::path file_;
  profile::Profiler training_, forward_;
};

}  // namespace fleet::frontend
