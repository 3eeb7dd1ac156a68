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
inline constexpr std::uint32_t kWireVersion = 6;

/// The most bytes of a failure's reason that are sent.
inline constexpr std::size_t kMaxReasonSize = std::size_t{64} << 10;

[[nodiscard]] ProcessId fromWire(const wire::Process &process);
[[nodiscard]] wire::Process toWire(ProcessId id);
[[nodiscard]] wire::Notice failureNotice(const std::string &reason);

/// The messages that opened a connection. Each end proves that it knows the job's token by signing
/// a text of its own that holds the whole transcript, so no proof is good for another connection.
struct Transcript {
  Service service = Service::Control;
  std::string hello;
  std::string challenge;
  std::string claim;

  [[nodiscard]] std::string ofCaller() const;
  [[nodiscard]] std::string ofListener(std::uint64_t received) const;
};

/// A hint for the error that a process did not start, since TLS turns peers away in silence.
/// Without TLS, it is empty.
[[nodiscard]] std::string_view tlsHint(const ClusterOptions &options);

/// The address at which this process reaches `endpoint`: its proxy if it has one, or else the
/// endpoint itself.
[[nodiscard]] Endpoint routeTo(const std::string &endpoint, const ClusterOptions &options);

/// The message with which this process introduces itself to the coordinator.
[[nodiscard]] wire::Hello makeHello(const RoleMaker &role, const ClusterOptions &options);

/// The process that runs the coordinator of the job that `hello` describes.
[[nodiscard]] ProcessId hostOf(const wire::Hello &hello);

/// Says why `guest` cannot be in the job of `host`, naming both processes. Returns nothing if the
/// two agree.
[[nodiscard]] std::optional<std::string> findMismatch(const wire::Hello &host,
                                                      const wire::Hello &guest);

}  // namespace fleet::runtime
