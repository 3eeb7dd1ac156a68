#include "runtime/distributed/connections/handshake.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "runtime/base/host_name.h"

namespace fleet::runtime {
namespace {

std::string describeOrigin() { return fmt::format("pid {} on {}", getpid(), hostName()); }

std::string describeShape(const wire::Hello &hello) {
  const auto count = [](int n, std::string_view noun) {
    return fmt::format("{} {}{}", n, noun, n == 1 ? "" : "s");
  };
  return fmt::format("{} and {}", count(hello.trainer_count(), "trainer"),
                     count(hello.server_count(), "server"));
}

std::string describeEndpoints(const wire::Hello &hello) {
  return fmt::format("{}", fmt::join(hello.endpoints(), ","));
}

}  // namespace

ProcessId fromWire(const wire::Process &process) {
  return {.server = process.server(), .index = process.index()};
}

wire::Process toWire(ProcessId id) {
  wire::Process process;
  process.set_server(id.server);
  process.set_index(id.index);
  return process;
}

wire::Notice failureNotice(const std::string &reason) {
  wire::Notice notice;
  notice.set_failure(reason);
  return notice;
}

std::string Transcript::ofCaller() const {
  return fmt::format("caller {} {} {} {}{}{}", static_cast<int>(service), hello.size(),
                     challenge.size(), hello, challenge, claim);
}

std::string Transcript::ofListener(std::uint64_t received) const {
  return fmt::format("listener {} {}", received, ofCaller());
}

std::string_view tlsHint(const ClusterOptions &options) {
  if (!options.access.tls) return "";
  return "; TLS is on, so every process needs a certificate that FLEET_TLS_CA accepts, and a "
         "listener's must name its host";
}

Endpoint routeTo(const std::string &endpoint, const ClusterOptions &options) {
  const auto proxy = options.proxies.find(endpoint);
  return Endpoint::parse(proxy == options.proxies.end() ? endpoint : proxy->second);
}

wire::Hello makeHello(const RoleMaker &role, const ClusterOptions &options) {
  wire::Hello hello;
  *hello.mutable_process() = toWire({.server = role.is_server(), .index = role.worker_index()});
  hello.set_origin(describeOrigin());
  hello.set_fingerprint(options.fingerprint);
  hello.set_restart_count(options.restartCount);
  hello.set_trainer_count(role.worker_num());
  hello.set_server_count(role.server_num());
  for (const std::string &endpoint :
       role.server_num() > 0 ? role.get_pserver_endpoints() : role.get_trainer_endpoints()) {
    hello.add_endpoints(endpoint);
  }
  return hello;
}

ProcessId hostOf(const wire::Hello &hello) { return {.server = hello.server_count() > 0}; }

std::optional<std::string> findMismatch(const wire::Hello &host, const wire::Hello &guest) {
  const ProcessId id = fromWire(guest.process());
  const auto differ = [&](std::string_view what, const auto &guests, const auto &hosts) {
    return fmt::format("{}: {} has {}, but {} has {}", what, id.str(), guests, hostOf(host).str(),
                       hosts);
  };
  for (const wire::Hello *hello : {&host, &guest}) {
    if (!hello->has_failure()) continue;
    return fmt::format("{} failed: {}", fromWire(hello->process()).str(), hello->failure());
  }
  if (describeShape(guest) != describeShape(host)) {
    return differ("the processes disagree on the size of the job", describeShape(guest),
                  describeShape(host));
  }
  if (!std::ranges::equal(guest.endpoints(), host.endpoints())) {
    return differ("the processes disagree on the endpoints", describeEndpoints(guest),
                  describeEndpoints(host));
  }
  if (guest.fingerprint() != host.fingerprint()) {
    return differ("the processes were built from different programs",
                  fmt::format("fingerprint '{}'", guest.fingerprint()),
                  fmt::format("'{}'", host.fingerprint()));
  }
  if (id.index < 0 || id.index >= (id.server ? host.server_count() : host.trainer_count())) {
    return fmt::format("there is no {} in a job of {}", id.str(), describeShape(host));
  }
  return std::nullopt;
}

}  // namespace fleet::runtime
