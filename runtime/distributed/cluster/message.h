#pragma once

// The messages between trainers and servers. protocol.proto says what they mean.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/fail.h"
#include "runtime/distributed/cluster/protocol.pb.h"

namespace fleet::runtime {

/// A message that owns its parts, as one that has arrived does.
struct Message {
  protocol::Header header;
  std::vector<std::string> parts;
};

/// A message whose parts lie in the sender's memory.
struct MessageView {
  protocol::Header header;
  std::vector<std::span<const std::byte>> parts;

  /// Adds a contiguous range as a part, and returns the part's number for a field of the header.
  std::uint32_t attach(const auto &values) {
    parts.push_back(std::as_bytes(std::span(values)));
    return parts.size() - 1;
  }
};

[[nodiscard]] MessageView viewOf(const Message &message);

/// The message of a plan's `send` step, as yet without parts.
[[nodiscard]] MessageView operandsMessage(std::string_view tag);

/// What an error calls the message, such as "a request for 'emb'".
[[nodiscard]] std::string describe(const protocol::Header &header);

/// A part of a Message or a MessageView, as an array. Throws, calling the part `what`, if the
/// message lacks the part, or if the part is not a whole number of elements or not `count` of them.
template <typename T>
[[nodiscard]] std::span<const T> arrayOf(const auto &message, std::uint32_t part,
                                         std::string_view what,
                                         std::optional<std::size_t> count = {}) {
  if (part >= message.parts.size()) fail("{} lacks its {}", describe(message.header), what);
  const std::span bytes = std::as_bytes(std::span(message.parts[part]));
  const std::size_t size = bytes.size() / sizeof(T);
  if (bytes.size() % sizeof(T) != 0 || size != count.value_or(size)) {
    fail("the {} of {} have {} bytes, not {}{}", what, describe(message.header), bytes.size(),
         count ? "" : "a multiple of ", count.value_or(1) * sizeof(T));
  }
  return {reinterpret_cast<const T *>(bytes.data()), size};
}

/// Throws if a peer's message needs more memory than a peer may have.
void requireRoom(std::size_t bytes, std::size_t mostBytes);

}  // namespace fleet::runtime
