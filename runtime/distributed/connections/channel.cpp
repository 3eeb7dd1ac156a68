#include "runtime/distributed/connections/channel.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime/base/fail.h"

namespace fleet::runtime {
namespace {

constexpr std::size_t kHeadSize = 1 + sizeof(std::uint64_t);
static_assert(kHeadSize + Channel::kPieceSize <= Connection::kMaxFrameSize);

constexpr std::size_t kOverhead = Connection::kOverhead;

/// A receipt goes out as soon as this many received bytes are unconfirmed, so that the peer can
/// free them.
constexpr std::size_t kMaxOwed = std::size_t{4} << 20;

/// An idle channel still sends a receipt this often, because only writing shows that the other end
/// has dropped.
constexpr std::chrono::seconds kKeepAlive{1};

std::string blame(ProcessId peer, const std::exception &error) {
  return fmt::format("cannot take what {} sent: {}", peer.str(), error.what());
}

}  // namespace

Channel::Channel(ProcessId peer, std::chrono::milliseconds grace,
                 std::optional<std::size_t> maxBacklog)
    : peer_(peer), maxBacklog_(maxBacklog), grace_(grace), idle_(kKeepAlive) {}

void Channel::write(SharedBytes frame) {
  const std::scoped_lock lock(mutex_);
  if (closing_) return;
  std::string_view rest = *frame;
  do {
    const Slice slice{.owner = frame, .bytes = rest.substr(0, kPieceSize)};
    rest.remove_prefix(slice.bytes.size());
    unconfirmed_.push_back({.kind = rest.empty() ? Kind::LastPiece : Kind::Piece, .slice = slice});
    backlog_ += slice.bytes.size() + kOverhead;
    transmit(unconfirmed_.back().kind, slice);
  } while (!rest.empty());
}

// The peer answers by closing the connection. If the request does not reach the peer, the peer's
// grace period runs out.
void Channel::close() {
  const std::scoped_lock lock(mutex_);
  if (!std::exchange(closing_, true)) transmit(Kind::Close);
}

template <typename Action>
void Channel::blamingPeer(Action action) {
  if (ended_) return;
  try {
    action();
  } catch (const std::exception &error) {
    end(blame(peer_, error));
  }
}

void Channel::attach(std::shared_ptr<Connection> connection, std::uint64_t confirmed) {
  if (ended_) connection->close();
  blamingPeer([&] {
    const std::scoped_lock lock(mutex_);
    if (connection_) connection_->close();
    connection_ = std::move(connection);
    dropped_ = false;
    grace_.restart();
    confirm(confirmed);
    for (const Piece &piece : unconfirmed_) transmit(piece.kind, piece.slice);
    if (closing_) transmit(Kind::Close);
  });
}

void Channel::detach() {
  dropped_ = true;
  std::unique_lock lock(mutex_);
  connection_.reset();
  if (!closing_) return;
  lock.unlock();
  end();
}

void Channel::receive(Frame &frame) {
  blamingPeer([&] {
    const std::string head = frame.take(kHeadSize);
    const auto kind = static_cast<Kind>(head[0]);
    if (head.size() < kHeadSize || kind > Kind::Close) fail("a frame has no valid head");
    std::uint64_t confirmed = 0;
    std::memcpy(&confirmed, &head[1], sizeof confirmed);
    if (kind == Kind::Close) {
      end();
    } else if (account(kind, confirmed, frame.size())) {
      deliver(kind, frame);
    }
  });
}

bool Channel::account(Kind kind, std::uint64_t confirmed, std::size_t size) {
  const std::scoped_lock lock(mutex_);
  confirm(confirmed);
  if (kind == Kind::Receipt || closing_) return false;
  // A peer could confirm pieces that it has not read.
  const std::size_t untaken = std::max(backlog_, connection_ ? connection_->queued() : 0);
  // The peer's receipts may lag by the bytes that it may leave unconfirmed, and by the bytes on
  // their way.
  if (maxBacklog_ && untaken > *maxBacklog_ + (4 * kMaxOwed)) {
    fail("the answers that it has not taken exceed FLEET_MAX_MESSAGE_MB={}", *maxBacklog_ >> 20);
  }
  ++received_;
  owed_ += size + kOverhead;
  if (owed_ >= kMaxOwed) transmit(Kind::Receipt);
  return true;
}

void Channel::deliver(Kind kind, Frame &piece) try {
  if (kind == Kind::LastPiece && pieces_.empty()) {
    handler_.onFrame(piece);
    return;
  }
  arrived_ += piece.size() + kOverhead;
  if (arrived_ > kMaxFrameSize) fail("a frame is larger than 1 GiB");
  if (handler_.onPiece) handler_.onPiece(arrived_);
  pieces_.push_back(piece.take());
  if (kind == Kind::Piece) return;

  arrived_ = 0;
  const std::vector<std::string> pieces = std::exchange(pieces_, {});
  std::vector<std::string_view> views(pieces.begin(), pieces.end());
  Frame whole(views);
  handler_.onFrame(whole);
} catch (const std::exception &error) {
  // The connection is sound, so the handler can still tell the peer why.
  pieces_.clear();
  if (handler_.onError) handler_.onError(blame(peer_, error));
  close();
}

void Channel::tick() {
  std::unique_lock lock(mutex_);
  idle_.tick();
  if (!closing_ && (owed_ > 0 || idle_.expired())) transmit(Kind::Receipt);
  if (dropped_ || closing_) grace_.tick();
  if (!grace_.expired() && !(closing_ && !connection_)) return;
  lock.unlock();
  end();
}

void Channel::end(const std::optional<std::string> &error) {
  if (std::exchange(ended_, true)) return;
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
    unconfirmed_.clear();
    if (connection_) std::exchange(connection_, nullptr)->close();
  }
  pieces_.clear();
  const Handler handler = std::exchange(handler_, {});
  if (error && handler.onError) handler.onError(*error);
  if (handler.onClose) handler.onClose();
}

void Channel::transmit(Kind kind, Slice slice) {
  if (!connection_) return;
  std::string head(kHeadSize, static_cast<char>(kind));
  std::memcpy(&head[1], &received_, sizeof received_);
  owed_ = 0;
  idle_.restart();
  connection_->write(std::move(head), std::move(slice));
}

void Channel::confirm(std::uint64_t count) {
  if (count < confirmed_ || count - confirmed_ > unconfirmed_.size()) {
    fail("it confirms {} pieces, after {} of {}", count, confirmed_,
         confirmed_ + unconfirmed_.size());
  }
  for (; confirmed_ < count; ++confirmed_) {
    backlog_ -= unconfirmed_.front().slice.bytes.size() + kOverhead;
    unconfirmed_.pop_front();
  }
}

}  // namespace fleet::runtime
