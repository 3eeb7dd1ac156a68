#include "fleet/image_sets.h"
#include "fleet/text_sets.h"
#include "tests/runtime/data/image_fixture.h"
#include "tests/runtime/data/text_fixture.h"

namespace fleet {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using Record = std::vector<std::string>;
using Records = std::vector<Record>;

/// How a program saves a table.
struct Dialect {
  std::string delimiter = ",";
  std::string newline = "\n";
  bool quotesAll = false;
  std::string start;
};

std::string saved(const Records &records, const Dialect &dialect) {
  std::string text = dialect.start;
  for (const Record &record : records) {
    for (const std::string &field : record) {
      if (&field != record.data()) text += dialect.delimiter;
      const bool isQuoted =
          dialect.quotesAll ||
          field.find_first_of(dialect.delimiter.substr(0, 1) + "\"\n") != std::string::npos;
      if (isQuoted) text += '"';
      for (const char c : field) text.append(c == '"' ? 2 : 1, c);
      if (isQuoted) text += '"';
    }
    text += dialect.newline;
  }
  return text;
}

/// Each byte is its own id.
class Bytes final : public Tokenizer {
 public:
  Ids encode(std::string_view text) const override { return {text.begin(), text.end()}; }
  std::string decode(std::span<const std::int64_t> ids) const override {
    return {ids.begin(), std::ranges::find(ids, -1)};
  }
  std::int64_t size() const override { return 128; }
  SpecialTokens special() const override { return {}; }
  void save(const std::filesystem::path & /*folder*/) const override {}
};

class Tables : public ImageTest {
 protected:
  using Read = std::function<Record(const std::string &text, const std::string &columns)>;

  /// Each sample as "label:text".
  Record sentences(const std::string &text, const std::string &columns = "", bool bare = false) {
    const auto bytes = std::make_shared<Bytes>();
    const auto data = open_labelled_sentences({put("table", text)}, bytes,
                                              {.unlabelled = bare, .columns = columns});
    Record samples;
    for (const std::int64_t sample : allSamples(*data)) {
      const std::vector<Tensor> batch = readPadded(*data, {sample});
      samples.push_back(fmt::format("{}:{}", batch[1].item<std::int64_t>(),
                                    bytes->decode(batch[0].values<std::int64_t>())));
    }
    return samples;
  }

  Record rows(const std::string &text, TextOptions options, const std::string &columns = "") {
    options.columns = columns;
    return {bytesOf(readAll(*open_text(put("table", text), options)))};
  }

  /// `records` begin with a header of known names. `columns` picks the same from names that have
  /// "my " in front, and `numbers` from columns in reverse order after one more.
  void expectAlikeInEveryForm(const Read &read, const Records &records, const Record &expected,
                              const std::string &columns, const std::string &numbers) {
    const Records headless(records.begin() + 1, records.end());
    Records turned = records;
    for (Record &record : turned) {
      record.emplace_back(&record == turned.data() ? "" : "1");  // As pandas writes its index.
      std::ranges::reverse(record);
    }
    Records renamed = records;
    for (std::string &name : renamed[0]) name.insert(0, "my ");
    for (const Dialect &dialect : std::vector<Dialect>{{},
                                                       {";"},
                                                       {"\t"},
                                                       {", "},
                                                       {",", "\r\n", false, "\xef\xbb\xbf"},
                                                       {";", "\n\n;;\n \n", false, "\n"},
                                                       {",", "\n", true},
                                                       {";", "\r\n", true},
                                                       {"\t", "\n", true}}) {
      SCOPED_TRACE(saved(records, dialect));
      EXPECT_EQ(read(saved(records, dialect), ""), expected);
      EXPECT_EQ(read(saved(headless, dialect), ""), expected);
      EXPECT_EQ(read(saved(turned, dialect), ""), expected);
      EXPECT_EQ(read(saved(renamed, dialect), columns), expected);
      if (!numbers.empty()) {
        EXPECT_EQ(read(saved(turned, dialect), numbers), expected);
        EXPECT_EQ(read(saved({turned.begin() + 1, turned.end()}, dialect), numbers), expected);
      }
      EXPECT_THAT(failureOf([&] { return read(saved(renamed, dialect), ""); }),
                  AllOf(HasSubstr("cannot tell the columns"), HasSubstr("--columns")));
    }
  }

