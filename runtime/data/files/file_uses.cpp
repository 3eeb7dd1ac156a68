#include "runtime/data/files/file_uses.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <set>
#include <string>

#include "runtime/data/files/input_file.h"
#include "runtime/data/files/text_fields.h"

namespace fleet::runtime {
namespace {

namespace fs = std::filesystem;

/// The word in a file's name, such as "train", that tells what the file is for.
struct Mark {
  Use use = Use::Unmarked;
  std::string before;  ///< The name up to the word, or all of it if there is none.
  bool isPlain = false;
  bool isLast = false;  ///< No other word follows before the next dot.
};

/// The runs of letters. A capital after a small letter begins one, as in imdbTrain.
std::vector<std::string_view> wordsOf(std::string_view name) {
  std::vector<std::string_view> words;
  for (std::size_t begin = 0, end = 0; begin < name.size(); begin = std::max(end, begin + 1)) {
    for (end = begin; end < name.size() && absl::ascii_isalpha(name[end]); ++end) {
      if (end > begin && absl::ascii_isupper(name[end]) && absl::ascii_islower(name[end - 1]))
        break;
    }
    if (end > begin) words.push_back(name.substr(begin, end - begin));
  }
  return words;
}

using Endings = std::set<std::string>;

/// The endings that may follow a word such as "train". They include any ending that follows both
/// "train" and "test" in this folder, as in trainfile and testfile.
Endings endingsIn(const std::vector<fs::path> &entries) {
  Endings words;
  for (const fs::path &path : entries) {
    const std::string name = path.filename();
    for (const std::string_view word : wordsOf(name))
      words.insert(absl::AsciiStrToLower(std::string(word)));
  }
  Endings endings{"", "set", "data"};
  for (const std::string &word : words) {
    if (!word.starts_with("train")) continue;
    const std::string ending = word.substr(std::string_view("train").size());
    for (const char *other : {"test", "valid", "val", "dev"}) {
      if (words.contains(other + ending)) endings.insert(ending);
    }
  }
  return endings;
}

Use useOfWord(std::string_view word, const Endings &endings) {
  static const std::map<std::string, Use> kUses{{"train", Use::Train},
                                                {"training", Use::Train},
                                                {"trainval", Use::Train},
                                                {"val", Use::Validation},
                                                {"valid", Use::Validation},
                                                {"dev", Use::Validation},
                                                {"validation", Use::Validation},
                                                {"validate", Use::Validation},
                                                {"test", Use::Test},
                                                {"testing", Use::Test},
                                                {"tests", Use::Test},
                                                {"testa", Use::Test},
                                                {"testb", Use::Test}};
  const std::string lower = absl::AsciiStrToLower(std::string(word));
  for (const std::string &ending : endings) {
    if (!lower.ends_with(ending)) continue;
    const auto found = kUses.find(lower.substr(0, lower.size() - ending.size()));
    if (found != kUses.end()) return found->second;
  }
  return Use::Unmarked;
}

/// Finds the word that marks a name. If there are several, a test's word wins over a validation's,
/// and a validation's over a training's.
Mark markOf(const std::string &name, const Endings &endings) {
  Mark mark{.before = name};
  for (const std::string_view part : splitAtAnyOf(name, ".")) {
    std::vector<std::string_view> words = wordsOf(part);
    std::erase(words, "of");  // As in train-00001-of-00004.
    for (const std::string_view word : words) {
      const Use use = useOfWord(word, endings);
      if (use > mark.use)
        mark = {use, name.substr(0, word.data() - name.data()), words.size() == 1,
                word.data() == words.back().data()};
    }
  }
  return mark;
}

bool holdsNoSamples(const fs::path &path, const std::set<fs::path> &entries) {
  const std::string name = absl::AsciiStrToLower(path.filename().string());
  const std::string stem = name.substr(0, name.find('.'));
  std::error_code ignored;
  if (stem == "readme" || stem == "license" || stem == "licence" || fs::is_directory(path, ignored))
    return true;
  if (path.extension() == ".gz" && entries.contains(fs::path(path).replace_extension()))
    return true;
  // The downloader leaves its lists and archives beside what it unpacks.
  const fs::path folder = path.parent_path();
  return entries.contains(folder / "filelist.txt") && entries.contains(folder / "meta.txt") &&
         (name == "filelist.txt" || name == "meta.txt" || name.ends_with(".tgz") ||
          name.find(".tar") != std::string::npos);
}

std::string listNames(const std::vector<fs::path> &paths) {
  constexpr std::size_t kMostShown = 5;
  std::vector<std::string> names;
  for (std::size_t i = 0; i < std::min(paths.size(), kMostShown); ++i)
    names.push_back(paths[i].filename());
  if (paths.size() > kMostShown) names.push_back(fmt::format("{} more", paths.size() - kMostShown));
  return absl::StrJoin(names, ", ");
}

}  // namespace

std::vector<UsedFile> usesOf(const std::vector<fs::path> &entries) {
  const std::set<fs::path> all(entries.begin(), entries.end());
  const Endings endings = endingsIn(entries);
  std::vector<Mark> marks;
  // For each use, the parts of the names before their marks.
  std::map<Use, std::set<std::string>> starts;
  for (const fs::path &path : entries) {
    marks.push_back(holdsNoSamples(path, all) ? Mark{Use::Other}
                                              : markOf(path.filename(), endings));
    if (marks.back().use != Use::Other) starts[marks.back().use].insert(marks.back().before);
  }
  // A word inside a name counts if the folder's other names agree with it.
  const auto isConfirmed = [&](const Mark &mark) {
    return std::ranges::any_of(starts, [&](const auto &other) {
      const auto &[use, names] = other;
      if (use == mark.use) return false;
      if (use != Use::Unmarked) {
        const bool isAtAnEnd = mark.isLast || mark.before.empty();
        return (isAtAnEnd && !starts.contains(Use::Unmarked)) || names.contains(mark.before);
      }
      const auto alike = names.lower_bound(mark.before);
      return mark.use != Use::Train && mark.isLast && !mark.before.empty() &&
             alike != names.end() && alike->starts_with(mark.before);
    });
  };
  std::vector<UsedFile> files;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    Use use = marks[i].use;
    if (use != Use::Unmarked && use != Use::Other && !marks[i].isPlain && !isConfirmed(marks[i]))
      use = use == Use::Train ? Use::Unmarked : Use::Unclear;
    files.push_back({entries[i], use, marks[i].isPlain});
  }
  return files;
}

