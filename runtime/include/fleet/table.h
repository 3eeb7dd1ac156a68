#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "fleet/tensor.h"

namespace fleet {

/// An embedding's rows, which are found by id. An `is_distributed` embedding has a table, and so
/// does an `is_sparse` one on a trainer under servers. Under servers, each call on a trainer asks
/// the servers. Any thread may call the methods.
///
///   Tensor rows = global_scope().find_table("emb")->get(std::array<std::int64_t, 2>{7, 1L << 40});
class Table {
 public:
  virtual ~Table() = default;

  [[nodiscard]] virtual std::int64_t width() const = 0;
  /// The ids that have a row, in rising order.
  [[nodiscard]] virtual std::vector<std::int64_t> ids() = 0;
  /// The number of ids that have a row.
  [[nodiscard]] virtual std::int64_t size() = 0;

  /// Returns what a training step would read for these ids, as [ids, width]. It creates no row.
  [[nodiscard]] virtual Tensor get(std::span<const std::int64_t> ids) = 0;
  /// Overwrites the rows of `ids`, and creates missing rows however rarely their ids have been
  /// seen. Only the process that holds the rows can set them.
  virtual void set(std::span<const std::int64_t> ids, const Tensor &rows) = 0;
};

}  // namespace fleet
