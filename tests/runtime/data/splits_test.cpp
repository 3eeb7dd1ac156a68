#include "runtime/data/batches/splits.h"

#include <fmt/ranges.h>

#include "runtime/data/files/text_fields.h"
#include "tests/runtime/data/image_fixture.h"

namespace fleet {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

class Splits : public ImageTest {
 protected:
  /// The files that a split takes of a folder with these names, or the error.
  std::string chosen(std::string_view names, Split split, ReaderOptions options = {}) {
    fs::remove_all(folder() / "data");
    for (const std::string_view name : runtime::splitAtAnyOf(names, " "))
      put("data/" + std::string(name), "");
    if (options.data_path.empty()) options.data_path = folder() / "data";
    std::vector<std::string> found;
    const std::string error = failureOf([&] {
      for (const fs::path &file : runtime::chooseFiles(options, split).announced())
        found.push_back(file.filename());
    });
    return found.empty() ? error : fmt::format("{}", fmt::join(found, " "));
  }
};

TEST_F(Splits, AWordInATitleDropsNoFile) {
  for (const char *names :
       {"emma.txt the_great_train_robbery.txt", "a.txt testimony.txt validity.txt",
        "emma.txt trainspotting.txt", "the_hobbit.txt the_train.txt"})
    EXPECT_EQ(chosen(names, Split::Train), names);
}

TEST_F(Splits, NamesThatAgreeTellTheSplits) {
  for (const auto &[train, test] : std::vector<std::array<std::string, 2>>{
           {"train-00001-of-00002.txt train2.txt", "test2016.txt"},
           {"ptb.train.txt", "ptb.valid.txt"},
           {"sst_train_v2.tsv", "sst_test_v2.tsv"},
           {"imdbTrain.csv", "imdbTest.csv"},
           {"trainfile.txt", "testfile.txt"},
           {"train_all.txt", "small_dev.txt"},
           {"demo_input.txt", "demo_test.txt"},
           {"part-0 part-1", "test.txt"}}) {
    const std::string names = fmt::format("{} {} README.md _SUCCESS", train, test);
    EXPECT_EQ(chosen(names, Split::Train), train);
    EXPECT_EQ(chosen(names, Split::Test), test);
  }
  EXPECT_EQ(chosen("a a.gz filelist.txt meta.txt part0.tar", Split::Train), "a");
}

TEST_F(Splits, UnclearNamesAreRefused) {
  EXPECT_THAT(chosen("train.txt more.txt", Split::Train),
              HasSubstr("cannot tell whether to train on more.txt as well as on train.txt"));
  EXPECT_THAT(chosen("emma.txt the_acid_test.txt", Split::Train),
              HasSubstr("whether data/the_acid_test.txt is for testing"));
  for (const char *names : {"emma.txt the_hobbit.txt the_test_of_time.txt",
                            "the_great_train_robbery.txt the_test_of_time.txt"})
    EXPECT_THAT(chosen(names, Split::Train), HasSubstr("whether data/the_test_of_time.txt is for"));
}

TEST_F(Splits, NoFileLikeThoseThatAreReadIsLeftOut) {
  EXPECT_THAT(chosen("train.txt test.txt more.txt", Split::Train),
              HasSubstr("cannot tell whether to train on more.txt"));
  for (const char *names : {"part-0 day2/part-0", "train.csv test.csv day2/late/a.csv"})
    EXPECT_THAT(chosen(names, Split::Train), testing::ContainsRegex("day2/.* would not be read"));
  EXPECT_THAT(chosen("a.txt day2/a.txt", Split::Test, {.test_only = true}),
              HasSubstr("day2/a.txt would not be read"));
  EXPECT_EQ(chosen("train.txt test.txt more.txt day2/a.txt", Split::Test, {.test_only = true}),
            "test.txt");
}

TEST_F(Splits, WhatUsuallyLiesBesideDataIsNoReasonToRefuse) {
  EXPECT_EQ(chosen("train.txt test.txt vocab.txt LICENSE-MIT.txt _more.txt .notes.txt get.py "
                   "docs/README.txt model/words.txt tree/layer_list.txt _old/a.txt val/a.txt",
                   Split::Train),
            "train.txt");
  EXPECT_EQ(chosen("part-0 log/workerlog.0 run/step-1/manifest", Split::Train), "part-0");
  EXPECT_EQ(chosen("train.txt train.txt:Zone.Identifier Icon\r desktop.ini", Split::Train),
            "train.txt");
}

TEST_F(Splits, WhatIsNotReadIsNamed) {
  testing::internal::CaptureStdout();
  EXPECT_EQ(chosen("train.csv test.csv submission.csv old/a.txt", Split::Train), "train.csv");
  EXPECT_THAT(testing::internal::GetCapturedStdout(),
              testing::EndsWith("data: reading train.csv; not reading old, submission.csv\n"));
}

TEST_F(Splits, NoFileIsInBoth) {
  const fs::path data = folder() / "data";
  for (const char *names : {"a.txt b.txt", "train.txt"}) {
    EXPECT_THAT(chosen(names, Split::Test, {.test_data_path = data / "."}),
                HasSubstr("has no files to test on that are not for training"));
  }
  EXPECT_EQ(chosen("a.txt b.txt", Split::Train, {.test_data_path = data / "b.txt"}), "a.txt");
  EXPECT_EQ(
      chosen("a_train.csv a_test.csv b.txt", Split::Train, {.test_data_path = data / "a_test.csv"}),
      "a_train.csv");
  EXPECT_EQ(
      chosen("a.txt b.txt", Split::Test, {.data_path = data / "a.txt", .test_data_path = data}),
      "b.txt");
  EXPECT_EQ(chosen("a.txt b.txt", Split::Test, {.test_only = true}), "a.txt b.txt");
  EXPECT_THAT(chosen("train.txt", Split::Test, {.test_only = true}), HasSubstr("no files to test"));
}

TEST_F(Splits, ListsOfImagesMustNotOverlap) {
  putGrey("x/a.png");
  putGrey("x/b.png");
  put("train.txt", "x/a.png 0\nx/b.png 1\n");
  put("val.txt", "./x/b.png 1\n");
  Reader reader({.format = "images",
                 .slots = {{DType::Float32, {3, 2, 2}}, {DType::Int64, {1}}},
                 .data_path = folder()});
  const auto training = reader.open(Split::Train);
  EXPECT_EQ(failureOf([&] { return reader.open(Split::Test); }),
            "x/b.png is among both the training data and the test data");
}

}  // namespace
}  // namespace fleet
