#pragma once

// The arguments and environment of the commands that Fleet starts, such as pipe_command and hadoop.

#include <unistd.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace fleet {

/// This process's variables as NAME=VALUE, without the job's token and TLS settings.
inline std::vector<std::string> environmentForChild() {
  std::vector<std::string> variables;
  for (char **entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    if (!variable.starts_with("FLEET_JOB_TOKEN=") && !variable.starts_with("FLEET_TLS_"))
      variables.emplace_back(variable);
  }
  return variables;
}

/// The null-terminated list that posix_spawn takes.
inline std::vector<char *> pointersTo(std::vector<std::string> &words) {
  std::vector<char *> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string &word) { return word.data(); });
  return pointers;
}

}  // namespace fleet
