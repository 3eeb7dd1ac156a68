#pragma once

#include <fmt/format.h>

#include <compare>
#include <string>

namespace fleet::runtime {

/// One process of a job.
struct ProcessId {
  bool server = false;
  int index = 0;

  /// The process's name in messages, such as "trainer 2".
  [[nodiscard]] std::string str() const {
    return fmt::format("{} {}", server ? "server" : "trainer", index);
  }

  /// The process with index `other` and the same role as this one.
  [[nodiscard]] ProcessId sibling(int other) const { return {.server = server, .index = other}; }

  auto operator<=>(const ProcessId &) const = default;
};

}  // namespace fleet::runtime
