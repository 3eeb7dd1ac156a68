#pragma once

#include <fmt/format.h>

#include <compare>
#include <string>

namespace fleet::runtime {

/// One process of a job.
struct ProcessId {
  bool server = false;
  int index = 0;

  /// Its name in messages, such as "trainer 2".
  [[nodiscard]] std::string str() const {
    return fmt::format("{} {}", server ? "server" : "trainer", index);
  }

  /// Process `other` of the same kind.
  [[nodiscard]] ProcessId sibling(int other) const { return {.server = server, .index = other}; }

  auto operator<=>(const ProcessId &) const = default;
};

}  // namespace fleet::runtime
