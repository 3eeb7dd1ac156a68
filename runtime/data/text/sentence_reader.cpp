#include "runtime/data/text/sentence_reader.h"

#include <absl/strings/ascii.h>

#include <algorithm>

#include "runtime/base/fail.h"
#include "runtime/data/files/table_reader.h"
#include "runtime/data/files/text_fields.h"

namespace fleet::runtime {
namespace {

bool isPhrase(std::string_view field) { return splitAtAnyOf(field, " ").size() > 2; }

bool namesTextColumn(std::string_view line) {
  const auto names = splitAtAnyOf(line, "\t,;\"");
  const ColumnRole text = textRole();
  const auto isText = [&](std::string_view name) { return text.isNamed(trim(name)); };
  return std::ranges::any_of(names, isText) && std::ranges::none_of(names, isPhrase);
}

std::string suffixOf(const std::filesystem::path &file) {
  return absl::AsciiStrToLower(
      (file.extension() == ".gz" ? file.stem() : file).extension().native());
}

}  // namespace

bool forEachSentence(const std::filesystem::path &file, const std::string &columns,
                     BadLines *badLines, const std::function<bool(std::string_view)> &onSentence,
                     const std::function<void()> &onSkip) {
  const std::string suffix = suffixOf(file);
  if (suffix == ".json" || suffix == ".jsonl")
    fail("{} is JSON; write its texts one to a line, or as a column of CSV", file.string());
  LineReader lines(file);
  const bool hasHeader = namesTextColumn(lines.peek().value_or(""));
  if (columns.empty() && !hasHeader && suffix != ".csv" && suffix != ".tsv") {
    forEachSampleLine(lines, badLines, onSentence, onSkip);
    return false;
  }
  // With no label to tell a sample by, only numbered columns mean that there is no header.
  const bool mayLackHeader = !hasHeader && !columns.empty();
  forEachRecord(
      lines,
      {.roles = {textRole()},
       .columns = columns,
       .isKey = [=](std::string_view) { return mayLackHeader; },
       .isData = [](std::string_view) { return false; },
       .keepsEmptyText = true},
      badLines, [&](Fields fields) { onSentence(fields[0]); }, onSkip);
  return true;
}

}  // namespace fleet::runtime
