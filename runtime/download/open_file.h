#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <string>
#include <system_error>

#include "runtime/base/fail.h"

namespace fleet::download {

inline std::string describe(int error) { return std::generic_category().message(error); }

/// An open file that child processes do not inherit.
class OpenFile {
 public:
  OpenFile(const std::filesystem::path &path, int flags, mode_t mode = 0666)
      : number_(open(path.c_str(), flags | O_CLOEXEC, mode)) {
    if (number_ < 0) fail("cannot open {}: {}", path.string(), describe(errno));
  }
  OpenFile(const OpenFile &) = delete;
  OpenFile &operator=(const OpenFile &) = delete;
  ~OpenFile() { close(number_); }

  [[nodiscard]] int get() const { return number_; }

 private:
  int number_;
};

}  // namespace fleet::download
