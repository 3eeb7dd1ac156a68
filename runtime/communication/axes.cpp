#include "runtime/communication/axes.h"

#include "runtime/communication/communication.h"
#include "runtime/distributed/cluster/ring.h"
#include "runtime/plan/mesh.h"

namespace fleet::runtime {
namespace {

/// A ring's number, above the numbers that a program can give its own rings.
unsigned numberRing(unsigned kind, unsigned first, unsigned second) {
  return kind << 28 | first << 14 | second;
}
unsigned ringFor(const plan::Axis &axis) { return numberRing(1, axis.size(), axis.stride()); }
unsigned ringFor(const plan::HandOver &way) { return numberRing(2, way.source(), way.target()); }

Ring &openRing(const Peers &peers, unsigned number) {
  Ring *ring = require(peers.cluster).ring(number);
  if (ring == nullptr) fail("the plan uses an axis or a stage that its job does not have");
  return *ring;
}

/// Sends tensors to another stage, as an all-gather between two trainers to which the receiver
/// gives nothing. The sender leaves a copy of its tensors to the ring's thread.
class HandOver {
 public:
  explicit HandOver(const BoundStep &bound) : bound_(bound) {
    for (const View &view : sends() ? bound.inputs : bound.outputs) bytes_ += view.bytes.size();
    const plan::HandOver &way = bound.step.hand_over();
    sizes_.at(way.source() < way.target() ? 0 : 1) = bytes_;
    if (!sends()) bound.scratch.reserve(bytes_);
  }

  void operator()(const Peers &peers) {
    Ring &ring = openRing(peers, ringFor(bound_.step.hand_over()));
    if (sends()) {
      message_.clear();
      for (const View &input : bound_.inputs)
        message_.insert(message_.end(), input.bytes.begin(), input.bytes.end());
      task_ = [this](Group &pair) { pair.allGather(message_, sizes_, message_); };
      return ring.post(task_);
    }
    std::byte *next = bound_.scratch.data();
    ring.group().allGather({}, sizes_, {next, bytes_});
    for (const View &output : bound_.outputs)
      std::copy_n(std::exchange(next, next + output.bytes.size()), output.bytes.size(),
                  output.bytes.data());
  }

 private:
  [[nodiscard]] bool sends() const { return !bound_.inputs.empty(); }

  BoundStep bound_;
  std::size_t bytes_ = 0;
  std::array<std::size_t, 2> sizes_{};
  std::vector<std::byte> message_;
  std::function<void(Group &)> task_;
};

}  // namespace

void openMesh(Cluster &cluster, const plan::Job &job) {
  const int rank = cluster.group().rank();
  for (const plan::Axis &axis : job.mesh().groups()) {
    std::vector<int> ranks(axis.size());
    for (int index = 0; index < axis.size(); ++index)
      ranks[index] = rank + (index - coordinateOf(rank, axis)) * axis.stride();
    cluster.openRing(ringFor(axis), std::move(ranks));
  }
  const int size = plan::Place(job, rank).stageSize;
  for (const plan::HandOver &way : job.mesh().channels()) {
    const auto [low, high] = std::minmax({way.source(), way.target()});
    cluster.openRing(ringFor(way), {low * size + rank % size, high * size + rank % size});
  }
}

void awaitHandOvers(Cluster &cluster, const plan::Job &job) {
  for (const plan::HandOver &way : job.mesh().channels()) {
    if (Ring *ring = cluster.ring(ringFor(way))) ring->wait();
  }
}

unsigned ringOf(const plan::Step &step) {
  if (step.has_axis()) return ringFor(step.axis());
  return step.has_await() ? step.await().ring() : step.all_reduce().ring();
}

Ring &axisOf(const plan::Step &step, const Peers &peers) { return openRing(peers, ringOf(step)); }

Group &membersOf(const plan::Step &step, const Peers &peers) {
  if (!step.has_axis()) return require(peers.group);
  Ring &ring = axisOf(step, peers);
  ring.wait();
  return ring.group();
}

Action bindHandOver(const BoundStep &bound) { return HandOver(bound); }

}  // namespace fleet::runtime
