#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "runtime/distributed/connections/stream.h"
#include "runtime/distributed/roles/endpoint.h"
#include "runtime/distributed/roles/process_id.h"

namespace fleet::runtime {

/// Builds a process's authenticated streams on top of connections: both ends of a connection prove
/// that they know the job's token, and the calling end replaces a connection that drops. The class
/// uses no sockets itself. One thread at a time may use it.
class StreamConnector {
 public:
  /// The limits on connections whose callers have yet to authenticate. When there are too many, the
  /// oldest is closed.
  static constexpr std::size_t kMaxUnauthenticated = 1024;
  static constexpr std::size_t kMaxHandshakeSize = std::size_t{256} << 10;
  static constexpr std::chrono::seconds kHandshakeTime{10};

  struct Options {
    ProcessId self;
    std::string token;
    /// How long a stream may be without a connection.
    std::chrono::milliseconds grace = std::chrono::seconds(1);
    /// The most bytes that a caller may leave unconfirmed while it goes on sending.
    std::optional<std::size_t> maxBacklog;
  };

  using Dialer =
      std::function<std::shared_ptr<Connection>(const Endpoint &, Service, Connection::Handler)>;
  /// Gives the handler of a stream that a process has opened, or throws an Error to refuse it.
  using Acceptor =
      std::function<Stream::Handler(Service, ProcessId, const std::shared_ptr<Stream> &)>;

  StreamConnector(Options options, Dialer dial);

  void onCall(Acceptor accept) { accept_ = std::move(accept); }

  /// Opens a stream on a connection of its own, so that heartbeats never queue behind tensors. A
  /// control stream waits for the peer to start listening.
  [[nodiscard]] std::shared_ptr<Stream> call(ProcessId peer, const Endpoint &endpoint,
                                             Service service, Stream::Handler handler);

  /// Takes a connection that someone has opened.
  [[nodiscard]] Connection::Handler answer(Service service, std::shared_ptr<Connection> connection);

  void tick();

  /// Closes every stream and takes no more. No handler of a stream runs afterwards.
  void closeAll();
  /// Whether every stream has ended, as each does once its peer has heard of closeAll().
  [[nodiscard]] bool allClosed() const;

  /// Why a caller was last turned away.
  [[nodiscard]] const std::optional<std::string> &refusal() const { return refusal_; }

 private:
  class Caller;
  class Incoming;

  void warn(const std::string &reason);

  Options options_;
  Dialer dial_;
  Acceptor accept_;
  std::list<std::shared_ptr<Caller>> callers_;
  std::list<std::shared_ptr<Incoming>> unauthenticated_;
  /// The accepted connections, by their streams' names.
  std::map<std::string, std::shared_ptr<Incoming>> incoming_;
  std::optional<std::string> refusal_;
  std::uint64_t answered_ = 0;
  int warnings_ = 0;
};

}  // namespace fleet::runtime
