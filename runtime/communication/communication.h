#pragma once

#include "runtime/core/binding.h"

namespace fleet::runtime {

/// Binds a collective, a send or a receive.
[[nodiscard]] Action bindCommunication(const BoundStep &bound);
[[nodiscard]] Action bindAllReduce(const BoundStep &bound);
[[nodiscard]] Action bindAwait(const BoundStep &bound);
[[nodiscard]] Action bindSend(const BoundStep &bound);
[[nodiscard]] Action bindReceive(const BoundStep &bound);

/// Joins the samples of a group's members. `batches` has each member's number of samples, and
/// `sizes` is scratch memory.
void gatherSamples(Group &group, std::span<const std::int64_t> batches, std::size_t perSample,
                   std::vector<std::size_t> &sizes, std::span<std::byte> mine,
                   std::span<std::byte> all);

}  // namespace fleet::runtime
