#include "runtime/server/async_communicator.h"

namespace fleet::runtime {
namespace {

/// A trainer that pauses sets its clock to the next multiple of this, which no steps reach.
constexpr std::int64_t kClockJump = std::int64_t{1} << 36;

}  // namespace

AsyncCommunicator::AsyncCommunicator(Cluster &cluster, const plan::Job &job, bool fixedOrder)
    : Communicator(cluster, job), blocks_(job) {
  for (int server = 0; server < job.servers(); ++server)
    queues_.emplace_back(cluster, server, job.async(), fixedOrder);
}

void AsyncCommunicator::send(int peer, std::string_view tag, std::span<const MessagePart> parts,
                             std::int64_t samples) {
  const std::scoped_lock lock(mutex_);
  queues_.at(peer).pushGradients(tag, parts, samples);
}

std::shared_ptr<RowStore> AsyncCommunicator::openTable(const plan::MakeTable &spec) {
  return blocks_.isGeo() ? blocks_.addGeoTable(client(), spec) : Communicator::openTable(spec);
}

void AsyncCommunicator::step(std::span<const Scope> scopes, const std::function<void()> &work) {
  beginStep(scopes);
  {
    const std::shared_lock lock(stepping_);
    work();
  }
  endStep();
}

void AsyncCommunicator::beginStep(std::span<const Scope> scopes) {
  const std::scoped_lock lock(mutex_);
  blocks_.setScopes(scopes);
  std::int64_t worst = 0;
  for (SendQueue &queue : queues_) {
    queue.awaitTurn();
    worst = std::max(worst, queue.staleness());
  }
  staleness_.add({.steps = 1, .sum = worst, .most = worst});
  applyServerUpdates(TrainerBlocks::Unsent::Keep);
  blocks_.countSteps(1);
}

void AsyncCommunicator::endStep() {
  const std::scoped_lock lock(mutex_);
  blocks_.countSteps(-1);
  const plan::Async &mode = job().async();
  if (!mode.waits() || (blocks_.isGeo() && ++unsentSteps_ < mode.geo_steps())) return;
  const std::unique_lock alone(stepping_);
  sendDeltas();
  awaitAll();
  applyServerUpdates(TrainerBlocks::Unsent::Keep);
}

void AsyncCommunicator::flush() {
  const std::scoped_lock lock(mutex_);
  awaitAll();
}

void AsyncCommunicator::synchronize() {
  const std::scoped_lock lock(mutex_);
  sendDeltas();
  for (SendQueue &queue : queues_) queue.setClock(queue.clock());
  awaitAll();
  applyServerUpdates(TrainerBlocks::Unsent::Drop);
  blocks_.dropUnsentRows();
}

void AsyncCommunicator::pause() {
  const std::scoped_lock lock(mutex_);
  sendDeltas();
  awaitAll();
  ++pauses_;
  for (SendQueue &queue : queues_) queue.setClock(pauses_ * kClockJump);
  awaitAll();
}

Staleness AsyncCommunicator::staleness() {
  const std::scoped_lock lock(mutex_);
  return staleness_;
}

void AsyncCommunicator::sendDeltas() {
  if (std::exchange(unsentSteps_, 0) == 0) return;
  const std::int64_t clock = queues_.front().clock() + 1;
  blocks_.exchange([&](int server, std::string_view tag, std::span<const MessagePart> parts) {
    queues_.at(server).pushDeltas(tag, parts);
  });
  // A server that holds no block gets no deltas, but its clock must keep up.
  for (SendQueue &queue : queues_) {
    if (queue.clock() < clock) queue.setClock(clock);
  }
}

void AsyncCommunicator::awaitAll() {
  for (SendQueue &queue : queues_) queue.awaitIdle();
}

void AsyncCommunicator::applyServerUpdates(TrainerBlocks::Unsent unsent) {
  for (int server = 0; server < std::ssize(queues_); ++server) {
    if (Message *answer = queues_[server].takeAnswer())
      blocks_.applyAnswer(server, *answer, unsent);
  }
}

}  // namespace fleet::runtime
