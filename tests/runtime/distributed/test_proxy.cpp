#include "tests/runtime/distributed/test_proxy.h"

#include <arpa/inet.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "runtime/base/fail.h"
#include "runtime/distributed/roles/endpoint.h"

namespace fleet::runtime {
namespace {

constexpr int kPollMs = 20;

/// A connected socket, or -1.
int connectTo(const std::string &text) {
  const Endpoint endpoint = Endpoint::parse(text);
  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(endpoint.port)};
  if (!endpoint.isLoopback() || inet_pton(AF_INET, endpoint.host.c_str(), &address.sin_addr) != 1) {
    fail("{} is not on loopback", text);
  }
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  if (connect(fd, reinterpret_cast<sockaddr *>(&address), sizeof address) == 0) return fd;
  close(fd);
  return -1;
}

}  // namespace

bool isListening(const std::string &endpoint) {
  const int fd = connectTo(endpoint);
  return fd >= 0 && close(fd) == 0;
}

TestProxy::TestProxy(std::string target, std::size_t lifetime)
    : lifetime_(lifetime), listener_(socket(AF_INET, SOCK_STREAM, 0)), target_(std::move(target)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {.s_addr = htonl(INADDR_LOOPBACK)}};
  auto *generic = reinterpret_cast<sockaddr *>(&address);
  socklen_t size = sizeof address;
  if (bind(listener_, generic, size) != 0 || getsockname(listener_, generic, &size) != 0 ||
      listen(listener_, SOMAXCONN) != 0) {
    fail("the proxy cannot listen");
  }
  endpoint_ = fmt::format("127.0.0.1:{}", ntohs(address.sin_port));
  thread_ = std::jthread([this](const std::stop_token &stop) { serve(stop); });
}

TestProxy::~TestProxy() {
  thread_ = {};
  for (const Pipe &pipe : pipes_) close(pipe.from);
  close(listener_);
}

void TestProxy::redirect(std::string target) {
  const std::scoped_lock lock(mutex_);
  target_ = std::move(target);
  connections_ = 0;
  for (Pipe &pipe : pipes_) pipe.left = 0;
}

int TestProxy::connections() {
  const std::scoped_lock lock(mutex_);
  return connections_;
}

std::string TestProxy::traffic() {
  const std::scoped_lock lock(mutex_);
  return traffic_;
}

void TestProxy::admit() {
  const int near = accept(listener_, nullptr, nullptr);
  if (near < 0) return;
  const int far = target_.empty() ? -1 : connectTo(target_);
  if (far < 0) {
    close(near);
    return;
  }
  pipes_.push_back({.from = near, .to = far, .left = lifetime_});
  pipes_.push_back({.from = far, .to = near, .left = lifetime_});
  ++connections_;
}

void TestProxy::forward(Pipe &pipe) {
  std::array<char, 1 << 16> bytes{};
  const ssize_t size = read(pipe.from, bytes.data(), std::min(bytes.size(), pipe.left));
  if (size > 0 && send(pipe.to, bytes.data(), size, MSG_NOSIGNAL) == size) {
    pipe.left -= size;
    traffic_.append(bytes.data(), size);
  } else {
    pipe.left = 0;
  }
}

// Only this thread adds and removes pipes.
void TestProxy::serve(const std::stop_token &stop) {
  while (!stop.stop_requested()) {
    std::vector<pollfd> sockets = {{.fd = listener_, .events = POLLIN}};
    for (const Pipe &pipe : pipes_) sockets.push_back({.fd = pipe.from, .events = POLLIN});
    poll(sockets.data(), sockets.size(), kPollMs);

    const std::scoped_lock lock(mutex_);
    for (std::size_t i = 0; i < pipes_.size(); ++i) {
      if (sockets[i + 1].revents != 0) forward(pipes_[i]);
    }
    for (auto pair = pipes_.begin(); pair != pipes_.end();) {
      if (pair[0].left > 0 && pair[1].left > 0) {
        pair += 2;
        continue;
      }
      close(pair->from);
      close(pair->to);
      pair = pipes_.erase(pair, pair + 2);
    }
    if (sockets[0].revents != 0) admit();
  }
}

}  // namespace fleet::runtime
