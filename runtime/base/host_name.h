#pragma once

#include <unistd.h>

#include <array>
#include <climits>
#include <string>

namespace fleet::runtime {

[[nodiscard]] inline std::string hostName() {
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), host.size() - 1);
  return host.data();
}

}  // namespace fleet::runtime
