#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace fleet::runtime {

/// The unread bytes of one received frame, still in the transport's buffers.
class Frame {
 public:
  explicit Frame(std::span<std::string_view> pieces) : pieces_(pieces) {
    for (const std::string_view piece : pieces) size_ += piece.size();
  }

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }

  /// Moves up to `limit` bytes to the end of `out`.
  void appendTo(std::string &out, std::size_t limit) {
    limit = std::min(limit, size_);
    size_ -= limit;
    while (limit > 0) {
      const std::string_view taken = pieces_.front().substr(0, limit);
      out.append(taken);
      limit -= taken.size();
      pieces_.front().remove_prefix(taken.size());
      if (pieces_.front().empty()) pieces_ = pieces_.subspan(1);
    }
  }

  /// Removes and returns up to `limit` bytes.
  [[nodiscard]] std::string take(std::size_t limit = std::string::npos) {
    std::string bytes;
    bytes.reserve(std::min(limit, size_));
    appendTo(bytes, limit);
    return bytes;
  }

 private:
  std::span<std::string_view> pieces_;
  std::size_t size_ = 0;
};

using SharedBytes = std::shared_ptr<const std::string>;

/// Some bytes of a frame, and a reference that keeps the frame alive.
struct Slice {
  SharedBytes owner;
  std::string_view bytes;
};

/// One end of a gRPC call, which anyone may have opened and which may drop at any time. Any thread
/// may use it, and no call waits for the peer or runs a handler.
class Connection {
 public:
  /// The largest frame that a connection carries.
  static constexpr std::size_t kMaxFrameSize = (std::size_t{1} << 20) + 64;
  /// The memory that a queued frame takes beyond its bytes.
  static constexpr std::size_t kOverhead = 256;

  struct Handler {
    /// Called with each frame. An exception from it closes the connection.
    std::function<void(Frame &)> onFrame;
    /// Called last, whichever end closed the connection, and also if it could not be opened.
    std::function<void()> onClose;
  };

  virtual ~Connection() = default;

  /// Queues a frame of `head` and then `body`. Does nothing once the connection is closed.
  virtual void write(std::string head, Slice body = {}) = 0;

  /// The memory taken by the frames that have yet to be sent.
  [[nodiscard]] virtual std::size_t queued() = 0;

  /// Ends the connection in both directions and drops what is queued.
  virtual void close() = 0;
};

/// Carries frames between two processes of a job, each once and in order, over as many connections
/// as it takes. Any thread may use it, and no call waits for the peer or runs a handler.
class Stream {
 public:
  struct Handler {
    /// Called with each frame. An exception from onFrame or onPiece ends the stream with an error.
    std::function<void(Frame &)> onFrame;
    /// Runs as a large frame arrives, with its size so far.
    std::function<void(std::size_t)> onPiece;
    /// Says why the peer refused the stream, or what was wrong with its frames.
    std::function<void(const std::string &)> onError;
    /// Called last, whatever ended the stream.
    std::function<void()> onClose;
  };

  virtual ~Stream() = default;

  /// Queues a frame. Does nothing once the stream is closed.
  virtual void write(SharedBytes frame) = 0;
  void write(std::string frame) { write(std::make_shared<const std::string>(std::move(frame))); }

  /// Ends the stream in both directions. What is queued may not arrive.
  virtual void close() = 0;
};

enum class Service : std::uint8_t { Control, Messages };

}  // namespace fleet::runtime
