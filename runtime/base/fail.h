#pragma once

#include <fmt/format.h>

#include <utility>

#include "fleet/error.h"

namespace fleet {

/// Throws an Error. Messages start in lower case and end without a full stop.
template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args &&...args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace fleet
