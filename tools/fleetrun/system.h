#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace fleet::launch {

/// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor &&other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor &operator=(Descriptor &&other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() {
    if (fd_ >= 0) close(fd_);
  }

  [[nodiscard]] int get() const { return fd_; }

 private:
  int fd_;
};

/// What errno says.
[[nodiscard]] inline std::string lastError() { return std::generic_category().message(errno); }

/// Writes as much of `bytes` as `fd` will take. A closed pipe or a full disk must not keep
/// fleetrun from supervising, so errors are dropped.
inline void writeAll(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(fd, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return;
    if (count > 0) bytes.remove_prefix(count);
  }
}

/// Prints one of fleetrun's own messages.
inline void say(std::string_view message) {
  writeAll(STDERR_FILENO, fmt::format("fleetrun: {}\n", message));
}

}  // namespace fleet::launch
