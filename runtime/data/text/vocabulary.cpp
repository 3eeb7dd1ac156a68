#include "runtime/data/text/vocabulary.h"

#include <algorithm>
#include <utility>

#include "runtime/base/fail.h"
#include "runtime/base/files.h"
#include "runtime/data/files/line_reader.h"

namespace fleet::runtime {

namespace fs = std::filesystem;

Vocabulary Vocabulary::read(const fs::path &file) {
  Vocabulary vocabulary;
  std::int64_t blanks = 0;
  forEachLine(file, [&](std::string_view line) {
    line = line.substr(0, line.find_last_not_of(" \t") + 1);
    if (line.empty()) {
      ++blanks;
      return;
    }
    for (; blanks > 0; --blanks) vocabulary.add("");
    vocabulary.add(std::string(line));
  });
  return vocabulary;
}

void Vocabulary::write(const fs::path &file) const {
  std::string text;
  for (const std::string &token : tokens_) text.append(token).push_back('\n');
  writeFile(file, text);
}

void Vocabulary::add(std::string token) {
  ids_[token] = size();
  tokens_.push_back(std::move(token));
}

void Vocabulary::addMostFrequent(const TokenMap &counts, std::int64_t maxSize) {
  std::vector<std::pair<std::int64_t, std::string_view>> ranking;
  for (const auto &[token, count] : counts) {
    if (!find(token)) ranking.emplace_back(-count, token);
  }
  std::ranges::sort(ranking);
  for (std::size_t i = 0; i < ranking.size() && size() < maxSize; ++i)
    add(std::string(ranking[i].second));
}

std::optional<std::int64_t> Vocabulary::find(std::string_view token) const {
  const auto found = ids_.find(token);
  return found != ids_.end() ? std::optional(found->second) : std::nullopt;
}

std::int64_t Vocabulary::require(std::string_view token, const fs::path &file) const {
  const std::optional<std::int64_t> id = find(token);
  if (!id) fail("{} lacks the token '{}'", file.string(), token);
  return *id;
}

const std::string &Vocabulary::operator[](std::int64_t id) const {
  if (id < 0 || id >= size()) fail("no token {} in a vocabulary of {}", id, size());
  return tokens_[id];
}

std::span<const std::int64_t> beforePadding(std::span<const std::int64_t> ids) {
  return {ids.begin(), std::ranges::find(ids, -1)};
}

}  // namespace fleet::runtime
