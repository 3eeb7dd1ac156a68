#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fleet/bad_lines.h"
#include "runtime/base/memory.h"
#include "runtime/data/files/input_file.h"
#include "runtime/data/files/pipe_command.h"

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

  /// The line that `next` will return after `skipped` others. Peeking invalidates the line that
  /// `next` last returned.
  [[nodiscard]] std::optional<std::string_view> peek(std::size_t skipped = 0);

  /// The number of the line that `next` last returned, counting from 1.
  [[nodiscard]] std::int64_t number() const { return number_ - std::ssize(peeked_); }
  [[nodiscard]] const std::string &name() const { return file_.name(); }

 private:
  [[nodiscard]] std::optional<std::string_view> readLine();
  [[nodiscard]] bool readMore();
  [[nodiscard]] std::string_view checkFirst(std::string_view line) const;

  InputFile file_;
  std::optional<PipeCommand> command_;
  std::vector<char> buffer_;
  std::size_t begin_ = 0;  ///< From here to `end_`, the buffer holds text not yet returned.
  std::size_t end_ = 0;
  std::int64_t number_ = 0;  ///< The number of lines read, including the lines peeked at.
  char newline_ = '\n';
  std::deque<std::string> peeked_;
  std::string current_;  ///< The last line, if it had been peeked at.
};

/// Puts the file and the line in front of the Errors of a file's lines, and skips those lines if
/// `badLines` allows it.
class SampleLines {
 public:
  SampleLines(std::string file, BadLines *badLines) : file_(std::move(file)), badLines_(badLines) {}

  /// Runs `read`, which returns whether the line is a sample rather than blank. Returns false if
  /// `read` throws and the line is skipped.
  bool attempt(std::int64_t line, const auto &read) {
    try {
      hasSample_ |= read();
      return true;
    } catch (const OutOfMemory &) {
      throw;
    } catch (const Error &error) {
      skip(line, error);
      return false;
    }
  }

  /// Throws if the file has bad lines and no sample.
  void finish() const;

 private:
  void skip(std::int64_t line, const Error &error);

  std::string file_;
  BadLines *badLines_;
  bool hasSample_ = false;
  std::string firstError_;
};

/// Calls `onLine` for each line, and puts the file and the line in front of any Error it throws.
void forEachLine(const std::filesystem::path &path,
                 const std::function<void(std::string_view)> &onLine);

/// Calls `onLine` for each line, as forEachLine() does. A line for which it throws is skipped if
/// `badLines` allows it, and `onSkip` is then called. `onLine` returns whether the line was a
/// sample rather than blank: a file with bad lines must have at least one sample.
void forEachSampleLine(LineReader &lines, BadLines *badLines,
                       const std::function<bool(std::string_view)> &onLine,
                       const std::function<void()> &onSkip = {});
void forEachSampleLine(const std::filesystem::path &path, BadLines *badLines,
                       const std::function<bool(std::string_view)> &onLine,
                       const std::function<void()> &onSkip = {});

/// Reports a file in which every line was skipped. `first` is the first line's error.
[[noreturn]] void failAllBad(std::string_view first);

}  // namespace fleet::runtime
