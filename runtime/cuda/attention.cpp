#include "runtime/cuda/steps.h"
#include "runtime/kernels/convention.h"

namespace fleet::runtime::cuda {

Work bindAttention(Gpu &gpu, const PlacedStep &placed) {
  const AttentionTask task =
      describeAttention(placed.step.attention(), placed.sizes, placed.inputs, placed.outputs);
  const std::int64_t heads = task.samples * task.heads;
  if (heads == 0) return {};
  const Memory described = gpu.upload(std::as_bytes(std::span(&task, 1)), "an attention");
  const Blocks queries{divideUp(heads * task.queryCount * kLanes, kThreadsPerBlock)};
  const Blocks keys{divideUp(heads * task.keyCount * kLanes, kThreadsPerBlock)};
  if (task.gradient == nullptr) {
    return {[=, kernel = gpu.builtin("attend")](const StreamResources &resources) {
      launch(kernel, queries, std::array<std::uint64_t, 1>{addressOf(described.get())},
             resources.stream);
    }};
  }
  const auto enqueue = [=, toQueries = gpu.builtin("attend_to_queries"),
                        toKeys = gpu.builtin("attend_to_keys")](const StreamResources &resources) {
    const std::array<std::uint64_t, 2> arguments = {addressOf(described.get()),
                                                    addressOf(resources.scratch)};
    launch(toQueries, queries, arguments, resources.stream);
    launch(toKeys, keys, arguments, resources.stream);
  };
  return {enqueue, heads * task.queryCount * sizeof(float)};
}

}  // namespace fleet::runtime::cuda
