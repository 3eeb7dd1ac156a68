#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "runtime/distributed/connections/stream.h"
#include "runtime/distributed/roles/process_id.h"
#include "runtime/distributed/roles/timeout.h"

namespace fleet::runtime {

/// A stream that survives the loss of its connection. It sends frames in pieces, and keeps each
/// piece until the peer has confirmed it. On a new connection, each end says how many pieces it has
/// received, and the other end sends the rest again.
///
/// On a connection, a frame is a Kind, the count of received pieces as eight bytes, and any piece.
/// All methods but those of Stream run on the network's thread.
class Channel final : public Stream {
 public:
  enum class Kind : std::uint8_t { LastPiece, Piece, Receipt, Close };

  static constexpr std::size_t kPieceSize = std::size_t{1} << 20;
  static constexpr std::size_t kMaxFrameSize = (std::size_t{1} << 30) + (8 * kPieceSize);

  /// The channel ends if it has no connection for `grace`, or if the peer goes on sending while it
  /// leaves more than `maxBacklog` bytes unconfirmed.
  Channel(ProcessId peer, std::chrono::milliseconds grace, std::optional<std::size_t> maxBacklog);

  void setHandler(Handler handler) { handler_ = std::move(handler); }

  using Stream::write;
  void write(SharedBytes frame) override;
  void close() override;

  /// Goes on over `connection`, whose other end has received `confirmed` pieces.
  void attach(std::shared_ptr<Connection> connection, std::uint64_t confirmed);
  /// Starts the grace period, because the connection has dropped or could not be opened.
  void detach();
  /// Handles a frame of the attached connection.
  void receive(Frame &frame);
  void tick();
  /// Closes the connection without telling the peer, and tells the handler.
  void end(const std::optional<std::string> &error = {});

  [[nodiscard]] ProcessId peer() const { return peer_; }
  [[nodiscard]] std::uint64_t received() const { return received_; }
  [[nodiscard]] bool isAttached() const { return connection_ != nullptr; }
  [[nodiscard]] bool hasEnded() const { return ended_; }

 private:
  struct Piece {
    Kind kind;
    Slice slice;
  };

  template <typename Action>
  void blamingPeer(Action action);
  /// Counts a received frame and the pieces that it confirms. Returns whether the handler is to get
  /// the frame's piece.
  bool account(Kind kind, std::uint64_t confirmed, std::size_t size);
  void deliver(Kind kind, Frame &piece);

  // transmit() and confirm() need the lock.
  void transmit(Kind kind, Slice slice = {});
  void confirm(std::uint64_t count);

  ProcessId peer_;
  std::optional<std::size_t> maxBacklog_;

  // The next fields are used by the network's thread alone.
  Handler handler_;
  std::vector<std::string> pieces_;
  std::size_t arrived_ = 0;  ///< The size so far of the frame in `pieces_`.
  Timeout grace_;
  bool dropped_ = false;
  bool ended_ = false;

  // Guards the fields below. Only the network's thread writes `connection_` and `received_`, so it
  // reads them without the lock.
  std::mutex mutex_;
  std::shared_ptr<Connection> connection_;
  std::uint64_t received_ = 0;
  std::size_t owed_ = 0;  ///< The bytes received since the last frame went out.
  Timeout idle_;
  std::deque<Piece> unconfirmed_;
  std::uint64_t confirmed_ = 0;
  std::size_t backlog_ = 0;
  bool closing_ = false;
};

}  // namespace fleet::runtime
