#pragma once

// What trainers and servers say to each other beside the messages of their plans. All these tags
// begin with "@@". A link keeps its order, so a server answers a request after it has applied
// whatever that trainer sent before.

#include <cstring>

#include "runtime/base/fail.h"
#include "runtime/distributed/cluster/cluster.h"

namespace fleet::runtime::protocol {

/// From the first trainer of a synchronous job: the samples of the next step, or kStopped.
constexpr std::string_view kStep = "@STEP@";
constexpr std::int64_t kStopped = -1;

// A request has a ticket and the name of a table. Its kReply has the ticket, and the answer.
/// Then ids. Gives their rows. There is a tag for each RowStore::Use.
constexpr std::array<std::string_view, 3> kRows = {"@@known", "@@rows", "@@first"};
constexpr std::string_view kIds = "@@ids";
constexpr std::string_view kSize = "@@size";
constexpr std::string_view kReply = "@@reply";
/// A request for a Shelf, which saving and loading make.
constexpr std::string_view kShelf = "@@shelf";
/// Gives a profile::Recording. An id says how many calls it may have.
constexpr std::string_view kProfile = "@@profile";
/// Has no ticket and no reply, and is for the server's Session::Sideline.
constexpr std::string_view kOrder = "@@order";

// In an asynchronous job, the plan's messages and these two end with a Stamp. The server answers
// each with kApplied: the lowest clock of all trainers, and then its dense blocks.
/// Geo's changes: each dense block's, and then the ids and the rows of each block of a table.
constexpr std::string_view kDeltas = "@@deltas";
/// Only moves the trainer's clock.
constexpr std::string_view kClock = "@@clock";
constexpr std::string_view kApplied = "@@applied";

struct Stamp {
  std::int64_t samples = 0;
  std::int64_t steps = 0;
  /// The trainer's steps, with these. It jumps to a multiple of kPhase before the trainers meet, so
  /// that one who waits there holds nobody up.
  std::int64_t clock = 0;
};
constexpr std::int64_t kPhase = std::int64_t{1} << 36;

inline bool isRequest(std::string_view tag) {
  return std::ranges::count(kRows, tag) > 0 || tag == kIds || tag == kSize || tag == kShelf ||
         tag == kProfile || tag == kOrder;
}

/// Throws if a peer's request needs more memory than a peer may have.
inline void requireRoom(std::size_t bytes, std::size_t mostBytes) {
  if (bytes > mostBytes)
    fail("a request needs {} MiB, but FLEET_MAX_MESSAGE_MB is {}", bytes >> 20, mostBytes >> 20);
}

template <typename T>
std::span<const std::byte> bytesOf(const T &value) {
  if constexpr (std::ranges::range<T>) {
    return std::as_bytes(std::span(value));
  } else {
    return std::as_bytes(std::span(&value, 1));
  }
}

/// A part as an array. With `count`, it must have that many elements.
template <typename T>
std::span<const T> partOf(const Message &message, std::size_t index,
                          std::optional<std::size_t> count = {}) {
  if (index >= message.parts.size() || message.parts[index].size() % sizeof(T) != 0 ||
      (count && message.parts[index].size() / sizeof(T) != *count))
    fail("part {} of the message '{}' has the wrong size", index, message.tag);
  const std::string &part = message.parts[index];
  return {reinterpret_cast<const T *>(part.data()), part.size() / sizeof(T)};
}

template <typename T>
T valueOf(const Message &message, std::size_t index) {
  return partOf<T>(message, index, 1)[0];
}

}  // namespace fleet::runtime::protocol
