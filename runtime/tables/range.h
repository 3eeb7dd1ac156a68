#pragma once

#include <numeric>

#include "runtime/tables/shards.h"

namespace fleet::runtime {

/// A block of rows that is an ordinary variable, under the ids of the whole.
class Range final : public RowStore {
 public:
  Range(Scope scope, plan::Block block) : scope_(std::move(scope)), block_(std::move(block)) {}

  [[nodiscard]] std::int64_t width() const override { return block_.width(); }
  [[nodiscard]] std::int64_t size() override { return block_.end() - block_.begin(); }
  [[nodiscard]] bool isHashed() const override { return false; }

  [[nodiscard]] std::vector<std::int64_t> ids() override {
    std::vector<std::int64_t> all(size());
    std::iota(all.begin(), all.end(), block_.begin());
    return all;
  }

  void read(std::span<const Read> reads, Use /*use*/) override {
    const auto &[column, ids, rows] = reads.front();
    forEachRow(ids, [&](float *row, std::size_t at) { std::copy_n(row, width(), &rows[at]); });
  }

  void write(Ids ids, std::span<const Write> writes, bool /*counts*/) override {
    const std::span<const float> rows = writes.front().rows;
    forEachRow(ids, [&](float *row, std::size_t at) { std::copy_n(&rows[at], width(), row); });
  }

 private:
  void forEachRow(Ids ids, const auto &visit) {
    constexpr std::size_t kAhead = 16;
    const std::span<float> values = variableIn(scope_, block_.name()).values<float>();
    if (std::ssize(values) != size() * width()) fail("'{}' has changed its shape", block_.name());
    const auto rowOf = [&](std::int64_t id) {
      if (id < block_.begin() || id >= block_.end()) fail("'{}' has no row {}", block_.name(), id);
      return values.data() + (id - block_.begin()) * width();
    };
    for (std::size_t i = 0; i < ids.size(); ++i) {
      if (i + kAhead < ids.size()) __builtin_prefetch(rowOf(ids[i + kAhead]));
      visit(rowOf(ids[i]), i * width());
    }
  }

  Scope scope_;
  plan::Block block_;
};

}  // namespace fleet::runtime
