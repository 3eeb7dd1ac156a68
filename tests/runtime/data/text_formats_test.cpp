#include <cmath>
#include <limits>
#include <random>

#include "tests/runtime/data/text_fixture.h"

namespace fleet {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Cases = std::vector<std::pair<std::string, std::string>>;

TextOptions shopOptions(TextFormat format) {
  return {.format = format,
          .slots = {{"price", DType::Float32, {2}},
                    {"items", DType::Int64, {3}, true},
                    {"click", DType::Int64, {1}}}};
}

std::string criteoRow(std::string_view label, std::string_view integer, std::string_view category) {
  return fmt::format("{}\t{}\t\t-2\t260.0\t70000{}\t{}{}FFFFFFFF\n", label, integer,
                     std::string(8, '\t'), category, std::string(25, '\t'));
}

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (const char c : text) result += from.find(c) != from.npos ? to : std::string_view(&c, 1);
  return result;
}

class TextFormats : public TextTest {
 protected:
  /// Each bad row must be refused both as a first line and as a later one.
  void expectErrors(const TextOptions &options, const std::string &good, const Cases &cases) {
    for (const auto &[row, message] : cases) {
      EXPECT_THAT(errorFor(row, options), HasSubstr("rows.txt, line 1: " + message));
      EXPECT_THAT(errorFor(fmt::format("{}\n{}", good, row), options),
                  HasSubstr("rows.txt, line 3: " + message));
    }
  }

  void expectSameWhenResaved(const TextOptions &options, const std::string &text,
                             const std::string &header = "label,I1,C1,info") {
    const std::string expected = bytesOf(parse(text, options));
    for (const std::string &variant :
         {replaced(text, "\n", "\r\n"), "\xef\xbb\xbf" + text, replaced(text, " \t", ","),
          replaced(text, " ", "\t"), replaced(text, " \t", ", "), text.substr(0, text.size() - 1),
          "\n" + replaced(text, "\n", "\n \t\n,,\n"),
          fmt::format("\xef\xbb\xbf\n{}\r\n{}", header, text)}) {
      EXPECT_EQ(bytesOf(parse(variant, options)), expected) << variant;
    }
    EXPECT_EQ(bytesOf(readAll(*open_text(write("rows.gz", text), options))), expected);
  }
};

TEST_F(TextFormats, MultiSlotPadsRaggedSlotsAndKeepsZeros) {
  const std::string text = "2 0.5 -1.5 2 0 7 1 1\n2 1e3 +.25 0 1 0\n";
  const auto batch = parse(text, shopOptions(TextFormat::MultiSlot));
  EXPECT_THAT(valuesOf<float>(batch[0]), ElementsAre(0.5, -1.5, 1000, 0.25));
  EXPECT_THAT(valuesOf<std::int64_t>(batch[1]), ElementsAre(0, 7, -1, -1, -1, -1));
  EXPECT_THAT(valuesOf<std::int64_t>(batch[2]), ElementsAre(1, 0));
  expectSameWhenResaved(shopOptions(TextFormat::MultiSlot), text);
}

TEST_F(TextFormats, IntegersHave64Bits) {
  constexpr auto kMin = std::numeric_limits<std::int64_t>::min();
  const auto batch = parse(
      "1 18446744073709551614\n1 9223372036854775808\n1 -9223372036854775808\n1 +12345678\n"
      "1 0000000000000000000000005\n",
      idOptions());
  EXPECT_THAT(valuesOf<std::int64_t>(batch[0]), ElementsAre(-2, kMin, kMin, 12345678, 5));
}

TEST_F(TextFormats, NoIdPassesForPadding) {
  EXPECT_THAT(errorFor("1 18446744073709551615\n", idOptions()),
              HasSubstr("line 1: slot 'id' has '18446744073709551615', whose bits are those of"));
}

