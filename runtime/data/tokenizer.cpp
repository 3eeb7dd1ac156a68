#include "fleet/tokenizer.h"

#include <algorithm>
#include <array>
#include <system_error>

#include "runtime/data/tokenizers.h"
#include "runtime/fail.h"

namespace fleet {
namespace {

namespace fs = std::filesystem;

struct Kind {
  std::string_view file;
  std::shared_ptr<const Tokenizer> (*load)(const fs::path &folder);

  [[nodiscard]] bool isIn(const fs::path &folder) const {
    std::error_code ignored;
    return fs::exists(folder / file, ignored);
  }
};

constexpr std::array kKinds{Kind{runtime::kWordPieceFile, runtime::loadWordPiece},
                            Kind{runtime::kBytePairsFile, runtime::loadBytePairs},
                            Kind{runtime::kWordsFile, runtime::loadWords},
                            Kind{runtime::kCharactersFile, runtime::loadCharacters}};

constexpr std::string_view kNames =
    "vocab.txt, vocab.json with merges.txt, words.txt or characters.txt";

std::shared_ptr<const Tokenizer> loadFolder(const fs::path &folder) {
  const Kind *found = nullptr;
  for (const Kind &kind : kKinds) {
    if (!kind.isIn(folder)) continue;
    if (found != nullptr) {
      fail("{} has two tokenizers, {} and {}; name one of the files, or remove the other",
           folder.string(), found->file, kind.file);
    }
    found = &kind;
  }
  if (found == nullptr) fail("{} has no tokenizer: it needs {}", folder.string(), kNames);
  return found->load(folder);
}

}  // namespace

std::shared_ptr<const Tokenizer> load_tokenizer(const fs::path &path) {
  std::error_code error;
  if (fs::is_directory(path, error)) return loadFolder(path);
  if (error) fail("cannot read {}: {}", path.string(), error.message());
  const std::string name = path.filename();
  if (name == runtime::kMergesFile) return runtime::loadBytePairs(path.parent_path());
  for (const Kind &kind : kKinds) {
    if (name == kind.file) return kind.load(path.parent_path());
  }
  fail("cannot tell what tokenizer {} is: its name must be {}", path.string(), kNames);
}

bool has_tokenizer(const fs::path &folder) {
  return std::ranges::any_of(kKinds, [&](const Kind &kind) { return kind.isIn(folder); });
}

}  // namespace fleet
