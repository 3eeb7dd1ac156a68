#include "runtime/communication/communication.h"

#include <numeric>

#include "runtime/communication/axes.h"
#include "runtime/core/device_group.h"
#include "runtime/distributed/cluster/ring.h"

namespace fleet::runtime {
namespace {

using Bytes = std::span<std::byte>;

/// Sends all the step's tensors at once. Its outputs may share memory with its inputs.
Action bindBroadcast(const BoundStep &bound) {
  std::size_t total = 0;
  for (const View &input : bound.inputs) total += input.bytes.size();
  bound.scratch.reserve(total);
  return [bound, total](const Peers &peers) {
    std::byte *next = bound.scratch.data();
    for (const View &input : bound.inputs) next = std::ranges::copy(input.bytes, next).out;
    membersOf(bound.step, peers).broadcast({bound.scratch.data(), total});
    next = bound.scratch.data();
    for (const View &output : bound.outputs) {
      std::copy_n(next, output.bytes.size(), output.bytes.data());
      next += output.bytes.size();
    }
  };
}

Action bindReduceScatter(const BoundStep &bound) {
  return [bound](const Peers &peers) {
    Group &group = membersOf(bound.step, peers);
    for (std::size_t index = 0; index < bound.inputs.size(); ++index)
      group.reduceScatter(bound.inputs[index].as<float>(), bound.outputs[index].as<float>());
  };
}

Action bindOpenRing(const plan::OpenRing &open) {
  return [&open](const Peers &peers) {
    if (peers.cluster == nullptr) return;
    std::vector<int> everyone(peers.cluster->group().size());
    std::iota(everyone.begin(), everyone.end(), 0);
    peers.cluster->openRing(
        open.ring(),
        open.ranks().empty() ? everyone : std::vector(open.ranks().begin(), open.ranks().end()));
  };
}

Action bindAllGather(const BoundStep &bound) {
  return [bound, sizes = std::vector<std::size_t>()](const Peers &peers) mutable {
    if (bound.sizes.globalBatch == 0) return;
    for (std::size_t index = 0; index < bound.inputs.size(); ++index) {
      const Bytes all = bound.outputs[index].bytes;
      gatherSamples(membersOf(bound.step, peers), peers.batches,
                    all.size() / bound.sizes.globalBatch, sizes, bound.inputs[index].bytes, all);
    }
  };
}

Action bindAllStack(const BoundStep &bound) {
  std::function<void(Group &)> stack = [bound,
                                        sizes = std::vector<std::size_t>()](Group &group) mutable {
    for (std::size_t index = 0; index < bound.inputs.size(); ++index) {
      sizes.assign(group.size(), bound.inputs[index].bytes.size());
      group.allGather(bound.inputs[index].bytes, sizes, bound.outputs[index].bytes);
    }
  };
  return [&step = bound.step, stack = std::move(stack)](const Peers &peers) {
    if (step.has_axis()) return axisOf(step, peers).post(stack);
    stack(require(peers.group));
  };
}

}  // namespace

void gatherSamples(Group &group, std::span<const std::int64_t> batches, std::size_t perSample,
                   std::vector<std::size_t> &sizes, Bytes mine, Bytes all) {
  sizes.clear();
  for (const std::int64_t batch : batches) sizes.push_back(batch * perSample);
  group.allGather(mine, sizes, all);
}

Action bindCommunication(const BoundStep &bound) {
  switch (bound.step.action_case()) {
    case plan::Step::kAllReduce:
      return bindAllReduce(bound);
    case plan::Step::kBroadcast:
      return bindBroadcast(bound);
    case plan::Step::kAwait:
      return bindAwait(bound);
    case plan::Step::kOpenRing:
      return bindOpenRing(bound.step.open_ring());
    case plan::Step::kBarrier:
      return [&step = bound.step](const Peers &peers) {
        membersOf(step, peers).allReduce({}, Reduction::Sum);
      };
    case plan::Step::kHandOver:
      return bindHandOver(bound);
    case plan::Step::kReduceScatter:
      return bindReduceScatter(bound);
    case plan::Step::kAllGather:
      return bindAllGather(bound);
    case plan::Step::kAllStack:
      return bindAllStack(bound);
    case plan::Step::kSend:
      return bindSend(bound);
    case plan::Step::kRecv:
      return bindReceive(bound);
    default:
      fail("the plan has a kind of step that this version of Fleet does not know");
  }
}

}  // namespace fleet::runtime
