#pragma once

#include <memory>
#include <string>

#include "runtime/distributed/cluster/cluster.h"
#include "runtime/distributed/cluster/membership.h"
#include "runtime/distributed/control/control_client.h"
#include "runtime/distributed/roles/monitor.h"

namespace fleet::runtime {

/// What the groups of all transports have in common: they check arguments and count bytes alike,
/// and may hold connections.
class ClosableGroup : public Group {
 public:
  ClosableGroup(int rank, int size, Transport transport)
      : rank_(rank), size_(size), transport_(transport) {}

  [[nodiscard]] int rank() const final { return rank_; }
  [[nodiscard]] int size() const final { return size_; }
  [[nodiscard]] Transport transport() const final { return transport_; }
  [[nodiscard]] std::int64_t bytesSent() const final { return bytesSent_; }

  void allReduce(std::span<float> values, Reduction reduction) final;
  void broadcast(std::span<std::byte> bytes) final;
  void allGather(std::span<const std::byte> mine, std::span<const std::size_t> sizes,
                 std::span<std::byte> all) final;

  /// Disconnects, so that a member that waits for this one finds out. Never waits for a peer.
  virtual void close() = 0;

 protected:
  void countSent(std::size_t bytes) { bytesSent_ += static_cast<std::int64_t>(bytes); }

 private:
  virtual void runAllReduce(std::span<float> values, Reduction reduction) = 0;
  virtual void runBroadcast(std::span<std::byte> bytes) = 0;
  virtual void runAllGather(std::span<const std::byte> mine, std::span<const std::size_t> sizes,
                            std::span<std::byte> all) = 0;

  int rank_;
  int size_;
  Transport transport_;
  std::int64_t bytesSent_ = 0;
};

/// Makes a group of one member. Its calls throw once `monitor` holds a failure.
[[nodiscard]] std::unique_ptr<ClosableGroup> makeSoloGroup(Monitor &monitor);

/// Connects the members over TCP, through the local `address`.
[[nodiscard]] std::unique_ptr<ClosableGroup> makeTcpGroup(std::shared_ptr<ControlClient> control,
                                                          const Membership &membership,
                                                          const std::string &address);

}  // namespace fleet::runtime
