#pragma once

#include <sys/types.h>

#include <csignal>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "fleet/role_maker.h"

namespace fleet::launch {

/// Blocks the signals that fleetrun waits for and returns them: SIGCHLD and the requests to stop.
/// Also blocks the signals that writing a message could raise.
[[nodiscard]] sigset_t blockSignals();

/// Makes this process inherit its orphaned descendants, so that none can slip out of its tree.
void adoptOrphans();

/// Starts `program` in a process group of its own, with no input. The program is killed if the
/// calling thread ends. The caller must have no other threads.
[[nodiscard]] pid_t spawn(const std::filesystem::path &program, std::vector<std::string> arguments,
                          const Environment &environment, int output, int errors);

/// Sends `signal` to this process's children, their children, and so on.
void signalDescendants(int signal);

/// The descendants that a signal has suspended, each with the clock ticks for which it has run. A
/// process that a debugger holds is not among them.
[[nodiscard]] std::map<pid_t, std::int64_t> suspendedDescendants();

/// Kills and reaps every descendant. Needs adoptOrphans().
void killDescendants();

/// A signal's name, such as "SIGKILL".
[[nodiscard]] std::string signalName(int signal);

/// A status from waitpid in words, such as "exited with status 3".
[[nodiscard]] std::string describeStatus(int status);

/// A shell's exit code for a death by `signal`, and for a status from waitpid.
[[nodiscard]] int exitCodeOfSignal(int signal);
[[nodiscard]] int exitCodeOfStatus(int status);

}  // namespace fleet::launch
