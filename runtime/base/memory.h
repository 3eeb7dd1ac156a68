#pragma once

// Errors for a lack of memory. Linux grants more memory than it has and kills the process that uses
// it, so large needs are checked before they are met.

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

#include "fleet/error.h"

namespace fleet {

/// An Error whose message names what needs the memory, and how much.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

/// The memory that this process may use, in bytes and including swap, on this machine and within
/// the limits of its cgroups.
struct MemoryLimits {
  std::uint64_t total;
  /// The memory that no process holds. The file cache counts as available.
  std::uint64_t available;
};

/// Reads the limits from the proc/ and sys/ folders under `root`.
[[nodiscard]] MemoryLimits memoryLimits(const std::filesystem::path &root = "/");

/// Throws unless `what`, which holds `held` bytes, can have `more`. Most calls for a few bytes cost
/// nothing: the system is asked only when the sum passes a multiple of 16 MiB.
void requireMemory(std::string_view what, std::uint64_t more, std::uint64_t held = 0);

/// Reports that the system has refused the `bytes` that `what` needs.
[[noreturn]] void failAllocation(std::string_view what, std::uint64_t bytes);

/// Makes room in `values` for `more` elements, or throws OutOfMemory.
template <typename T>
void reserveMore(std::string_view what, std::vector<T> &values, std::size_t more) {
  const std::size_t size = values.size();
  if (size + more <= values.capacity()) return;
  // Growing holds the old block and the new one at once.
  const std::size_t growth = std::max(size, more);
  requireMemory(what, growth * sizeof(T), size * sizeof(T));
  try {
    values.reserve(size + growth);
  } catch (const std::bad_alloc &) {
    failAllocation(what, (size + growth) * sizeof(T));
  }
}

/// Rethrows the exception that is being handled. A lack of memory, std::bad_alloc included, becomes
/// an OutOfMemory whose message begins with `place`.
[[noreturn]] void rethrowNamingMemory(std::string_view place);

}  // namespace fleet
