#include "runtime/saving/weight_matcher.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "runtime/base/fail.h"
#include "runtime/data/files/text_fields.h"
#include "runtime/plan/holding.h"

namespace fleet::runtime {
namespace {

constexpr std::string_view kWhereToName = "in --fresh, or in init_from's `fresh`";

std::string_view withoutFirstPart(std::string_view name) { return name.substr(name.find('.') + 1); }

/// Whether a tensor that another program has saved stands for the variable `wanted`.
bool isAlias(std::string saved, std::string_view wanted) {
  for (const auto &[old, now] : {std::pair(".gamma", ".weight"), std::pair(".beta", ".bias")}) {
    if (saved.ends_with(old)) saved.replace(saved.rfind('.'), std::string::npos, now);
  }
  const auto isRestOf = [](std::string_view rest, std::string_view whole) {
    return rest.find('.') != std::string::npos && rest == withoutFirstPart(whole);
  };
  return saved == wanted || isRestOf(wanted, saved) || isRestOf(saved, wanted);
}

/// A name with `#` for each number. All layers of a stack then have the same names.
std::string unnumbered(std::string_view name) {
  std::string pattern;
  for (const char character : name) {
    if (!isDigit(character)) {
      pattern += character;
    } else if (!pattern.ends_with('#')) {
      pattern += '#';
    }
  }
  return pattern;
}

}  // namespace

bool beginsWith(std::string_view name, std::string_view prefix) {
  if (!name.starts_with(prefix)) return false;
  return prefix.empty() || name == prefix || !isDigit(prefix.back()) ||
         !isDigit(name[prefix.size()]);
}

bool beginsWithAny(std::string_view name, const std::vector<std::string> &prefixes) {
  return std::ranges::any_of(prefixes, [&](const std::string &prefix) {
    return !prefix.empty() && beginsWith(name, prefix);
  });
}

std::string abridged(std::span<const std::string> names) {
  constexpr std::size_t kShown = 8;
  const std::string first =
      fmt::format("{}", fmt::join(names.first(std::min(names.size(), kShown)), ", "));
  return names.size() > kShown ? fmt::format("{} and {} more", first, names.size() - kShown)
                               : first;
}

void WeightMatcher::match(const std::string &name, DType dtype, const Shape &shape) {
  if (std::ranges::count(names_, name) > 0) return;
  names_.push_back(name);
  if (beginsWithAny(name, options_.fresh)) return fresh_.push_back(name);

  const auto &entries = reader_.entries();
  auto found = entries.find(name);
  if (found == entries.end())
    found = std::ranges::find_if(entries,
                                 [&](const auto &saved) { return isAlias(saved.first, name); });
  const auto fits = [](std::int64_t saved, std::int64_t own) { return own < 0 || saved == own; };
  if (found == entries.end()) {
    fresh_.push_back(name);
  } else if (const auto &entry = found->second; entry.dtype != widened(dtype)) {
    fresh_.push_back(
        fmt::format("{} (saved as {}, not {})", name, to_string(entry.dtype), to_string(dtype)));
  } else if (!std::ranges::equal(entry.shape, shape, fits)) {
    fresh_.push_back(
        fmt::format("{} (saved as {}, not {})", name, to_string(entry.shape), to_string(shape)));
  } else {
    sources_[name] = entry.name;
    used_.insert({entry.name, entry.name + plan::kIdsSuffix});
    return;
  }
  if (!beginsWithAny(name, options_.architecture.head)) lacking_.push_back(fresh_.back());
}

void WeightMatcher::requireVariables() const {
  if (options_.needsAll && !fresh_.empty()) {
    fail(
        "{} lacks {}, which would predict at random; give the flags that the model was trained "
        "with, such as --model_size and --class_num",
        file(), abridged(fresh_));
  }
  if (!lacking_.empty()) {
    fail("{} lacks {}; build the model that was saved, or name what starts fresh {}", file(),
         abridged(lacking_), kWhereToName);
  }
}

void WeightMatcher::requirePartFits() const {
  options_.architecture.require_agreement(reader_.path(), /*any_vocabulary=*/true);
  requireVariables();
}

void WeightMatcher::requireWholeFits() const {
  const bool lacksEmbeddings = std::ranges::any_of(lacking_, [&](const std::string &name) {
    return beginsWithAny(name, options_.architecture.embeddings);
  });
  options_.architecture.require_agreement(reader_.path(), !keepsEmbeddings() && !lacksEmbeddings);
  std::vector<std::string> rest = unused();
  std::vector<std::string> nameable = names_;
  for (const std::string &saved : rest)
    nameable.insert(nameable.end(), {saved, std::string(withoutFirstPart(saved))});
  for (const std::string &prefix : options_.fresh) {
    if (std::ranges::none_of(nameable,
                             [&](const auto &name) { return beginsWithAny(name, {prefix}); }))
      fail("'{}' is to start fresh, but no variable's name begins with that", prefix);
  }
  if (sources_.empty() && !names_.empty())
    fail("{} has none of this model's variables, such as {}", file(), fresh_[0]);
  requireVariables();

  std::set<std::string> layers;
  for (const std::string &name : names_) layers.insert(unnumbered(name));
  std::erase_if(rest, [&](const std::string &saved) {
    const std::string pattern = unnumbered(saved);
    return beginsWithAny(saved, options_.fresh) ||
           beginsWithAny(withoutFirstPart(saved), options_.fresh) ||
           std::ranges::any_of(names_, [&](const auto &name) { return isAlias(saved, name); }) ||
           std::ranges::none_of(layers, [&](const auto &layer) { return isAlias(pattern, layer); });
  });
  if (!rest.empty()) {
    fail(
        "{} has layers that the model has no place for: {}; build the model that was saved, or "
        "name them {} to leave them out",
        file(), abridged(rest), kWhereToName);
  }
}

bool WeightMatcher::keepsEmbeddings() const {
  const std::vector<std::string> &embeddings = options_.architecture.embeddings;
  if (embeddings.empty()) return fresh_.empty();
  return std::ranges::any_of(
      sources_, [&](const auto &source) { return beginsWithAny(source.first, embeddings); });
}

std::vector<std::string> WeightMatcher::unused() const {
  std::vector<std::string> names;
  for (const auto &[name, entry] : reader_.entries()) {
    if (!used_.contains(name)) names.push_back(name);
  }
  return names;
}

std::string WeightMatcher::summary() const {
  std::string text = fmt::format("loaded {} variable(s) from {}", sources_.size(), file());
  if (!fresh_.empty()) text += fmt::format("\nstarting fresh: {}", abridged(fresh_));
  if (const auto names = unused(); !names.empty())
    text += fmt::format("\nnot used: {}", abridged(names));
  return text;
}

}  // namespace fleet::runtime
