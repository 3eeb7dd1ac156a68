#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>

#include "runtime/base/fail.h"
#include "runtime/distributed/connections/stream.h"

namespace fleet::runtime {

/// Parsing can take many times a message's size, so large payloads stay outside it.
inline constexpr std::size_t kMaxEnvelopeSize = std::size_t{2} << 20;

static_assert(std::endian::native == std::endian::little, "the wire format is little-endian");

/// Starts a frame with a message of wire.proto, and leaves room for `payload` more bytes.
template <typename Envelope>
[[nodiscard]] std::string seal(const Envelope &envelope, std::size_t payload = 0) {
  const auto size = static_cast<std::uint32_t>(envelope.ByteSizeLong());
  std::string frame;
  frame.reserve(sizeof size + size + payload);
  frame.append(reinterpret_cast<const char *>(&size), sizeof size);
  envelope.AppendToString(&frame);
  return frame;
}

/// Removes that message from the frame. Throws an Error if there is none.
template <typename Envelope>
[[nodiscard]] Envelope unseal(Frame &frame) {
  std::uint32_t size = 0;
  if (frame.size() < sizeof size) fail("a frame has no envelope");
  std::memcpy(&size, frame.take(sizeof size).data(), sizeof size);
  Envelope envelope;
  if (size > std::min(frame.size(), kMaxEnvelopeSize) ||
      !envelope.ParseFromString(frame.take(size))) {
    fail("an envelope is malformed or too large");
  }
  return envelope;
}

}  // namespace fleet::runtime
