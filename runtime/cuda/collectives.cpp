#include "runtime/cuda/collectives.h"

#include "runtime/communication/axes.h"
#include "runtime/kernels/convention.h"

namespace fleet::runtime::cuda {
namespace {

using Collective = std::function<void(NcclLink &)>;

constexpr std::string_view kDoing = "start a collective";
constexpr std::size_t kHalfBytes = 2;

std::size_t floatsIn(const View &view) { return view.bytes.size() / sizeof(float); }

/// Binds an all-reduce whose tensors travel as one message of half floats.
Collective bindHalfSum(Gpu &gpu, const PlacedStep &placed) {
  std::size_t total = 0;
  for (const View &input : placed.inputs) total += floatsIn(input);
  const Memory message = gpu.allocate(total * kHalfBytes, "fp16_allreduce");
  const auto convert = [=](CUfunction kernel, const std::vector<View> &views, bool packs,
                           CUstream stream) {
    std::uint64_t next = addressOf(message.get());
    for (const View &view : views) {
      std::array<std::uint64_t, 3> arguments = {next, addressOf(view.bytes.data()), floatsIn(view)};
      if (packs) std::swap(arguments[0], arguments[1]);
      launch(kernel, {divideUp(floatsIn(view), kThreadsPerBlock)}, arguments, stream);
      next += floatsIn(view) * kHalfBytes;
    }
  };
  return [=, narrow = gpu.builtin("narrow"), widen = gpu.builtin("widen")](NcclLink &link) {
    convert(narrow, placed.inputs, /*packs=*/true, link.stream());
    link.start(ringOf(placed.step), total * kHalfBytes, [&](ncclComm_t ring) {
      check(nccl().ncclAllReduce(message.get(), message.get(), total, ncclFloat16, ncclSum, ring,
                                 link.stream()),
            kDoing);
    });
    convert(widen, placed.outputs, /*packs=*/false, link.stream());
  };
}

/// Gathers the samples of all ranks. Their numbers may differ, so each rank broadcasts its own.
void gatherSamples(const View &mine, const View &all, std::span<const std::int64_t> batches,
                   std::int64_t globalBatch, int rank, ncclComm_t ring, CUstream stream) {
  std::byte *next = all.bytes.data();
  for (int root = 0; root < std::ssize(batches); ++root) {
    const std::size_t bytes = all.bytes.size() / globalBatch * batches[root];
    if (bytes == 0) continue;
    check(nccl().ncclBroadcast(root == rank ? mine.bytes.data() : next, next, bytes, ncclUint8,
                               root, ring, stream),
          kDoing);
    next += bytes;
  }
}

ncclResult_t start(const plan::Step &step, plan::DType dtype, const View &input, const View &output,
                   ncclComm_t ring, CUstream stream) {
  const void *from = input.bytes.data();
  void *to = output.bytes.data();
  if (step.has_broadcast())
    return nccl().ncclBroadcast(from, to, input.bytes.size(), ncclUint8, 0, ring, stream);
  if (step.has_all_stack())
    return nccl().ncclAllGather(from, to, input.bytes.size(), ncclUint8, ring, stream);
  if (step.has_reduce_scatter())
    return nccl().ncclReduceScatter(from, to, floatsIn(output), ncclFloat32, ncclSum, ring, stream);
  const ncclRedOp_t kind = step.all_reduce().reduction() == plan::SUM ? ncclSum : ncclMax;
  const ncclDataType_t integers = dtype == plan::INT64 ? ncclInt64 : ncclInt32;
  return nccl().ncclAllReduce(from, to, input.bytes.size() / elementBytes(dtype),
                              dtype == plan::FLOAT32 ? ncclFloat32 : integers, kind, ring, stream);
}

}  // namespace

bool isCollective(const plan::Step &step) {
  return step.has_all_reduce() || step.has_broadcast() || step.has_all_gather() ||
         step.has_all_stack() || step.has_reduce_scatter();
}

Collective bindCollective(Gpu &gpu, const PlacedStep &placed, std::span<const std::int64_t> batches,
                          int rank) {
  if (placed.step.all_reduce().half()) return bindHalfSum(gpu, placed);
  std::size_t bytes = 0;
  for (const View &input : placed.inputs) bytes += input.bytes.size();
  if (placed.step.has_broadcast() && rank != 0) bytes = 0;
  return [=, batches = std::vector(batches.begin(), batches.end())](NcclLink &link) {
    const auto calls = [&](ncclComm_t ring) {
      for (std::size_t index = 0; index < placed.inputs.size(); ++index) {
        const View &input = placed.inputs[index];
        const View &output = placed.outputs[index];
        if (output.bytes.empty()) continue;
        if (placed.step.has_all_gather()) {
          gatherSamples(input, output, batches, placed.sizes.globalBatch, rank, ring,
                        link.stream());
        } else {
          const plan::DType dtype = placed.step.inputs(static_cast<int>(index)).dtype();
          check(start(placed.step, dtype, input, output, ring, link.stream()), kDoing);
        }
      }
    };
    link.start(ringOf(placed.step), bytes, std::cref(calls));
  };
}

}  // namespace fleet::runtime::cuda
