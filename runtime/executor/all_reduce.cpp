// All-reduces: at once over the process's own group, or beside the step on a ring.

#include "runtime/distributed/halves.h"
#include "runtime/distributed/ring.h"
#include "runtime/executor/axes.h"
#include "runtime/executor/communication.h"
#include "runtime/executor/devices.h"

namespace fleet::runtime {
namespace {

/// The step's tensors as one message. All inputs are packed before an output is written, since the
/// two may share memory.
class AllReduce {
 public:
  explicit AllReduce(const BoundStep &bound) : bound_(bound), settings_(bound.step.all_reduce()) {
    std::size_t bytes = 0;
    for (const View &input : bound.inputs) bytes += packedBytes(input);
    words_ = (bytes + sizeof(float) - 1) / sizeof(float);
    if (settings_.ring() == 0) bound.scratch.reserve(words_ * sizeof(float));
  }

  void operator()(const Peers &peers) {
    if (settings_.ring() == 0) {
      pack({reinterpret_cast<float *>(bound_.scratch.data()), words_});
      finish(membersOf(bound_.step, peers));
      return;
    }
    own_.resize(words_);
    pack(own_);
    Ring *ring = peers.cluster ? peers.cluster->ring(settings_.ring()) : nullptr;
    if (peers.devices) {
      DeviceGroup members = peers.devices->over(ring ? &ring->group() : nullptr);
      finish(members);
    } else if (ring) {
      task_ = [this](Group &members) { finish(members); };
      ring->post(task_);
    } else {
      unpack();
    }
  }

 private:
  [[nodiscard]] std::size_t packedBytes(const View &view) const {
    return settings_.half() ? view.as<float>().size() * kHalfBytes : view.bytes.size();
  }

  void pack(std::span<float> message) {
    message_ = message;
    message.back() = 0;
    auto *next = reinterpret_cast<std::byte *>(message.data());
    for (const View &input : bound_.inputs) {
      if (settings_.half()) {
        narrowToHalves(input.as<float>(), next);
      } else {
        std::ranges::copy(input.bytes, next);
      }
      next += packedBytes(input);
    }
  }

  void finish(Group &group) {
    const Reduction sum = settings_.half() ? Reduction::HalfSum : Reduction::Sum;
    group.allReduce(message_, settings_.reduction() == plan::SUM ? sum : Reduction::Max);
    unpack();
  }

  void unpack() const {
    const auto *next = reinterpret_cast<const std::byte *>(message_.data());
    for (const View &output : bound_.outputs) {
      if (settings_.half()) {
        widenHalves(next, output.as<float>());
      } else {
        std::copy_n(next, output.bytes.size(), output.bytes.data());
      }
      next += packedBytes(output);
    }
  }

  BoundStep bound_;
  const plan::AllReduce &settings_;
  std::size_t words_ = 0;
  std::vector<float> own_;  ///< The scratch memory does not outlast a step of the plan.
  std::span<float> message_;
  std::function<void(Group &)> task_;
};

}  // namespace

Action bindAllReduce(const BoundStep &bound) {
  // A tensor whose size depends on the global batch has no elements in an empty step.
  if (std::ranges::all_of(bound.inputs, [](const View &input) { return input.bytes.empty(); })) {
    return [](const Peers &) {};
  }
  return AllReduce(bound);
}

Action bindAwait(const BoundStep &bound) {
  return [number = ringOf(bound.step)](const Peers &peers) {
    Ring *ring = peers.cluster ? peers.cluster->ring(number) : nullptr;
    if (ring) ring->wait();
  };
}

}  // namespace fleet::runtime
