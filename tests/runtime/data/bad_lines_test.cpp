#include "fleet/bad_lines.h"

#include "fleet/reader.h"
#include "fleet/text_sets.h"
#include "runtime/data/tabular/rows.h"
#include "tests/runtime/data/image_fixture.h"
#include "tests/runtime/data/text_fixture.h"

namespace fleet {
namespace {

namespace fs = std::filesystem;
using runtime::Rows;
using testing::AllOf;
using testing::EndsWith;
using testing::StartsWith;

const Slot kIds{DType::Int64, {kAnyLength}};
const Slot kLabel{DType::Int64, {1}};

class BadLinesTest : public ImageTest {
 protected:
  std::shared_ptr<BadLines> allow(std::int64_t limit) {
    bad_ = std::make_shared<BadLines>(limit);
    return bad_;
  }

  TextOptions allowing(std::int64_t limit, TextOptions options = idOptions()) {
    options.bad_lines = allow(limit);
    return options;
  }

  /// Writes rows of ids from 0 to 139,999, of which every thousandth is bad, and returns the
  /// others.
  Ids writeManyRows() {
    std::string text;
    Ids good;
    for (std::int64_t id = 0; id < 140'000; ++id) {
      text += fmt::format("1 {}{}\n", id, id % 1000 == 0 ? "x" : "");
      if (id % 1000 != 0) good.push_back(id);
    }
    write("rows", text);
    return good;
  }

  /// The samples' bytes.
  std::string read(ReaderOptions options, const fs::path &path, std::int64_t limit) {
    options.data_path = path;
    options.vocab_size = 20;
    options.bad_lines = allow(limit);
    const auto data = Reader(options).open(Split::Train);
    return bytesOf(readPadded(*data, allSamples(*data)));
  }

  /// The reader must take `before`, one bad line and `after` as it takes them without that line.
  void expectSkips(const ReaderOptions &options, const std::string &before, const std::string &line,
                   const std::string &after, const std::string &file = "lines",
                   const std::string &path = "lines") {
    SCOPED_TRACE(options.format + ": " + line);
    EXPECT_TRUE(Reader::has_lines(options.format));
    const auto readAs = [&](const std::string &text, std::int64_t limit) {
      put(file, text);
      return read(options, folder() / path, limit);
    };
    const std::string clean = readAs(before + after, 0);
    EXPECT_EQ(readAs(before + line + after, 1), clean);
    EXPECT_EQ(bad_->count(), 1);
    EXPECT_THAT(
        failureOf([&] { return readAs(before + line + after, 0); }),
        AllOf(StartsWith(fmt::format("{}, line {}: ", file, std::ranges::count(before, '\n') + 1)),
              EndsWith("max_bad_lines is 0")));
    const std::string header = before.starts_with("text,") ? "text,label\n" : "\n";
    EXPECT_THAT(failureOf([&] { return readAs(header + line + line, 9); }),
                EndsWith("the file has no good line"));
  }

