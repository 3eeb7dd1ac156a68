#include "tools/fleetrun/layout.h"

#include <arpa/inet.h>
#include <fmt/ranges.h>
#include <ifaddrs.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <set>

#include "runtime/base/fail.h"
#include "tools/fleetrun/system.h"

namespace fleet::launch {
namespace {

constexpr const char *kLoopback = "127.0.0.1";
constexpr int kFirstServerPort = 6170;

std::optional<Endpoint> parseHost(const std::string &text) {
  std::optional<Endpoint> endpoint = Endpoint::tryParse(text + ":1");
  if (endpoint) endpoint->port = 0;
  return endpoint;
}

/// Orders IPv4 addresses, then IPv6 addresses, and puts all names together at the end.
std::pair<int, std::array<unsigned char, sizeof(in6_addr)>> numberOf(const std::string &host) {
  std::array<unsigned char, sizeof(in6_addr)> bytes{};
  if (inet_pton(AF_INET, host.c_str(), bytes.data()) == 1) return {0, bytes};
  if (inet_pton(AF_INET6, host.c_str(), bytes.data()) == 1) return {1, bytes};
  return {2, {}};
}

bool precedes(const Endpoint &one, const Endpoint &other) {
  if (one.host == other.host) return one.port < other.port;
  const auto order = numberOf(one.host) <=> numberOf(other.host);
  return order != 0 ? order < 0 : strverscmp(one.host.c_str(), other.host.c_str()) < 0;
}

enum class Ports : std::uint8_t { None, Optional, Required };

std::vector<Endpoint> parseList(std::string_view flag, const std::string &list, Ports ports) {
  constexpr std::array kForms = {"a host without a port", "a host or host:port", "host:port"};
  std::vector<Endpoint> entries;
  for (const std::string &item : itemsOf(list)) {
    if (item.empty()) fail("{} '{}' has a blank entry", flag, list);
    std::optional<Endpoint> entry = ports == Ports::None ? std::nullopt : Endpoint::tryParse(item);
    if (!entry && ports != Ports::Required) entry = parseHost(item);
    if (!entry) {
      fail("{} holds '{}', which is not {}", flag, item, kForms.at(static_cast<int>(ports)));
    }
    entries.push_back(*std::move(entry));
  }
  std::ranges::sort(entries, precedes);
  return entries;
}

/// The processes of one role, from its list or else its count.
std::vector<Endpoint> parseRole(std::string_view role, const std::optional<std::string> &list,
                                int count, Ports ports) {
  if (!list) {
    if (count == 0) fail("a job with servers needs --{0}_num or --{0}s", role);
    return std::vector<Endpoint>(count, {.host = kLoopback});
  }
  std::vector<Endpoint> entries = parseList(fmt::format("--{}s", role), *list, ports);
  if (count != 0 && count != std::ssize(entries)) {
    fail("--{0}_num is {1}, but --{0}s lists {2}", role, count, entries.size());
  }
  return entries;
}

Layout parseLayout(const LayoutFlags &flags) {
  if (!flags.servers && !flags.workers && flags.serverCount == 0 && flags.workerCount == 0) {
    Layout layout{.workers = parseList("--ips", flags.ips.value_or(kLoopback), Ports::None)};
    const auto twice = std::ranges::adjacent_find(layout.workers, {}, &Endpoint::host);
    if (twice != layout.workers.end()) {
      fail("--ips lists {} twice; --nproc_per_node gives a host several workers", hostOf(*twice));
    }
    return layout;
  }
  Layout layout{.servers = parseRole("server", flags.servers, flags.serverCount, Ports::Required),
                .workers = parseRole("worker", flags.workers, flags.workerCount, Ports::Optional)};
  for (int rank = 0; flags.workers && rank < std::ssize(layout.workers); ++rank) {
    int &port = layout.workers[rank].port;
    if (port == 0) port = kFirstServerPort + static_cast<int>(layout.servers.size()) + rank;
  }
  return layout;
}

void requireConsistent(const std::vector<Endpoint> &entries) {
  std::set<std::string> seen;
  for (const Endpoint &entry : entries) {
    if (entry.port != 0 && !seen.insert(entry.str()).second) {
      fail("two processes of the job have the endpoint {}", entry.str());
    }
  }
  const auto loopback = std::ranges::find_if(entries, &Endpoint::isLoopback);
  const auto remote = std::ranges::find_if_not(entries, &Endpoint::isLoopback);
  if (loopback != entries.end() && remote != entries.end()) {
    fail("the job mixes {} with the loopback address {}, which other hosts cannot reach",
         hostOf(*remote), hostOf(*loopback));
  }
}

/// An IP address as text. Any other kind of address gives an empty string.
std::string numeric(const sockaddr *address) {
  std::array<char, NI_MAXHOST> text{};
  if (address == nullptr || (address->sa_family != AF_INET && address->sa_family != AF_INET6)) {
    return "";
  }
  const socklen_t size = address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  getnameinfo(address, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return text.data();
}

/// The first address of `host` that belongs to this machine.
std::optional<std::string> ownAddressOf(const std::string &host) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo *addresses = nullptr;
  // Another host's name may not resolve until that host is up.
  if (getaddrinfo(host.c_str(), nullptr, &hints, &addresses) != 0) return std::nullopt;
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> resolved(addresses, &freeaddrinfo);
  for (const addrinfo *address = addresses; address != nullptr; address = address->ai_next) {
    std::string text = numeric(address->ai_addr);
    if (text.starts_with("127.")) return text;
    ifaddrs *devices = nullptr;
    if (getifaddrs(&devices) != 0) fail("cannot list this host's addresses: {}", lastError());
    const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> listed(devices, &freeifaddrs);
    for (const ifaddrs *device = devices; device != nullptr; device = device->ifa_next) {
      if (numeric(device->ifa_addr) == text) return text;
    }
  }
  return std::nullopt;
}

/// The hosts that may be this launcher's.
std::set<std::string> candidates(const std::set<std::string> &hosts,
                                 const std::optional<std::string> &chosen) {
  if (!chosen) return hosts;
  const std::optional<Endpoint> parsed = parseHost(*chosen);
  if (!parsed || !hosts.contains(parsed->host)) {
    fail("--host '{}' is not among the job's hosts: {}", *chosen, fmt::join(hosts, ", "));
  }
  return {parsed->host};
}

}  // namespace

Layout planLayout(const LayoutFlags &flags) {
  Layout layout = parseLayout(flags);
  std::vector<Endpoint> entries = layout.servers;
  entries.insert(entries.end(), layout.workers.begin(), layout.workers.end());
  const bool halfListed = flags.servers.has_value() != flags.workers.has_value();
  if (halfListed && (flags.host || !std::ranges::all_of(entries, &Endpoint::isLoopback))) {
    fail("--{0}_num alone puts the {0}s on free ports of {1}; list them with --{0}s",
         flags.servers ? "worker" : "server", kLoopback);
  }
  requireConsistent(entries);

  std::set<std::string> hosts;
  for (const Endpoint &entry : entries) hosts.insert(entry.host);
  const std::set<std::string> possible = candidates(hosts, flags.host);
  for (const std::string &host : possible) {
    if (const auto address = ownAddressOf(host)) layout.own[host] = *address;
  }
  if (layout.own.empty()) {
    fail("this machine has none of the addresses {}", fmt::join(possible, ", "));
  }
  layout.whole = layout.own.size() == hosts.size();
  for (const auto &[host, address] : layout.own) {
    if (!layout.whole && !entries.front().isLoopback() && Endpoint{.host = address}.isLoopback()) {
      fail("{} means {} on this machine, which other hosts cannot reach", host, address);
    }
  }
  return layout;
}

std::string hostOf(const Endpoint &endpoint) {
  const std::string text = endpoint.str();
  return text.substr(0, text.rfind(':'));
}

}  // namespace fleet::launch
