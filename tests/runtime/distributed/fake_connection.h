#pragma once

#include <cstdint>
#include <cstring>
#include <deque>
#include <memory>
#include <string>
#include <utility>

#include "fleet/error.h"
#include "runtime/distributed/connections/channel.h"
#include "runtime/distributed/connections/handshake.h"
#include "runtime/distributed/connections/stream_connector.h"

namespace fleet::runtime {

/// A connection without a socket, whose other end is played by hand.
class FakeConnection final : public Connection {
 public:
  void write(std::string head, Slice body) override {
    if (closed) return;
    written.push_back(std::move(head.append(body.bytes)));
  }

  [[nodiscard]] std::size_t queued() override {
    std::size_t bytes = 0;
    for (const std::string &frame : written) bytes += frame.size() + kOverhead;
    return bytes;
  }

  void close() override { closed = true; }

  void deliver(std::string_view bytes) {
    try {
      Frame frame({&bytes, 1});
      if (!closed) handler.onFrame(frame);
    } catch (const Error &) {
      close();
    }
    if (closed) drop();
  }

  /// Closes the connection, and tells the handler.
  void drop() {
    close();
    if (const Handler last = std::exchange(handler, {}); last.onClose) last.onClose();
  }

  Handler handler;
  std::deque<std::string> written;
  bool closed = false;
};

/// A process that calls a StreamConnector, one step at a time.
class FakeCaller {
 public:
  FakeCaller(StreamConnector &connector, Service service) : transcript_{.service = service} {
    connection->handler = connector.answer(service, connection);
  }

  /// These two return the answer, which is empty if there is none.
  wire::Notice greet(ProcessId self, std::uint32_t version = kWireVersion) {
    wire::Request request;
    request.mutable_hello()->set_version(version);
    *request.mutable_hello()->mutable_process() = toWire(self);
    transcript_.hello = request.SerializeAsString();
    wire::Notice answer = ask(transcript_.hello);
    transcript_.challenge = answer.challenge();
    return answer;
  }
  wire::Notice prove(const std::string &token, const std::string &claim) {
    return ask(proof(token, claim));
  }

  [[nodiscard]] std::string proof(const std::string &token, const std::string &claim) {
    transcript_.claim = claim;
    wire::Proof made;
    made.set_claim(claim);
    made.set_signature(sign(token, transcript_.ofCaller()));
    return made.SerializeAsString();
  }

  wire::Notice ask(std::string_view frame) const {
    connection->written.clear();
    connection->deliver(frame);
    wire::Notice answer;
    if (!connection->written.empty()) answer.ParseFromString(connection->written.front());
    return answer;
  }

  /// A claim to a stream with server 0.
  [[nodiscard]] static std::string claim(const std::string &stream, bool resumes = false,
                                         std::uint64_t received = 0) {
    wire::Claim made;
    made.set_stream(stream);
    made.set_resumes(resumes);
    made.set_received(received);
    made.mutable_callee()->set_server(true);
    return made.SerializeAsString();
  }

  /// A frame of a channel.
  [[nodiscard]] static std::string piece(std::string_view bytes, std::uint64_t confirmed = 0,
                                         Channel::Kind kind = Channel::Kind::LastPiece) {
    std::string frame(1 + sizeof confirmed, static_cast<char>(kind));
    std::memcpy(&frame[1], &confirmed, sizeof confirmed);
    return frame.append(bytes);
  }

  const std::shared_ptr<FakeConnection> connection = std::make_shared<FakeConnection>();

 private:
  Transcript transcript_;
};

}  // namespace fleet::runtime
