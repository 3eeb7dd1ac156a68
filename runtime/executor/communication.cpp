#include "runtime/executor/communication.h"

#include <numeric>

#include "runtime/cpu/steps.h"
#include "runtime/distributed/cluster.h"
#include "runtime/executor/devices.h"

namespace fleet::runtime {
namespace {

using Bytes = std::span<std::byte>;

/// Joins the samples of a group's members, who have `batches` of them.
void gatherSamples(Group &group, std::span<const std::int64_t> batches, std::size_t perSample,
                   std::vector<std::size_t> &sizes, Bytes mine, Bytes all) {
  sizes.clear();
  for (const std::int64_t batch : batches) sizes.push_back(batch * perSample);
  group.allGather(mine, sizes, all);
}

/// Sends all the step's tensors at once. Its outputs may share memory with its inputs.
Action bindBroadcast(const BoundStep &bound) {
  std::size_t total = 0;
  for (const View &input : bound.inputs) total += input.bytes.size();
  bound.scratch.reserve(total);
  return [bound, total](const Peers &peers) {
    std::byte *next = bound.scratch.data();
    for (const View &input : bound.inputs) next = std::ranges::copy(input.bytes, next).out;
    require(peers.group).broadcast({bound.scratch.data(), total});
    next = bound.scratch.data();
    for (const View &output : bound.outputs) {
      std::copy_n(next, output.bytes.size(), output.bytes.data());
      next += output.bytes.size();
    }
  };
}

Action bindReduceScatter(const BoundStep &bound) {
  for (const View &input : bound.inputs) bound.scratch.reserve(input.bytes.size());
  return [bound](const Peers &peers) {
    Group &group = require(peers.group);
    for (std::size_t index = 0; index < bound.inputs.size(); ++index) {
      const Bytes sums(bound.scratch.data(), bound.inputs[index].bytes.size());
      const Bytes own = bound.outputs[index].bytes;
      std::ranges::copy(bound.inputs[index].bytes, sums.begin());
      group.allReduce(View{sums}.as<float>(), Reduction::Sum);
      std::ranges::copy(sums.subspan(group.rank() * own.size(), own.size()), own.begin());
    }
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
      gatherSamples(require(peers.group), peers.batches, all.size() / bound.sizes.globalBatch,
                    sizes, bound.inputs[index].bytes, all);
    }
  };
}

Action bindAllStack(const BoundStep &bound) {
  return [bound, sizes = std::vector<std::size_t>()](const Peers &peers) mutable {
    Group &group = require(peers.group);
    for (std::size_t index = 0; index < bound.inputs.size(); ++index) {
      sizes.assign(group.size(), bound.inputs[index].bytes.size());
      group.allGather(bound.inputs[index].bytes, sizes, bound.outputs[index].bytes);
    }
  };
}

/// Sends one message for the whole process: its devices sum or join their parts first.
class Send {
 public:
  explicit Send(const BoundStep &bound) : bound_(bound), combined_(bound.inputs.size()) {
    for (const View &input : bound.inputs) parts_.emplace_back(input.bytes);
  }

  void operator()(const Peers &peers) {
    for (std::size_t index = 0; peers.devices && index < parts_.size(); ++index)
      combinePart(peers, index);
    if (peers.devices && peers.devices->rank() > 0) return;
    const plan::Exchange &send = bound_.step.send();
    for (int peer = send.begin(); peer < send.end(); ++peer)
      require(peers.cluster).send(peer, send.tag(), parts_);
  }

 private:
  void combinePart(const Peers &peers, std::size_t index) {
    const plan::Operand &operand = bound_.step.inputs(static_cast<int>(index));
    const Bytes own = bound_.inputs[index].bytes;
    std::vector<std::byte> &part = combined_[index];
    if (uses(operand, plan::BATCH)) {
      std::size_t perSample = elementBytes(operand.dtype());
      for (const plan::Extent &extent : operand.shape()) perSample *= Sizes{.batch = 1}.of(extent);
      part.resize(perSample * std::reduce(peers.deviceBatches.begin(), peers.deviceBatches.end()));
      gatherSamples(*peers.devices, peers.deviceBatches, perSample, sizes_, own, part);
    } else {
      part.assign(own.begin(), own.end());
      peers.devices->allReduce(View{part}.as<float>(), Reduction::Sum);
    }
    parts_[index] = part;
  }

  BoundStep bound_;
  std::vector<std::span<const std::byte>> parts_;
  std::vector<std::vector<std::byte>> combined_;
  std::vector<std::size_t> sizes_;
};

/// Takes a message from each peer, in rank order, and sums or joins their parts.
class Receive {
 public:
  explicit Receive(const BoundStep &bound) : recv_(bound.step.recv()) {
    for (int index = 0; index < bound.step.outputs_size(); ++index) {
      targets_.push_back(
          {bound.outputs[index].bytes, uses(bound.step.outputs(index), plan::GLOBAL_BATCH)});
    }
  }

  void operator()(const Peers &peers) {
    if (!peers.devices || peers.devices->rank() == 0) receive(peers);
    if (!peers.devices) return;
    for (const Target &target : targets_) peers.devices->broadcast(target.bytes);
  }

 private:
  void receive(const Peers &peers) {
    for (Target &target : targets_) target.filled = 0;
    for (int peer = recv_.begin(); peer < recv_.end(); ++peer) {
      require(peers.cluster).receive(peer, message_);
      if (message_.tag != recv_.tag() || message_.parts.size() != targets_.size()) {
        fail(
            "expected '{}' from peer {}, but it sent '{}'; every process must run its startup "
            "program once, and then its main program",
            recv_.tag(), peer, message_.tag);
      }
      for (std::size_t index = 0; index < targets_.size(); ++index) {
        if (!targets_[index].take(std::as_writable_bytes(std::span(message_.parts[index])))) {
          fail("part {} of '{}' from peer {} has the wrong size", index, recv_.tag(), peer);
        }
      }
    }
    for (const Target &target : targets_) {
      if (target.filled != target.bytes.size()) fail("'{}' arrived incomplete", recv_.tag());
    }
  }

  struct Target {
    Bytes bytes;
    bool joins = false;
    std::size_t filled = 0;

    bool take(Bytes part) {
      if (joins ? part.size() > bytes.size() - filled : part.size() != bytes.size()) return false;
      if (joins || filled == 0) {
        std::ranges::copy(part, bytes.data() + filled);
        filled += part.size();
      } else {
        combine(plan::SUM, View{bytes}.as<float>(), View{part}.as<float>().data());
      }
      return true;
    }
  };

  const plan::Exchange &recv_;
  std::vector<Target> targets_;
  Message message_;
};

}  // namespace

bool communicates(const plan::Step &step) {
  return step.has_all_reduce() || step.has_open_ring() || step.has_barrier() ||
         step.has_reduce_scatter() || step.has_broadcast() || step.has_all_gather() ||
         step.has_all_stack() || step.has_send() || step.has_recv() ||
         std::ranges::any_of(step.branch().then_steps(), communicates) ||
         std::ranges::any_of(step.branch().else_steps(), communicates);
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
      return [](const Peers &peers) { require(peers.group).allReduce({}, Reduction::Sum); };
    case plan::Step::kReduceScatter:
      return bindReduceScatter(bound);
    case plan::Step::kAllGather:
      return bindAllGather(bound);
    case plan::Step::kAllStack:
      return bindAllStack(bound);
    case plan::Step::kSend:
      return Send(bound);
    case plan::Step::kRecv:
      return Receive(bound);
    default:
      fail("the plan has a kind of step that this version of Fleet does not know");
  }
}

}  // namespace fleet::runtime