std::vector<fs::path> visibleEntries(const fs::path &folder) {
  std::vector<fs::path> paths;
  for (const fs::directory_entry &entry : listEntries(folder)) {
    if (!entry.path().filename().native().starts_with('_')) paths.push_back(entry.path());
  }
  return paths;
}

bool isCompanion(const fs::path &file) {
  static const std::set<std::string> kWords{
      "readme",     "license", "licence",   "copying",      "notice",      "credits",
      "citation",   "authors", "changelog", "requirements", "manifest",    "vocab",
      "vocabulary", "words",   "stopwords", "dict",         "merges",      "characters",
      "classes",    "labels",  "layer",     "submission",   "predictions", "metrics"};
  const std::string name = file.filename();
  return std::ranges::any_of(wordsOf(name), [](std::string_view word) {
    return kWords.contains(absl::AsciiStrToLower(std::string(word)));
  });
}

bool mentionsTest(const fs::path &entry) {
  const Use use = markOf(entry.filename(), endingsIn({})).use;
  return use == Use::Test || use == Use::Validation;
}

void sayUnused(const std::vector<fs::path> &used, const std::vector<fs::path> &unused) {
  if (unused.empty()) return;
  fmt::print("{}: reading {}; not reading {}\n", unused[0].parent_path().string(), listNames(used),
             listNames(unused));
  std::fflush(stdout);
}

}  // namespace fleet::runtime
