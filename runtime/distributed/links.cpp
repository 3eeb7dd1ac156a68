#include "runtime/distributed/links.h"

#include <algorithm>
#include <cstdint>
#include <list>
#include <mutex>
#include <utility>

#include "runtime/base/fail.h"
#include "runtime/distributed/connections/envelope.h"
#include "runtime/distributed/connections/wire.pb.h"

namespace fleet::runtime {
namespace {

/// The payload of one frame: within one piece of a channel, and small enough that copying one
/// frame overlaps with sending the one before.
constexpr std::size_t kChunkSize = std::size_t{512} << 10;

/// How many messages' memory a link keeps for reuse.
constexpr std::size_t kMaxSpares = 4;

/// What a message, and each of its parts, costs at most beyond its bytes.
constexpr std::size_t kMessageOverhead = 128;
constexpr std::size_t kPartOverhead = 80;
/// The memory of a parsed header, for each of its bytes on the wire. Two bytes can be a submessage.
constexpr std::size_t kHeaderGrowth = 32;

std::size_t weigh(const Message &message) {
  std::size_t bytes = sizeof message + (kHeaderGrowth * message.header.ByteSizeLong()) +
                      (message.parts.capacity() * sizeof(std::string));
  for (const std::string &part : message.parts) bytes += part.capacity();
  return bytes;
}

/// At least the weight of the message that `start` announces, or else more than `limit`.
std::size_t estimate(const wire::Envelope::Start &start, std::size_t limit) {
  std::size_t bytes = kMessageOverhead + (kHeaderGrowth * start.header().ByteSizeLong());
  for (const std::uint64_t size : start.part_sizes()) {
    if (size > limit || bytes > limit) return limit + 1;
    bytes += size + kPartOverhead;
  }
  return bytes;
}

/// Empties `text` and makes room, but not the more that reserve() would add to a used string.
void prepare(std::string &text, std::size_t size) {
  text.clear();
  if (text.capacity() < size) text.shrink_to_fit();
  text.reserve(size);
}

}  // namespace

class Links::Link {
 public:
  Link(ControlClient &control, ProcessId peer, std::size_t maxBytes)
      : control_(control), monitor_(control.monitor()), peer_(peer), maxBytes_(maxBytes) {}

  [[nodiscard]] Stream::Handler handler() {
    const auto onPiece = [](std::size_t size) {
      if (size > kMaxEnvelopeSize + (2 * kChunkSize)) fail("a frame is too large");
    };
    return {.onFrame = [this](Frame &frame) { onFrame(frame); },
            .onPiece = onPiece,
            .onError = [this](const std::string &error) { control_.reportFailure(error); },
            .onClose = [this] { onClose(); }};
  }

  void attach(const std::shared_ptr<Stream> &stream) {
    monitor_.update([&] {
      if (stream_ || lost_) fail("{} is already connected", peer_.str());
      stream_ = stream;
    });
  }

  void awaitAttached() {
    monitor_.await([&] { return stream_ != nullptr; }, [&] { return peer_.str() + " to connect"; });
  }

  void send(const MessageView &message) {
    const auto [lost, finished] = monitor_.locked([&] { return std::pair(lost_, peerFinished_); });
    if (lost) return;
    if (finished) {
      fail("{} has finished, but {} still sends it {}", peer_.str(), control_.self().str(),
           describe(message.header));
    }
    wire::Envelope envelope;
    *envelope.mutable_start()->mutable_header() = message.header;
    std::size_t unsent = 0;
    for (const std::span<const std::byte> part : message.parts) {
      envelope.mutable_start()->add_part_sizes(part.size());
      unsent += part.size();
    }

    const std::scoped_lock lock(sending_);
    std::size_t room = std::min(unsent, kChunkSize);
    std::string frame = seal(envelope, room);
    for (std::span<const std::byte> part : message.parts) {
      while (!part.empty()) {
        if (room == 0) {
          stream_->write(std::exchange(frame, {}));
          room = std::min(unsent, kChunkSize);
          frame.reserve(room);
        }
        const std::size_t count = std::min(room, part.size());
        frame.append(reinterpret_cast<const char *>(part.data()), count);
        part = part.subspan(count);
        room -= count;
        unsent -= count;
      }
    }
    stream_->write(std::move(frame));
  }

