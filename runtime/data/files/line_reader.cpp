#include "runtime/data/files/line_reader.h"

#include <cstring>
#include <span>

#include "runtime/base/fail.h"

namespace fleet::runtime {
namespace {

constexpr std::size_t kReadBytes = std::size_t{256} << 10;

/// Whether the start of a file has CR alone between its lines, as Excel's "CSV (Macintosh)" does.
bool endsLinesWithCr(std::string_view start) {
  start = start.substr(0, start.find_last_not_of('\r') + 1);
  return start.find('\n') == std::string_view::npos && start.find('\r') != std::string_view::npos;
}

}  // namespace

LineReader::LineReader(const std::filesystem::path &path, const std::string &pipeCommand)
    : file_(path), buffer_(2 * kReadBytes) {
  if (runsCommand(pipeCommand)) command_.emplace(pipeCommand, file_);
}

std::optional<std::string_view> LineReader::next() {
  if (peeked_.empty()) return readLine();
  current_ = std::move(peeked_.front());
  peeked_.pop_front();
  return current_;
}

std::optional<std::string_view> LineReader::peek(std::size_t skipped) {
  while (peeked_.size() <= skipped) {
    const std::optional<std::string_view> line = readLine();
    if (!line) return std::nullopt;
    peeked_.emplace_back(*line);
  }
  return peeked_[skipped];
}

std::optional<std::string_view> LineReader::readLine() {
  std::size_t length = 0;
  bool ended = false;
  do {
    const std::string_view text(buffer_.data() + begin_, end_ - begin_);
    const std::size_t newline = text.find(newline_, length);
    ended = newline != std::string_view::npos;
    length = ended ? newline : text.size();
    if (length > kMaxLineBytes) {
      fail("{}, line {}: the line is longer than the limit of {} MiB", file_.name(), number_ + 1,
           kMaxLineBytes >> 20);
    }
  } while (!ended && readMore());
  if (!ended && length == 0) return std::nullopt;

  std::string_view line(buffer_.data() + begin_, length);
  begin_ += length + (ended ? 1 : 0);
  while (line.ends_with('\r')) line.remove_suffix(1);
  return ++number_ == 1 ? checkFirst(line) : line;
}

bool LineReader::readMore() {
  if (begin_ > 0) {
    std::memmove(buffer_.data(), buffer_.data() + begin_, end_ - begin_);
    end_ -= begin_;
    begin_ = 0;
  }
  if (buffer_.size() < end_ + kReadBytes) buffer_.resize(end_ + kReadBytes);
  const std::span room(reinterpret_cast<std::uint8_t *>(buffer_.data()) + end_, kReadBytes);
  const std::size_t count = command_ ? command_->read(room) : file_.read(room);
  if (number_ == 0 && end_ == 0 && endsLinesWithCr({buffer_.data(), count})) newline_ = '\r';
  end_ += count;
  return count > 0;
}

std::string_view LineReader::checkFirst(std::string_view line) const {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (line.find('\0') != std::string_view::npos) {
    fail("{}, line 1: the file is binary or UTF-16; it must be UTF-8 text", file_.name());
  }
  if (line.find('\r') != std::string_view::npos) {
    fail("{}, line 1: some lines end with CR alone, and others with LF", file_.name());
  }
  if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  return line;
}

void forEachLine(const std::filesystem::path &path,
                 const std::function<void(std::string_view)> &onLine) {
  forEachSampleLine(path, nullptr, [&](std::string_view line) {
    onLine(line);
    return true;
  });
}

void forEachSampleLine(LineReader &lines, BadLines *badLines,
                       const std::function<bool(std::string_view)> &onLine,
                       const std::function<void()> &onSkip) {
  SampleLines samples(lines.name(), badLines);
  while (const auto line = lines.next()) {
    if (!samples.attempt(lines.number(), [&] { return onLine(*line); }) && onSkip) onSkip();
  }
  samples.finish();
}

void forEachSampleLine(const std::filesystem::path &path, BadLines *badLines,
                       const std::function<bool(std::string_view)> &onLine,
                       const std::function<void()> &onSkip) {
  LineReader lines(path);
  forEachSampleLine(lines, badLines, onLine, onSkip);
}

void SampleLines::skip(std::int64_t line, const Error &error) {
  const std::string message = fmt::format("{}, line {}: {}", file_, line, error.what());
  if (badLines_ == nullptr) throw Error(message);
  badLines_->skip(file_, line, message);
  if (firstError_.empty()) firstError_ = message;
}

void SampleLines::finish() const {
  if (!hasSample_ && !firstError_.empty()) failAllBad(firstError_);
}

void failAllBad(std::string_view first) { fail("{}; the file has no good line", first); }

}  // namespace fleet::runtime
