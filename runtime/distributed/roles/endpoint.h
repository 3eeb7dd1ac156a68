#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "runtime/base/descriptor.h"

namespace fleet::runtime {

inline constexpr int kMaxPort = 65535;

/// Where a process listens. Its text form is `host:port`, with an IPv6 address in brackets.
struct Endpoint {
  std::string host;
  int port = 0;

  /// Parses `text`, and returns nothing unless it is a host and a port from 1 to 65535.
  [[nodiscard]] static std::optional<Endpoint> tryParse(std::string_view text);

  /// Parses `text` as tryParse() does, but throws an Error if it is malformed.
  [[nodiscard]] static Endpoint parse(std::string_view text);

  [[nodiscard]] std::string str() const;

  /// Whether the host is a loopback address or "localhost". No other name is resolved.
  [[nodiscard]] bool isLoopback() const;

  /// Whether the host is an address, and so needs no lookup.
  [[nodiscard]] bool isNumeric() const;

  /// Whether both endpoints have the same host name. No name is resolved, and all loopback
  /// addresses count as one host.
  [[nodiscard]] bool sharesHostWith(const Endpoint &other) const;
};

/// Throws an Error with the system's reason unless this process could listen on `endpoint`.
void requireListenable(const Endpoint &endpoint);

/// A socket that listens on `host`, and does not block. Throws an Error with the system's reason.
[[nodiscard]] Descriptor listenOnFreePort(const std::string &host);

/// A TCP connection, or a negative descriptor if the peer cannot be reached.
[[nodiscard]] Descriptor connectTo(const Endpoint &peer);

/// The numeric address that `socket` is bound to.
[[nodiscard]] Endpoint localEndpointOf(int socket);

/// The address of this host from which `peer` is reached. Nothing is sent to the peer.
[[nodiscard]] std::string localAddressToward(const Endpoint &peer);

}  // namespace fleet::runtime
