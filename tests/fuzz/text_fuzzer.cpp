// The readers of text.

#include "fleet/image_sets.h"
#include "fleet/reader.h"
#include "fleet/text_sets.h"
#include "fleet/tree.h"
#include "runtime/data/files/line_reader.h"
#include "runtime/data/tabular/rows.h"
#include "runtime/data/text/unicode.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/samples.h"

namespace fleet::fuzz {
namespace {

namespace fs = std::filesystem;

const Slot kIds{DType::Int64, {kAnyLength}};
const Slot kLabel{DType::Int64, {1}};

/// Half of the inputs may have bad lines.
std::shared_ptr<BadLines> badLinesFor(std::string_view bytes) {
  return bytes.size() % 2 == 0 ? nullptr : std::make_shared<BadLines>(8);
}

template <TextFormat Format>
void readRows(std::string_view bytes) {
  TextOptions options{.format = Format,
                      .slots = {{"price", DType::Float32, {2}},
                                {"items", DType::Int64, {3}, Format != TextFormat::Values},
                                {"click", DType::Int64, {1}}},
                      .bad_lines = badLinesFor(bytes)};
  if (Format == TextFormat::Criteo) {
    options.slots[0].shape = {13};
    options.slots[1] = {"items", DType::Int64, {26}};
  }
  const std::vector files{asFile(bytes)};
  const auto rows = runtime::Rows::load(files, options, 1);
  const auto drain = [&](runtime::BatchSource &source) {
    std::vector<Tensor> batch;
    batch.reserve(options.slots.size());
    for (const TextSlot &slot : options.slots)
      batch.emplace_back(slot.dtype, Shape{3, slot.shape[0]});
    std::string all;
    while (const std::int64_t count = source.next(batch)) {
      for (const Tensor &tensor : batch) {
        const std::span filled = tensor.head(count).bytes();
        all.append(reinterpret_cast<const char *>(filled.data()), filled.size());
      }
    }
    return all;
  };
  require(drain(*rows.batches()) == drain(*runtime::streamText(files, options)),
          "loading and streaming give the same rows");
}

/// The input lies across the end of the reader's first read.
void readLines(std::string_view bytes) {
  const std::string text = std::string((256 << 10) - 16, 'x').append(bytes);
  std::int64_t lines = 0;
  runtime::forEachLine(asFile(text), [&](std::string_view) { ++lines; });
  require(lines == std::ranges::count(bytes, '\n') + (text.ends_with('\n') ? 0 : 1),
          "every line is read");
}

void readText(std::string_view bytes, const std::string &format, std::vector<Slot> slots) {
  Reader reader({.format = format,
                 .slots = std::move(slots),
                 .data_path = asFile(bytes),
                 .vocab_size = 8,
                 .class_num = 3,
                 .seq_len = 6,
                 .bad_lines = badLinesFor(bytes)});
  readSamples(*reader.open(Split::Train));
}

void readPairs(std::string_view bytes) {
  asFile(takePart(bytes), "pairs.en");
  asFile(bytes, "pairs.de");
  Reader reader({.format = "parallel_text",
                 .slots = {kIds, kIds, kIds},
                 .data_path = folder() / "pairs",
                 .vocab_size = 8,
                 .seq_len = 4,
                 .bad_lines = badLinesFor(bytes)});
  readSamples(*reader.open(Split::Train));
}

void readNgrams(std::string_view bytes) {
  const fs::path file = asFile(bytes);
  readSamples(*open_ngrams(file, file, 3, 6));
}

/// The input is the files of these names, and then a text to encode.
void readTokenizer(std::string_view bytes, const std::vector<fs::path> &names) {
  fs::remove(folder() / "tokenizer_config.json");  // Another case's would change this tokenizer.
  for (const fs::path &name : names) asFile(takePart(bytes), name);
  const auto tokens = load_tokenizer(folder() / names[0]);
  const std::vector ids = tokens->encode(bytes);
  require(std::ranges::all_of(ids, [&](auto id) { return id >= 0 && id < tokens->size(); }),
          "ids are in the vocabulary");
  const std::string text = tokens->decode(ids);
  require(names[0] != "vocab.json" || text == bytes, "byte pairs lose nothing");
}

std::string bytePairs() {
  std::string json = R"({"<|endoftext|>":256,"th":257,"the":258)";
  char32_t spare = 0x100;
  for (char32_t byte = 0; byte < 256; ++byte) {
    json += byte == '"' || byte == '\\' ? ",\"\\" : ",\"";
    runtime::appendUtf8(
        json, (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad) ? byte : spare++);
    json += fmt::format("\":{}", std::uint32_t{byte});
  }
  return json + '}';
}

/// Opening a list only checks that its images exist.
void readImageList(std::string_view bytes) {
  asFile("", "a b.png");
  const auto images =
      open_images(asFile(bytes), Split::Train, {.class_num = 3, .bad_lines = badLinesFor(bytes)});
  require(images->size() > 0, "a list has images");
}

void readLineList(std::string_view bytes) {
  asFile("", "train/a b.png");
  asFile("", "test/c.png");
  asFile(bytes, "labels.tsv");
  std::vector<std::string> texts;
  for (const LineImage &line :
       list_line_images(folder(), Split::Train, {.bad_lines = badLinesFor(bytes)}))
    texts.push_back(line.text);
  require(build_character_tokenizer(texts, 8)->size() <= 8, "a vocabulary keeps to its limit");
}

void readVoc(std::string_view bytes) {
  asFile("", "voc/JPEGImages/1.jpg");
  asFile(takePart(bytes), "voc/ImageSets/Main/train.txt");
  const std::string_view classes = takePart(bytes);
  const fs::path list = asFile(classes, "voc/label_list");
  if (classes.empty()) fs::remove(list);
  asFile(bytes, "voc/Annotations/1.xml");
  const auto images = open_voc(folder() / "voc", Split::Train, {.bad_lines = badLinesFor(bytes)});
  require(images->size() > 0, "a list has images");
}

void readTree(std::string_view bytes) {
  for (const char *name : {"layer_list.txt", "travel_list.npy", "tree_info.npy"})
    asFile(takePart(bytes), name);
  const Tree tree = load_tree(folder());
  require(tree.layers.numel() == tree.nodes() - 1, "each node but the root is in a layer");
}

const std::vector<Case> &cases() {
  const auto criteo = [] {
    return "1\t5\t-1\t260.0" + std::string(11, '\t') + "05db9164" + std::string(25, ',');
  };
  constexpr const char *kSentences =
      "the cat sat\r\non the <unk>\n\nna\u00efve \u4e2d\u6587 don't 12\n";
  constexpr const char *kAnnotation =
      "<annotation><size><width>9</width><height>8</height></size><object><name>cat</name>"
      "<difficult>1</difficult><bndbox><xmin>1</xmin><ymin>2.5</ymin><xmax>7</xmax><ymax>9</ymax>"
      "</bndbox></object></annotation>";
  static const std::vector<Case> kCases{
      {readRows<TextFormat::MultiSlot>,
       {"a b\n2 0.5 -1e3 2 7 18446744073709551615 1 1\n2 1 2 0 1 0"}},
      {readRows<TextFormat::Values>,
       {"\xef\xbb\xbf+0.5,1.25,1,-2,3,0\r\n1 2 3 4 5 6\n",
        "click;price_0;price_1;items\n1.0;\"2\";3;4 5 6\n"}},
      {readRows<TextFormat::SlotValue>, {"click:1 price:0.5 items:7 other:x price:2\n"}},
      {readRows<TextFormat::Criteo>, {criteo() + "\n" + criteo()}},
      {readLines, {"one\r\ntwo\n\nthree and four\nfive"}},
      {[](auto bytes) { readText(bytes, "wrapped_sentences", {kIds, kLabel}); },
       {"1 a fine film\n0.0,\"dull, \"\"long\"\"\"\n", "sentence\tlabel\ngood\t1\n",
        "idx,label,text\n7,2,\"a,\nb\"\n"}},
      {[](auto bytes) { readText(bytes, "token_stream", {kIds, kIds}); }, {kSentences}},
      {[](auto bytes) { readText(bytes, "masked_text", {kIds, kIds, kIds, kIds, kLabel}); },
       {kSentences}},
      {readPairs, {join({"a b\n\nc d e f g\n", "x\n\ny z\n"})}},
      {readNgrams, {kSentences}},
      {[](auto bytes) { readTokenizer(bytes, {"vocab.txt", "tokenizer_config.json"}); },
       {join({"[UNK]\n[CLS]\n[SEP]\n[MASK]\nthe\nca\n##t\n",
              R"({"do_lower_case":true,"strip_accents":null})",
              std::string("[MASK] ") + kSentences})}},
      {[](auto bytes) { readTokenizer(bytes, {"vocab.json", "merges.txt"}); },
       {join({bytePairs(), "#version: 0.2\nt h\nth e\n",
              std::string("<|endoftext|>") + kSentences})}},
      {[](auto bytes) { readTokenizer(bytes, {"tokenizer.json"}); },
       {join(
           {R"({"added_tokens":[{"id":3,"content":"cat","lstrip":true,"single_word":true}],)"
            R"("normalizer":{"type":"BertNormalizer"},"pre_tokenizer":{"type":"BertPreTokenizer"},)"
            R"("model":{"type":"WordPiece","vocab":{"[UNK]":0,"[CLS]":1,"[SEP]":2}}})",
            kSentences})}},
      {[](auto bytes) { readTokenizer(bytes, {"words.txt"}); },
       {join({"<e>\n<unk>\n\nthe\n", kSentences})}},
      {[](auto bytes) { readTokenizer(bytes, {"characters.txt"}); },
       {join({"t\nU+0020\n\u4e2d\n", kSentences})}},
      {readImageList, {"path,label\na b.png 1\n\"a b.png\",\"2\"\n"}},
      {readLineList, {"train/a b.png\tna\u00efve\n\"test/c.png\",\"a \"\"b\"\"\"\ntest/c.png x\n"}},
      {readVoc,
       {join({"id\n1\n", "name\nbackground\ncat\n", kAnnotation}), join({"1", "", kAnnotation})}},
      {readTree,
       {join({"1,2\n", npy<std::int32_t>("i4", "2, 1", {1, 2}),
              npy<std::int64_t>("i8", "3, 5", {0, 0, 0, 1, 2, 0, 1, 0, 0, 0, 1, 1, 0, 0, 0})})}},
  };
  return kCases;
}

}  // namespace

void run(std::string_view bytes) { runCase(cases(), bytes); }
std::vector<std::string> seeds() { return seedsOf(cases()); }

}  // namespace fleet::fuzz
