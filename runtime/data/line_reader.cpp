#include "runtime/data/line_reader.h"

#include <cstring>
#include <span>

#include "runtime/fail.h"

namespace fleet::runtime {
namespace {

constexpr std::size_t kReadBytes = std::size_t{256} << 10;

}  // namespace

LineReader::LineReader(const std::filesystem::path &path, const std::string &pipeCommand)
    : file_(path), buffer_(2 * kReadBytes) {
  if (runsCommand(pipeCommand)) command_.emplace(pipeCommand, file_);
}

std::optional<std::string_view> LineReader::next() {
  std::size_t length = 0;
  bool ended = false;
  do {
    const std::string_view text(buffer_.data() + begin_, end_ - begin_);
    const std::size_t newline = text.find('\n', length);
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
  end_ += count;
  return count > 0;
}

std::string_view LineReader::checkFirst(std::string_view line) const {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (line.find('\0') != std::string_view::npos) {
    fail("{}, line 1: the file is binary or UTF-16; it must be UTF-8 text", file_.name());
  }
  if (line.find('\r') != std::string_view::npos) {
    fail("{}, line 1: lines must end with LF or CRLF, not with CR alone", file_.name());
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

void forEachSampleLine(const std::filesystem::path &path, BadLines *badLines,
                       const std::function<bool(std::string_view)> &onLine) {
  LineReader reader(path);
  bool hasSample = false;
  std::string firstError;
  while (const auto line = reader.next()) {
    try {
      hasSample |= onLine(*line);
    } catch (const Error &error) {
      const auto message =
          fmt::format("{}, line {}: {}", path.string(), reader.number(), error.what());
      if (badLines == nullptr || dynamic_cast<const FileError *>(&error) != nullptr)
        throw Error(message);
      badLines->skip(path, reader.number(), message);
      if (firstError.empty()) firstError = message;
    }
  }
  if (!hasSample && !firstError.empty()) failAllBad(firstError);
}

void failAllBad(std::string_view first) { fail("{}; the file has no good line", first); }

}  // namespace fleet::runtime
