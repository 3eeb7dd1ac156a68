#pragma once

// What the data sets of fleet/text_sets.h share.

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "fleet/text_sets.h"

namespace fleet::runtime {

using Ids = std::vector<std::int64_t>;

/// Sequences of ids, one after another in memory.
class Sequences {
 public:
  void add(std::span<const std::int64_t> ids) {
    append(ids);
    ends_.push_back(ids_.size());
  }

  [[nodiscard]] std::int64_t size() const { return std::ssize(ends_) - 1; }
  [[nodiscard]] std::span<const std::int64_t> operator[](std::int64_t i) const {
    return std::span(ids_).subspan(ends_[i], ends_[i + 1] - ends_[i]);
  }

 private:
  void append(std::span<const std::int64_t> ids);

  Ids ids_;
  std::vector<std::size_t> ends_{0};
};

/// Writes `ids` to a row of an int64 [rows, L] tensor. Throws if there are more than L.
void writeRow(const Tensor &tensor, std::size_t row, std::span<const std::int64_t> ids);

/// Throws unless there are a tokenizer and room for `least` tokens.
void checkSettings(const Tokens &tokens, std::int64_t maxLength, std::int64_t least);

/// Warns that `cut` of the samples were cut to `maxLength`, unless `cut` is 0.
void warnOfCuts(const std::string &name, std::int64_t cut, std::int64_t samples,
                std::int64_t maxLength);

}  // namespace fleet::runtime
