#include "runtime/distributed/endpoint.h"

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

#include "runtime/fail.h"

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

/// Calls `use` with a new socket for `address`. Returns errno if that returns false, else zero.
template <typename Use>
int withSocket(const addrinfo &address, Use use) {
  const int fd = socket(address.ai_family, address.ai_socktype | SOCK_CLOEXEC, 0);
  if (fd < 0) return errno;
  const int error = use(fd) ? 0 : errno;
  close(fd);
  return error;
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
  in6_addr address{};
  const std::string text = host.find(':') == std::string::npos ? "::ffff:" + host : host;
  if (inet_pton(AF_INET6, text.c_str(), &address) != 1) return host == "localhost";
  return IN6_IS_ADDR_LOOPBACK(&address) ||
         (IN6_IS_ADDR_V4MAPPED(&address) && address.s6_addr[12] == IN_LOOPBACKNET);
}

bool Endpoint::sharesHostWith(const Endpoint &other) const {
  return host == other.host || (isLoopback() && other.isLoopback());
}

void requireListenable(const Endpoint &endpoint) {
  const Addresses addresses = resolve(endpoint, SOCK_STREAM);
  bool bound = false;
  int error = 0;
  for (const addrinfo *address = addresses.get(); address != nullptr; address = address->ai_next) {
    error = withSocket(*address, [&](int fd) {
      const int on = 1;
      return setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
             bind(fd, address->ai_addr, address->ai_addrlen) == 0;
    });
    // One taken address is enough: peers that tried it first would reach a stranger.
    if (error == EADDRINUSE) fail("cannot listen on {}: the port is in use", endpoint.str());
    bound = bound || error == 0;
  }
  if (bound) return;
  fail("cannot listen on {}: {}", endpoint.str(),
       error == EADDRNOTAVAIL ? "that is not an address of this host"
                              : std::generic_category().message(error));
}

std::string localAddressToward(const Endpoint &peer) {
  const Addresses addresses = resolve(peer, SOCK_DGRAM);
  int error = 0;
  for (const addrinfo *address = addresses.get(); address != nullptr; address = address->ai_next) {
    std::array<char, NI_MAXHOST> name{};
    // Connecting a datagram socket only chooses a route.
    error = withSocket(*address, [&](int fd) {
      sockaddr_storage storage{};
      auto *local = reinterpret_cast<sockaddr *>(&storage);
      socklen_t size = sizeof storage;
      return connect(fd, address->ai_addr, address->ai_addrlen) == 0 &&
             getsockname(fd, local, &size) == 0 &&
             getnameinfo(local, size, name.data(), name.size(), nullptr, 0, NI_NUMERICHOST) == 0;
    });
    if (error == 0) return name.data();
  }
  fail("cannot find a route to {}: {}", peer.str(), std::generic_category().message(error));
}

}  // namespace fleet::runtime
