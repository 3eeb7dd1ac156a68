#include "runtime/distributed/roles/endpoint.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <charconv>
#include <memory>
#include <system_error>

#include "runtime/base/fail.h"

namespace fleet::runtime {
namespace {

using Addresses = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

Addresses resolve(const Endpoint &endpoint, int socketType) {
  const addrinfo hints{.ai_socktype = socketType};
  addrinfo *first = nullptr;
  const int status =
      getaddrinfo(endpoint.host.c_str(), std::to_string(endpoint.port).c_str(), &hints, &first);
  if (status != 0) fail("cannot resolve {}: {}", endpoint.str(), gai_strerror(status));
  return {first, &freeaddrinfo};
}

Descriptor socketFor(const addrinfo &address, int flags = 0) {
  return Descriptor(socket(address.ai_family, address.ai_socktype | SOCK_CLOEXEC | flags, 0));
}

/// Returns a socket that is connected to one of `addresses`. If the descriptor is negative, `error`
/// says why.
Descriptor connectToAny(const Addresses &addresses, int &error) {
  for (const addrinfo *address = addresses.get(); address != nullptr; address = address->ai_next) {
    Descriptor socket = socketFor(*address);
    if (socket.get() >= 0 &&
        TEMP_FAILURE_RETRY(connect(socket.get(), address->ai_addr, address->ai_addrlen)) == 0)
      return socket;
    error = errno;
  }
  return Descriptor(-1);
}

[[noreturn]] void failToListen(const std::string &place, int error) {
  fail("cannot listen on {}: {}", place,
       error == EADDRNOTAVAIL ? "that is not an address of this host"
                              : std::generic_category().message(error));
}

/// Parses a numeric host as an IPv6 address, to which an IPv4 address is mapped. Returns nothing
/// for a host name.
std::optional<in6_addr> addressOf(const std::string &host) {
  in6_addr address{};
  const std::string text = host.find(':') == std::string::npos ? "::ffff:" + host : host;
  if (inet_pton(AF_INET6, text.c_str(), &address) != 1) return std::nullopt;
  return address;
}

}  // namespace

std::optional<Endpoint> Endpoint::tryParse(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;

  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  const auto allowed = [&](unsigned char c) {
    return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_' || (bracketed && c == ':');
  };
  if (host.empty() || !std::ranges::all_of(host, allowed)) return std::nullopt;

  int port = 0;
  const char *end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data() + colon + 1, end, port);
  if (parsed.ptr != end || port < 1 || port > kMaxPort) return std::nullopt;
  return Endpoint{.host = std::string(host), .port = port};
}

Endpoint Endpoint::parse(std::string_view text) {
  std::optional<Endpoint> endpoint = tryParse(text);
  if (!endpoint) fail("'{}' is not an endpoint of the form host:port", text);
  return *std::move(endpoint);
}

std::string Endpoint::str() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

bool Endpoint::isLoopback() const {
  const std::optional<in6_addr> address = addressOf(host);
  if (!address) return host == "localhost";
  return IN6_IS_ADDR_LOOPBACK(&*address) ||
         (IN6_IS_ADDR_V4MAPPED(&*address) && address->s6_addr[12] == IN_LOOPBACKNET);
}

bool Endpoint::isNumeric() const { return addressOf(host).has_value(); }

bool Endpoint::sharesHostWith(const Endpoint &other) const {
  return host == other.host || (isLoopback() && other.isLoopback());
}

void requireListenable(const Endpoint &endpoint) {
  const Addresses addresses = resolve(endpoint, SOCK_STREAM);
  bool bound = false;
  int error = 0;
  for (const addrinfo *address = addresses.get(); address != nullptr; address = address->ai_next) {
    const Descriptor socket = socketFor(*address);
    const int on = 1;
    const bool isBound = socket.get() >= 0 &&
                         setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
                         bind(socket.get(), address->ai_addr, address->ai_addrlen) == 0;
    error = isBound ? 0 : errno;
    // One address in use is enough to fail: peers that tried it first would reach another program.
    if (error == EADDRINUSE) fail("cannot listen on {}: the port is in use", endpoint.str());
    bound = bound || error == 0;
  }
  if (!bound) failToListen(endpoint.str(), error);
}

Descriptor listenOnFreePort(const std::string &host) {
  const Addresses addresses = resolve({.host = host}, SOCK_STREAM);
  int error = 0;
  for (const addrinfo *address = addresses.get(); address != nullptr; address = address->ai_next) {
    Descriptor socket = socketFor(*address, SOCK_NONBLOCK);
    if (socket.get() >= 0 && bind(socket.get(), address->ai_addr, address->ai_addrlen) == 0 &&
        listen(socket.get(), SOMAXCONN) == 0)
      return socket;
    error = errno;
  }
  failToListen(host, error);
}

Descriptor connectTo(const Endpoint &peer) {
  int error = 0;
  Descriptor socket = connectToAny(resolve(peer, SOCK_STREAM), error);
  if (error == EMFILE || error == ENFILE)
    fail("cannot connect to {}: {}", peer.str(), std::generic_category().message(error));
  return socket;
}

Endpoint localEndpointOf(int socket) {
  sockaddr_storage storage{};
  auto *local = reinterpret_cast<sockaddr *>(&storage);
  socklen_t size = sizeof storage;
  std::array<char, NI_MAXHOST> name{};
  if (getsockname(socket, local, &size) != 0 ||
      getnameinfo(local, size, name.data(), name.size(), nullptr, 0, NI_NUMERICHOST) != 0)
    fail("cannot find the address of a socket");
  // IPv6 has its port in the same place.
  return {.host = name.data(), .port = ntohs(reinterpret_cast<sockaddr_in *>(local)->sin_port)};
}

std::string localAddressToward(const Endpoint &peer) {
  int error = 0;
  // Connecting a datagram socket only chooses a route.
  const Descriptor socket = connectToAny(resolve(peer, SOCK_DGRAM), error);
  if (socket.get() < 0)
    fail("cannot find a route to {}: {}", peer.str(), std::generic_category().message(error));
  return localEndpointOf(socket.get()).host;
}

}  // namespace fleet::runtime
