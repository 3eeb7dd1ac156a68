#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "runtime/base/descriptor.h"

namespace fleet::launch {

/// The exit code for a bad flag, of fleetrun and of what it starts.
constexpr int kUsageError = 2;

using runtime::Descriptor;

/// The items between commas, without the spaces around them.
[[nodiscard]] inline std::vector<std::string> itemsOf(std::string_view list) {
  std::vector<std::string> items;
  for (std::size_t begin = 0; begin <= list.size();) {
    const std::size_t end = std::min(list.find(',', begin), list.size());
    std::string &item = items.emplace_back(list.substr(begin, end - begin));
    item.erase(item.find_last_not_of(' ') + 1).erase(0, item.find_first_not_of(' '));
    begin = end + 1;
  }
  return items;
}

/// The message for the current errno.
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
inline void say(std::string_view message, int fd = STDERR_FILENO) {
  writeAll(fd, fmt::format("fleetrun: {}\n", message));
}

}  // namespace fleet::launch
