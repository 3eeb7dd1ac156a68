#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "runtime/distributed/endpoint.h"

namespace fleet::runtime {

/// The unread bytes of one received gRPC message, still in the transport's buffers.
class Frame {
 public:
  explicit Frame(std::span<std::string_view> pieces) : pieces_(pieces) {}

  [[nodiscard]] bool empty() const { return pieces_.empty(); }

  /// Moves up to `limit` bytes to the end of `out`.
  void appendTo(std::string &out, std::size_t limit) {
    while (!pieces_.empty()) {
      const std::string_view taken = pieces_.front().substr(0, limit);
      out.append(taken);
      limit -= taken.size();
      pieces_.front().remove_prefix(taken.size());
      if (!pieces_.front().empty()) break;
      pieces_ = pieces_.subspan(1);
    }
  }

  /// Removes and returns up to `limit` bytes.
  [[nodiscard]] std::string take(std::size_t limit = std::string::npos) {
    std::string bytes;
    appendTo(bytes, limit);
    return bytes;
  }

 private:
  std::span<std::string_view> pieces_;
};

/// One end of a bidirectional gRPC stream. Any thread may use it, and no call waits for the peer.
class Stream {
 public:
  virtual ~Stream() = default;

  /// Queues a frame. Does nothing once the stream is closed.
  virtual void write(std::string frame) = 0;

  /// Ends the stream in both directions and drops what is queued.
  virtual void close() = 0;
};

struct StreamHandler {
  /// An exception from this closes the stream.
  std::function<void(Stream &, Frame &)> onFrame;
  /// Called last, whichever end closed the stream, and also if it could not be opened.
  std::function<void()> onClose;
};

enum class Service : std::uint8_t { Control, Messages };

/// A process's gRPC streams, and the one thread that runs all their handlers and the tick.
class Network {
 public:
  /// Gives the handler of a stream that a peer has opened, or nothing to refuse it.
  using Acceptor =
      std::function<std::optional<StreamHandler>(Service, const std::shared_ptr<Stream> &)>;

  /// Listens on `endpoint`, if there is one. Throws an Error if it cannot.
  explicit Network(const std::optional<Endpoint> &endpoint);

  /// Closes every stream. No callback runs afterwards.
  ~Network();

  Network(const Network &) = delete;
  Network &operator=(const Network &) = delete;

  /// Starts the thread, which calls `tick` once every kTick.
  void start(Acceptor accept, std::function<void()> tick);

  /// Opens a stream on a connection of its own, so that heartbeats never queue behind tensors. A
  /// control stream waits for the peer to start listening. Not to be called from a callback.
  [[nodiscard]] std::shared_ptr<Stream> connect(const Endpoint &peer, Service service,
                                                StreamHandler handler);

 private:
  class Loop;
  std::shared_ptr<Loop> loop_;
};

}  // namespace fleet::runtime