  const TextOptions values_{TextFormat::Values,
                            {{"x", DType::Float32, {2}}, {"y", DType::Int64, {1}}}};
};

TEST_F(Tables, Sentences) {
  expectAlikeInEveryForm(
      [&](auto &text, auto &columns) { return sentences(text, columns); },
      {{"Label", "Text"}, {"1.0", "so, \"so\"\n\n0,well;"}, {"0", "a;b"}, {"1.2e+01", "c"}},
      {"1:so, \"so\"\n\n0,well;", "0:a;b", "12:c"}, "text=my text,label=My Label",
      "label=3,text=2");
}

TEST_F(Tables, ListsOfImages) {
  for (const char *name : {"a, \"b\".png", "c d.png"}) putGrey(name);
  const auto read = [&](const std::string &text, const std::string &columns) {
    const auto data =
        open_images(put("table", text), Split::Train, {.size = 1, .columns = columns});
    Record samples;
    for (const std::int64_t sample : allSamples(*data)) {
      samples.push_back(fmt::format("{}:{}", readPadded(*data, {sample})[1].item<std::int64_t>(),
                                    data->file_of(sample).substr(folder().native().size())));
    }
    return samples;
  };
  expectAlikeInEveryForm(read, {{"filename", "class"}, {"a, \"b\".png", "3.0"}, {"c d.png", "0"}},
                         {"3:/a, \"b\".png", "0:/c d.png"}, "path=my filename,label=my class",
                         "path=3,label=2");
}

TEST_F(Tables, LabelsOfLines) {
  putGrey("a b.png");
  const auto read = [&](const std::string &text, const std::string &columns) {
    Record texts;
    for (const LineImage &line :
         list_line_images(put("table", text), Split::Train, {.columns = columns}))
      texts.push_back(line.text);
    return texts;
  };
  expectAlikeInEveryForm(read, {{"path", "text"}, {"a b.png", "\"so\", so;"}, {"a b.png", ""}},
                         {"\"so\", so;", ""}, "path=my path,text=my text", "path=3,text=2");
}

TEST_F(Tables, Values) {
  const std::vector clean{Tensor({2, 2}, std::vector{0.5F, -1.F, 2.F, 300.F}),
                          Tensor({2, 1}, Ids{7, 8})};
  expectAlikeInEveryForm([&](auto &text, auto &columns) { return rows(text, values_, columns); },
                         {{"x_0", "x_1", "y"}, {"0.5", "-1", "7.0"}, {"2", "3e2", "8.000e+00"}},
                         {bytesOf(clean)}, "x=my x_0:my x_1,y=my y", "x=4,3,y=2");
  EXPECT_THAT(rows("y\tx\n7\t0.5 -1\n8\t2,300\n", values_), ElementsAre(bytesOf(clean)));
}

TEST_F(Tables, Criteo) {
  Records records{{"label"}, {"1.0"}, {"0"}};
  std::string clean = "1";
  for (int i = 1; i <= 39; ++i) {
    records[0].push_back(i <= 13 ? fmt::format("I{}", i) : fmt::format("C{}", i - 13));
    records[1].push_back(fmt::format(fmt::runtime(i <= 13 ? "{}.0" : "{:08x}"), i));
    records[2].emplace_back(i % 2 == 0 ? "" : "NA");
    clean += fmt::format(fmt::runtime(i <= 13 ? "\t{}" : "\t{:x}"), i);
  }
  expectAlikeInEveryForm(
      [&](auto &text, auto &columns) { return rows(text, criteoOptions(), columns); }, records,
      rows(clean + "\n0" + std::string(39, '\t'), criteoOptions()),
      "label=my label,integers=2:14,categories=my c1:my c26", "");
  EXPECT_EQ(rows(clean + "\t\n" + clean + "\t", criteoOptions()),
            rows(clean + "\n" + clean, criteoOptions()));
}

TEST_F(Tables, TheHeaderPicksAmongOtherColumns) {
  for (const char *text : {"fold,target,text\n0,1,a b\n", "sentiment\ttext\tsource\n1\ta b\timdb\n",
                           "label,review,stars\n1,a b,five\n", "class,label,text\n5,1,a b\n",
                           "label,text,\n1,a b,\n", "label text\n1 a b\n", "label,text\r1,a b\r"})
    EXPECT_THAT(sentences(text), ElementsAre("1:a b")) << text;
  EXPECT_THAT(sentences("7 1 a b\n8 0 c\n", "label=2,text=3"), ElementsAre("1:a b", "0:c"));
}

TEST_F(Tables, AStrayQuoteTakesNoOtherLines) {
  EXPECT_THAT(sentences("label\ttext\n1\t\"a\n0\tb\n1\tc\"\n0\t\"d\"\n"),
              ElementsAre("1:\"a", "0:b", "1:c\"", "0:\"d\""));
  EXPECT_THAT(sentences("1 \"a\n0 b\"\n"), ElementsAre("1:\"a", "0:b\""));
  EXPECT_THAT(sentences("1,\"a\n0,b\n"), ElementsAre("1:\"a", "0:b"));
}

TEST_F(Tables, QuotesAroundOtherSamplesAreRefused) {
  for (const std::string header : {"", "label,text\n"}) {
    const std::string text = header + "1,\"good\n0,bad\n\n1,a disc of 12\"\n0,ok\n";
    EXPECT_THAT(failureOf([&] { return sentences(text); }), HasSubstr("samples with stray quotes"));
    EXPECT_THAT(sentences(header + "1,\"a\n0,b\nc, d\"\n"), ElementsAre("1:a\n0,b\nc, d"));
    EXPECT_THAT(sentences(header + "\"1\",\"a\n0,b\"\n"), ElementsAre("1:a\n0,b"));
  }
  EXPECT_THAT(sentences("text,label\n\"a\nb\",1\n"), ElementsAre("1:a\nb"));
}

TEST_F(Tables, ALastTextTakesTheRestOfItsLine) {
  for (const std::string text : {"\"Jaws\", it is not", "10,000 reasons", "a\tb"}) {
    const std::string delimiter = text == "a\tb" ? "\t" : ",";
    const std::string odd = fmt::format("1{}{}\n", delimiter, text);
    const std::string plain = fmt::format("0{}c\n", delimiter);
    for (const char *columns : {"", "label=1,text=2"}) {
      EXPECT_THAT(sentences(odd + plain, columns), ElementsAre("1:" + text, "0:c"));
      EXPECT_THAT(sentences(plain + odd, columns), ElementsAre("0:c", "1:" + text));
    }
  }
}

TEST_F(Tables, AFieldThatMostLinesHaveIsAColumn) {
  for (const char *text : {"0,1,a\n1,0,\"b, c\"\n", "0\t1\ta\n1\t0\tb, c\n"}) {
    EXPECT_THAT(failureOf([&] { return sentences(text); }), HasSubstr("--columns"));
    EXPECT_THAT(sentences(text, "label=2,text=3"), ElementsAre("1:a", "0:b, c"));
    EXPECT_THAT(sentences(text, "label=1,text=2"), ElementsAre("0:1", "1:0"));
  }
}

TEST_F(Tables, SentencesWithoutLabelsMayHaveAHeader) {
  EXPECT_THAT(sentences("index\tsentence\n0\ta, b\n1\tc\n", "", true),
              ElementsAre("0:a, b", "0:c"));
  EXPECT_THAT(sentences("text\n\"a,\nb\"\n", "", true), ElementsAre("0:a,\nb"));
  EXPECT_THAT(sentences("id,post\n7,a\n", "text=post", true), ElementsAre("0:a"));
  EXPECT_THAT(sentences("text, it is not\n\nb\n", "", true),
              ElementsAre("0:text, it is not", "0:", "0:b"));
}

TEST_F(Tables, AnEmptyTextKeepsItsPlaceAmongThePredictions) {
  EXPECT_THAT(sentences("text\na\n\"\"\nb\n\"\"\n\n", "", true),
              ElementsAre("0:a", "0:", "0:b", "0:"));
  EXPECT_THAT(sentences("id,text\n7,\n8,a\n9,\n", "", true), ElementsAre("0:", "0:a", "0:"));
}

TEST_F(Tables, WhatIsUnclearIsRefused) {
  for (const auto &[text, columns, message] : std::vector<std::array<std::string, 3>>{
           {"0,1,a fine film\n", "", "table, line 1: cannot tell the columns"},
           {"7\t1\ta\n", "", "line 1: the line has 3 fields, not 2; if the file has other columns"},
           {"\"3\",\"title\",\"body\"\n", "", "line 1: the line has 3 fields, not 2"},
           {"good\ta film\n", "", "the header has no column 'label'"},
           {"class,target,text\n", "", "the columns 'class' and 'target' could both be 'label'"},
           {"label,text\n1,\"a\nb\"\nx,c\n", "", "line 4: the label is 'x'"},
           {"label,text\n1.23457E+11,a\n", "", "the label is '1.23457E+11'"},
           {"label,text\n", "text=post", "none of the 2 columns is 'post'"},
           {"label,text\n", "text=1", "column 1 would be read twice"},
           {"label,text\n", "body=2", "--columns label=COLUMN,text=COLUMN"},
           {"label,text\n", "label,text", "the columns 'label,text' cannot be used"}}) {
    EXPECT_THAT(failureOf([&] { return sentences(text, columns); }), HasSubstr(message));
  }
  for (const auto &[text, message] : std::vector<std::array<std::string, 2>>{
           {"x0;x1;y\n0,5;;7\n", "line 2: '0,5' has a comma"},
           {"\"1,200\",7\n", "line 1: '1,200' has a comma"},
           {"y,x0,x1\n7,,1\n", "line 2: field 1 of the 2 of 'x' is empty"},
           {"x0,x1,y\n1,,2 5\n", "line 2: field 2 of the 2 of 'x' is empty"},
           {"x0,x1,y\n,1,2 5\n", "line 2: field 1 of the 2 of 'x' is empty"},
           {"x0\tx1\ty\n1\t\t2 5\n", "line 2: field 2 of the 2 of 'x' is empty"},
           {"1,2,3\n1, ,2 5\n", "line 2: field 2 of the 2 of 'x' is empty"},
           {"y,x\n7,1\n", "line 2: column 'x' has 1 values, but needs 2"},
           {"x0,x1,x2,y\n", "'x' has 3 columns, but needs 2"}}) {
    EXPECT_THAT(failureOf([&] { return rows(text, values_); }), HasSubstr(message));
  }
  EXPECT_THAT(failureOf([&] { return rows("1 5\n", idOptions(), "id=1"); }),
              HasSubstr("only the formats Values and Criteo have columns"));
}

}  // namespace
}  // namespace fleet
