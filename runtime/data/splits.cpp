#include "runtime/data/splits.h"

#include "runtime/data/check_batch.h"
#include "runtime/data/input_file.h"
#include "runtime/fail.h"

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

enum class Use : std::uint8_t { Unmarked, Train, Validation, Test };

/// By the words of its name. Of several, the last in that order counts.
Use useOf(const fs::path &file) {
  Use use = Use::Unmarked;
  std::string word;
  for (const unsigned char letter : file.filename().string() + ".") {
    if (std::isalpha(letter) != 0) {
      word += static_cast<char>(std::tolower(letter));
      continue;
    }
    if (word.starts_with("train")) use = std::max(use, Use::Train);
    if (word.starts_with("valid") || word == "val" || word == "dev")
      use = std::max(use, Use::Validation);
    if (word.starts_with("test")) use = Use::Test;
    word.clear();
  }
  return use;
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

std::vector<fs::path> textFilesOf(const ReaderOptions &options, Split split) {
  const fs::path path = pathOf(options, split);
  if (!fs::is_directory(path)) return {path};
  const std::vector<fs::path> all = listFiles(path);
  const auto those = [&](Use use) {
    std::vector<fs::path> files;
    std::ranges::copy_if(all, std::back_inserter(files),
                         [&](const fs::path &file) { return useOf(file) == use; });
    return files;
  };
  const bool tests = split == Split::Test;
  std::vector<fs::path> files = those(tests ? Use::Test : Use::Train);
  if (files.empty()) files = those(tests ? Use::Validation : Use::Unmarked);
  if (files.empty() && tests && !options.test_data_path.empty()) files = all;
  if (files.empty()) fail("{} has no files to {} on", path.string(), tests ? "test" : "train");
  return files;
}

void requireSlots(const Dataset &data, const ReaderOptions &options, Split split) {
  if (describe(data.slots()) == describe(options.slots)) return;
  fail("{} holds samples of {}, but the program takes {}", pathOf(options, split).string(),
       describe(data.slots()), describe(options.slots));
}

}  // namespace fleet::runtime
