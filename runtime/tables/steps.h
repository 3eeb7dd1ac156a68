#pragma once

#include "runtime/core/binding.h"
#include "runtime/tables/row_store.h"

namespace fleet::runtime {

/// Throws if the scope has no such table.
[[nodiscard]] RowStore &tableIn(Scope &scope, std::string_view name);

/// The rows of a table that this process holds itself, which under geo are a copy.
[[nodiscard]] HashTable &ownRowsIn(Scope &scope, std::string_view name);

[[nodiscard]] Action bindMakeTable(const BoundStep &bound);
[[nodiscard]] Action bindLookup(const BoundStep &bound);
[[nodiscard]] Action bindStore(const BoundStep &bound);
[[nodiscard]] Action bindTreeSample(const BoundStep &bound);

/// Starts the lookups of a later step of `function` whose ids are fed.
void prefetch(const plan::Function &function, Scope &scope, std::span<const Tensor *const> feeds);

}  // namespace fleet::runtime
