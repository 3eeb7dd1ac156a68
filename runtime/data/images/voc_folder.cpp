#include "runtime/data/images/voc_folder.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <pugixml.hpp>
#include <set>
#include <utility>

#include "fleet/image_sets.h"
#include "runtime/base/fail.h"
#include "runtime/base/files.h"
#include "runtime/data/files/input_file.h"
#include "runtime/data/files/table_reader.h"
#include "runtime/data/files/text_fields.h"
#include "runtime/data/images/list_file.h"

namespace fleet {
namespace runtime {
namespace {

namespace fs = std::filesystem;

/// One XML annotation. Every Error names its file.
class Annotation {
 public:
  explicit Annotation(const fs::path &path) : name_(path.string()) {
    const std::string text = readFile(path);
    const pugi::xml_parse_result result = document_.load_buffer(
        text.data(), text.size(), pugi::parse_default | pugi::parse_trim_pcdata);
    if (!result) {
      const std::string_view before = std::string_view(text).substr(0, result.offset);
      fail("{}, line {}: bad XML: {}", name_, std::ranges::count(before, '\n') + 1,
           absl::AsciiStrToLower(result.description()));
    }
    if (!root()) fail("{} has no <annotation>", name_);
  }

  [[nodiscard]] pugi::xml_node root() const { return document_.child("annotation"); }

  [[nodiscard]] std::string text(pugi::xml_node parent, const char *tag) const {
    std::string value = parent.child_value(tag);
    if (value.empty()) fail("{}: an <object> has no <{}>", name_, tag);
    return value;
  }

  [[nodiscard]] double number(pugi::xml_node parent, const char *tag) const {
    const std::string field = text(parent, tag);
    const char *end = field.data() + field.size();
    double value = 0;
    const auto [stop, error] = std::from_chars(field.data(), end, value);
    if (error != std::errc() || stop != end || !std::isfinite(value))
      fail("{}: <{}> has {}, which is not a number", name_, tag, quote(field));
    return value;
  }

  [[nodiscard]] double numberOrZero(pugi::xml_node parent, const char *tag) const {
    return *parent.child_value(tag) == '\0' ? 0 : number(parent, tag);
  }

  /// The image's width and height, which are 0 if the annotation lacks them.
  [[nodiscard]] std::array<double, 2> size() const {
    const pugi::xml_node sides = root().child("size");
    return {numberOrZero(sides, "width"), numberOrZero(sides, "height")};
  }