TEST_F(TextFormats, ASlotThatNoRowNamesMustBeOptional) {
  TextOptions options = shopOptions(TextFormat::SlotValue);
  const std::string misspelt = "price:1 price:2 item:3 click:1\n";
  EXPECT_THAT(errorFor(misspelt, options), HasSubstr("rows.txt names the slot 'items'"));
  EXPECT_EQ(errorFor(misspelt + "price:1 price:2 items:3 click:1", options), "no error");
  options.optional_slots = {"items"};
  EXPECT_THAT(valuesOf<std::int64_t>(parse(misspelt, options)[1]), ElementsAre(-1, -1, -1));
  options.optional_slots = {"click"};
  EXPECT_EQ(errorFor(misspelt, options),
            "the optional slot 'click' is not one of the ragged slots");
  options.format = TextFormat::MultiSlot;
  EXPECT_EQ(errorFor("", options), "only the format SlotValue has optional slots");
}

TEST_F(TextFormats, TheHeaderOfPandasIsNoSample) {
  TextOptions options{.format = TextFormat::Values,
                      .slots = {{"x", DType::Float32, {2}}, {"y", DType::Float32, {1}}}};
  const auto targets = [&](const char *text) { return valuesOf<float>(parse(text, options)[1]); };
  for (const char *text : {"0,1,2\n0.5,0.25,7\n", "0\t1\t2\r\n\r\n1.0\t2.0\t7.0\r\n",
                           "\"0\",\"1\",\"2\"\n1e-05,3,7\n"})
    EXPECT_THAT(targets(text), ElementsAre(7)) << text;
  EXPECT_THAT(targets("0.0,1.0,2.0\n0.5,0.25,7\n"), ElementsAre(2, 7));
  EXPECT_THAT(targets("0 1 2\n5 6 7\n"), ElementsAre(2, 7));
  EXPECT_THAT(errorFor("0,1,2\n5,6,7\n", options), HasSubstr("it may be pandas' header"));
  EXPECT_THAT(errorFor(",0,1,2\n0,5,6,7\n", options), HasSubstr("has written an index"));
  options.columns = "x=1:2,y=3";
  EXPECT_THAT(targets("0,1,2\n5,6,7\n"), ElementsAre(2, 7));
  EXPECT_THAT(targets("0,1,2\n0.5,6,7\n"), ElementsAre(7));
  options.columns = "x=0:1,y=2";
  for (const char *text : {"0,1,2\n5,6,7\n", "0,1,2\n0.5,6,7\n"})
    EXPECT_THAT(targets(text), ElementsAre(7));
  options.columns = "x=2:3,y=4";
  EXPECT_THAT(targets(",0,1,2\n0,5,6,7\n"), ElementsAre(7));
}

TEST_F(TextFormats, NumbersOfEveryLengthMatchTheCLibrary) {
  std::seed_seq seed{1};
  std::mt19937_64 random(seed);
  std::string text;
  Ids integers;
  std::vector<float> floats;
  for (int i = 0; i < 20'000; ++i) {
    const std::uint64_t integer = random() >> random() % 64;
    std::string number = fmt::format("{:0{}}", integer, 1 + random() % 22);
    number.insert(random() % (number.size() + 1), ".");
    if (i % 5 == 0) number += fmt::format("e-{}", random() % 60);
    if (i % 2 == 0) number.insert(0, "-");
    text += fmt::format("1 {} 1 {}\n", integer, number);
    integers.push_back(static_cast<std::int64_t>(integer));
    floats.push_back(static_cast<float>(std::strtod(number.c_str(), nullptr)));
  }
  const auto batch = parse(text, {.slots = {{"i", DType::Int64, {1}}, {"f", DType::Float32, {}}}});
  EXPECT_EQ(valuesOf<std::int64_t>(batch[0]), integers);
  EXPECT_EQ(valuesOf<float>(batch[1]), floats);
}

