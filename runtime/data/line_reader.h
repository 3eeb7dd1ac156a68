#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fleet/bad_lines.h"
#include "runtime/data/input_file.h"
#include "runtime/data/pipe_command.h"

namespace fleet::runtime {

inline constexpr std::size_t kMaxLineBytes = std::size_t{16} << 20;

inline bool runsCommand(std::string_view pipeCommand) {
  return !pipeCommand.empty() && pipeCommand != "cat";
}

/// The lines of one file, gzipped or plain, or of what a command makes of it.
class LineReader {
 public:
  explicit LineReader(const std::filesystem::path &path, const std::string &pipeCommand = "");

  /// The next line, without its ending or a byte-order mark. It is valid until the next call.
  [[nodiscard]] std::optional<std::string_view> next();

  /// Of the line last returned, counting from 1.
  [[nodiscard]] std::int64_t number() const { return number_; }

 private:
  [[nodiscard]] bool readMore();
  [[nodiscard]] std::string_view checkFirst(std::string_view line) const;

  InputFile file_;
  std::optional<PipeCommand> command_;
  std::vector<char> buffer_;
  std::size_t begin_ = 0;  ///< From here to `end_`, the buffer holds text not yet returned.
  std::size_t end_ = 0;
  std::int64_t number_ = 0;
};

/// Calls `onLine` for each line, and puts the file and the line in front of any Error it throws.
void forEachLine(const std::filesystem::path &path,
                 const std::function<void(std::string_view)> &onLine);

/// The same, but a line that throws is skipped if `badLines` allows it. `onLine` returns whether
/// the line was a sample, and not blank or a header: a file with bad lines must have one.
void forEachSampleLine(const std::filesystem::path &path, BadLines *badLines,
                       const std::function<bool(std::string_view)> &onLine);

/// Reports a file in which every line was skipped. `first` is the first one's error.
[[noreturn]] void failAllBad(std::string_view first);

}  // namespace fleet::runtime
