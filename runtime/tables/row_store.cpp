#include "runtime/tables/row_store.h"

#include <xxhash.h>

#include "runtime/base/fail.h"

namespace fleet::runtime {

Tensor RowStore::get(Ids ids) {
  if (!isHashed() && !ids.empty()) {
    const auto [least, most] = std::ranges::minmax(ids);
    if (const std::int64_t count = size(); least < kNoId || most >= count)
      fail("a table of {} rows has no row {}", count, least < kNoId ? least : most);
  }
  Tensor rows(DType::Float32, {std::ssize(ids), width()});
  const Read all{{}, ids, rows.values<float>()};
  read({&all, 1}, Use::Gradient);
  return rows;
}

void RowStore::set(Ids ids, const Tensor &rows) {
  if (const Shape shape = {std::ssize(ids), width()}; rows.shape() != shape)
    fail("{} ids need rows of shape {}, not {}", ids.size(), to_string(shape),
         to_string(rows.shape()));
  const Write all{{}, rows.values<float>()};
  write(ids, {&all, 1}, /*counts=*/false);
  const std::uint64_t ofIds = XXH3_64bits(ids.data(), ids.size_bytes());
  digestOfSets += XXH3_64bits_withSeed(all.rows.data(), all.rows.size_bytes(), ofIds);
}

}  // namespace fleet::runtime
