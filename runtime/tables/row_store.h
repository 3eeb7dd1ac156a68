#pragma once

#include <string_view>

#include "fleet/table.h"

namespace fleet::runtime {

using Ids = std::span<const std::int64_t>;

/// The id of an entry that is not in use.
constexpr std::int64_t kNoId = -1;

class HashTable;

/// A table as the steps of a plan use it: see `fleet.lookup` and `fleet.store`.
class RowStore : public Table {
 public:
  // An empty name stands for the first column, which is the parameter.
  struct Read {
    std::string_view column;
    Ids ids;
    std::span<float> rows;
  };
  struct Write {
    std::string_view column;
    std::span<const float> rows;
  };

  /// What rows are read for. The use decides what an id without a row gives.
  enum class Use : std::uint8_t {
    Prediction,  ///< Zeros.
    Gradient,    ///< The values that its row will start with, unless it must wait for admission.
    Update,      ///< The values that its row will start with, in any case.
  };

  virtual void read(std::span<const Read> reads, Use use) = 0;
  /// Unless it `counts`, a write admits its ids at once.
  virtual void write(Ids ids, std::span<const Write> writes, bool counts) = 0;
  /// Says that a read of these lists will come.
  virtual void prefetch(std::span<const Ids> /*lists*/) {}
  /// Whether ids come and go. Otherwise each below size() has a row.
  [[nodiscard]] virtual bool isHashed() const = 0;
  /// The rows that this process holds in a hash table, or null. Under geo they are a copy.
  [[nodiscard]] virtual HashTable *ownRows() { return nullptr; }

  [[nodiscard]] Tensor get(Ids ids) final;
  void set(Ids ids, const Tensor &rows) override;

  /// Of the arguments of set() since this was last cleared. Trainers that each have a copy of a
  /// table compare their digests.
  std::uint64_t digestOfSets = 0;
};

}  // namespace fleet::runtime
