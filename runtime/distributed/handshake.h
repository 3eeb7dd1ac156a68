#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "fleet/role_maker.h"
#include "runtime/distributed/process_id.h"
#include "runtime/distributed/wire.pb.h"

namespace fleet::runtime {

/// Changes whenever wire.proto, the framing of messages or a collective algorithm does.
inline constexpr std::uint32_t kWireVersion = 2;

/// How much of the reason for a failure is sent.
inline constexpr std::size_t kMaxReasonSize = std::size_t{64} << 10;

[[nodiscard]] ProcessId fromWire(const wire::Process &process);
[[nodiscard]] wire::Process toWire(ProcessId id);

/// How this process introduces itself to the coordinator.
[[nodiscard]] wire::Hello makeHello(const RoleMaker &role, const std::string &fingerprint);

/// The process that runs the coordinator of the job that `hello` describes.
[[nodiscard]] ProcessId hostOf(const wire::Hello &hello);

/// Why `guest` cannot be in the job of `host`, naming both. Empty if it can.
[[nodiscard]] std::optional<std::string> findMismatch(const wire::Hello &host,
                                                      const wire::Hello &guest);

}  // namespace fleet::runtime