TEST_F(TextFormats, MultiSlotNamesWhatIsWrong) {
  expectErrors(
      shopOptions(TextFormat::MultiSlot), "2 1 2 0 1 1\n",
      {{"1 1 0 1 1", "slot 'price' has 1 value, but its shape [2] needs 2"},
       {"2 1 2 0 0", "slot 'click' has 0 values"},
       {"2 1 2 4 1 2 3 4 1 1", "slot 'items' has 4 ids, over its limit of 3"},
       {"2 1 2 -1 1 1", "slot 'items' has '-1', which is not a count"},
       {"x 1 2 0 1 1", "slot 'price' has 'x', which is not an integer"},
       {"2 1 2 3 1", "slot 'items' has a count of 3, but the line ends after 1"},
       {"2 1 2 0", "slot 'click' is missing"},
       {"2 1 2 0 1 1 9", "extra field '9' after the last slot, 'click'"},
       {"2 1 2x 0 1 1", "slot 'price' has '2x', which is not a finite number"},
       {"2 1 - 0 1 1", "slot 'price' has '-', which is not a finite number"},
       {"2 1 nan 0 1 1", "slot 'price' has 'nan', which is not a finite number"},
       {"2 -inf 1 0 1 1", "slot 'price' has '-inf', which is not a finite number"},
       {"2 1 1e39 0 1 1", "slot 'price' has '1e39', which is out of range for float32"},
       {"2 1 1e999 0 1 1", "slot 'price' has '1e999', which is out of range for float32"},
       {"2 1 2 0 1 1.5", "slot 'click' has '1.5', which is not an integer"},
       {"2 1 2 0 1 1\xff", "slot 'click' has '1\\xff', which is not an integer"},
       {"2 1 2 0 1 18446744073709551616", "slot 'click' has '18446744073709551616', which is out"},
       {"2 1 2 0 1 -9223372036854775809", "slot 'click' has '-9223372036854775809', which is out"},
       {"nan nan", "slot 'price' has 'nan'"},
       {R"("2";"1")", "slot 'price' has"}});
}

TEST_F(TextFormats, OnlyTheFirstLineCanBeAHeader) {
  EXPECT_THAT(errorFor("count id\ncount id\n1 5\n", idOptions()), HasSubstr("line 2: slot 'id'"));
  EXPECT_THAT(errorFor("count id\n\n", idOptions()), HasSubstr("rows.txt has no rows"));
}

TEST_F(TextFormats, SlotValueTakesAnyOrderAndSkipsOtherNames) {
  const std::string text =
      "items:0 price:0.5 click:1 url:a:b price:2 items:7\nclick:0 price:3 pric:9 price:4\n";
  const auto batch = parse(text, shopOptions(TextFormat::SlotValue));
  EXPECT_THAT(valuesOf<float>(batch[0]), ElementsAre(0.5, 2, 3, 4));
  EXPECT_THAT(valuesOf<std::int64_t>(batch[1]), ElementsAre(0, 7, -1, -1, -1, -1));
  EXPECT_THAT(valuesOf<std::int64_t>(batch[2]), ElementsAre(1, 0));
  expectSameWhenResaved(shopOptions(TextFormat::SlotValue), text);
}

TEST_F(TextFormats, SlotValueNamesWhatIsWrong) {
  expectErrors(shopOptions(TextFormat::SlotValue), "price:1 price:2 click:1\n",
               {{"price:1 price:2", "slot 'click' is missing"},
                {"price:1 click:1", "slot 'price' has 1 value, but its shape [2] needs 2"},
                {"price:1 price:2 click:1 click:1", "slot 'click' has 2 values"},
                {"price:1 price:2 items:1 items:1 items:1 items:1 items:1",
                 "slot 'items' has 5 ids, over its limit of 3"},
                {"click:yes", "slot 'click' has 'yes', which is not an integer"},
                {"price:", "slot 'price' has '', which is not a finite number"},
                {"click:1 7", "'7' is not a name:value token"},
                {":7", "':7' is not a name:value token"}});
}

