#include <fmt/format.h>

#include <set>

#include "fleet/model_folder.h"
#include "tests/runtime/data/image_fixture.h"

namespace fleet {
namespace {

using testing::ElementsAre;
using testing::EndsWith;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;
using testing::StartsWith;

std::string object(const char *name, auto left, int top, int right, int bottom,
                   const char *more = "") {
  return fmt::format(
      "<object><name> {} </name>{}<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax>"
      "<ymax>{}</ymax></bndbox></object>\n",
      name, more, left, top, right, bottom);
}

class VocTest : public ImageTest {
 protected:
  /// A black image of 100 x 50, with a white rectangle from (20, 10) to (50, 30).
  void add(const std::string &id, const std::string &objects,
           const std::string &size = "<size><width>100</width><height>50</height></size>") {
    put("JPEGImages/" + id + ".jpg", makePng(100, 50, [](int x, int y) {
          return Color(3, x >= 20 && x < 50 && y >= 10 && y < 30 ? 255 : 0);
        }));
    put("Annotations/" + id + ".xml", "<annotation>\n" + size + objects + "</annotation>");
  }

  void list(const std::string &name, const std::string &ids) { put("ImageSets/Main/" + name, ids); }

  std::vector<std::int64_t> labels(Split split, bool holdsOut = true) {
    const auto images = open_voc(folder(), split, {.size = 2, .hold_out = holdsOut});
    return valuesOf<std::int64_t>(readPadded(*images, allSamples(*images))[2]);
  }

  std::string refusal() {
    return failureOf([&] { return open_voc(folder(), Split::Train, {}); });
  }
};

TEST_F(VocTest, ReadsClipsAndPadsBoxes) {
  add("1", object("dog", 20.5, 10, 50, 30, "<part><name>head</name></part>") +
               object("cat", -5, 0, 120, 25, "<difficult>1</difficult>"));
  add("2", "");
  add("3 b",
      object("cat", 7, 7, 7, 9) + object("dog", 10, 5, 20, 10) + object("cat", 101, 0, 110, 9), "");
  list("train.txt", "\xef\xbb\xbfimage\r\n1\r\n\r\n2 \r\n3 b");
  testing::internal::CaptureStderr();
  const auto images = open_voc(folder(), Split::Train, {.size = 10, .threads = 2});
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            fmt::format("warning: dropped 2 boxes of zero area, first in {}/Annotations/3 b.xml\n",
                        folder().string()));
  EXPECT_THAT(voc_classes(folder()), ElementsAre("cat", "dog"));
  EXPECT_EQ(images->length(1, 1), 0);

