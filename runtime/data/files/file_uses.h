#pragma once

// What the names in a folder of data say of its files' uses. docs/reference/data.md has the rules.

#include <cstdint>
#include <filesystem>
#include <vector>

namespace fleet::runtime {

enum class Use : std::uint8_t {
  Unmarked,
  Train,
  Validation,
  Test,
  Unclear,  ///< The name has a word such as "test", which may be there by chance.
  Other,    ///< No samples: a README, a subfolder, or the gzipped copy of another file.
};

struct UsedFile {
  std::filesystem::path path;
  Use use = Use::Unmarked;
  bool isPlain = false;  ///< The name tells the use by itself, as train-01.txt and ptb.test.txt do.
};

/// Tells the use of each of `entries`, which are all in one folder.
[[nodiscard]] std::vector<UsedFile> usesOf(const std::vector<std::filesystem::path> &entries);

/// The files and folders in `folder`, sorted, except those whose names begin with `_` or `.`.
[[nodiscard]] std::vector<std::filesystem::path> visibleEntries(
    const std::filesystem::path &folder);

/// Whether a file's name is one that is usual beside samples, as README.md, vocab.txt and
/// submission.csv are.
[[nodiscard]] bool isCompanion(const std::filesystem::path &file);

/// Whether a name has a word for a test or a validation.
[[nodiscard]] bool mentionsTest(const std::filesystem::path &entry);

/// Says on standard output that these entries of a folder are not read, unless there are none.
void sayUnused(const std::vector<std::filesystem::path> &used,
               const std::vector<std::filesystem::path> &unused);

}  // namespace fleet::runtime
