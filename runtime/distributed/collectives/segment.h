#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "runtime/base/descriptor.h"

namespace fleet::runtime {

/// Memory that processes share. It has no name in any file system, so it needs no /dev/shm, and the
/// kernel frees it when the last process lets go, however that process ends.
class Segment {
 public:
  /// Makes `size` zero bytes. They are allocated now and cannot be truncated, so no access raises
  /// SIGBUS. Throws an Error if the system refuses.
  [[nodiscard]] static std::unique_ptr<Segment> create(std::size_t size);

  /// Maps the segment in `file`. Throws an Error if it does not have `size` bytes.
  Segment(Descriptor file, std::size_t size);
  ~Segment();

  Segment(const Segment &) = delete;
  Segment &operator=(const Segment &) = delete;

  /// The start of the memory, which is aligned to a page.
  [[nodiscard]] std::byte *data() const { return data_; }

  /// Leaves the segment in the Mailbox at `address`, without waiting. Throws an Error if there is
  /// no such mailbox within reach.
  void sendTo(std::string_view address) const;

 private:
  Descriptor file_;
  std::size_t size_;
  std::byte *data_;
};

/// Receives a segment from a process in the same network namespace. A mailbox is an abstract Unix
/// socket, so it leaves no file behind.
class Mailbox {
 public:
  /// Opens the socket. Throws an Error if the system refuses.
  Mailbox();

  /// The address has two halves: the socket's name, which anyone on the host can list, and a secret
  /// that a sender must repeat.
  [[nodiscard]] const std::string &address() const { return address_; }

  /// Takes the segment of `size` bytes that was sent to this mailbox. Throws an Error if none has
  /// arrived.
  [[nodiscard]] std::unique_ptr<Segment> collect(std::size_t size);

 private:
  Descriptor socket_;
  std::string address_;
};

}  // namespace fleet::runtime