  const std::vector<Tensor> batch = readPadded(*images, {0, 1, 2});
  EXPECT_EQ(batch[0].values<float>()[0], -1);
  EXPECT_NEAR(batch[0].values<float>()[33], 1, 1e-5);
  std::vector<double> boxes{0.205, 0.2, 0.5, 0.6, 0, 0, 1, 0.5};
  boxes.resize(16);
  boxes.insert(boxes.end(), {0.1, 0.1, 0.2, 0.2, 0, 0, 0, 0});
  EXPECT_THAT(valuesOf<float>(batch[1]), Pointwise(FloatNear(1e-6), boxes));
  EXPECT_THAT(valuesOf<std::int64_t>(batch[2]), ElementsAre(2, 1, -1, -1, 2, -1));
  EXPECT_THAT(valuesOf<std::int64_t>(batch[3]), ElementsAre(0, 1, -1, -1, 0, -1));
}

TEST_F(VocTest, BoxesStayOnTheirObjectsInTurnedImages) {
  const auto addTurned = [&](const std::string &id, int tag, const std::string &box,
                             const char *size) {
    add(id, box, size);
    const std::string image = "JPEGImages/" + id + ".jpg";
    put(image, oriented(readFile(folder() / image), tag));
  };
  const auto boxes = [&] {
    const auto images = open_voc(folder(), Split::Train, {.size = 50});
    const std::vector<Tensor> batch = readPadded(*images, allSamples(*images));
    // The white rectangle, in the image that is turned clockwise.
    EXPECT_NEAR(batch[0].values<float>()[17 * 50 + 30], 1, 1e-5);
    return valuesOf<float>(batch[1]);
  };
  const char *wide = "<size><width>100</width><height>50</height></size>";
  const std::vector upright{0.4, 0.2, 0.8, 0.5, 0.5, 0.4, 0.8, 0.8, 0.4, 0.2, 0.8, 0.5};
  list("train.txt", "1\n2\n3\n");
  const std::string asStored = object("dog", 20, 10, 50, 30);
  addTurned("1", 6, asStored, wide);
  addTurned("2", 3, asStored, wide);
  addTurned("3", 6, asStored, "");
  EXPECT_THAT(boxes(), Pointwise(FloatNear(1e-6), upright));

  addTurned("1", 6, object("dog", 20, 20, 40, 50),
            "<size><width>50</width><height>100</height></size>");
  addTurned("2", 3, object("dog", 50, 20, 80, 40), wide);
  addTurned("3", 6, object("dog", 20, 20, 40, 50), "");
  EXPECT_THAT(boxes(), Pointwise(FloatNear(1e-6), upright));

  add("1", "");
  add("3", "");
  EXPECT_THAT(failureOf([&] { return labels(Split::Train); }),
              StartsWith("JPEGImages/2.jpg has an EXIF orientation, and no annotation's <size>"));
}

TEST_F(VocTest, AListGivesTheClassesTheirOrder) {
  add("1", object("cat", 0, 0, 9, 9));
  list("train.txt", "1\n");
  for (const char *names : {"background\ntraffic light\r\ncat\n", "Name\ntraffic light\n\ncat"}) {
    put("label_list", names);
    EXPECT_THAT(voc_classes(folder()), ElementsAre("traffic light", "cat"));
    EXPECT_THAT(labels(Split::Train), ElementsAre(2));
  }
  put("label_list", "dog\n");
  EXPECT_EQ(refusal(), "Annotations/1.xml: the class 'cat' is not in the list of labels");
  put("label_list", "cat\ncat\n");
  EXPECT_EQ(refusal(), "label_list, line 2: the class 'cat' is listed twice");
}

TEST_F(VocTest, TestImagesAreNeverTrainedOn) {
  for (const char *id : {"1", "2", "3"}) add(id, object(id, 0, 0, 9, 9));
  list("trainval.txt", "1\n2\n");
  EXPECT_THAT(errorOf([&] { return labels(Split::Test); }), EndsWith("test.txt or val.txt"));
  list("val.txt", "2\n");
  EXPECT_THAT(labels(Split::Train), ElementsAre(1));
  EXPECT_THAT(labels(Split::Test), ElementsAre(2));
  EXPECT_THAT(labels(Split::Train, false), ElementsAre(1, 2));
  EXPECT_THAT(errorOf([&] { return labels(Split::Test, false); }),
              testing::HasSubstr("trained on too"));
  list("test.txt", "3\n");
  EXPECT_THAT(labels(Split::Train), ElementsAre(1, 2));
  EXPECT_THAT(labels(Split::Test), ElementsAre(3));
}

TEST_F(VocTest, BadFilesAreRefusedAtOpen) {
  list("train.txt", "1\n");
  EXPECT_EQ(refusal(), "ImageSets/Main/train.txt, line 1: there is no image 'JPEGImages/1.jpg'");
  for (const std::string number : {"1,5", "nan", "x"}) {
    add("1", object("cat", number, 0, 9, 9));
    EXPECT_EQ(refusal(), "Annotations/1.xml: <xmin> has '" + number + "', which is not a number");
  }
  add("1", "<object><name>cat</name></object>");
  EXPECT_EQ(refusal(), "Annotations/1.xml: an <object> has no <xmin>");
  add("1", "<object>");
  EXPECT_THAT(refusal(), StartsWith("Annotations/1.xml, line 2: bad XML: "));
}

TEST_F(VocTest, BoxesFollowTheAugmentedImage) {
  constexpr int kSize = 64;
  add("1", object("dark", 80, 35, 95, 48) + object("white", 20, 10, 50, 30));
  list("train.txt", "1\n");
  const auto images = open_voc(folder(), Split::Train, {.size = kSize, .augment = true});
  std::set<std::vector<std::int64_t>> outcomes;
  for (int pass = 0; pass < 200; ++pass) {
    const std::vector<Tensor> batch = readPadded(*images, {0}, pass);
    const std::vector kept = valuesOf<std::int64_t>(batch[2]);
    outcomes.insert(kept);
    const std::span pixels = batch[0].values<float>();
    const auto [darkest, lightest] = std::ranges::minmax(pixels);
    ASSERT_TRUE(darkest >= -1 && lightest <= 1);
    if (kept[0] != 2 && kept[1] != 2) continue;
    const std::span box = batch[1].values<float>().subspan(kept[0] == 2 ? 0 : 4, 4);
    for (int i = 0; i < kSize * kSize; ++i) {
      const int row = i / kSize;
      const float x = (i % kSize + 0.5F) / kSize;
      const float y = (row + 0.5F) / kSize;
      const float inside = std::min({x - box[0], y - box[1], box[2] - x, box[3] - y});
      if (std::abs(inside) < 0.02) continue;
      ASSERT_EQ(pixels[i] > 0, inside > 0) << "pass " << pass << ", pixel " << i;
    }
  }
  EXPECT_THAT(outcomes, ElementsAre(ElementsAre(1, -1), ElementsAre(1, 2), ElementsAre(2, -1)));
}

TEST_F(VocTest, SavedConfigNumbersClassesAsTheReaderDoes) {
  put("classes.json", R"(["cat", "dog"])");
  const Architecture detector{.config = R"({"model_type": "own", "num_labels": 3})"};
  detector.save(folder(), "voc");
  EXPECT_THAT(read_config(folder() / "config.json"),
              HasSubstr(R"("id2label":{"0":"background","1":"cat","2":"dog"})"));
  detector.save(folder(), "images");
  EXPECT_THAT(read_config(folder() / "config.json"),
              HasSubstr(R"("id2label":{"0":"cat","1":"dog","2":"LABEL_2"})"));
}

TEST_F(RealImages, BloodCells) {
  EXPECT_THAT(voc_classes(data_ / "bccd"), ElementsAre("Platelets", "RBC", "WBC"));
  std::int64_t boxes = 0;
  for (const auto &[split, size] : {std::pair{Split::Train, 292}, std::pair{Split::Test, 72}}) {
    const auto images = open_voc(data_ / "bccd", split, {.size = 8, .threads = 2});
    EXPECT_EQ(images->size(), size);
    for (const auto label : valuesOf<std::int64_t>(readPadded(*images, allSamples(*images))[2]))
      boxes += label > 0 ? 1 : 0;
  }
  EXPECT_EQ(boxes, 4886);
}

}  // namespace
}  // namespace fleet