 private:
  std::string name_;
  pugi::xml_document document_;
};

VocImage readObjects(const fs::path &path, const fs::path &image,
                     const std::vector<std::string> &classes, const BoxFrames &frames) {
  const Annotation annotation(path);
  auto [width, height] = annotation.size();
  if (width <= 0 || height <= 0) {
    const ImageFile file(image);
    width = static_cast<double>(file.width());
    height = static_cast<double>(file.height());
    if (annotation.root().child("object") && !frames.areUpright(image, file, 1) &&
        file.orientation().transposes)
      std::swap(width, height);
  }
  std::vector<VocObject> objects;
  for (const pugi::xml_node object : annotation.root().children("object")) {
    const std::string name = annotation.text(object, "name");
    const auto position = std::ranges::find(classes, name);
    if (position == classes.end())
      fail("{}: the class {} is not in the list of labels", path.string(), quote(name));
    const auto share = [&](const char *tag, double side) {
      const double pixels = annotation.number(object.child("bndbox"), tag);
      return static_cast<float>(std::clamp(pixels / side, 0.0, 1.0));
    };
    objects.push_back(
        {{share("xmin", width), share("ymin", height), share("xmax", width), share("ymax", height)},
         position - classes.begin() + 1,
         annotation.numberOrZero(object, "difficult") != 0});
  }
  return {image.string(), std::move(objects), width / height};
}

struct Entry {
  fs::path annotation;
  fs::path image;
};

/// A list of one column has separators at the ends of its lines if a spreadsheet has saved it.
std::string_view withoutSeparators(std::string_view field) {
  return field.substr(0, field.find_last_not_of(" \t,;") + 1);
}

Entry entryOf(const fs::path &folder, const std::string &id) {
  Entry entry{folder / "Annotations" / (id + ".xml")};
  for (const char *extension : {".jpg", ".jpeg", ".png", ".JPG", ".JPEG", ".PNG"}) {
    const fs::path image = folder / "JPEGImages" / (id + extension);
    if (entry.image.empty() && isFile(image)) entry.image = image;
  }
  return entry;
}

void forEachId(const fs::path &folder, const fs::path &list, const std::string &columns,
               BadLines *badLines, const std::function<void(const std::string &)> &use) {
  const auto namesFiles = [&](std::string_view field) {
    const Entry entry = entryOf(folder, std::string(withoutSeparators(field)));
    return !entry.image.empty() || isFile(entry.annotation);
  };
  TableFormat format{
      .roles = {{"id", {"image_id", "image", "name", "file", "filename"}, ColumnRole::Kind::Name}},
      .columns = columns,
      .isKey = namesFiles,
      .isData = [](std::string_view field) { return std::ranges::any_of(field, isDigit); }};
  LineReader lines(list);
  forEachRecord(lines, std::move(format), badLines,
                [&](Fields fields) { use(std::string(withoutSeparators(fields[0]))); });
}

std::vector<Entry> listVocEntries(const fs::path &folder, Split split,
                                  const ImageOptions &options) {
  const fs::path sets = folder / "ImageSets" / "Main";
  const bool training = split == Split::Train;
  const auto testList = findFirst(sets, {"test.txt", "val.txt"});
  const auto trainList = findFirst(sets, {"trainval.txt", "train.txt"});
  const auto &list = training ? trainList : testList;
  if (!list) {
    fail("the folder {} has no ImageSets/Main/{}", folder.string(),
         training ? "trainval.txt or train.txt" : "test.txt or val.txt");
  }
  // With hold_out, images in both lists are left out of training. Without it, a test that overlaps
  // training is refused.
  std::set<std::string> barred;
  if (const auto &other = training ? testList : trainList;
      other && !options.whole && options.hold_out == training) {
    forEachId(folder, *other, options.columns, options.bad_lines.get(),
              [&](const std::string &id) { barred.insert(id); });
  }

  std::vector<Entry> entries;
  std::int64_t shared = 0;
  forEachId(folder, *list, options.columns, options.bad_lines.get(), [&](const std::string &id) {
    if (barred.contains(id)) {
      ++shared;
      return;
    }
    Entry entry = entryOf(folder, id);
    if (entry.image.empty())
      fail("there is no image {}", quote((folder / "JPEGImages" / (id + ".jpg")).string()));
    if (!isFile(entry.annotation))
      fail("there is no annotation {}", quote(entry.annotation.string()));
    entries.push_back(std::move(entry));
  });
  if (shared > 0 && !training) failNotHeldOut(folder);
  if (entries.empty()) {
    fail("{} lists no images{}", list->string(),
         shared > 0 ? " but those of " + testList->string() + ", which are for testing" : "");
  }
  if (shared > 0 && (list->stem() != "trainval" || testList->stem() != "val")) {
    fmt::print(stderr, "warning: {} shares {} of its images with {}; they are not trained on\n",
               list->string(), shared, testList->string());
  }
  return entries;
}

std::vector<std::string> findClasses(const fs::path &annotations) {
  std::set<std::string> names;
  for (const fs::directory_entry &entry : listEntries(annotations)) {
    if (entry.path().extension() != ".xml") continue;
    const Annotation annotation(entry.path());
    for (const pugi::xml_node object : annotation.root().children("object"))
      names.insert(annotation.text(object, "name"));
  }
  if (names.empty()) fail("the folder {} has no annotation with an object", annotations.string());
  return {names.begin(), names.end()};
}

std::vector<std::string> readClassList(const fs::path &list, const fs::path &annotations) {
  const ColumnRole role{
      "name", {"names", "class", "classes", "label", "labels"}, ColumnRole::Kind::Name};
  // A word such as `name` is a header, unless an object has it as its class.
  const auto isClass = [&](std::string_view field) {
    return role.isNamed(field) && std::ranges::count(findClasses(annotations), field) > 0;
  };
  TableFormat format{
      .roles = {role}, .isKey = isClass, .isData = [](std::string_view) { return true; }};
  std::vector<std::string> classes;
  LineReader lines(list);
  forEachRecord(lines, std::move(format), nullptr, [&](Fields fields) {
    std::string name(withoutSeparators(fields[0]));
    const auto words = splitAtAnyOf(name, "_");
    if (classes.empty() && words.size() == 1 &&
        absl::AsciiStrToLower(std::string(words[0])) == "background")
      return;
    if (std::ranges::count(classes, name) > 0) fail("the class {} is listed twice", quote(name));
    classes.push_back(std::move(name));
  });
  if (classes.empty()) fail("{} lists no classes", list.string());
  return classes;
}

/// Whether an annotation was drawn on the upright pixels, judged by its aspect ratio. The ratio
/// tells only if the image is turned on its side and is not square.
std::optional<bool> hasUprightShape(const ImageFile &file, double aspect) {
  if (!file.orientation().transposes || file.width() == file.height() || aspect == 1)
    return std::nullopt;
  return (aspect > 1) == (file.width() > file.height());
}

std::optional<bool> firstUprightShape(const fs::path &folder) {
  for (const fs::directory_entry &each : listEntries(folder / "Annotations")) {
    const Entry entry = entryOf(folder, each.path().stem());
    if (each.path().extension() != ".xml" || entry.image.empty()) continue;
    const auto [width, height] = Annotation(entry.annotation).size();
    if (width <= 0 || height <= 0) continue;
    if (const auto isUpright = hasUprightShape(ImageFile(entry.image), width / height))
      return isUpright;
  }
  return std::nullopt;
}

}  // namespace

bool BoxFrames::areUpright(const std::string &name, const ImageFile &file, double aspect) const {
  if (file.orientation().isUpright()) return true;
  if (const auto own = hasUprightShape(file, aspect)) return *own;
  std::call_once(searched_, [&] { areOthersUpright_ = firstUprightShape(folder_); });
  if (areOthersUpright_) return *areOthersUpright_;
  fail(
      "{} has an EXIF orientation, and no annotation's <size> tells whether boxes were drawn with "
      "it; if they were, turn its pixels, as `mogrify -auto-orient` does, and otherwise remove the "
      "tag, as `exiftool -Orientation=` does",
      name);
}

std::vector<VocObject> BoxFrames::uprightObjects(const VocImage &image,
                                                 const ImageFile &file) const {
  std::vector<VocObject> objects = image.objects;
  if (objects.empty() || areUpright(image.file, file, image.aspect)) return objects;
  const Orientation turn = file.orientation();
  for (VocObject &object : objects) {
    Box &box = object.box;
    if (turn.transposes) box = {box.top, box.left, box.bottom, box.right};
    if (turn.flipsAcross) box = {1 - box.right, box.top, 1 - box.left, box.bottom};
    if (turn.flipsDown) box = {box.left, 1 - box.bottom, box.right, 1 - box.top};
  }
  return objects;
}

std::vector<VocImage> readVocFolder(const fs::path &folder, Split split,
                                    const ImageOptions &options, const BoxFrames &frames) try {
  const std::vector<Entry> entries = listVocEntries(folder, split, options);
  const std::vector<std::string> classes =
      options.classes.empty() ? voc_classes(folder) : options.classes;
  std::vector<VocImage> images;
  std::size_t dropped = 0;
  fs::path firstDropped;
  for (const auto &[annotation, image] : entries) {
    images.push_back(readObjects(annotation, image, classes, frames));
    if (dropped == 0) firstDropped = annotation;
    dropped += std::erase_if(images.back().objects, [](const VocObject &object) {
      return object.box.right <= object.box.left || object.box.bottom <= object.box.top;
    });
  }
  if (dropped > 0) {
    fmt::print(stderr, "warning: dropped {} {} of zero area, first in {}\n", dropped,
               dropped == 1 ? "box" : "boxes", firstDropped.string());
  }
  return images;
} catch (...) {
  rethrowNamingMemory(folder.string());
}

}  // namespace runtime

std::vector<std::string> voc_classes(const std::filesystem::path &folder) {
  const auto list = runtime::findFirst(folder, {"label_list", "label_list.txt", "labels.txt"});
  const std::filesystem::path annotations = folder / "Annotations";
  return list ? runtime::readClassList(*list, annotations) : runtime::findClasses(annotations);
}

}  // namespace fleet
