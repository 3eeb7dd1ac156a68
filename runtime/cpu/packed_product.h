#pragma once

#include "runtime/core/binding.h"
#include "runtime/x86/packed_kernel.h"

namespace fleet::runtime {

using x86::packed::Windows;

/// Divides Fleet's packed product among the threads of a team.
class PackedProduct {
 public:
  using Operand = x86::packed::Operand;

  /// Each window of `result` must be one line, within its image. No size may be zero.
  PackedProduct(const Operand &lhs, const Operand &rhs, const Windows &result, ThreadTeam &team);

  [[nodiscard]] std::size_t scratchBytes() const;
  /// The result depends on the number of threads, and not on their timing.
  void run(std::byte *scratch) const;

  Operand lhs, rhs;
  Windows result;

 private:
  void addTerms(const float *terms, std::int64_t part) const;

  ThreadTeam *team_;
  std::int64_t depth_;
  /// Into how many parts the threads cut the rows, the columns and the sum.
  std::int64_t down_ = 1, across_ = 1, deep_ = 1;
};

}  // namespace fleet::runtime
