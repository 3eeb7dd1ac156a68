#pragma once

// What a job's recordings say, for people.

#include <array>
#include <optional>
#include <span>
#include <string>

#include "runtime/profile/profile.pb.h"

namespace fleet::profile {

/// Milliseconds per step, by Kind.
using Split = std::array<double, Kind_ARRAYSIZE>;

[[nodiscard]] double millisecondsPerStep(const Row &row, const Timeline &device);
/// Returns the times of the process's busiest device, which waits least for peers.
[[nodiscard]] Split splitOf(const Recording &process);

/// Names the trainer that the others wait for, and what holds it up: its time for computing and for
/// data is over 1.2 times the median of the other trainers. If no trainer is that slow, it looks
/// for such a server.
[[nodiscard]] std::optional<std::string> findStraggler(std::span<const Recording> processes);

/// Tables of the first process's ops, and of each process's time and memory.
[[nodiscard]] std::string summarize(std::span<const Recording> processes);

/// Names a process, such as "trainer 2".
[[nodiscard]] std::string nameOf(const Recording &process);

}  // namespace fleet::profile
