#include "runtime/distributed/links.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <deque>
#include <mutex>
#include <utility>

#include "runtime/distributed/wire.pb.h"
#include "runtime/fail.h"

namespace fleet::runtime {
namespace {

/// The payload of one frame: well under gRPC's limit of 4 MiB, and small enough that copying one
/// frame overlaps with sending the one before.
constexpr std::size_t kChunkSize = std::size_t{512} << 10;

/// How many messages' memory a link keeps for reuse.
constexpr std::size_t kMaxSpares = 4;

static_assert(std::endian::native == std::endian::little, "the wire format is little-endian");

/// Starts a frame, with room for `payload` more bytes.
std::string seal(const wire::Envelope &envelope, std::size_t payload = 0) {
  const auto size = static_cast<std::uint32_t>(envelope.ByteSizeLong());
  std::string frame;
  frame.reserve(sizeof size + size + payload);
  frame.append(reinterpret_cast<const char *>(&size), sizeof size);
  envelope.AppendToString(&frame);
  return frame;
}

wire::Envelope unseal(Frame &frame) {
  std::uint32_t size = 0;
  const std::string prefix = frame.take(sizeof size);
  std::memcpy(&size, prefix.data(), prefix.size());
  wire::Envelope envelope;
  if (!envelope.ParseFromString(frame.take(size))) fail("malformed envelope");
  return envelope;
}

}  // namespace

class Links::Link {
 public:
  Link(ControlClient &control, ProcessId peer)
      : control_(control), monitor_(control.monitor()), peer_(peer) {}

  void attach(const std::shared_ptr<Stream> &stream) {
    monitor_.update([&] {
      if (stream_) fail("{} is already connected", peer_.str());
      stream_ = stream;
    });
  }

  void awaitAttached() {
    monitor_.await([&] { return stream_ != nullptr; });
  }

