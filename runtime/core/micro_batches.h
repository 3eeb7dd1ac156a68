#pragma once

#include "runtime/core/binding.h"

namespace fleet::runtime {

/// The sizes of micro-batch `index`. The first micro-batch is never smaller than another.
[[nodiscard]] Sizes sizesOfMicroBatch(const plan::MicroBatches &parts, Sizes whole,
                                      std::int64_t index);

/// How far apart the micro-batches' copies of a buffer lie.
[[nodiscard]] std::size_t keptBytes(const plan::MicroBatches &parts, const plan::Operand &kept,
                                    const Sizes &whole);

/// Visits the passes of the micro-batches that have samples: as many forward passes as may be in
/// flight, and then a backward pass and a forward pass in turns.
void forEachPass(const plan::MicroBatches &parts, std::int64_t batch,
                 const std::function<void(const Steps &, std::int64_t index)> &visit);

/// Returns the steps of all the passes that forEachPass() visits.
[[nodiscard]] std::vector<Placed> unrollMicroBatches(const plan::MicroBatches &parts,
                                                     const Placement &placement,
                                                     std::int64_t mostPositions);

}  // namespace fleet::runtime
