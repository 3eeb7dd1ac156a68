#include "runtime/job/lock_step.h"

#include <xxhash.h>

#include <numeric>

#include "runtime/communication/axes.h"
#include "runtime/distributed/cluster/exchange.h"
#include "runtime/plan/mesh.h"

namespace fleet::runtime {

bool LockStep::isInterrupted() const {
  if (membership_.isAlone() && membership_.isActive()) return membership_.cluster().isInterrupted();
  return status_.isInterrupted();
}

std::int64_t LockStep::collectiveBytes() const {
  const bool isLinked = hasLinks() && membership_.job().trainers() > 1;
  return Pace::collectiveBytes() + (isLinked ? links_.front()->bytesSent() : 0);
}

void LockStep::start(Executable &startup, const plan::AsyncFunctions & /*async*/) {
  const plan::Job &job = membership_.job();
  if (job.servers() > 0 && !communicator_) {
    communicator_ = std::make_unique<Communicator>(membership_.cluster(), job);
    variables_.connect(communicator_->client());
  }
  openMesh(membership_.cluster(), job);
  startup.run(peersWith(communicator_.get()));
}

bool LockStep::agreeOnStep(Intent intent, std::int64_t batch) {
  const profile::Track::Span span(
      membership_.isAlone() ? nullptr : profile::Profiler::trackOf(profiler_), "meet",
      profile::PEERS);
  const bool goesOn = status_.agree(intent, batch) || (intent == Intent::Stop && takeFinalStep());
  if (!goesOn && intent == Intent::Meet) return false;
  if (membership_.self().index > 0 || membership_.job().servers() == 0) return goesOn;

  MessageView message;
  if (goesOn) {
    const std::span samples = status_.samples();
    message.header.mutable_step()->set_samples(std::reduce(samples.begin(), samples.end()));
    message.header.mutable_step()->set_program(status_.program());
  } else {
    message.header.mutable_end_of_steps();
  }
  for (int server = 0; server < membership_.job().servers(); ++server)
    membership_.cluster().send(server, message);
  return goesOn;
}

std::int64_t LockStep::step(Replicas &main, std::span<const Tensor *const> feeds,
                            std::int64_t batch) {
  agreeOnStep(Intent::Step, batch);
  runStep(main, feeds);
  noteStepWithSamples();
  return std::reduce(status_.samples().begin(), status_.samples().end());
}

void LockStep::stepConcurrently(Replicas & /*main*/, std::span<const Tensor *const> /*feeds*/,
                                std::int64_t /*batch*/) {
  fail("the threads of a synchronous trainer cannot take steps of their own");
}

void LockStep::stepWithoutData(const MainFunction &main) {
  const auto take = [&] { runStep(withoutData(main), {}); };
  if (std::ranges::max(status_.samples()) == 0) return runClosingStep(take);
  take();
  noteStepWithSamples();
}

void LockStep::takeClosingStep(const MainFunction &main) {
  agreeOnStep(Intent::Step);
  stepWithoutData(main);
}

void LockStep::meet(const MainFunction &main, const StepListener &afterStep) {
  while (agreeOnStep(Intent::Meet)) {
    stepWithoutData(main);
    if (afterStep) afterStep(std::reduce(status_.samples().begin(), status_.samples().end()));
  }
}

void LockStep::drain(const MainFunction &main) {
  while (agreeOnStep(Intent::Stop)) stepWithoutData(main);
}

void LockStep::requireCommonDevices(const Replicas &main) {
  const bool onGpu = main.first().function().has_gpu();
  if (devices_ == 0) {
    devices_ = static_cast<int>(membership_.agreeOn(main.count()));
    onGpu_ = membership_.agreeOn(onGpu ? 1 : 0) != 0;
  }
  if (onGpu != onGpu_ && membership_.job().trainers() > 1) {
    fail("this step is on the {}, but trainer 0 began on the {}", onGpu ? "GPU" : "CPU",
         onGpu_ ? "GPU" : "CPU");
  }
  if (main.count() != devices_)
    fail("this step is on {} device(s), but trainer 0 began on {}", main.count(), devices_);
  if (membership_.job().has_mesh() && devices_ > 1)
    fail("a model that trainers divide takes one device in each; start a process for each device");
}

void LockStep::runStep(Replicas &main, std::span<const Tensor *const> feeds) {
  requireCommonDevices(main);
  steps_.run([&] {
    const plan::Job &job = membership_.job();
    const plan::Place place(job, membership_.self().index);
    if (place.replicas < job.trainers()) keepBatchOfEachReplica(feeds);
    main.run(feeds, status_.samples().first(place.replicas), place.replica,
             peersWith(communicator_.get()), links_);
    awaitHandOvers(membership_.cluster(), job);
  });
}

void LockStep::keepBatchOfEachReplica(std::span<const Tensor *const> feeds) {
  const plan::Job &job = membership_.job();
  const std::span batches = status_.samples();
  std::uint64_t own = batches[membership_.self().index];
  for (const Tensor *feed : own == 0 ? feeds.first(0) : feeds) {
    if (feed != nullptr)
      own = XXH3_64bits_withSeed(feed->bytes().data(), feed->bytes().size(), own);
  }
  const std::vector<std::uint64_t> hashes = gatherAll(membership_.trainers(), own);
  const int tensor = plan::sizeOfAxis(job.mesh(), plan::kTensorAxis);
  for (int rank = 0; rank < job.trainers(); ++rank) {
    const int replica = plan::Place(job, rank).replica;
    if (hashes[rank] == hashes[replica * tensor]) continue;
    fail(
        "trainers {} and {} make one copy of the model, but are fed different samples; give each "
        "all the inputs, and choose its samples by replica_index()",
        replica * tensor, rank);
  }
  const int replicas = plan::Place(job, 0).replicas;
  for (int replica = 0; replica < replicas; ++replica) batches[replica] = batches[replica * tensor];
  std::ranges::fill(batches.subspan(replicas), 0);
}

void LockStep::closeLinks() {
  if (!hasLinks()) return;
  // A link that closes drops what it has not yet delivered.
  for (const std::unique_ptr<DeviceLink> &link : links_) link->drain();
  membership_.trainers().allReduce({}, Reduction::Sum);
  links_.clear();
}

void LockStep::disconnect() {
  links_.clear();
  communicator_.reset();
}

}  // namespace fleet::runtime
