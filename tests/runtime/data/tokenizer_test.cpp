#include "fleet/tokenizer.h"

#include <fmt/format.h>

#include "tests/runtime/data/fixture.h"

namespace fleet {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Ids = std::vector<std::int64_t>;

class Tokenizers : public FolderTest {
 protected:
  /// Checks that saving changes nothing, on the way.
  Ids encode(const Tokenizer &tokenizer, std::string_view text) {
    tokenizer.save(folder() / "saved");
    const auto loaded = load_tokenizer(folder() / "saved");
    EXPECT_EQ(loaded->size(), tokenizer.size());
    EXPECT_EQ(loaded->special().mask, tokenizer.special().mask);
    EXPECT_EQ(loaded->encode(text), tokenizer.encode(text));
    return tokenizer.encode(text);
  }

  void writeWordPieces() {
    write("vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ncafe\n##s\nca\n,\n中\nCafé\n$\n##a\n");
  }

  /// Each byte's id is its value, the end is 256, and the merges follow.
  void writeBytePairs() {
    std::string json = "{";
    for (int byte = 0, spare = 0x100; byte < 256; ++byte) {
      const bool isVisible = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
      json += fmt::format(R"("\u{:04x}": {}, )", isVisible ? byte : spare++, byte);
    }
    write("vocab.json", json + R"("<|endoftext|>": 256, "bc": 257, "ab": 258, "Ġa": 259,
                                  "'s": 260, "ĠĠ": 261, "a1": 262, "bcbc": 263})");
    write("merges.txt", "#version: 0.2\nb c\na b\nĠ a\n' s\nĠ Ġ\na 1\nbc bc\n");
  }

  std::string errorOfLoading() {
    return errorOf([&] { return load_tokenizer(folder()); });
  }
};

TEST_F(Tokenizers, WordPiece) {
  writeWordPieces();
  const auto bert = load_tokenizer(folder() / "vocab.txt");
  EXPECT_THAT(encode(*bert, "CAFÉS,\tca中$ cafex"), ElementsAre(5, 6, 8, 7, 9, 11, 1));
  EXPECT_THAT(encode(*bert, "ca\u200bfe[MASK]ca [mask]"), ElementsAre(5, 4, 7, 1, 1, 1));
  EXPECT_EQ(bert->encode("c" + std::string(99, 'a')).size(), 99);
  EXPECT_THAT(bert->encode("c" + std::string(100, 'a')), ElementsAre(1));
  EXPECT_EQ(bert->decode(Ids{2, 5, 6, 9, -1, 5}), "[CLS] cafes 中");
  EXPECT_THAT(bert->special(), testing::FieldsAre(2, 3, 1, 4));
}

TEST_F(Tokenizers, WordPieceKeepsCaseIfItsConfigSaysSo) {
  writeWordPieces();
  write("tokenizer_config.json", R"({"do_lower_case": false, "strip_accents": null})");
  EXPECT_THAT(encode(*load_tokenizer(folder()), "Cafés Cafe"), ElementsAre(10, 6, 1));
}

TEST_F(Tokenizers, BytePairs) {
  writeBytePairs();
  const auto gpt = load_tokenizer(folder());
  EXPECT_THAT(encode(*gpt, "abcbc ab"), ElementsAre('a', 263, ' ', 258));
  EXPECT_THAT(encode(*gpt, "a1's   a\n\n"), ElementsAre('a', '1', 260, 261, 259, '\n', '\n'));
  EXPECT_THAT(encode(*gpt, "  <|endoftext|>é"), ElementsAre(261, 256, 0xc3, 0xa9));
  const std::string text = " naïve\t😀 <|endoftext|>\x01 ";
  EXPECT_EQ(gpt->decode(gpt->encode(text)), text);
  EXPECT_THAT(gpt->special(), testing::FieldsAre(256, 256, std::nullopt, std::nullopt));
}

TEST_F(Tokenizers, Words) {
  const auto file = write("text.gz", "c b <unk>\u00a0b\n\n a d <unk> <unk>");
  const auto words = build_word_tokenizer({file}, 5);
  EXPECT_THAT(encode(*words, " b a\tc d <unk> "), ElementsAre(2, 3, 4, 1, 1));
  EXPECT_EQ(words->decode(Ids{2, 1, 0, -1, 2}), "b <unk> <e>");
  EXPECT_THAT(words->special(), testing::FieldsAre(0, 0, 1, std::nullopt));
  EXPECT_EQ(errorOf([&] { return words->decode(Ids{5}); }), "no token 5 in a vocabulary of 5");
  const auto masking = build_word_tokenizer({file}, 5, 0, true);
  EXPECT_THAT(encode(*masking, "<mask> b"), ElementsAre(2, 3));
  EXPECT_EQ(masking->special().mask, 2);
}

TEST_F(Tokenizers, WordsLeaveOutLabelsAndHeaders) {
  for (const char *text : {"1 a\n0,b\n", "sentence\tlabel\na\t1\nb\t0\n"}) {
    const auto words = build_word_tokenizer({write("text", text)}, 9, 1);
    EXPECT_EQ(words->size(), 4);
    EXPECT_THAT(words->encode("a b"), ElementsAre(2, 3));
  }
}

TEST_F(Tokenizers, Characters) {
  const auto characters = build_character_tokenizer({"中中中 a", " U\n"}, 5);
  EXPECT_THAT(encode(*characters, "中 \nUa"), ElementsAre(1, 2, 3, 4, 0));
  EXPECT_EQ(characters->decode(Ids{1, 2, 0, -1}), "中 \ufffd");
  EXPECT_THAT(errorOf([] { return build_character_tokenizer({"a", "\xe9t"}, 5); }),
              HasSubstr("text 2 of 2: the text is not UTF-8"));
}

TEST_F(Tokenizers, RefusesDamagedFolders) {
  EXPECT_FALSE(has_tokenizer(folder()));
  EXPECT_THAT(errorOfLoading(), HasSubstr("has no tokenizer"));
  writeBytePairs();
  EXPECT_TRUE(has_tokenizer(folder()));
  write("merges.txt", "b c\nx y\n");
  EXPECT_THAT(errorOfLoading(), HasSubstr("merges.txt, line 2: "));
  write("vocab.json", R"({"a": 0, "b": 0})");
  EXPECT_THAT(errorOfLoading(), HasSubstr("token 'b' has id 0"));
  const auto pieces = write("vocab.txt", "a\n");
  EXPECT_THAT(errorOfLoading(), HasSubstr("two tokenizers"));
  EXPECT_THAT(errorOf([&] { return load_tokenizer(pieces); }),
              HasSubstr("lacks the token '[CLS]'"));
  EXPECT_THAT(errorOf([&] { return load_tokenizer(write("words.txt", "a\nb\n")); }),
              HasSubstr("<e> on line 1"));
}

}  // namespace
}  // namespace fleet
