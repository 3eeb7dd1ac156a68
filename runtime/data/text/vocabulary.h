#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace fleet::runtime {

struct TokenHash : std::hash<std::string_view> {
  using is_transparent = void;
};

using TokenMap = std::unordered_map<std::string, std::int64_t, TokenHash, std::equal_to<>>;

/// Tokens, numbered from 0.
class Vocabulary {
 public:
  /// Reads one token a line, without the spaces after it. Blank lines take an id, except at the
  /// end.
  [[nodiscard]] static Vocabulary read(const std::filesystem::path &file);
  void write(const std::filesystem::path &file) const;

  /// A token that is added twice is found under its last id.
  void add(std::string token);
  /// Adds the new tokens of `counts`, most frequent first and then in byte order, up to `maxSize`.
  void addMostFrequent(const TokenMap &counts, std::int64_t maxSize);

  [[nodiscard]] std::int64_t size() const { return std::ssize(tokens_); }
  [[nodiscard]] std::optional<std::int64_t> find(std::string_view token) const;
  /// Returns a token's id. Throws, naming `file`, if the token is absent.
  [[nodiscard]] std::int64_t require(std::string_view token,
                                     const std::filesystem::path &file) const;
  /// Returns the token of an id. Throws if there is no such id.
  [[nodiscard]] const std::string &operator[](std::int64_t id) const;

 private:
  std::vector<std::string> tokens_;
  TokenMap ids_;
};

/// The ids before the first -1.
[[nodiscard]] std::span<const std::int64_t> beforePadding(std::span<const std::int64_t> ids);

}  // namespace fleet::runtime
