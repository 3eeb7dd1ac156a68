// All-reduces: at once over the process's own group, or beside the step on a ring.

#include "runtime/communication/axes.h"
#include "runtime/communication/communication.h"
#include "runtime/core/device_group.h"
#include "runtime/core/reduction.h"
#include "runtime/distributed/cluster/halves.h"
#include "runtime/distributed/cluster/ring.h"

namespace fleet::runtime {
namespace {

/// Sends the step's floats as one message, and its integers as another. All inputs are packed
/// before an output is written, since the two may share memory.
class AllReduce {
 public:
  explicit AllReduce(const BoundStep &bound) : bound_(bound), settings_(bound.step.all_reduce()) {
    std::size_t bytes = 0;
    std::size_t integerBytes = 0;
    for (int index = 0; index < bound.step.inputs_size(); ++index) {
      const std::size_t size = bound.inputs[index].bytes.size();
      if (dtypeOf(index) == plan::FLOAT32) {
        floats_.push_back({index, bytes});
        bytes += settings_.half() ? size / sizeof(float) * kHalfBytes : size;
      } else {
        integers_.push_back({index, integerBytes});
        integerBytes += divideUp(size, sizeof(std::int64_t)) * sizeof(std::int64_t);
      }
    }
    words_ = divideUp(bytes, sizeof(float));
    ownIntegers_.resize(integerBytes);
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
      unpack(ownIntegers_);
    }
  }

 private:
  /// An operand's place in its message.
  struct Packed {
    int index;
    std::size_t offset;
  };

  [[nodiscard]] plan::DType dtypeOf(int index) const { return bound_.step.inputs(index).dtype(); }

  void pack(std::span<float> message) {
    message_ = message;
    if (!message.empty()) message.back() = 0;
    for (const auto [index, offset] : floats_) {
      std::byte *place = std::as_writable_bytes(message).data() + offset;
      if (settings_.half()) {
        narrowToHalves(bound_.inputs[index].as<float>(), place);
      } else {
        std::ranges::copy(bound_.inputs[index].bytes, place);
      }
    }
    for (const auto [index, offset] : integers_)
      std::ranges::copy(bound_.inputs[index].bytes, ownIntegers_.data() + offset);
  }

  void finish(Group &group) {
    const Reduction sum = settings_.half() ? Reduction::HalfSum : Reduction::Sum;
    if (!message_.empty())
      group.allReduce(message_, settings_.reduction() == plan::SUM ? sum : Reduction::Max);
    if (!ownIntegers_.empty()) {
      // A group combines only floats, so each member combines the integers of all.
      sizes_.assign(group.size(), ownIntegers_.size());
      allIntegers_.resize(group.size() * ownIntegers_.size());
      group.allGather(ownIntegers_, sizes_, allIntegers_);
    }
    unpack(allIntegers_);
  }

  /// Writes the outputs. `integers` has the message of each member.
  void unpack(std::span<const std::byte> integers) const {
    for (const auto [index, offset] : floats_) {
      const View &output = bound_.outputs[index];
      const std::byte *place = std::as_bytes(message_).data() + offset;
      if (settings_.half()) {
        widenHalves(place, output.as<float>());
      } else {
        std::copy_n(place, output.bytes.size(), output.bytes.data());
      }
    }
    for (const auto [index, offset] : integers_) {
      const std::span<std::byte> totals = bound_.outputs[index].bytes;
      fillWithIdentity(settings_.reduction(), dtypeOf(index), totals);
      for (std::size_t member = 0; member < integers.size(); member += ownIntegers_.size())
        combine(settings_.reduction(), dtypeOf(index), totals, integers.data() + member + offset);
    }
  }

  BoundStep bound_;
  const plan::AllReduce &settings_;
  std::vector<Packed> floats_, integers_;
  std::size_t words_ = 0;
  /// A ring's message, which must outlive the step's use of scratch memory.
  std::vector<float> own_;
  std::span<float> message_;
  std::vector<std::byte> ownIntegers_, allIntegers_;
  std::vector<std::size_t> sizes_;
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
