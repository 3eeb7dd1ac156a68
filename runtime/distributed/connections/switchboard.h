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

/// Makes a process's streams out of connections: both ends of each prove that they know the job's
/// token, and a caller replaces one that drops. It knows no sockets. One thread at a time uses it.
class Switchboard {
 public:
  /// The limits on connections whose callers have yet to prove themselves. The oldest gives way.
  static constexpr std::size_t kMaxStrangers = 1024;
  static constexpr std::size_t kMaxOpeningSize = std::size_t{256} << 10;
  static constexpr std::chrono::seconds kOpeningTime{10};

  struct Options {
    ProcessId self;
    std::string token;
    /// How long a stream may be without a connection.
    std::chrono::milliseconds grace = std::chrono::seconds(1);
    /// How much a caller may leave untaken.
    std::optional<std::size_t> maxBacklog;
  };

  using Dialer =
      std::function<std::shared_ptr<Connection>(const Endpoint &, Service, Connection::Handler)>;
  /// Gives the handler of a stream that a process has opened, or throws an Error to refuse it.
  using Acceptor =
      std::function<Stream::Handler(Service, ProcessId, const std::shared_ptr<Stream> &)>;

  Switchboard(Options options, Dialer dial);

  void onCall(Acceptor accept) { accept_ = std::move(accept); }

  /// Opens a stream on a connection of its own, so that heartbeats never queue behind tensors. A
  /// control stream waits for the peer to start listening.
  [[nodiscard]] std::shared_ptr<Stream> call(ProcessId peer, const Endpoint &endpoint,
                                             Service service, Stream::Handler handler);

  /// Takes a connection that someone has opened.
  [[nodiscard]] Connection::Handler answer(Service service, std::shared_ptr<Connection> connection);

  void tick();

  /// Closes every stream and takes no more. No handler of a stream runs afterwards.
  void hangUp();
  /// Whether no peer has yet to hear of that.
  [[nodiscard]] bool isQuiet() const;

  /// Why a caller was last turned away.
  [[nodiscard]] const std::optional<std::string> &refusal() const { return refusal_; }

 private:
  class Caller;
  class Guest;

  void warn(const std::string &reason);

  Options options_;
  Dialer dial_;
  Acceptor accept_;
  std::list<std::shared_ptr<Caller>> callers_;
  std::list<std::shared_ptr<Guest>> strangers_;
  std::map<std::string, std::shared_ptr<Guest>> guests_;  ///< By the names of their streams.
  std::optional<std::string> refusal_;
  std::uint64_t answered_ = 0;
  int warnings_ = 0;
};

}  // namespace fleet::runtime