  // These two need the monitor's lock.
  bool take(const Wanted &wanted, Message &message) {
    std::size_t position = 0;
    for (auto next = inbox_.begin(); next != inbox_.end(); ++next) {
      if (!wanted(peer_.index, position++, *next)) continue;
      held_ -= weigh(*next);
      std::swap(message, *next);
      if (spares_.size() < kMaxSpares && held_ + weigh(*next) <= maxBytes_) {
        held_ += weigh(spares_.emplace_back(std::move(*next)));
      }
      inbox_.erase(next);
      return true;
    }
    return false;
  }
  [[nodiscard]] bool hasFinished() const { return peerFinished_; }

  void sayGoodbye() {
    monitor_.locked([&] { finished_ = true; });
    wire::Envelope envelope;
    envelope.mutable_goodbye();
    const std::scoped_lock lock(sending_);
    stream_->write(seal(envelope));
  }

  void awaitClosed() {
    monitor_.await([&] { return closed_; },
                   [&] { return peer_.str() + " to take its last messages"; });
  }

  void lose() {
    arriving_ = {};
    monitor_.update([&] {
      if (!peerFinished_) inbox_.emplace_back().header.mutable_lost();
      lost_ = peerFinished_ = closed_ = true;
      trim();
    });
    if (stream_) stream_->close();
  }

 private:
  void onFrame(Frame &frame) {
    monitor_.advance();
    if (nextPart_ == partSizes_.size()) {
      const auto envelope = unseal<wire::Envelope>(frame);
      if (envelope.has_goodbye()) {
        monitor_.update([&] { peerFinished_ = true; });
        stream_->close();
        return;
      }
      const protocol::Header &header = envelope.start().header();
      if (header.kind_case() == protocol::Header::KIND_NOT_SET || header.has_lost())
        fail("an envelope is of no known kind");
      beginMessage(envelope.start());
    }
    for (; nextPart_ < partSizes_.size(); ++nextPart_) {
      std::string &part = arriving_.parts[nextPart_];
      frame.appendTo(part, partSizes_[nextPart_] - part.size());
      if (part.size() < partSizes_[nextPart_]) return;
    }
    if (!frame.empty()) fail("{} is longer than announced", describe(arriving_.header));
    monitor_.update([&] { inbox_.push_back(std::exchange(arriving_, {})); });
  }

  void onClose() {
    if (monitor_.locked([&] { return !finished_ && !peerFinished_; })) control_.reportLost(peer_);
    monitor_.update([&] { closed_ = true; });
  }

  void beginMessage(const wire::Envelope::Start &start) {
    const std::size_t needed = estimate(start, maxBytes_);
    std::size_t reused = 0;
    monitor_.locked([&] {
      if (held_ + needed > maxBytes_) trim();
      if (held_ + needed > maxBytes_) {
        fail("with {}, its messages that wait here exceed FLEET_MAX_MESSAGE_MB={}",
             describe(start.header()), maxBytes_ >> 20);
      }
      held_ += needed;
      if (spares_.empty()) return;
      reused = weigh(spares_.back());
      arriving_ = std::move(spares_.back());
      spares_.pop_back();
    });
    partSizes_.assign(start.part_sizes().begin(), start.part_sizes().end());
    nextPart_ = 0;
    // A new copy has no more memory than its fields need, which weigh() relies on.
    arriving_.header = protocol::Header(start.header());
    arriving_.parts.reserve(partSizes_.size());
    arriving_.parts.resize(partSizes_.size());
    for (std::size_t i = 0; i < partSizes_.size(); ++i) prepare(arriving_.parts[i], partSizes_[i]);
    monitor_.locked([&] { held_ = held_ + weigh(arriving_) - needed - reused; });
  }

