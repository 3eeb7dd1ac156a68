#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "runtime/distributed/cluster/access.h"
#include "runtime/distributed/connections/stream_connector.h"
#include "runtime/distributed/roles/endpoint.h"

namespace fleet::runtime {

/// A process's gRPC connections, and the one thread that runs its StreamConnector, all handlers and
/// the tick.
class Network {
 public:
  /// Listens on `endpoint`, if there is one. Throws an Error if it cannot.
  Network(const std::optional<Endpoint> &endpoint, const std::optional<Tls> &tls,
          StreamConnector::Options options);

  /// Closes every stream, and gives the peers a moment to hear. No callback runs afterwards.
  ~Network();

  Network(const Network &) = delete;
  Network &operator=(const Network &) = delete;

  /// Once the thread runs, only callbacks and the actions of synchronize() may use the connector.
  [[nodiscard]] StreamConnector &connector();

  /// Starts the thread, which calls `tick` once every kTick.
  void start(std::function<void()> tick);

  /// Runs `action` between two callbacks. A callback must not call this method.
  void synchronize(const std::function<void()> &action);

 private:
  class Loop;
  std::shared_ptr<Loop> loop_;
};

}  // namespace fleet::runtime
