#include "runtime/data/text/added_tokens.h"

#include <algorithm>

#include "runtime/data/text/unicode.h"

namespace fleet::runtime {
namespace {

/// The last code point of `text`, which is not empty, as its bytes.
std::string_view lastCharacter(std::string_view text) {
  std::size_t start = text.size() - 1;
  while (start > 0 && (text[start] & 0xc0) == 0x80) --start;
  return text.substr(start);
}

char32_t firstCode(std::string_view text) { return takeCodePoint(text); }

bool touchesWord(std::string_view before, std::string_view after) {
  return (!before.empty() && isWordCharacter(firstCode(lastCharacter(before)))) ||
         (!after.empty() && isWordCharacter(firstCode(after)));
}

}  // namespace

void AddedTokens::add(AddedToken token) {
  if (token.content.empty() || !indices_.emplace(token.content, tokens_.size()).second) return;
  const unsigned char first = token.content[0];
  isFirstByte_[first] = true;
  lengths_[first].insert(token.content.size());
  tokens_.push_back(std::move(token));
}

const AddedToken *AddedTokens::findAtStart(std::string_view text) const {
  for (const std::size_t length : lengths_[static_cast<unsigned char>(text[0])]) {
    const auto found = indices_.find(text.substr(0, length));
    if (found != indices_.end()) return &tokens_[found->second];
  }
  return nullptr;
}

void AddedTokens::split(std::string_view text, std::vector<std::int64_t> &ids,
                        const std::function<void(std::string_view)> &onText) const {
  std::size_t done = 0;
  const auto mayStart = [&](unsigned char byte) { return isFirstByte_[byte]; };
  for (std::size_t at = 0;;) {
    at = std::find_if(text.begin() + at, text.end(), mayStart) - text.begin();
    if (at == text.size()) break;
    const std::size_t start = at;
    const AddedToken *token = findAtStart(text.substr(at));
    at += token != nullptr ? token->content.size() : 1;
    if (token == nullptr ||
        (token->isSingleWord && touchesWord(text.substr(0, start), text.substr(at))))
      continue;
    std::string_view before = start > done ? text.substr(done, start - done) : "";
    while (token->stripsLeft && !before.empty() && isSpace(firstCode(lastCharacter(before))))
      before.remove_suffix(lastCharacter(before).size());
    if (!before.empty()) onText(before);
    ids.push_back(token->id);
    done = at;
    for (std::string_view rest = text.substr(at);
         token->stripsRight && !rest.empty() && isSpace(takeCodePoint(rest));)
      done = text.size() - rest.size();
  }
  if (done < text.size()) onText(text.substr(done));
}

}  // namespace fleet::runtime
