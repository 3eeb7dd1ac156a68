#include "fleet/tokenizer.h"

#include <algorithm>
#include <array>
#include <system_error>

#include "runtime/base/fail.h"
#include "runtime/base/memory.h"
#include "runtime/data/text/tokenizers.h"

namespace fleet {
namespace {

namespace fs = std::filesystem;

struct Kind {
  std::string_view file;
  std::shared_ptr<const Tokenizer> (*load)(const fs::path &file);

  [[nodiscard]] bool isIn(const fs::path &folder) const {
    std::error_code ignored;
    return fs::exists(folder / file, ignored);
  }
};

constexpr std::array kKinds{Kind{runtime::kTokenizerFile, runtime::loadPretrained},
                            Kind{runtime::kWordPieceFile, runtime::loadPretrained},
                            Kind{runtime::kBytePairsFile, runtime::loadPretrained},
                            Kind{runtime::kWordsFile, runtime::loadWords},
                            Kind{runtime::kCharactersFile, runtime::loadCharacters}};

constexpr std::string_view kNames =
    "tokenizer.json, vocab.txt, vocab.json with merges.txt, words.txt or characters.txt";

std::shared_ptr<const Tokenizer> loadFolder(const fs::path &folder) {
  const Kind *found = nullptr;
  for (const Kind &kind : kKinds) {
    if (!kind.isIn(folder)) continue;
    // Hugging Face keeps the older files of the same tokenizer beside tokenizer.json.
    if (found == kKinds.data() && kind.load == found->load) continue;
    if (found != nullptr) {
      fail("{} has two tokenizers, {} and {}; name one of the files, or remove the other",
           folder.string(), found->file, kind.file);
    }
    found = &kind;
  }
  if (found == nullptr) fail("{} has no tokenizer: it needs {}", folder.string(), kNames);
  return found->load(folder / found->file);
}

}  // namespace

std::shared_ptr<const Tokenizer> load_tokenizer(const fs::path &path) try {
  std::error_code error;
  if (fs::is_directory(path, error)) return loadFolder(path);
  if (error) fail("cannot read {}: {}", path.string(), error.message());
  const std::string name = path.filename();
  if (name == runtime::kMergesFile)
    return runtime::loadPretrained(path.parent_path() / runtime::kBytePairsFile);
  for (const Kind &kind : kKinds) {
    if (name == kind.file) return kind.load(path);
  }
  fail("cannot tell what tokenizer {} is: its name must be {}", path.string(), kNames);
} catch (const std::bad_alloc &) {
  rethrowNamingMemory(path.string());
}

bool has_tokenizer(const fs::path &folder) {
  return std::ranges::any_of(kKinds, [&](const Kind &kind) { return kind.isIn(folder); });
}

}  // namespace fleet
