#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "runtime/distributed/cluster/access.h"
#include "runtime/distributed/connections/switchboard.h"
#include "runtime/distributed/roles/endpoint.h"

namespace fleet::runtime {

/// A process's gRPC connections, and the one thread that runs its switchboard, all handlers and the
/// tick.
class Network {
 public:
  /// Listens on `endpoint`, if there is one. Throws an Error if it cannot.
  Network(const std::optional<Endpoint> &endpoint, const std::optional<Tls> &tls,
          Switchboard::Options options);

  /// Closes every stream, and gives the peers a moment to hear. No callback runs afterwards.
  ~Network();

  Network(const Network &) = delete;
  Network &operator=(const Network &) = delete;

  /// Once the thread runs, only callbacks and the actions of synchronize() may use this.
  [[nodiscard]] Switchboard &switchboard();

  /// Starts the thread, which calls `tick` once every kTick.
  void start(std::function<void()> tick);

  /// Runs `action` between two callbacks. Not to be called from one.
  void synchronize(const std::function<void()> &action);

 private:
  class Loop;
  std::shared_ptr<Loop> loop_;
};

}  // namespace fleet::runtime
