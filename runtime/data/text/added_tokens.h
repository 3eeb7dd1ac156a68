#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/data/text/vocabulary.h"

namespace fleet::runtime {

/// A token that is never split, wherever the text has it: Hugging Face's AddedToken.
struct AddedToken {
  std::string content;
  std::int64_t id = 0;
  bool isNormalized = false;  ///< The token is looked for in the normalized text.
  bool isSingleWord = false;  ///< The token does not match inside a word.
  bool stripsLeft = false;    ///< The token takes the whitespace before it.
  bool stripsRight = false;
};

/// Finds added tokens in text. The leftmost match wins, and the longest among matches that start
/// together.
class AddedTokens {
 public:
  void add(AddedToken token);
  [[nodiscard]] bool empty() const { return tokens_.empty(); }

  /// Appends the ids of the tokens in `text`, and calls `onText` for each part between them.
  void split(std::string_view text, std::vector<std::int64_t> &ids,
             const std::function<void(std::string_view)> &onText) const;

 private:
  [[nodiscard]] const AddedToken *findAtStart(std::string_view text) const;

  std::vector<AddedToken> tokens_;
  TokenMap indices_;
  std::array<bool, 256> isFirstByte_{};
  /// The tokens' lengths, longest first, indexed by their first byte.
  std::array<std::set<std::size_t, std::greater<>>, 256> lengths_;
};

}  // namespace fleet::runtime
