#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "fleet/role_maker.h"
#include "tools/fleetrun/layout.h"
#include "tools/fleetrun/system.h"

namespace fleet::launch {

/// What the command line asks for. A job without servers is collective.
struct Options {
  Layout layout;
  int workersPerHost = 0;  ///< 0 means one worker for each GPU, or one worker if there is no GPU.
  std::vector<int> gpus;   ///< The GPUs' physical ids. If empty, all are used.
  std::filesystem::path logDirectory = "log";
  double serverGraceSeconds = 10;
  int maxRestarts = 0;
  Environment settings;  ///< The variables that flags stand for.
  std::vector<std::string> command;
};

struct Process {
  std::string name;  ///< Such as "worker 0", with its rank in the whole job.
  bool server = false;
  bool echoed = false;
  Environment environment;
  std::filesystem::path logPath;
  Descriptor log;
  /// The value of the process's FLEET_NOTES: the prefix of the files by which it informs fleetrun.
  std::string notes;

  /// Whether the process has noted that the job can go on without it.
  [[nodiscard]] bool dispensable() const;
  /// When the process last noted that it answers SIGTERM by saving, if it has.
  [[nodiscard]] std::optional<std::filesystem::file_time_type> saveNoteTime() const;
};

/// This launcher's part of a job, ready to start.
struct Job {
  std::filesystem::path program;
  std::vector<Process> processes;
  /// Sockets that keep the system from handing the job's ports to anyone else.
  std::vector<Descriptor> reservations;
  std::chrono::milliseconds silenceTimeout{};
  std::chrono::milliseconds stopTimeout{};
  int maxLostTrainers = 0;

  void clearNotes() const;
};

/// Finds the program, chooses the ports and GPUs, opens the logs and works out each process's
/// variables. Throws an Error if any of that is impossible.
[[nodiscard]] Job prepareJob(const Options &options, const Environment &inherited);

}  // namespace fleet::launch
