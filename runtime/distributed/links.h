#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "runtime/distributed/cluster/cluster.h"
#include "runtime/distributed/cluster/message.h"
#include "runtime/distributed/connections/stream_connector.h"
#include "runtime/distributed/control/control_client.h"

namespace fleet::runtime {

/// The message streams between this process and each one of the other kind. A payload is copied
/// once into frames, and once out of them as they arrive. If a peer's messages that have not
/// been taken need more than `maxBytes`, or one is malformed, the job fails.
class Links {
 public:
  Links(ControlClient &control, int peerCount, std::size_t maxBytes);
  ~Links();

  Links(const Links &) = delete;
  Links &operator=(const Links &) = delete;

  /// A trainer opens the stream, and a server accepts it.
  void connect(StreamConnector &connector, int server, const Endpoint &endpoint);
  [[nodiscard]] Stream::Handler accept(int trainer, const std::shared_ptr<Stream> &stream);

  /// Waits until every peer has a stream.
  void awaitAll();

  /// As in Cluster.
  void send(int peer, const MessageView &message);
  std::optional<int> poll(const Wanted &wanted, Message &message);
  std::optional<int> await(const Wanted &wanted, std::optional<int> needed, Message &message);

  /// Waits until the peers hold all that was sent to them, and know that no more will come.
  void finish();

 private:
  class Link;

  [[nodiscard]] Link &at(int peer);
  /// Needs the monitor's lock.
  std::optional<int> take(const Wanted &wanted, Message &message);

  ControlClient &control_;
  std::vector<std::unique_ptr<Link>> links_;
  std::size_t turn_ = 0;  ///< The peer to look at first.
};

}  // namespace fleet::runtime
