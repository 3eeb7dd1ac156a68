// The tokenizers in Hugging Face's folders: a tokenizer.json, or else the files of BERT or GPT-2,
// with the settings that lie beside them.

#include <algorithm>
#include <array>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "runtime/base/fail.h"
#include "runtime/base/files.h"
#include "runtime/data/files/line_reader.h"
#include "runtime/data/text/added_tokens.h"
#include "runtime/data/text/subwords.h"
#include "runtime/data/text/tokenizers.h"
#include "runtime/data/text/unicode.h"

namespace fleet::runtime {
namespace {

namespace fs = std::filesystem;
using Document = nlohmann::json;

constexpr std::string_view kConfigFile = "tokenizer_config.json";
constexpr std::string_view kSpecialFile = "special_tokens_map.json";
constexpr std::string_view kAddedFile = "added_tokens.json";
constexpr std::array kAllFiles{kTokenizerFile, kWordPieceFile, kBytePairsFile, kMergesFile,
                               kConfigFile,    kSpecialFile,   kAddedFile};

/// The member of an object, or null.
const Document &memberOf(const Document &object, const char *key) {
  static const Document kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

/// A token is given as its text, or as an object.
AddedToken addedToken(const Document &given, std::int64_t id, bool isNormalized) {
  if (given.is_string()) return {given.get<std::string>(), id, isNormalized};
  return {given.at("content").get<std::string>(),
          id,
          given.value("normalized", isNormalized),
          given.value("single_word", false),
          given.value("lstrip", false),
          given.value("rstrip", false)};
}

Vocabulary vocabularyOf(const Document &ids, const fs::path &file) {
  if (!ids.is_object()) fail("{} has no JSON object of tokens and their ids", file.string());
  std::vector<std::optional<std::string>> tokens(ids.size());
  for (const auto &[token, id] : ids.items()) {
    if (!id.is_number_unsigned() || id >= tokens.size() || tokens[id.get<std::size_t>()]) {
      fail("{}: token '{}' has id {}, but each from 0 to {} must be used once", file.string(),
           token, id.is_number() ? id.dump() : id.type_name(), tokens.size() - 1);
    }
    tokens[id.get<std::size_t>()] = token;
  }
  Vocabulary vocabulary;
  for (std::optional<std::string> &token : tokens) vocabulary.add(std::move(*token));
  return vocabulary;
}

void addMerge(std::string_view line, const MergeSink &sink) {
  const std::string left(takeWord(line));
  const std::string right(takeWord(line));
  if (right.empty() || !isBlank(line)) fail("a merge must be two tokens");
  sink(left, right);
}

class PretrainedTokenizer final : public Tokenizer {
 public:
  /// `file` is tokenizer.json, vocab.txt or vocab.json.
  explicit PretrainedTokenizer(fs::path file) : file_(std::move(file)) {
    const fs::path name = file_.filename();
    for (const std::string_view each : kAllFiles) {
      const bool isOtherModel =
          name != kTokenizerFile && each != name &&
          (each == kTokenizerFile || each == kWordPieceFile || each == kBytePairsFile);
      if (each == name || (!isOtherModel && fs::exists(beside(each))))
        files_[each] = readFile(beside(each));
    }
    settings_ = parse(kSpecialFile);
    for (const Document config = parse(kConfigFile); const auto &[key, value] : config.items()) {
      if (!value.is_null()) settings_[key] = value;
    }
    if (name == kTokenizerFile) {
      readWhole(parse(kTokenizerFile));
    } else {
      readParts(name == kWordPieceFile);
    }
  }

  [[nodiscard]] std::vector<std::int64_t> encode(std::string_view text) const override {
    std::vector<std::int64_t> ids;
    raw_.split(text, ids, [&](std::string_view part) {
      if (normalized_.empty()) return model_->encode(part, false, ids);
      normalized_.split(model_->normalize(part), ids,
                        [&](std::string_view normal) { model_->encode(normal, true, ids); });
    });
    return ids;
  }

  [[nodiscard]] std::string decode(std::span<const std::int64_t> ids) const override {
    std::string text;
    for (const std::int64_t id : beforePadding(ids)) {
      const auto added = added_.find(id);
      const bool isAdded = added != added_.end();
      model_->decode(isAdded ? added->second.content : model_->vocabulary()[id], isAdded, text);
    }
    return text;
  }

  [[nodiscard]] std::int64_t size() const override {
    return std::max(model_->vocabulary().size(), added_.empty() ? 0 : added_.rbegin()->first + 1);
  }

  [[nodiscard]] SpecialTokens special() const override { return special_; }

  /// Writes the files as they were, so that Hugging Face reads them too. Files that another
  /// tokenizer left in the folder would change this tokenizer, and are removed.
  void save(const fs::path &folder) const override {
    requireWritableDirectory(folder);
    for (const auto &[name, contents] : files_) writeFile(folder / name, contents);
    std::error_code error;
    if (fs::equivalent(folder, beside("."), error)) return;
    for (const std::string_view name : kAllFiles) {
      if (!files_.contains(name) && !fs::remove(folder / name, error) && error)
        fail("cannot remove {}: {}", (folder / name).string(), error.message());
    }
  }

 private:
  [[nodiscard]] fs::path beside(std::string_view name) const { return file_.parent_path() / name; }

  /// A file that is absent reads as an empty object.
  [[nodiscard]] Document parse(std::string_view name) const {
    const auto found = files_.find(name);
    if (found == files_.end()) return Document::object();
    const auto isShallow = [](int depth, Document::parse_event_t, const Document &) {
      return depth < 32;
    };
    Document document = name == kConfigFile || name == kSpecialFile
                            ? Document::parse(found->second, isShallow, false)
                            : Document::parse(found->second, nullptr, false);
    if (!document.is_object()) fail("{} is not a JSON object", beside(name).string());
    return document;
  }

  /// Reads a flag. The settings take precedence over tokenizer.json, as they do in transformers.
  [[nodiscard]] bool flag(const char *name, const Document &inWhole, bool otherwise) const {
    const Document &value = settings_.contains(name) ? settings_[name] : inWhole;
    if (value.is_null()) return otherwise;
    if (!value.is_boolean())
      fail("{}: {} must be true or false", beside(kConfigFile).string(), name);
    return value.get<bool>();
  }

  void useWordPiece(Vocabulary vocabulary, const Document &normalizer, const Document &unknown) {
    const Document &given = settings_.contains("unk_token") ? settings_["unk_token"] : unknown;
    special_.unknown =
        vocabulary.require(given.is_null() ? "[UNK]" : addedToken(given, 0, false).content, file_);
    const bool lowerCase = flag("do_lower_case", memberOf(normalizer, "lowercase"), true);
    model_ = makeWordPiece(
        std::move(vocabulary),
        {lowerCase, flag("strip_accents", memberOf(normalizer, "strip_accents"), lowerCase),
         flag("tokenize_chinese_chars", memberOf(normalizer, "handle_chinese_chars"), true),
         *special_.unknown});
  }

  void readParts(bool isWordPiece) {
    if (isWordPiece) {
      useWordPiece(Vocabulary::read(file_), {}, {});
    } else {
      const auto merges = [&](const MergeSink &sink) {
        forEachLine(beside(kMergesFile), [&](std::string_view line) {
          if (!isBlank(line) && !line.starts_with("#version")) addMerge(line, sink);
        });
      };
      model_ = makeBytePairs(vocabularyOf(parse(kBytePairsFile), file_), file_, merges,
                             flag("add_prefix_space", {}, false));
    }
    addFromSettings();
    for (const Document added = parse(kAddedFile); const auto &[content, id] : added.items())
      add({content, id.get<std::int64_t>(), !isNamedSpecial(content)});
    finish(isWordPiece);
  }

  /// Throws unless the part of tokenizer.json has this value, or none.
  void expect(const Document &object, const char *key, const Document &value) const {
    const Document &given = memberOf(object, key);
    if (given.is_null() || given == value) return;
    fail("{} has {} {}, and Fleet reads only {}", file_.string(), key,
         given.is_primitive() ? given.dump() : given.type_name(), value.dump());
  }

  void expectStage(const Document &whole, const char *stage, const std::string &type) const {
    const Document &given = memberOf(whole, stage);
    const std::string found = given.is_null() ? "none" : given.at("type").get<std::string>();
    if (found != type)
      fail("{} has the {} {}, and Fleet reads only {} with its model", file_.string(), stage, found,
           type);
  }

  void readWhole(const Document &whole) {
    const Document &model = whole.at("model");
    // Older files do not name the model's type.
    std::string type = model.contains("unk_id") ? "Unigram" : "WordLevel";
    if (model.contains("merges")) type = "BPE";
    if (model.contains("max_input_chars_per_word")) type = "WordPiece";
    type = model.value("type", type);
    if (type == "WordPiece") {
      expectStage(whole, "normalizer", "BertNormalizer");
      expectStage(whole, "pre_tokenizer", "BertPreTokenizer");
      expect(whole["normalizer"], "clean_text", true);
      expect(model, "continuing_subword_prefix", "##");
      expect(model, "max_input_chars_per_word", 100);
      useWordPiece(vocabularyOf(model.at("vocab"), file_), whole["normalizer"],
                   memberOf(model, "unk_token"));
    } else if (type == "BPE") {
      readBytePairs(whole, model);
    } else {
      fail("{} is a {} tokenizer, and Fleet reads only WordPiece and byte-level BPE",
           file_.string(), type);
    }
    addFromSettings();
    for (const Document &token : memberOf(whole, "added_tokens"))
      add(addedToken(token, token.at("id").get<std::int64_t>(), true));
    finish(type == "WordPiece");
  }

  void readBytePairs(const Document &whole, const Document &model) {
    expectStage(whole, "pre_tokenizer", "ByteLevel");
    expectStage(whole, "normalizer", "none");
    const Document &splitter = whole["pre_tokenizer"];
    expect(splitter, "use_regex", true);
    expect(model, "dropout", 0);
    expect(model, "continuing_subword_prefix", "");
    expect(model, "end_of_word_suffix", "");
    expect(model, "ignore_merges", false);
    const auto merges = [&](const MergeSink &sink) {
      for (const Document &merge : model.at("merges")) {
        if (merge.is_string()) {
          addMerge(merge.get<std::string>(), sink);
        } else {
          sink(merge.at(0).get<std::string>(), merge.at(1).get<std::string>());
        }
      }
    };
    model_ = makeBytePairs(vocabularyOf(model.at("vocab"), file_), file_, merges,
                           flag("add_prefix_space", memberOf(splitter, "add_prefix_space"), false));
  }

  /// The tokens that the settings name, such as `mask_token`.
  [[nodiscard]] std::vector<AddedToken> namedTokens() const {
    std::vector<AddedToken> tokens;
    for (const auto &[key, value] : settings_.items()) {
      if (key.ends_with("_token") && (value.is_string() || value.is_object()))
        tokens.push_back(addedToken(value, 0, false));
      if (!key.ends_with("_special_tokens") || !value.is_structured()) continue;
      for (const Document &each : value) tokens.push_back(addedToken(each, 0, false));
    }
    return tokens;
  }

  [[nodiscard]] bool isNamedSpecial(const std::string &content) const {
    return std::ranges::count(namedTokens(), content, &AddedToken::content) > 0;
  }

  void addFromSettings() {
    for (const auto &[id, token] : memberOf(settings_, "added_tokens_decoder").items())
      add(addedToken(token, Document::parse(id).get<std::int64_t>(), true));
  }

  /// Adds a token, unless its id already has one.
  void add(AddedToken token) {
    if (token.id < 0)
      fail("{}: the added token '{}' has id {}", file_.string(), token.content, token.id);
    added_.try_emplace(token.id, std::move(token));
  }

  [[nodiscard]] std::optional<std::int64_t> idOf(std::string_view content) const {
    for (const auto &[id, token] : added_) {
      if (token.content == content) return id;
    }
    return model_->vocabulary().find(content);
  }

  /// Finds the id of the token that the first set key of `keys` names. If no key is set, it takes
  /// the first token of `usual` that the vocabulary has.
  std::optional<std::int64_t> findSpecial(std::initializer_list<const char *> keys,
                                          std::initializer_list<const char *> usual,
                                          bool isNeeded) {
    std::vector<std::string> candidates;
    for (const char *key : keys) {
      if (!memberOf(settings_, key).is_null() && candidates.empty())
        candidates.push_back(addedToken(settings_[key], 0, false).content);
    }
    if (candidates.empty()) candidates.assign(usual.begin(), usual.end());
    for (const std::string &content : candidates) {
      const std::optional<std::int64_t> id = idOf(content);
      if (!id) continue;
      add({content, *id});
      return id;
    }
    if (isNeeded) fail("{} lacks the token '{}'", file_.string(), candidates.back());
    return std::nullopt;
  }

  void finish(bool isWordPiece) {
    for (AddedToken &token : namedTokens()) {
      token.id = idOf(token.content).value_or(-1);
      if (token.id >= 0) add(std::move(token));
    }
    if (isWordPiece) {
      special_.begin = *findSpecial({"cls_token", "bos_token"}, {"[CLS]"}, true);
      special_.end = *findSpecial({"sep_token", "eos_token"}, {"[SEP]"}, true);
      special_.mask = findSpecial({"mask_token"}, {"[MASK]"}, false);
      findSpecial({"unk_token"}, {"[UNK]"}, false);
      findSpecial({"pad_token"}, {"[PAD]"}, false);
    } else {
      // RoBERTa's vocabulary has GPT-2's token too, as an ordinary one.
      special_.begin = *findSpecial({"bos_token", "cls_token"}, {"<s>", "<|endoftext|>"}, true);
      special_.end = *findSpecial({"eos_token", "sep_token"}, {"</s>", "<|endoftext|>"}, true);
      special_.mask = findSpecial({"mask_token"}, {"<mask>"}, false);
      findSpecial({"unk_token"}, {"<unk>"}, false);
      findSpecial({"pad_token"}, {"<pad>"}, false);
    }
    std::int64_t next = model_->vocabulary().size();
    for (auto [id, token] : added_) {
      if (id > next) {
        fail("{}: the added token '{}' has id {}, but no token has id {}", file_.string(),
             token.content, id, next);
      }
      next = std::max(next, id + 1);
      if (token.isNormalized) token.content = model_->normalize(token.content);
      (token.isNormalized ? normalized_ : raw_).add(token);
    }
  }

  fs::path file_;
  std::map<std::string_view, std::string> files_;
  Document settings_;
  std::unique_ptr<const Subwords> model_;
  SpecialTokens special_;
  std::map<std::int64_t, AddedToken> added_;
  AddedTokens raw_, normalized_;
};

}  // namespace

std::shared_ptr<const Tokenizer> loadPretrained(const fs::path &file) try {
  return std::make_shared<PretrainedTokenizer>(file);
} catch (const Document::exception &error) {
  fail("{} or the settings beside it do not describe a tokenizer: {}", file.string(), error.what());
}

}  // namespace fleet::runtime