  std::shared_ptr<BadLines> bad_;
};

TEST_F(BadLinesTest, SkipsRowsOfEveryFormat) {
  const std::string criteo = "1\t5" + std::string(38, '\t') + "\n";
  for (const auto &[format, good, bad] : {std::tuple{TextFormat::MultiSlot, "1 7\n", "2 7 8\n"},
                                          {TextFormat::Values, "7\n", "7.5\n"},
                                          {TextFormat::SlotValue, "id:7\n", "other:7\n"},
                                          {TextFormat::Criteo, criteo.c_str(), "1\t5\n"}}) {
    TextOptions options = format == TextFormat::Criteo ? criteoOptions() : idOptions();
    options.format = format;
    const auto clean = open_text(write("clean", fmt::format("{0}{0}", good)), options);
    const auto rows = open_text(write("rows.gz", fmt::format("{1}{0}{1}{0}{1}", good, bad)),
                                allowing(3, options));
    EXPECT_EQ(bytesOf(readAll(*rows)), bytesOf(readAll(*clean))) << good;
    EXPECT_EQ(bad_->count(), 3);
  }
}

TEST_F(BadLinesTest, LoadsAndFailsAlikeWhateverTheThreads) {
  const Ids good = writeManyRows();
  for (const int threads : {1, 4}) {
    const auto load = [&](std::int64_t limit) {
      return Rows::load({folder() / "rows"}, allowing(limit), threads);
    };
    EXPECT_EQ(drain(*load(140).batches()), good);
    EXPECT_EQ(bad_->count(), 140);
    EXPECT_EQ(failureOf([&] { return load(70); }),
              "rows, line 70001: slot 'id' has '70000x', which is not an integer; this is bad line "
              "71, and max_bad_lines is 70");
    EXPECT_EQ(bad_->count(), 70);
  }
}

TEST_F(BadLinesTest, StreamsFullBatchesAndCountsALineOnce) {
  const Ids good = writeManyRows();
  const TextOptions options = allowing(140);
  const auto source = runtime::streamText({folder() / "rows"}, options);
  EXPECT_EQ(source->next(std::vector{Tensor(DType::Int64, {1500, 1})}), 1500);
  EXPECT_EQ(drain(*source), Ids(good.begin() + 1500, good.end()));
  EXPECT_EQ(sorted(drain(*runtime::streamText({folder() / "." / "rows"}, options), 64, 4)), good);
  EXPECT_EQ(bad_->count(), 140);

  const auto limited = runtime::streamText({folder() / "rows"}, allowing(2));
  for (int call = 0; call < 2; ++call)
    EXPECT_THAT(failureOf([&] { return drain(*limited); }), StartsWith("rows, line 2001: "));
}

TEST_F(BadLinesTest, WarnsOfTheFirstFew) {
  writeManyRows();
  std::string expected;
  for (int id = 0; id < 5000; id += 1000) {
    expected +=
        fmt::format("warning: skipped {}, line {}: slot 'id' has '{}x', which is not an integer\n",
                    (folder() / "rows").string(), id + 1, id);
  }
  const TextOptions options = allowing(1000);
  testing::internal::CaptureStderr();
  for (const int threads : {4, 1})
    static_cast<void>(Rows::load({folder() / "rows"}, options, threads));
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            expected + "warning: further bad lines are only counted\n");
}

TEST_F(BadLinesTest, RefusesAFileWithNoGoodRow) {
  std::string text = "count id\n";
  for (int i = 0; i < 2048; ++i) text += "2 1 1\n";
  const fs::path good = write("good", "1 1\n");
  const fs::path bad = write("bad", text);
  const auto refusal = AllOf(StartsWith("bad, line 2: "), EndsWith("the file has no good line"));
  for (const std::vector<fs::path> &files : {std::vector{bad}, {good, bad, good}}) {
    EXPECT_THAT(failureOf([&] { return Rows::load(files, allowing(9999), 3); }), refusal);
    EXPECT_THAT(failureOf([&] { return drain(*runtime::streamText(files, allowing(9999))); }),
                refusal);
  }
  EXPECT_EQ(Rows::load({good, write("empty", "count id\n")}, allowing(0), 1).size(), 1);
}

TEST_F(BadLinesTest, SkipsSentences) {
  const ReaderOptions labelled{.format = "sentences", .slots = {kIds, kLabel}, .class_num = 2};
  for (const char *line : {"1 c \xff\n", "1x b\n", "2 b\n"})
    expectSkips(labelled, "0 a b\n", line, "1 b\n");
  expectSkips(labelled, "text,label\na,0\n", "b,1,1\n", "b,1\n");
  expectSkips({.format = "token_stream", .slots = {kIds, kIds}}, "a b\n", "c \xff\n", "b\n");
  expectSkips({.format = "masked_text", .slots = {kIds, kIds, kIds, kIds, kLabel}}, "a b\n",
              "c \xff\n", "b\na\n");
}

TEST_F(BadLinesTest, SkipsBothSidesOfAPair) {
  const ReaderOptions options{.format = "parallel_text", .slots = {kIds, kIds, kIds}};
  write("a.en", "a\nb\n");
  write("a.de", "x\ny\n");
  const std::string clean = read(options, folder() / "a", 0);
  write("a.en", "a\n\xff\n\nb\na\n");
  write("a.de", "x\nx\n\ny\nz \xff\n");
  EXPECT_EQ(read(options, folder() / "a", 2), clean);
  EXPECT_EQ(bad_->count(), 2);
}

TEST_F(BadLinesTest, KeepsASampleForEachBareInput) {
  const Tokens tokens = load_tokenizer(write("words.txt", "<e>\n<unk>\na\n"));
  const fs::path file = write("lines", "a\n\xff\na\n\xff\n");
  const auto sentences =
      open_labelled_sentences({file}, tokens, {.unlabelled = true, .bad_lines = allow(2)});
  EXPECT_EQ(valuesOf<std::int64_t>(readPadded(*sentences, allSamples(*sentences))[0]),
            (Ids{2, -1, 2, -1}));
  EXPECT_EQ(
      open_parallel_text(file, {}, tokens, tokens, {.for_test = true, .bad_lines = bad_})->size(),
      4);
  EXPECT_EQ(bad_->count(), 2);
}

TEST_F(BadLinesTest, KeepsBlankLinesExceptAtTheEndOfPlainText) {
  const Tokens tokens = load_tokenizer(write("words.txt", "<e>\n<unk>\na\n"));
  const auto idsOf = [&](const fs::path &file) {
    const auto sentences =
        open_labelled_sentences({file}, tokens, {.unlabelled = true, .bad_lines = allow(1)});
    return valuesOf<std::int64_t>(readPadded(*sentences, allSamples(*sentences))[0]);
  };
  const fs::path plain = write("lines", "\na\n\n\xff\na\n\n\n");
  EXPECT_EQ(idsOf(plain), (Ids{-1, 2, -1, -1, 2}));
  EXPECT_EQ(
      open_parallel_text(plain, {}, tokens, tokens, {.for_test = true, .bad_lines = bad_})->size(),
      5);
  EXPECT_EQ(idsOf(write("table.csv", "text\na\n\"\"\n")), (Ids{2, -1}));
}

TEST_F(BadLinesTest, SkipsLinesOfLists) {
  putGrey("a.png", 0);
  putGrey("b.png", 200);
  const Slot pixels{DType::Float32, {3, 2, 2}};
  const ReaderOptions images{.format = "images", .slots = {pixels, kLabel}, .class_num = 2};
  for (const char *line : {"c.png 1\n", "a.png one\n", "a.png 2\n"})
    expectSkips(images, "a.png 0\n", line, "b.png 1\n");

  const ReaderOptions lines{.format = "line_images",
                            .slots = {{DType::Float32, {1, 2, 4}}, kLabel, kIds}};
  for (const char *line : {"c.png\tz\n", "a.png\tz\xff\n"})
    expectSkips(lines, "a.png\tx\n", line, "b.png\ty\n");

  putGrey("voc/JPEGImages/1.png");
  put("voc/Annotations/1.xml", "<annotation/>");
  put("voc/label_list", "cat\n");
  expectSkips({.format = "voc", .slots = {pixels, {DType::Float32, {kAnyLength, 4}}, kIds, kIds}},
              "1\n", "2\n", "1\n", "voc/ImageSets/Main/train.txt", "voc");
}

TEST_F(BadLinesTest, SkipsNothingElse) {
  EXPECT_EQ(errorOf([] { return BadLines(-1); }), "max_bad_lines must be 0 or more, not -1");
  for (const char *format : {"idx", "cifar10", "unknown"}) EXPECT_FALSE(Reader::has_lines(format));
  const auto errorFor = [&](std::string_view text) {
    return failureOf([&] {
      return read({.format = "sentences", .slots = {kIds, kLabel}}, write("lines", text), 9);
    });
  };
  EXPECT_THAT(errorFor("id,review\n1,a\n"), StartsWith("lines, line 1: cannot tell the columns"));
  EXPECT_THAT(errorFor("1 a\r0 b\n1 c\n"), EndsWith("and others with LF"));
  EXPECT_THAT(failureOf([&] { return Rows::load({folder() / "absent"}, allowing(9), 2); }),
              StartsWith("cannot read absent"));
}

}  // namespace
}  // namespace fleet
