#include <iconv.h>

#include <algorithm>
#include <cstdint>
#include <utility>

#include "fleet/image_sets.h"
#include "runtime/data/images/list_file.h"
#include "runtime/fail.h"

namespace fleet {
namespace runtime {
namespace {

namespace fs = std::filesystem;
using Lines = std::vector<LineImage>;

constexpr std::size_t kHoldOutLineEvery = 10;
constexpr std::string_view kLabels = "labels.tsv";

void requireUtf8(std::string text) {
  iconv_t converter = iconv_open("UTF-32LE", "UTF-8");
  if (reinterpret_cast<std::intptr_t>(converter) == -1) fail("iconv cannot read UTF-8");
  std::string wide(4 * text.size(), '\0');
  char *in = text.data();
  char *out = wide.data();
  std::size_t unread = text.size();
  std::size_t room = wide.size();
  iconv(converter, &in, &unread, &out, &room);
  iconv_close(converter);
  if (unread > 0) fail("the text is not UTF-8 at its byte {}", text.size() - unread + 1);
}

/// Where the path ends: at the first tab, or else at the first comma or space after a file's name.
std::size_t endOfPath(const fs::path &folder, std::string_view line) {
  constexpr std::size_t kLongestPath = 4096;
  const std::size_t tab = std::min(line.find('\t'), line.size());
  const auto endsPath = [&](std::size_t end) {
    return isFile(folder / unquote(line.substr(0, end)));
  };
  if (endsPath(tab)) return tab;
  for (std::size_t end = 0; end < std::min(tab, kLongestPath); ++end) {
    if ((line[end] == ',' || line[end] == ' ') && endsPath(end)) return end;
  }
  return tab;
}

Lines readLabels(const fs::path &list, BadLines *badLines) {
  const fs::path folder = list.parent_path();
  Lines lines;
  forEachListLine(list, badLines, [&](std::string_view line, bool first) {
    line.remove_prefix(line.find_first_not_of(kListSeparators));
    const std::size_t cut = endOfPath(folder, line);
    const fs::path file = folder / unquote(line.substr(0, cut));
    if (!isFile(file)) {
      if (first && !mentionsImage(line)) return;
      fail("there is no image {}", quote(file.string()));
    }
    // After a tab, quotes belong to the text, unless the path has them too.
    const std::string_view rest = line.substr(cut);
    const bool mayBeQuoted = line.starts_with('"') || rest.starts_with(',');
    const std::string_view field = trim(rest.substr(rest.empty() ? 0 : 1), " \t");
    if (field.find('\t') != std::string_view::npos)
      fail("the line has more fields than a path and a text");
    std::string text = mayBeQuoted ? unquote(field) : std::string(field);
    requireUtf8(text);
    lines.push_back({file, std::move(text)});
  });
  if (lines.empty()) fail("{} lists no images", list.string());
  return lines;
}

Lines linesUnder(const fs::path &folder, const Lines &lines) {
  const std::string prefix = (folder / "").lexically_normal();
  Lines under;
  for (const LineImage &line : lines) {
    if (line.file.lexically_normal().native().starts_with(prefix)) under.push_back(line);
  }
  return under;
}

Lines readFolder(const fs::path &folder, Split split, bool whole, BadLines *badLines) {
  const char *side = split == Split::Train ? "train" : "test";
  if (!isFile(folder / kLabels)) {
    if (isFile(folder / side / kLabels)) return readLabels(folder / side / kLabels, badLines);
    fail("the folder {} has no {} or {}/{}", folder.string(), kLabels, side, kLabels);
  }
  Lines lines = readLabels(folder / kLabels, badLines);
  Lines train = linesUnder(folder / "train", lines);
  Lines test = linesUnder(folder / "test", lines);
  if (!train.empty() && !test.empty()) return std::move(split == Split::Train ? train : test);
  if (whole) return lines;

  Lines part;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    if (((i + 1) % kHoldOutLineEvery == 0) == (split == Split::Test))
      part.push_back(std::move(lines[i]));
  }
  if (part.empty()) {
    fail("{} has no lines to test on: every tenth is held out, and it has {}",
         (folder / kLabels).string(), lines.size());
  }
  return part;
}

}  // namespace
}  // namespace runtime

std::vector<LineImage> list_line_images(const std::filesystem::path &path, Split split, bool whole,
                                        const std::shared_ptr<BadLines> &bad_lines) {
  return runtime::isFolder(path) ? runtime::readFolder(path, split, whole, bad_lines.get())
                                 : runtime::readLabels(path, bad_lines.get());
}

}  // namespace fleet
