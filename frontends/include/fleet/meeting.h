#pragma once

// Values that a script's processes exchange outside their programs, such as the counts of a metric.

#include <cstdint>
#include <string>
#include <vector>

namespace fleet {

enum class Among : std::uint8_t { Workers, Servers, All };

/// Waits until all those processes have called it, and returns the `bytes` of each, in the order of
/// their indices and with the trainers first. Servers can take part until they call run_server().
[[nodiscard]] std::vector<std::string> gather_bytes(const std::string &bytes,
                                                    Among among = Among::Workers);

/// Whether this process has called a distributed `minimize`.
[[nodiscard]] bool has_job();

}  // namespace fleet
