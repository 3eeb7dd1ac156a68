#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "fleet/role_maker.h"
#include "runtime/distributed/cluster/cluster.h"
#include "runtime/distributed/connections/stream.h"
#include "runtime/distributed/connections/wire.pb.h"
#include "runtime/distributed/roles/endpoint.h"
#include "runtime/distributed/roles/process_id.h"

namespace fleet::runtime {

/// Changes whenever wire.proto, the framing of messages or a collective algorithm does.
inline constexpr std::uint32_t kWireVersion = 5;

/// How much of the reason for a failure is sent.
inline constexpr std::size_t kMaxReasonSize = std::size_t{64} << 10;

[[nodiscard]] ProcessId fromWire(const wire::Process &process);
[[nodiscard]] wire::Process toWire(ProcessId id);
[[nodiscard]] wire::Notice failureNotice(const std::string &reason);

/// What the ends of a connection have said to open it. Each proves that it knows the job's token by
/// signing a text of its own that holds all of this, so no proof is good for another connection.
struct Transcript {
  Service service = Service::Control;
  std::string hello;
  std::string challenge;
  std::string claim;

  [[nodiscard]] std::string ofCaller() const;
  [[nodiscard]] std::string ofListener(std::uint64_t received) const;
};

/// What to add to the news that a process did not start, since TLS turns peers away in silence.
[[nodiscard]] std::string_view tlsHint(const ClusterOptions &options);

/// Where this process is to dial `endpoint`.
[[nodiscard]] Endpoint routeTo(const std::string &endpoint, const ClusterOptions &options);

/// How this process introduces itself to the coordinator.
[[nodiscard]] wire::Hello makeHello(const RoleMaker &role, const ClusterOptions &options);

/// The process that runs the coordinator of the job that `hello` describes.
[[nodiscard]] ProcessId hostOf(const wire::Hello &hello);

/// Why `guest` cannot be in the job of `host`, naming both. Empty if it can.
[[nodiscard]] std::optional<std::string> findMismatch(const wire::Hello &host,
                                                      const wire::Hello &guest);

}  // namespace fleet::runtime
