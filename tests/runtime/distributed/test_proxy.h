#pragma once

#include <cstddef>
#include <limits>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace fleet::runtime {

/// Whether something accepts connections at an IPv4 endpoint on loopback.
[[nodiscard]] bool isListening(const std::string &endpoint);

/// Forwards connections on loopback, and breaks them.
class TestProxy {
 public:
  /// Each connection drops once it has carried `lifetime` bytes in one direction.
  explicit TestProxy(std::string target,
                     std::size_t lifetime = std::numeric_limits<std::size_t>::max());
  ~TestProxy();

  TestProxy(const TestProxy &) = delete;
  TestProxy &operator=(const TestProxy &) = delete;

  [[nodiscard]] const std::string &endpoint() const { return endpoint_; }

  /// Drops all connections. New ones go to `target`, or are dropped too if that is empty.
  void redirect(std::string target);

  /// How many connections it has forwarded since the last redirection.
  [[nodiscard]] int connections();
  /// All the bytes that it has forwarded.
  [[nodiscard]] std::string traffic();

 private:
  struct Pipe {
    int from;
    int to;
    std::size_t left;
  };

  void admit();
  void forward(Pipe &pipe);
  void serve(const std::stop_token &stop);

  std::size_t lifetime_;
  int listener_;
  std::string endpoint_;

  std::mutex mutex_;
  std::string target_;
  std::vector<Pipe> pipes_;  ///< Two for each connection.
  std::string traffic_;
  int connections_ = 0;
  std::jthread thread_;
};

}  // namespace fleet::runtime
