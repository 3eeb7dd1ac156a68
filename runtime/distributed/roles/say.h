#pragma once

#include <fmt/format.h>

#include <cstdio>
#include <utility>

namespace fleet::runtime {

/// Writes a line to standard error in one piece. Unlike fmt::print, it does not throw if the write
/// fails.
template <typename... Args>
void say(fmt::format_string<Args...> format, Args &&...args) {
  const std::string text = fmt::format(format, std::forward<Args>(args)...);
  std::fprintf(stderr, "fleet: %s\n", text.c_str());
}

}  // namespace fleet::runtime
