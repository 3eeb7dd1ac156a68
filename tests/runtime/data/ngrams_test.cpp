#include "tests/runtime/data/text_fixture.h"

namespace fleet {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Ngrams = FolderTest;

TEST_F(Ngrams, RanksWordsAndPadsEachSentence) {
  // the = 2, a = 3, cat = 4; dog loses the tie with cat.
  const auto words = write("words.gz", "the dog the a <unk>\n<unk> the cat a <unk> <unk>\n");
  const auto text = write("text", "\xef\xbb\xbf the\tcat\u00a0dog a \r\n \n<unk>");
  const auto batch = readAll(*open_ngrams(text, words, 2, 5));
  EXPECT_THAT(valuesOf<std::int64_t>(batch[0]),
              ElementsAre(0, 0, 0, 2, 2, 4, 4, 1, 1, 3, 0, 0, 0, 1));
  EXPECT_THAT(valuesOf<std::int64_t>(batch[1]), ElementsAre(2, 4, 1, 3, 0, 1, 0));
  EXPECT_THAT(valuesOf<std::int64_t>(readAll(*open_ngrams(text, words, 1, 1000))[1]),
              ElementsAre(2, 4, 5, 3, 0, 1, 0));
}

TEST_F(Ngrams, RefusesBadArguments) {
  const auto text = write("text", "a b\n");
  const auto blank = write("blank", " \n");
  EXPECT_THAT(errorOf([&] { return open_ngrams(text, text, 0, 9); }), HasSubstr("context"));
  EXPECT_THAT(errorOf([&] { return open_ngrams(text, text, 1, 1); }), HasSubstr("at least 2"));
  EXPECT_THAT(errorOf([&] { return open_ngrams(blank, text, 1, 9); }), HasSubstr("blank has no"));
  EXPECT_THAT(errorOf([&] { return open_ngrams(text, blank, 1, 9); }), HasSubstr("blank has no"));
}

}  // namespace
}  // namespace fleet
