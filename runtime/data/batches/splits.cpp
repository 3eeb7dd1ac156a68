#include "runtime/data/batches/splits.h"

#include <unistd.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "runtime/base/fail.h"
#include "runtime/data/batches/check_batch.h"
#include "runtime/data/files/file_uses.h"

namespace fleet::runtime {
namespace {

namespace fs = std::filesystem;

/// Where Debian's dataset-fashion-mnist puts its files.
constexpr std::string_view kFashionMnist = "/usr/share/datasets/fashion-mnist";

std::string describe(const std::vector<Slot> &slots) {
  std::string text;
  for (const Slot &slot : slots) text += (text.empty() ? "" : ", ") + fleet::describe(slot);
  return "(" + text + ")";
}

using Uses = std::vector<Use>;
using Types = std::set<std::string>;

bool isSameFile(const fs::path &a, const fs::path &b) {
  std::error_code ignored;
  return fs::equivalent(a, b, ignored);
}

/// The end of a name that tells its format, as .csv and .csv.gz do.
std::string typeOf(const fs::path &file) {
  const std::string last = file.extension();
  return last == ".gz" ? file.stem().extension().string() + last : last;
}

Types typesOf(const std::vector<UsedFile> &files, const Uses &uses) {
  Types types;
  for (const UsedFile &file : files) {
    if (std::ranges::count(uses, file.use) > 0) types.insert(typeOf(file.path));
  }
  return types;
}

/// Throws if a folder that is not read, or one below it, has a file of these types.
void refuseSamplesBelow(const fs::path &folder, const Types &types) {
  // A volume's lost+found cannot be read.
  if (mentionsTest(folder) || access(folder.c_str(), R_OK) != 0) return;
  for (const fs::path &path : visibleEntries(folder)) {
    std::error_code ignored;
    if (fs::is_directory(path, ignored)) {
      if (!fs::is_symlink(path, ignored)) refuseSamplesBelow(path, types);
    } else if (types.contains(typeOf(path)) && !isCompanion(path) && !mentionsTest(path)) {
      fail(
          "{} would not be read, since it lies in a subfolder; to read it, move or link it beside "
          "the other files, and otherwise begin the subfolder's name with _",
          path.string());
    }
  }
}

const UsedFile *findUse(const std::vector<UsedFile> &files, Use use) {
  const auto found = std::ranges::find(files, use, &UsedFile::use);
  return found == files.end() ? nullptr : &*found;
}

/// Chooses which files to train on. If some are named for training, unmarked files of another type
/// are left out only where test files show that the folder is laid out by splits.
Uses trainingUses(const std::vector<UsedFile> &files, const fs::path &folder, bool hasTestFile) {
  const UsedFile *named = findUse(files, Use::Train);
  const UsedFile *unclear = findUse(files, Use::Unclear);
  if (named == nullptr && unclear != nullptr) {
    fail(
        "cannot tell by its name whether {} is for testing; name it as in test-1.txt if it is, "
        "and without that word if it is not",
        unclear->path.string());
  }
  if (named == nullptr) return {Use::Unmarked};
  const bool isSplit = hasTestFile || unclear != nullptr || findUse(files, Use::Test) != nullptr ||
                       findUse(files, Use::Validation) != nullptr;
  const Types types = typesOf(files, {Use::Train});
  for (const UsedFile &file : files) {
    if (file.use != Use::Unmarked || isCompanion(file.path)) continue;
    if (isSplit && !types.contains(typeOf(file.path))) continue;
    fail(
        "cannot tell whether to train on {1} as well as on {2} in {0}; to train on both, name it "
        "as in train-2.txt, and otherwise begin its name with _, or give the path of {2}",
        folder.string(), file.path.filename().string(), named->path.filename().string());
  }
  return {Use::Train};
}

Uses testUses(const std::vector<UsedFile> &files, bool isApart) {
  for (const Use use : {Use::Test, Use::Validation}) {
    if (findUse(files, use) != nullptr) return {use};
  }
  if (findUse(files, Use::Train) != nullptr) return {Use::Unclear};
  return isApart ? Uses{Use::Unmarked, Use::Unclear} : Uses();
}

ChosenFiles choose(const std::vector<UsedFile> &files, const Uses &uses) {
  ChosenFiles chosen;
  for (const UsedFile &file : files) {
    if (std::ranges::count(uses, file.use) > 0) {
      chosen.files.push_back(file.path);
    } else if (!file.isPlain) {
      chosen.unused.push_back(file.path);
    }
  }
  return chosen;
}

/// The last two parts of a path.
std::string tailOf(const std::string &file) {
  const std::size_t slash = file.rfind('/');
  return slash == std::string::npos ? file : file.substr(file.rfind('/', slash - 1) + 1);
}

}  // namespace

fs::path pathOf(const ReaderOptions &options, Split split) {
  if (split == Split::Test && !options.test_data_path.empty()) return options.test_data_path;
  if (!options.data_path.empty()) {
    if (split == Split::Test && !fs::is_directory(options.data_path))
      fail("--data_path is one file, so --with_test needs --test_data_path");
    return options.data_path;
  }
  if (options.format != "idx") fail("this model needs --data_path or --use_fake_data");
  if (!fs::exists(kFashionMnist))
    fail("{} does not exist; install dataset-fashion-mnist, or give --data_path", kFashionMnist);
  return kFashionMnist;
}

bool testsApart(const ReaderOptions &options) {
  return options.test_only || (!options.test_data_path.empty() &&
                               !isSameFile(options.test_data_path, options.data_path));
}

std::vector<fs::path> ChosenFiles::announced() const {
  Types types;
  for (const fs::path &file : files) types.insert(typeOf(file));
  for (const fs::path &entry : unused) {
    std::error_code ignored;
    if (mustBeAll && fs::is_directory(entry, ignored)) refuseSamplesBelow(entry, types);
  }
  sayUnused(files, unused);
  return files;
}

ChosenFiles chooseFiles(const ReaderOptions &options, Split split,
                        const std::function<bool(const fs::path &)> &isCandidate) {
  const fs::path path = pathOf(options, split);
  if (!fs::is_directory(path)) return {{path}};
  const bool tests = split == Split::Test;
  std::vector<fs::path> entries = visibleEntries(path);
  if (isCandidate) {
    std::erase_if(entries, [&](const fs::path &entry) {
      return !isCandidate(entry) && !fs::is_directory(entry);
    });
  }
  std::vector<UsedFile> files = usesOf(entries);
  // A file that is given for one split is no part of the other's folder.
  const fs::path &other = tests ? options.data_path : options.test_data_path;
  const auto isOther = [&](const UsedFile &file) { return isSameFile(file.path, other); };
  const bool hasOther = !options.test_only && !other.empty() && std::erase_if(files, isOther) > 0;
  const Uses uses =
      tests ? testUses(files, testsApart(options)) : trainingUses(files, path, hasOther);
  ChosenFiles chosen = choose(files, uses);
  chosen.mustBeAll = !tests || std::ranges::count(uses, Use::Unmarked) > 0;
  if (chosen.files.empty() && tests) {
    fail(
        "{} has no files to test on that are not for training; name them as in test.txt or "
        "val.txt, or give their own path",
        path.string());
  }
  if (chosen.files.empty()) fail("{} has no files to train on", path.string());
  // Opening the training data has already reported the unused files.
  if (tests && !testsApart(options)) chosen.unused.clear();
  return chosen;
}

ChosenFiles dataFilesIn(const fs::path &folder) {
  return choose(usesOf(visibleEntries(folder)),
                {Use::Unmarked, Use::Train, Use::Validation, Use::Test, Use::Unclear});
}

void requireSlots(const Dataset &data, const ReaderOptions &options, Split split) {
  if (describe(data.slots()) == describe(options.slots)) return;
  fail("{} holds samples of {}, but the program takes {}", pathOf(options, split).string(),
       describe(data.slots()), describe(options.slots));
}

void requireDisjoint(const Dataset &training, const Dataset &test) {
  std::unordered_multimap<std::string, std::string> tested;
  for (std::int64_t sample = 0; sample < test.size(); ++sample)
    tested.emplace(tailOf(test.file_of(sample)), test.file_of(sample));
  for (std::int64_t sample = 0; sample < training.size(); ++sample) {
    const std::string file = training.file_of(sample);
    for (auto [same, end] = tested.equal_range(tailOf(file)); same != end; ++same) {
      if (isSameFile(file, same->second))
        fail("{} is among both the training data and the test data", file);
    }
  }
}

}  // namespace fleet::runtime
