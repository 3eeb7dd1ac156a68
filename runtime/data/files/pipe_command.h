#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "runtime/data/files/input_file.h"

namespace fleet::runtime {

/// A shell command that filters a file. It runs in a process group of its own, which is killed if
/// this object is destroyed before the output's end.
class PipeCommand {
 public:
  /// `input` must outlive this object.
  PipeCommand(std::string command, InputFile &input);
  PipeCommand(const PipeCommand &) = delete;
  PipeCommand &operator=(const PipeCommand &) = delete;
  ~PipeCommand();

  /// Waits for some output and returns its length, or 0 at the end. Throws if the command fails.
  [[nodiscard]] std::size_t read(std::span<std::uint8_t> buffer);

 private:
  struct Pipe {
    Pipe();
    Pipe(const Pipe &) = delete;
    Pipe &operator=(const Pipe &) = delete;
    ~Pipe();

    int readEnd;
    int writeEnd;
  };

  void feed();
  void finish();
  [[noreturn]] void failCall(const char *action, int error) const;

  std::string command_;
  InputFile &input_;
  /// This pipe's read end stays open in the parent too, so that no write can raise SIGPIPE.
  Pipe toChild_;
  Pipe fromChild_;
  std::vector<std::uint8_t> block_;
  std::span<const std::uint8_t> unsent_;
  pid_t child_ = 0;  ///< The child's id, or 0 once it has been reaped.
};

}  // namespace fleet::runtime
