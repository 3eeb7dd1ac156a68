#include <algorithm>
#include <cstdint>
#include <utility>

#include "fleet/image_sets.h"
#include "runtime/base/fail.h"
#include "runtime/data/files/table_reader.h"
#include "runtime/data/files/text_fields.h"
#include "runtime/data/images/list_file.h"
#include "runtime/data/text/unicode.h"

namespace fleet {
namespace runtime {
namespace {

namespace fs = std::filesystem;
using Lines = std::vector<LineImage>;

constexpr std::uint64_t kHoldOutLineEvery = 10;
constexpr std::string_view kLabels = "labels.tsv";

Lines readLabels(const fs::path &list, const LineListOptions &options) {
  const fs::path folder = list.parent_path();
  ColumnRole text = textRole();
  text.synonyms.emplace_back("label");
  std::string found;  // The last name found, which saves asking the system twice for each line.
  const auto exists = [&](std::string_view name) {
    if (name != found && isFile(folder / name)) found = name;
    return name == found && !name.empty();
  };
  TableFormat format{.roles = {pathRole(), std::move(text)},
                     .columns = options.columns,
                     .isKey = exists,
                     .isData = mentionsImage,
                     .keyHasSpaces = true};
  format.roles[0].kind = ColumnRole::Kind::Value;
  Lines lines;
  LineReader reader(list);
  forEachRecord(reader, std::move(format), options.bad_lines.get(), [&](Fields fields) {
    const fs::path file = folder / fields[0];
    if (!exists(fields[0])) fail("there is no image {}", quote(file.string()));
    for (std::string_view rest = fields[1]; !rest.empty();) takeCodePoint(rest);
    lines.push_back({file, std::string(fields[1])});
  });
  if (lines.empty()) fail("{} lists no images", list.string());
  return lines;
}

Lines readFolder(const fs::path &folder, Split split, const LineListOptions &options) {
  const char *side = split == Split::Train ? "train" : "test";
  if (!isFile(folder / kLabels)) {
    if (isFile(folder / side / kLabels)) return readLabels(folder / side / kLabels, options);
    fail("the folder {} has no {} or {}/{}", folder.string(), kLabels, side, kLabels);
  }
  Lines lines = readLabels(folder / kLabels, options);
  const fs::path base = fs::absolute(folder).lexically_normal();
  const auto nameOf = [&](const LineImage &line) {
    return fs::absolute(line.file).lexically_normal().lexically_relative(base);
  };
  const auto isUnder = [&](const char *subfolder) {
    return [&, subfolder](const LineImage &line) { return *nameOf(line).begin() == subfolder; };
  };
  const auto tests = std::ranges::count_if(lines, isUnder("test"));
  if (tests > 0 && tests < std::ssize(lines)) {
    std::erase_if(lines, [&](const LineImage &line) {
      return split == Split::Test ? !isUnder("test")(line)
                                  : isUnder("test")(line) || isUnder("val")(line);
    });
  } else if (const auto part = heldOutPart(folder, split, options.whole, options.hold_out)) {
    std::erase_if(lines, [&](const LineImage &line) {
      return splitByName(nameOf(line), kHoldOutLineEvery) != *part;
    });
  }
  if (lines.empty()) {
    fail("{} has too few lines to {} on, once some are held out for testing",
         (folder / kLabels).string(), side);
  }
  return lines;
}

}  // namespace
}  // namespace runtime

std::vector<LineImage> list_line_images(const std::filesystem::path &path, Split split,
                                        const LineListOptions &options) try {
  return runtime::isFolder(path) ? runtime::readFolder(path, split, options)
                                 : runtime::readLabels(path, options);
} catch (...) {
  rethrowNamingMemory(path.string());
}

}  // namespace fleet
