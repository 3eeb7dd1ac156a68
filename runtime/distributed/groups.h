#pragma once

#include <memory>
#include <string>

#include "runtime/distributed/cluster.h"
#include "runtime/distributed/control_client.h"
#include "runtime/distributed/monitor.h"

namespace fleet::runtime {

/// A group that holds connections.
class ClosableGroup : public Group {
 public:
  /// Disconnects, so that a member that waits for this one finds out. Never waits for a peer.
  virtual void close() = 0;
};

/// A group of one. Its calls throw once `monitor` holds a failure.
[[nodiscard]] std::unique_ptr<ClosableGroup> makeSoloGroup(Monitor &monitor);

/// Connects the `size` processes of this one's kind over TCP, through the local `address`.
[[nodiscard]] std::unique_ptr<ClosableGroup> makeGlooGroup(std::shared_ptr<ControlClient> control,
                                                           int size, const std::string &address);

}  // namespace fleet::runtime
