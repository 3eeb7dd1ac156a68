#pragma once

#include <string_view>

namespace fleet {

/// How the trainers of a job keep pace with each other. docs/servers.md gives each mode's rule.
enum class JobMode {
  Sync,       ///< All trainers take each step together.
  HalfAsync,  ///< A trainer waits for the servers to apply its own gradients, but not for its
              ///< peers.
  Async,      ///< A trainer sends its gradients and goes on.
  Geo,        ///< Each trainer updates its own copy, and exchanges the changes now and then.
};

/// The name that `--sync_mode` and `StrategyFactory::create_strategy` take.
[[nodiscard]] constexpr std::string_view to_string(JobMode mode) {
  switch (mode) {
    case JobMode::Sync:
      return "sync";
    case JobMode::HalfAsync:
      return "half_async";
    case JobMode::Async:
      return "async";
    case JobMode::Geo:
      return "geo";
  }
  return {};
}

}  // namespace fleet
