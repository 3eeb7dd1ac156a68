#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstring>
#include <shared_mutex>

#include "runtime/base/random.h"
#include "runtime/plan/plan.pb.h"
#include "runtime/tables/admission.h"
#include "runtime/tables/frozen_rows.h"
#include "runtime/tables/row_store.h"

namespace fleet::runtime {

/// A table in this process's memory. An id lies beside all its columns, in chunks that never move,
/// and the index holds only the rows' numbers.
class HashTable final : public RowStore {
 public:
  /// Throws if the cap leaves no room for a row.
  explicit HashTable(plan::MakeTable spec);
  HashTable(const HashTable &) = delete;
  HashTable &operator=(const HashTable &) = delete;

  [[nodiscard]] std::int64_t width() const override { return spec_.width(); }
  [[nodiscard]] std::vector<std::int64_t> ids() override;
  [[nodiscard]] std::int64_t size() override;
  [[nodiscard]] bool isHashed() const override { return true; }
  [[nodiscard]] HashTable *ownRows() override { return this; }
  void read(std::span<const Read> reads, Use use) override;
  void write(Ids ids, std::span<const Write> writes, bool counts) override;

  /// What decides which ids get a row, and which ids lose their rows.
  struct Usage {
    std::vector<std::int64_t> waiting;  ///< As from Admission.
    std::vector<bool> isRecent;
    std::size_t hand = 0;
  };
  struct Frozen {
    std::shared_ptr<FrozenRows> rows;  ///< Each is its id, and then its columns.
    Usage usage;
  };

  /// Takes hardly any time. The rows of an earlier call must be out of use.
  [[nodiscard]] Frozen freeze();
  /// Where a column lies in a frozen row.
  [[nodiscard]] std::size_t offsetOf(std::string_view column) const {
    return sizeof(std::int64_t) + columnNamed(column) * width() * sizeof(float);
  }
  /// Adds the counts. The rest of `usage` is taken only if it has an entry for each row.
  void adopt(Usage usage);

  /// Drops all rows and counts.
  void clear();
  /// Of the rows, the index and the counts.
  [[nodiscard]] std::size_t bytes();

 private:
  enum class Row : std::uint32_t {};
  static constexpr Row kAbsent{~0U};

  /// Lets the index hash and compare rows by their ids.
  struct ById {
    using is_transparent = void;  // NOLINT(readability-identifier-naming)

    [[nodiscard]] static std::int64_t idOf(std::int64_t id) { return id; }
    [[nodiscard]] std::int64_t idOf(Row row) const { return table->idOf(row); }
    std::size_t operator()(auto key) const { return scramble(idOf(key)); }
    bool operator()(auto lhs, auto rhs) const { return idOf(lhs) == idOf(rhs); }

    const HashTable *table;
  };

  [[nodiscard]] std::byte *addressOf(Row row) const {
    const auto number = static_cast<std::size_t>(row);
    return starts_[number >> chunkBits_] + (number & ((1U << chunkBits_) - 1)) * rowBytes_;
  }
  [[nodiscard]] std::int64_t idOf(Row row) const {
    std::int64_t id = 0;
    std::memcpy(&id, addressOf(row), sizeof id);
    return id;
  }
  [[nodiscard]] float *valuesOf(Row row, int column) const {
    return reinterpret_cast<float *>(addressOf(row) + sizeof(std::int64_t)) + column * width();
  }

  [[nodiscard]] int columnNamed(std::string_view name) const;
  [[nodiscard]] Row find(Ids ids, std::size_t position) const;
  void initialize(std::int64_t id, int column, float *values) const;
  /// The row's values are still to be set.
  Row add(std::int64_t id, FrozenRows *frozen);
  Row evict();

  plan::MakeTable spec_;
  std::size_t rowBytes_;
  unsigned chunkBits_;
  Admission admission_;
  std::size_t mostRows_ = static_cast<std::size_t>(kAbsent);

  std::shared_mutex mutex_;
  std::vector<Tensor> chunks_;
  std::vector<std::byte *> starts_;  ///< Where each chunk begins.
  absl::flat_hash_set<Row, ById, ById> index_{0, ById{this}, ById{this}};
  std::vector<bool> isRecent_;  ///< Whether each row was updated since the hand last passed it.
  std::size_t hand_ = 0;
  std::weak_ptr<FrozenRows> frozen_;
};

}  // namespace fleet::runtime
