#include "runtime/core/micro_batches.h"

#include "runtime/base/fail.h"

namespace fleet::runtime {

Sizes sizesOfMicroBatch(const plan::MicroBatches &parts, Sizes whole, std::int64_t index) {
  const auto [each, rest] = std::div(whole.batch, parts.count());
  whole.batch = each + (index < rest ? 1 : 0);
  whole.batchOffset += index * each + std::min(index, rest);
  return whole;
}

std::size_t keptBytes(const plan::MicroBatches &parts, const plan::Operand &kept,
                      const Sizes &whole) {
  constexpr std::int64_t kAlignedForAll = 256;
  auto bytes = static_cast<std::int64_t>(elementBytes(kept.dtype()));
  for (const std::int64_t extent : sizesOfMicroBatch(parts, whole, 0).of(kept)) bytes *= extent;
  return divideUp(bytes, kAlignedForAll) * kAlignedForAll;
}

void forEachPass(const plan::MicroBatches &parts, std::int64_t batch,
                 const std::function<void(const Steps &, std::int64_t)> &visit) {
  const std::int64_t count = std::min(parts.count(), batch);
  for (std::int64_t begun = 0, ended = 0; ended < count;) {
    if (begun < count && begun - ended < parts.in_flight()) {
      visit(parts.forward(), begun++);
    } else {
      visit(parts.backward(), ended++);
    }
  }
}

std::vector<Placed> unrollMicroBatches(const plan::MicroBatches &parts, const Placement &placement,
                                       std::int64_t mostPositions) {
  const Sizes &whole = placement.sizes;
  if (parts.largest() > 0 && whole.batch > parts.largest() * parts.count()) {
    fail(
        "the batch has {} samples, more than micro_batch_size {} times accumulate_steps {}; raise "
        "one of those",
        whole.batch, parts.largest(), parts.count());
  }
  std::vector<Placed> steps;
  const auto add = [&](const Steps &pass, std::int64_t index) {
    Placement own = placement;
    own.sizes = sizesOfMicroBatch(parts, whole, index);
    for (const plan::Operand &kept : parts.kept())
      own.buffers[kept.buffer()] += index % parts.in_flight() * keptBytes(parts, kept, whole);
    for (const plan::Scan::Slice &slice : parts.slices()) {
      const std::span<std::byte> rows = placement.viewOf(slice.whole()).bytes;
      own.buffers[slice.window()] =
          rows.data() + rows.size() / whole.batch * (own.sizes.batchOffset - whole.batchOffset);
    }
    std::ranges::move(unroll(pass.begin(), pass.end(), own, mostPositions),
                      std::back_inserter(steps));
  };
  forEachPass(parts, whole.batch, add);
  return steps;
}

}  // namespace fleet::runtime