// The ids were computed with the Python in docs/reference/data.md.
TEST_F(TextFormats, CriteoTakesLogsAndHashes) {
  const std::string row = criteoRow("1", "3", "05db9164");
  const auto batch = parse(row, criteoOptions());
  const auto log = [](double x) { return static_cast<float>(std::log1p(x)); };
  EXPECT_THAT(valuesOf<float>(batch[0]),
              ElementsAre(log(3), 0, 0, log(260), log(70000), 0, 0, 0, 0, 0, 0, 0, 0));
  const Ids ids = valuesOf<std::int64_t>(batch[1]);
  EXPECT_EQ(ids[0], 998636842932989187);
  EXPECT_EQ(ids[1], 8686796729543732113);
  EXPECT_NE(ids[2], ids[1]);
  EXPECT_EQ(ids[25], 6169138312890327742);
  EXPECT_EQ(batch[2].item<std::int64_t>(), 1);
  EXPECT_EQ(parse(row, criteoOptions(1'000'001))[1].values<std::int64_t>()[0], 107206);
  expectSameWhenResaved(criteoOptions(), row + criteoRow("0", "", ""), "");

  TextOptions separate = criteoOptions();
  separate.slots[1].shape = {1};
  separate.slots.insert(separate.slots.begin() + 1, 25, {"id", DType::Int64, {1}});
  EXPECT_EQ(bytesOf(parse(row, separate)), bytesOf(batch));
}

TEST_F(TextFormats, CriteoNamesWhatIsWrong) {
  expectErrors(criteoOptions(), criteoRow("0", "1", "a"),
               {{criteoRow("2", "1", "a"), "slot 'label' has '2', but a label must be 0 or 1"},
                {criteoRow("", "1", "a"), "slot 'label' has ''"},
                {criteoRow("0", "1.5", "a"), "slot 'dense' has '1.5', which is not an integer"},
                {criteoRow("0", "nan", "a"), "slot 'dense' has 'nan'"},
                {criteoRow("0", "-", "a"), "slot 'dense' has '-'"},
                {criteoRow("0", std::string(20, '9'), "a"), "slot 'dense' has '9999"},
                {criteoRow("0", "1 2", "a"), "slot 'dense' has '2' after a space"},
                {criteoRow("0", "1", "xyz"), "slot 'ids' has 'xyz' as category 1"},
                {criteoRow("0", "1", std::string(17, 'a')), "slot 'ids' has 'aaaa"},
                {criteoRow("0", "1", "a\tb"), "extra fields after slot 'ids'"},
                {"0\t1\t3", "slot 'dense' is missing: the line has 3 of a Criteo row's 40"},
                {"?\t\tabcdef12", "slot 'label' has '?'"}});
}

TEST_F(TextFormats, RefusesSlotsThatDoNotFit) {
  const auto error = [](const TextOptions &options) {
    return errorOf([&] { return runtime::streamText({}, options); });
  };
  const TextSlot id{"a", DType::Int64, {1}};
  EXPECT_THAT(error({}), HasSubstr("at least one slot"));
  EXPECT_THAT(error({.slots = {{"a", DType::Int32, {1}}}}), HasSubstr("'a' is int32"));
  EXPECT_THAT(error({.slots = {{"a", DType::Float32, {1}, true}}}), HasSubstr("ragged slot"));
  EXPECT_THAT(error({.slots = {{"a", DType::Int64, {2, 2}, true}}}), HasSubstr("ragged slot"));
  EXPECT_THAT(error({.slots = {{"a", DType::Int64, {-1}}}}), HasSubstr("shape [-1]"));
  EXPECT_THAT(error({.slots = {{"a", DType::Int64, {4, 1L << 62}}}}), HasSubstr("from 1 to"));
  EXPECT_THAT(error({TextFormat::SlotValue, {id, id}}), HasSubstr("two slots are named 'a'"));
  EXPECT_THAT(error({TextFormat::SlotValue, {{"a:b"}}}), HasSubstr("no colon"));
  EXPECT_THAT(error({TextFormat::Criteo, {id}}), HasSubstr("needs 3 or 28 slots"));
  EXPECT_THAT(error({TextFormat::Criteo, {id, id, id}}), HasSubstr("needs float32 [13]"));
  EXPECT_THAT(error(criteoOptions(-1)), HasSubstr("hash_size must be 0 or more"));
}

}  // namespace
}  // namespace fleet