  void send(std::string_view tag, std::span<const std::span<const std::byte>> parts) {
    const auto [lost, finished] = monitor_.locked([&] { return std::pair(lost_, peerFinished_); });
    if (lost) return;
    if (finished) {
      fail("{} has finished, but {} still sends it '{}'", peer_.str(), control_.self().str(), tag);
    }
    wire::Envelope envelope;
    envelope.mutable_header()->set_tag(std::string(tag));
    std::size_t unsent = 0;
    for (const std::span<const std::byte> part : parts) {
      envelope.mutable_header()->add_part_sizes(part.size());
      unsent += part.size();
    }

    const std::scoped_lock lock(sending_);
    std::size_t room = std::min(unsent, kChunkSize);
    std::string frame = seal(envelope, room);
    for (std::span<const std::byte> part : parts) {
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
    for (auto next = inbox_.begin(); next != inbox_.end(); ++next) {
      if (!wanted(peer_.index, next - inbox_.begin(), *next)) continue;
      std::swap(message, *next);
      if (spares_.size() < kMaxSpares) spares_.push_back(std::move(*next));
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
    monitor_.await([&] { return closed_; });
  }

  void lose() {
    arriving_ = {};
    monitor_.update([&] {
      if (!peerFinished_) inbox_.push_back({.tag = std::string(kLostTag)});
      lost_ = peerFinished_ = closed_ = true;
      spares_.clear();
    });
    if (stream_) stream_->close();
  }

  void onFrame(Stream &stream, Frame &frame) {
    if (lost_) return;
    if (nextPart_ == partSizes_.size()) {
      const wire::Envelope envelope = unseal(frame);
      if (envelope.has_goodbye()) {
        monitor_.update([&] { peerFinished_ = true; });
        stream.close();
        return;
      }
      if (!envelope.has_header()) fail("unexpected envelope");
      beginMessage(envelope.header());
    }
    for (; nextPart_ < partSizes_.size(); ++nextPart_) {
      std::string &part = arriving_.parts[nextPart_];
      frame.appendTo(part, partSizes_[nextPart_] - part.size());
      if (part.size() < partSizes_[nextPart_]) return;
    }
    if (!frame.empty()) fail("overlong message");
    monitor_.update([&] { inbox_.push_back(std::exchange(arriving_, {})); });
  }

  void onClose() {
    if (monitor_.locked([&] { return !finished_ && !peerFinished_; })) control_.reportLost(peer_);
    monitor_.update([&] { closed_ = true; });
  }

 private:
  void beginMessage(const wire::Envelope::Header &header) {
    monitor_.locked([&] {
      if (spares_.empty()) return;
      arriving_ = std::move(spares_.back());
      spares_.pop_back();
    });
    partSizes_.assign(header.part_sizes().begin(), header.part_sizes().end());
    nextPart_ = 0;
    arriving_.tag = header.tag();
    arriving_.parts.resize(partSizes_.size());
    for (std::size_t i = 0; i < partSizes_.size(); ++i) {
      arriving_.parts[i].clear();
      arriving_.parts[i].reserve(partSizes_[i]);
    }
  }

  ControlClient &control_;
  Monitor &monitor_;
  ProcessId peer_;
  std::mutex sending_;  // Keeps the frames of a message together.

  // Used by the network's thread alone.
  Message arriving_;
  std::vector<std::size_t> partSizes_;
  std::size_t nextPart_ = 0;

  // Guarded by the monitor. The stream does not change once it is attached.
  std::shared_ptr<Stream> stream_;
  std::deque<Message> inbox_;
  std::vector<Message> spares_;
  bool finished_ = false;
  bool peerFinished_ = false;
  bool lost_ = false;
  bool closed_ = false;
};

Links::Links(ControlClient &control, int peerCount) : control_(control) {
  links_.reserve(peerCount);
  for (int peer = 0; peer < peerCount; ++peer) {
    links_.push_back(std::make_unique<Link>(
        control, ProcessId{.server = !control.self().server, .index = peer}));
  }
  if (control.self().server) control.onLoss([this](int trainer) { at(trainer).lose(); });
}

Links::~Links() = default;

void Links::connect(Network &network, int server, const Endpoint &endpoint) {
  Link &link = at(server);
  const std::shared_ptr<Stream> stream = network.connect(
      endpoint, Service::Messages,
      {.onFrame = [&link](Stream &source, Frame &frame) { link.onFrame(source, frame); },
       .onClose = [&link] { link.onClose(); }});
  wire::Envelope envelope;
  envelope.set_trainer(control_.self().index);
  stream->write(seal(envelope));
  link.attach(stream);
}

StreamHandler Links::accept(const std::shared_ptr<Stream> &stream) {
  // Null until the first frame has said which trainer this is.
  const auto link = std::make_shared<Link *>(nullptr);
  const auto onFrame = [this, link, owner = std::weak_ptr(stream)](Stream &source, Frame &frame) {
    if (*link != nullptr) {
      (*link)->onFrame(source, frame);
      return;
    }
    const wire::Envelope envelope = unseal(frame);
    if (!envelope.has_trainer()) fail("unexpected envelope");
    Link &claimed = at(envelope.trainer());
    claimed.attach(owner.lock());
    *link = &claimed;
  };
  const auto onClose = [link] {
    if (*link != nullptr) (*link)->onClose();
  };
  return {.onFrame = onFrame, .onClose = onClose};
}

void Links::awaitAll() {
  for (const auto &link : links_) link->awaitAttached();
}

void Links::send(int peer, std::string_view tag,
                 std::span<const std::span<const std::byte>> parts) {
  control_.monitor().check();
  at(peer).send(tag, parts);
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
  std::optional<int> peer;
  control_.monitor().await([&] {
    peer = take(wanted, message);
    return peer ||
           (needed ? at(*needed).hasFinished() : std::ranges::all_of(links_, &Link::hasFinished));
  });
  if (!peer && needed) {
    fail("{} has finished, but {} still waits for it",
         ProcessId{.server = !control_.self().server, .index = *needed}.str(),
         control_.self().str());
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
