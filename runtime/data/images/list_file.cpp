#include "runtime/data/images/list_file.h"

#include <absl/strings/ascii.h>
#include <xxhash.h>

#include <system_error>

#include "runtime/base/fail.h"

namespace fleet::runtime {

namespace fs = std::filesystem;

bool mentionsImage(std::string_view text) {
  const std::string lower = absl::AsciiStrToLower(std::string(text));
  const auto has = [&](std::string_view part) { return lower.find(part) != std::string::npos; };
  return has(".jpg") || has(".jpeg") || has(".png");
}

Split splitByName(const fs::path &name, std::uint64_t every) {
  return XXH64(name.c_str(), name.native().size(), 0) % every == 0 ? Split::Test : Split::Train;
}

std::optional<Split> heldOutPart(const fs::path &folder, Split split, bool whole, bool holdsOut) {
  if (whole) return std::nullopt;
  if (holdsOut) return split;
  if (split == Split::Test) failNotHeldOut(folder);
  return std::nullopt;
}

void failNotHeldOut(const fs::path &folder) {
  throw NotHeldOut(fmt::format(
      "the images to test on in {} are trained on too; open both splits with hold_out (a "
      "Reader's with_test), or set whole if nothing is trained on this folder",
      folder.string()));
}

bool isFile(const fs::path &path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

bool isFolder(const fs::path &path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

std::optional<fs::path> findFirst(const fs::path &folder,
                                  std::initializer_list<std::string_view> names,
                                  bool (*accept)(const fs::path &)) {
  for (const std::string_view name : names) {
    if (accept(folder / name)) return folder / name;
  }
  return std::nullopt;
}

}  // namespace fleet::runtime
