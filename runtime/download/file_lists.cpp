#include "runtime/download/file_lists.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <functional>
#include <set>
#include <string_view>
#include <utility>

#include "runtime/base/fail.h"
#include "runtime/data/files/line_reader.h"
#include "runtime/download/local_folder.h"

namespace fleet::download {
namespace {

constexpr std::size_t kMd5Digits = 32;
constexpr std::size_t kMaxQuoted = 100;

std::string trim(const std::string &text) { return std::string(absl::StripAsciiWhitespace(text)); }

void forEachLine(const std::filesystem::path &file, const std::string &origin,
                 const std::function<void(const std::string &, const std::string &)> &visit) {
  runtime::LineReader lines(file);
  while (const auto line = lines.next()) {
    const std::string text = trim(std::string(*line));
    const std::string place = fmt::format("{}, line {}", origin, lines.number());
    if (std::ranges::any_of(text, [](char c) { return c != '\t' && absl::ascii_iscntrl(c); })) {
      fail("{}: the line has a control character", place);
    }
    if (!text.empty()) visit(text, place);
  }
}

std::string fileName(const std::string &text, const std::string &place) {
  std::string name = confine(text, place);
  if (name.empty() || text.ends_with('/')) fail("{}: '{}' is a folder, not a file", place, text);
  return name;
}

bool isList(const std::string &name) { return name == kArchiveList || name == kPlainList; }

}  // namespace

std::vector<ListedFile> readArchiveList(const std::filesystem::path &file,
                                        const std::string &origin) {
  std::vector<ListedFile> archives;
  std::set<std::string> seen;
  forEachLine(file, origin, [&](const std::string &line, const std::string &place) {
    const std::size_t gap = line.find_last_of(" \t");
    const std::string md5 = gap == std::string::npos ? "" : line.substr(gap + 1);
    if (md5.size() != kMd5Digits || !std::ranges::all_of(md5, absl::ascii_isxdigit)) {
      fail("{}: expected an archive's name and then its MD5 of {} hexadecimal digits, not '{}'",
           place, kMd5Digits, line.substr(0, kMaxQuoted));
    }
    std::string name = fileName(trim(line.substr(0, gap)), place);
    if (isList(name)) fail("{}: '{}' is a list, not an archive", place, name);
    if (!seen.insert(name).second) fail("{}: '{}' is listed twice", place, name);
    archives.push_back({std::move(name), absl::AsciiStrToLower(md5)});
  });
  return archives;
}

std::vector<ListedFile> readPlainList(const std::filesystem::path &file, const std::string &origin,
                                      const std::vector<ListedFile> &archives) {
  std::set<std::string> archiveNames;
  for (const ListedFile &archive : archives) archiveNames.insert(archive.name);
  std::vector<ListedFile> files;
  std::set<std::string> seen;
  forEachLine(file, origin, [&](const std::string &line, const std::string &place) {
    std::string name = fileName(line, place);
    if (archiveNames.contains(name)) fail("{}: '{}' is also in {}", place, name, kArchiveList);
    if (!isList(name) && seen.insert(name).second) files.push_back({.name = std::move(name)});
  });
  return files;
}

}  // namespace fleet::download
