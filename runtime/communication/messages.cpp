// The steps that send to and receive from processes of the other kind.

#include <numeric>

#include "runtime/communication/communication.h"
#include "runtime/core/device_group.h"
#include "runtime/core/messenger.h"
#include "runtime/core/reduction.h"
#include "runtime/tables/row_merger.h"
#include "runtime/tables/shards.h"

namespace fleet::runtime {
namespace {

using Bytes = std::span<std::byte>;

/// How two messages' parts for `operand` become one: they are joined if its size depends on `dim`.
MessagePart::Merge mergeOf(const plan::Operand &operand, plan::Dim dim) {
  if (uses(operand, dim)) return MessagePart::Merge::Join;
  return operand.dtype() == plan::FLOAT32 ? MessagePart::Merge::Sum : MessagePart::Merge::KeepFirst;
}

/// Reduces a sparse gradient to the rows that one server needs.
class Router {
 public:
  explicit Router(const plan::Sparse &sparse) : sparse_(sparse) {}

  void route(const plan::Job &job, int server, std::span<MessagePart> parts) {
    if (!shards_ && !sparse_.table().empty()) shards_.emplace(job, sparse_.table());
    const auto isWanted = [&](std::int64_t id) {
      return shards_ ? shards_->isOn(server, id) : id != kNoId;
    };
    MessagePart &rows = parts[sparse_.rows()];
    MessagePart &values = parts[sparse_.rows() + 1];
    const Ids ids(reinterpret_cast<const std::int64_t *>(rows.bytes.data()),
                  rows.bytes.size() / sizeof(std::int64_t));
    if (ids.empty()) return;
    if (rows.merge != MessagePart::Merge::Join) {
      // The receiver adds the trainers' values entry by entry, so all ids keep their places.
      masked_.assign(ids.begin(), ids.end());
      std::ranges::replace_if(masked_, std::not_fn(isWanted), kNoId);
      rows.bytes = std::as_bytes(std::span(masked_));
      return;
    }
    sums_.resize(values.bytes.size() / sizeof(float));
    const std::span given(reinterpret_cast<const float *>(values.bytes.data()), sums_.size());
    values.bytes = std::as_bytes(merger_.addUp(ids, given, sums_, isWanted));
    rows.bytes = std::as_bytes(std::span(merger_.ids()));
  }

 private:
  const plan::Sparse &sparse_;
  std::optional<Shards> shards_;
  RowMerger merger_;
  std::vector<float> sums_;
  std::vector<std::int64_t> masked_;
};

/// Sends one message for the whole process: its devices sum or join their parts first.
class Send {
 public:
  explicit Send(const BoundStep &bound)
      : bound_(bound),
        combined_(bound.inputs.size()),
        routers_(bound.step.send().sparse().begin(), bound.step.send().sparse().end()) {
    for (int index = 0; index < bound.step.inputs_size(); ++index)
      whole_.push_back({bound.inputs[index].bytes, mergeOf(bound.step.inputs(index), plan::BATCH)});
  }

  void operator()(const Peers &peers) {
    for (std::size_t index = 0; peers.devices && index < whole_.size(); ++index)
      combinePart(peers, index);
    if (peers.devices && peers.devices->rank() > 0) return;
    const plan::Exchange &send = bound_.step.send();
    Messenger &messenger = require(peers.messenger);
    for (int peer = send.begin(); peer < send.end(); ++peer) {
      parts_ = whole_;
      for (Router &router : routers_) router.route(messenger.job(), peer, parts_);
      messenger.send(peer, send.tag(), parts_, bound_.sizes.globalBatch);
    }
  }

 private:
  void combinePart(const Peers &peers, std::size_t index) {
    const plan::Operand &operand = bound_.step.inputs(static_cast<int>(index));
    const Bytes own = bound_.inputs[index].bytes;
    std::vector<std::byte> &part = combined_[index];
    if (whole_[index].merge == MessagePart::Merge::Join) {
      std::size_t perSample = elementBytes(operand.dtype());
      for (const plan::Extent &extent : operand.shape()) perSample *= Sizes{.batch = 1}.of(extent);
      part.resize(perSample * std::reduce(peers.deviceBatches.begin(), peers.deviceBatches.end()));
      gatherSamples(*peers.devices, peers.deviceBatches, perSample, sizes_, own, part);
    } else {
      part.assign(own.begin(), own.end());
      if (whole_[index].merge == MessagePart::Merge::Sum)
        peers.devices->allReduce(View{part}.as<float>(), Reduction::Sum);
    }
    whole_[index].bytes = part;
  }

  BoundStep bound_;
  std::vector<MessagePart> whole_, parts_;
  std::vector<std::vector<std::byte>> combined_;
  std::vector<Router> routers_;
  std::vector<std::size_t> sizes_;
};

/// Takes a message from each peer, in rank order, and sums or joins their parts.
class Receive {
 public:
  explicit Receive(const BoundStep &bound) : recv_(bound.step.recv()) {
    for (int index = 0; index < bound.step.outputs_size(); ++index) {
      targets_.push_back(
          {bound.outputs[index].bytes, mergeOf(bound.step.outputs(index), plan::GLOBAL_BATCH)});
    }
    for (const plan::Sparse &sparse : recv_.sparse()) {
      targets_[sparse.rows()].padding = std::byte{0xff};
      targets_[sparse.rows() + 1].padding = std::byte{0};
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
    require(peers.messenger).receive(recv_, [this](int peer, Message &message) {
      take(peer, message);
    });
    for (const Target &target : targets_) {
      if (target.filled == target.bytes.size()) continue;
      if (!target.padding) fail("'{}' arrived incomplete", recv_.tag());
      std::ranges::fill(target.bytes.subspan(target.filled), *target.padding);
    }
  }

  void take(int peer, Message &message) {
    const protocol::Header &header = message.header;
    if (!header.has_operands() || header.operands().tag() != recv_.tag() ||
        message.parts.size() != targets_.size()) {
      fail(
          "expected '{}' from peer {}, but it sent {}; every process must run its startup "
          "program once, and then its main program",
          recv_.tag(), peer, describe(header));
    }
    for (std::size_t index = 0; index < targets_.size(); ++index) {
      if (!targets_[index].take(std::as_writable_bytes(std::span(message.parts[index]))))
        fail("part {} of '{}' from peer {} has the wrong size", index, recv_.tag(), peer);
    }
  }

  struct Target {
    Bytes bytes;
    MessagePart::Merge merge = MessagePart::Merge::Sum;
    /// The byte that fills the unused entries of a sparse gradient.
    std::optional<std::byte> padding;
    std::size_t filled = 0;

    bool take(Bytes part) {
      const bool joins = merge == MessagePart::Merge::Join;
      if (joins ? part.size() > bytes.size() - filled : part.size() != bytes.size()) return false;
      if (joins || filled == 0) {
        std::ranges::copy(part, bytes.data() + filled);
        filled += part.size();
      } else if (merge == MessagePart::Merge::Sum) {
        combine(plan::SUM, View{bytes}.as<float>(), View{part}.as<float>().data());
      }
      return true;
    }
  };

  const plan::Exchange &recv_;
  std::vector<Target> targets_;
};

}  // namespace

Action bindSend(const BoundStep &bound) { return Send(bound); }

Action bindReceive(const BoundStep &bound) { return Receive(bound); }

}  // namespace fleet::runtime
