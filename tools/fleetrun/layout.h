#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/distributed/roles/endpoint.h"

namespace fleet::launch {

using runtime::Endpoint;

/// The flags that say where a job's processes run.
struct LayoutFlags {
  std::optional<std::string> ips, servers, workers, host;
  int serverCount = 0;
  int workerCount = 0;
};

/// Where a job's processes run, in the order of their ranks. A port of zero is yet to be chosen.
struct Layout {
  std::vector<Endpoint> servers;
  std::vector<Endpoint> workers;  ///< In a job without servers, one entry for each host.
  /// The hosts whose processes this launcher starts, with their numeric addresses.
  std::map<std::string, std::string> own;
  bool whole = true;  ///< Whether this launcher starts all the job's processes.
};

/// Sorts the lists, so that all launchers agree, and finds this launcher's part. Throws an Error if
/// the flags are malformed or inconsistent, or leave it no part.
[[nodiscard]] Layout planLayout(const LayoutFlags &flags);

/// The host as it is written before a port: an IPv6 address has brackets.
[[nodiscard]] std::string hostOf(const Endpoint &endpoint);

}  // namespace fleet::launch
