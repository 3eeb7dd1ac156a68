#include "runtime/data/images/class_folders.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <set>
#include <system_error>

#include "runtime/base/fail.h"
#include "runtime/data/files/file_uses.h"
#include "runtime/data/files/input_file.h"
#include "runtime/data/files/text_fields.h"
#include "runtime/data/images/image_file.h"
#include "runtime/data/images/list_file.h"

namespace fleet {
namespace runtime {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kHoldOutEvery = 5;

bool isNamedAsImage(const fs::directory_entry &entry) {
  std::error_code ignored;
  return mentionsImage(entry.path().extension().native()) && !entry.is_directory(ignored);
}

/// Whether a name shows that the file is text or a system's own, and no image of another format.
bool isNoImage(const fs::path &file) {
  static const std::set<std::string> kSuffixes{
      ".aae", ".csv", ".db",  ".htm", ".html", ".ini",         ".json", ".jsonl",
      ".log", ".md",  ".md5", ".py",  ".rst",  ".safetensors", ".sh",   ".tsv",
      ".txt", ".url", ".xml", ".xmp", ".yaml", ".yml"};
  const std::string name = absl::AsciiStrToLower(file.filename().native());
  if (name.starts_with("readme") || name.starts_with("licen")) return true;
  if (!file.has_extension()) return name.starts_with('_') || isCompanion(file);
  return kSuffixes.contains(absl::AsciiStrToLower(file.extension().native()));
}

/// Throws if a folder has images, although its name begins with `_` as __MACOSX does.
void refuseUnclearFolder(const fs::path &folder) {
  if (!folder.filename().native().starts_with('_') || !hasImages(folder, true)) return;
  fail(
      "cannot tell whether the images in {} are meant; to read them, take the _ off its name, and "
      "otherwise begin it with a dot",
      folder.string());
}

/// Collects the images in folders and below them.
class ImageFinder {
 public:
  void search(const fs::path &folder, std::vector<std::string> &images) {
    for (const fs::directory_entry &entry : listEntries(folder)) {
      const fs::path &path = entry.path();
      std::error_code ignored;
      if (isNamedAsImage(entry)) {  // Even with a `_` in front, as in a camera's _DSC0001.JPG.
        if (!entry.is_regular_file(ignored)) fail("there is no image {}", quote(path.string()));
        images.push_back(path.string());
      } else if (entry.is_directory(ignored)) {
        refuseUnclearFolder(path);
        if (path.filename().native().starts_with('_')) continue;
        if (!entry.is_symlink(ignored) || isNewFolder(path)) search(path, images);
      } else if (isFile(path) && hasImageSignature(path)) {
        images.push_back(path.string());
      } else if (!isNoImage(path)) {
        fail(
            "{} is neither a JPEG nor a PNG; convert it, or begin its name with a dot to leave it "
            "out",
            path.string());
      }
    }
  }

 private:
  /// Whether a link leads to a folder that should be searched. A link may lead in a circle.
  bool isNewFolder(const fs::path &link) {
    const fs::path folder = fs::canonical(link.parent_path());
    const bool leadsUp = *folder.lexically_relative(fs::canonical(link)).begin() != "..";
    return !leadsUp && followed_.insert(folder / link.filename()).second;
  }

  std::set<fs::path> followed_;
};

}  // namespace

std::vector<std::string> listClasses(const fs::path &folder) {
  std::vector<std::string> classes;
  for (const fs::path &path : visibleEntries(folder)) {
    if (isFolder(path)) classes.push_back(path.filename());
  }
  return classes;
}

bool hasImages(const fs::path &folder, bool below) {
  const auto isImage = [](const fs::directory_entry &entry) {
    return isNamedAsImage(entry) && !entry.path().filename().native().starts_with('.');
  };
  std::error_code ignored;
  constexpr auto kOptions = fs::directory_options::skip_permission_denied;
  return below ? std::ranges::any_of(fs::recursive_directory_iterator(folder, kOptions, ignored),
                                     isImage)
               : std::ranges::any_of(fs::directory_iterator(folder, ignored), isImage);
}

std::vector<LabelledImage> readClassFolders(const fs::path &folder, const fs::path &numbering,
                                            std::vector<std::string> classes,
                                            std::optional<Split> part) {
  const std::string owner = classes.empty() ? numbering.string() : "the training data";
  if (classes.empty()) classes = listClasses(numbering);
  const std::vector<std::string> present = listClasses(folder);
  if (present.empty()) {
    fail("the folder {} has no folder for each class, and no list such as train.txt",
         folder.string());
  }
  if (hasImages(folder, false))
    fail("the folder {} has images outside its class folders, and so of no class", folder.string());
  for (const fs::directory_entry &entry : listEntries(folder)) {
    if (isFolder(entry)) refuseUnclearFolder(entry);
  }
  std::vector<LabelledImage> images;
  ImageFinder finder;
  for (const std::string &name : present) {
    const auto position = std::ranges::find(classes, name);
    if (position == classes.end())
      fail("{} has the class '{}', but {} does not", folder.string(), name, owner);
    std::vector<std::string> files;
    finder.search(folder / name, files);
    if (files.empty() && folder == numbering)
      fail("the class folder {} has no JPEG or PNG images", (folder / name).string());
    const std::size_t prefix = (folder / "").native().size();
    for (std::string &file : files) {
      if (!part || splitByName(file.substr(prefix), kHoldOutEvery) == *part)
        images.push_back({std::move(file), position - classes.begin()});
    }
  }
  if (images.empty() && part) {
    fail("the folder {} has too few images to hold about a fifth of them out for testing",
         folder.string());
  }
  if (images.empty()) fail("the folder {} has no JPEG or PNG images", folder.string());
  return images;
}

}  // namespace runtime

std::vector<std::string> list_images(const std::filesystem::path &path) {
  if (runtime::isFile(path)) return {path.string()};
  std::vector<std::string> images;
  runtime::ImageFinder().search(path, images);
  if (images.empty()) fail("the folder {} has no JPEG or PNG images", path.string());
  return images;
}

}  // namespace fleet
