#include "runtime/distributed/connections/admission.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <list>
#include <system_error>
#include <thread>
#include <vector>

#include "runtime/base/fail.h"
#include "runtime/distributed/cluster/access.h"
#include "runtime/distributed/roles/endpoint.h"
#include "runtime/distributed/roles/timeout.h"

namespace fleet::runtime {
namespace {

constexpr std::size_t kSignatureSize = 32;
constexpr std::size_t kGreetingSize = sizeof(std::int32_t) + kSignatureSize;

/// Beyond this many callers that have yet to authenticate, the oldest is dropped.
constexpr std::size_t kMaxUnauthenticated = 64;

std::string textToSign(std::string_view end, const std::string &invitation, int caller) {
  return fmt::format("group {} {} {}", end, caller, invitation);
}

std::string_view endpointIn(const std::string &invitation) {
  return std::string_view(invitation).substr(0, invitation.find(' '));
}

/// A new connection, and the bytes of the other end's proof that have arrived so far.
struct PendingConnection {
  /// Takes what has arrived of the first `size` bytes. Returns false if the connection has ended.
  bool read(std::size_t size) {
    std::array<char, kGreetingSize> part{};
    const ssize_t count = recv(socket.get(), part.data(), size - bytes.size(), MSG_DONTWAIT);
    if (count > 0) bytes.append(part.data(), count);
    return count > 0 || (count < 0 && errno == EAGAIN);
  }

  /// Sends a proof without blocking, since a proof fits in the buffer of a new socket.
  [[nodiscard]] bool write(const std::string &proof) const {
    const int on = 1;
    setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    return send(socket.get(), proof.data(), proof.size(), MSG_NOSIGNAL) == std::ssize(proof);
  }

  Descriptor socket;
  std::string bytes;
};

/// Waits until one of the sockets has input, for a tick at most.
void awaitInput(const std::vector<int> &sockets, const Check &check) {
  check();
  std::vector<pollfd> all;
  all.reserve(sockets.size());
  for (const int socket : sockets) all.push_back({.fd = socket, .events = POLLIN});
  poll(all.data(), all.size(), kTick.count());
}

}  // namespace

MemberListener::MemberListener(const std::string &host, std::string token)
    : socket_(listenOnFreePort(host)),
      token_(std::move(token)),
      invitation_(fmt::format("{} {}", localEndpointOf(socket_.get()).str(), makeNonce())) {}

std::map<int, Descriptor> MemberListener::admit(int begin, int end, const Check &check) {
  std::map<int, Descriptor> members;
  const auto isSettled = [&](PendingConnection &caller) {
    if (!caller.read(kGreetingSize)) return true;
    if (caller.bytes.size() < kGreetingSize) return false;
    std::int32_t rank = 0;
    std::memcpy(&rank, caller.bytes.data(), sizeof rank);
    if (rank >= begin && rank < end && !members.contains(rank) &&
        isSigned(token_, textToSign("caller", invitation_, rank),
                 caller.bytes.substr(sizeof rank)) &&
        caller.write(sign(token_, textToSign("listener", invitation_, rank))))
      members.emplace(rank, std::move(caller.socket));
    return true;
  };

  std::list<PendingConnection> callers;
  while (std::ssize(members) < end - begin) {
    std::vector sockets = {socket_.get()};
    for (const PendingConnection &caller : callers) sockets.push_back(caller.socket.get());
    awaitInput(sockets, check);
    if (const int socket = accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC); socket >= 0) {
      callers.push_back({.socket = Descriptor(socket)});
    } else if (errno == EMFILE || errno == ENFILE) {
      if (callers.empty())
        fail("cannot accept a member of the group: {}", std::generic_category().message(errno));
      callers.pop_front();
    }
    for (auto caller = callers.begin(); caller != callers.end();)
      caller = isSettled(*caller) ? callers.erase(caller) : std::next(caller);
    if (callers.size() > kMaxUnauthenticated) callers.pop_front();
  }
  return members;
}

std::optional<Descriptor> callMember(const std::string &invitation, int rank,
                                     const std::string &token, const Check &check) {
  const Endpoint endpoint = Endpoint::parse(endpointIn(invitation));
  const std::int32_t number = rank;
  const std::string greeting = std::string(reinterpret_cast<const char *>(&number), sizeof number) +
                               sign(token, textToSign("caller", invitation, rank));
  // A listener that is crowded by unauthenticated callers may drop a call before it has read the
  // greeting.
  for (;; std::this_thread::sleep_for(kTick)) {
    check();
    PendingConnection call{.socket = connectTo(endpoint)};
    if (call.socket.get() < 0) return std::nullopt;
    bool isOpen = call.write(greeting);
    while (isOpen && call.bytes.size() < kSignatureSize) {
      awaitInput({call.socket.get()}, check);
      isOpen = call.read(kSignatureSize);
    }
    if (!isOpen) continue;
    if (isSigned(token, textToSign("listener", invitation, rank), call.bytes))
      return std::move(call.socket);
    fail("the process at {} is not in this job: it does not know FLEET_JOB_TOKEN", endpoint.str());
  }
}

}  // namespace fleet::runtime
