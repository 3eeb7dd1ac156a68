#include "runtime/data/images/list_file.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "runtime/data/line_reader.h"
#include "runtime/fail.h"

namespace fleet::runtime {

namespace fs = std::filesystem;

void forEachListLine(const fs::path &list, BadLines *badLines,
                     const std::function<void(std::string_view, bool)> &parse) {
  bool first = true;
  forEachSampleLine(list, badLines, [&](std::string_view line) {
    if (trim(line).empty()) return false;
    parse(line, std::exchange(first, false));
    return true;
  });
}

std::string_view trim(std::string_view text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
  return text.substr(0, text.find_last_not_of(characters) + 1);
}

std::string unquote(std::string_view field) {
  if (field.size() < 2 || field.front() != '"' || field.back() != '"') return std::string(field);
  std::string text;
  for (std::size_t i = 1; i + 1 < field.size(); ++i) {
    if (field[i] == '"') {
      ++i;
      if (field[i] != '"') return std::string(field);
    }
    text += field[i];
  }
  return text;
}

std::string quote(std::string_view text) {
  constexpr std::size_t kLongest = 200;
  std::string quoted = "'";
  for (const unsigned char c : text.substr(0, kLongest))
    quoted += c < ' ' ? fmt::format("\\x{:02x}", c) : std::string(1, static_cast<char>(c));
  return quoted + (text.size() > kLongest ? "...'" : "'");
}

std::string toLower(std::string_view text) {
  std::string lower(text);
  for (char &c : lower) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  return lower;
}

bool mentionsImage(std::string_view text) {
  const std::string lower = toLower(text);
  const auto has = [&](std::string_view part) { return lower.find(part) != std::string::npos; };
  return has(".jpg") || has(".jpeg") || has(".png");
}

bool isFile(const fs::path &path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

bool isFolder(const fs::path &path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

std::optional<fs::path> findFirst(const fs::path &folder,
                                  std::initializer_list<std::string_view> names,
                                  bool (*accept)(const fs::path &)) {
  for (const std::string_view name : names) {
    if (accept(folder / name)) return folder / name;
  }
  return std::nullopt;
}

}  // namespace fleet::runtime