  /// Frees the memory that is only there for reuse. Needs the monitor's lock.
  void trim() {
    spares_.clear();
    held_ = 0;
    for (Message &message : inbox_) {
      message.parts.shrink_to_fit();
      for (std::string &part : message.parts) part.shrink_to_fit();
      held_ += weigh(message);
    }
  }

  ControlClient &control_;
  Monitor &monitor_;
  ProcessId peer_;
  std::size_t maxBytes_;
  std::mutex sending_;  // Keeps the frames of a message together.

  // Used by the network's thread alone.
  Message arriving_;
  std::vector<std::size_t> partSizes_;
  std::size_t nextPart_ = 0;

  // Guarded by the monitor. The stream does not change once it is attached.
  std::shared_ptr<Stream> stream_;
  std::list<Message> inbox_;  // Moving a message within a deque could change its weight.
  std::vector<Message> spares_;
  std::size_t held_ = 0;  // The weight of the inbox, the spares and the arriving message.
  bool finished_ = false;
  bool peerFinished_ = false;
  bool lost_ = false;
  bool closed_ = false;
};

Links::Links(ControlClient &control, int peerCount, std::size_t maxBytes) : control_(control) {
  links_.reserve(peerCount);
  for (int peer = 0; peer < peerCount; ++peer) {
    links_.push_back(std::make_unique<Link>(
        control, ProcessId{.server = !control.self().server, .index = peer}, maxBytes));
  }
  if (control.self().server) control.onLoss([this](int trainer) { at(trainer).lose(); });
}

Links::~Links() = default;

void Links::connect(StreamConnector &connector, int server, const Endpoint &endpoint) {
  Link &link = at(server);
  link.attach(connector.call({.server = true, .index = server}, endpoint, Service::Messages,
                             link.handler()));
}

Stream::Handler Links::accept(int trainer, const std::shared_ptr<Stream> &stream) {
  Link &link = at(trainer);
  link.attach(stream);
  return link.handler();
}

void Links::awaitAll() {
  for (const auto &link : links_) link->awaitAttached();
}

void Links::send(int peer, const MessageView &message) {
  control_.monitor().check();
  at(peer).send(message);
}

std::optional<int> Links::take(const Wanted &wanted, Message &message) {
  for (std::size_t tried = 0; tried < links_.size(); ++tried) {
    const std::size_t peer = std::exchange(turn_, (turn_ + 1) % links_.size());
    if (links_[peer]->take(wanted, message)) return peer;
  }
  return std::nullopt;
}

std::optional<int> Links::poll(const Wanted &wanted, Message &message) {
  control_.monitor().check();
  return control_.monitor().locked([&] { return take(wanted, message); });
}

std::optional<int> Links::await(const Wanted &wanted, std::optional<int> needed, Message &message) {
  control_.monitor().check();
  const ProcessId id{.server = !control_.self().server, .index = needed.value_or(0)};
  const Awaited awaited = [&] { return needed ? "a message from " + id.str() : "any message"; };
  std::optional<int> peer;
  control_.monitor().await(
      [&] {
        peer = take(wanted, message);
        return peer || (needed ? at(*needed).hasFinished()
                               : std::ranges::all_of(links_, &Link::hasFinished));
      },
      awaited);
  if (!peer && needed) {
    fail("{} has finished, but {} still waits for it", id.str(), control_.self().str());
  }
  return peer;
}

void Links::finish() {
  for (const auto &link : links_) link->sayGoodbye();
  for (const auto &link : links_) link->awaitClosed();
}

Links::Link &Links::at(int peer) {
  if (peer < 0 || std::cmp_greater_equal(peer, links_.size())) {
    fail("the job has no {}", ProcessId{.server = !control_.self().server, .index = peer}.str());
  }
  return *links_[peer];
}

}  // namespace fleet::runtime
