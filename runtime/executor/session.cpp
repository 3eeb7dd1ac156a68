#include "runtime/executor/session.h"

#include <array>
#include <cstring>
#include <numeric>

#include "runtime/distributed/join.h"
#include "runtime/fail.h"

namespace fleet::runtime {
namespace {

/// In place of a number of samples: the trainer has stopped, or all have.
constexpr std::int64_t kStopped = -1;
/// The first trainer's message to the servers, with the samples of the next step.
constexpr std::string_view kStepTag = "@STEP@";

}  // namespace

Session::Session(RoleMaker role, const plan::Job &job)
    : role_(std::move(role)),
      options_(clusterOptionsFromEnvironment()),
      closes_(job.closing_step()),
      batches_(role_.worker_num()),
      batchBytes_(role_.worker_num(), sizeof(std::int64_t)) {
  if (job.trainers() != role_.worker_num() || job.servers() != role_.server_num()) {
    fail("the program was compiled for {} trainer(s) and {} server(s), but this job has {} and {}",
         job.trainers(), job.servers(), role_.worker_num(), role_.server_num());
  }
  options_.hierarchical = job.hierarchical();
  options_.fingerprint = job.fingerprint();
}

void Session::join() {
  if (ended_) fail("this process has already left its job");
  if (cluster_) return;
  ended_ = true;  // A failure to join is the end of the job.
  cluster_ = joinCluster(role_, options_);
  ended_ = false;
}

void Session::asMember(const std::function<void()> &work) {
  join();
  try {
    work();
  } catch (const std::exception &error) {
    abort(error.what());
    throw;
  }
}

void Session::abort(std::string_view reason) noexcept {
  // A process that is alone has nobody to fail, and can go on after an error.
  if (ended_ || role_.worker_num() + role_.server_num() == 1) return;
  if (cluster_) {
    cluster_->abort(reason);
  } else {
    declineCluster(role_, reason);
  }
  leave();
}

void Session::leave() noexcept {
  links_.clear();
  cluster_.reset();
  ended_ = true;
}

void Session::finish() {
  asMember([&] {
    if (!links_.empty() && links_.front()) {
      // A link that closes drops what it has not yet delivered.
      for (const std::unique_ptr<DeviceLink> &link : links_) link->drain();
      cluster_->group().allReduce({}, Reduction::Sum);
      links_.clear();
    }
    cluster_->finish();
  });
  leave();
}

std::int64_t Session::collectiveBytes() const {
  const bool isLinked = !links_.empty() && links_.front() && role_.worker_num() > 1;
  return cluster_->collectiveBytes() + (isLinked ? links_.front()->bytesSent() : 0);
}

std::uint64_t Session::agreeOn(std::uint64_t value) {
  asMember([&] { cluster_->group().broadcast(std::as_writable_bytes(std::span(&value, 1))); });
  return value;
}

void Session::start(Executable &startup) {
  if (std::exchange(started_, true)) fail("a job runs its startup program only once");
  asMember([&] { startup.run({.cluster = cluster_.get(), .group = &cluster_->group()}); });
}

bool Session::agreeOnStep(std::int64_t batch) {
  if (!started_) fail("this trainer has not run the startup program");
  cluster_->group().allGather(std::as_bytes(std::span(&batch, 1)), batchBytes_,
                              std::as_writable_bytes(std::span(batches_)));
  const bool goesOn = std::ranges::max(batches_) != kStopped || std::exchange(closes_, false);
  for (std::int64_t &samples : batches_) samples = std::max<std::int64_t>(samples, 0);
  const std::int64_t announced = goesOn ? std::reduce(batches_.begin(), batches_.end()) : kStopped;
  const std::array<std::span<const std::byte>, 1> parts = {std::as_bytes(std::span(&announced, 1))};
  for (int server = 0; role_.is_first_worker() && server < role_.server_num(); ++server) {
    cluster_->send(server, kStepTag, parts);
  }
  return goesOn;
}

void Session::runStep(Replicas &main, std::span<const Tensor *const> feeds) {
  const bool onGpu = main.first().function().has_gpu();
  if (devices_ == 0) {
    devices_ = static_cast<int>(agreeOn(main.count()));
    onGpu_ = agreeOn(onGpu ? 1 : 0) != 0;
  }
  if (onGpu != onGpu_ && role_.worker_num() > 1) {
    fail("this step is on the {}, but trainer 0 began on the {}", onGpu ? "GPU" : "CPU",
         onGpu_ ? "GPU" : "CPU");
  }
  if (main.count() != devices_) {
    fail("this step is on {} device(s), but trainer 0 began on {}", main.count(), devices_);
  }
  const auto work = [&] {
    main.run(feeds, batches_, role_.worker_index(), cluster_.get(), links_);
  };
  countStep(std::cref(work));
}

void Session::countStep(const std::function<void()> &work) {
  ++steps_;
  try {
    work();
  } catch (const Error &error) {
    const std::string step = fmt::format("step {}: ", steps_);
    // A peer that failed in this step has named it.
    if (std::string_view(error.what()).find(step) != std::string_view::npos) throw;
    fail("{}{}", step, error.what());
  }
}

std::int64_t Session::step(Replicas &main, std::span<const Tensor *const> feeds) {
  const std::int64_t batch = main.first().check(feeds);
  const auto work = [&] {
    agreeOnStep(batch);
    runStep(main, feeds);
  };
  asMember(std::cref(work));
  return std::reduce(batches_.begin(), batches_.end());
}

void Session::drain(const std::function<Replicas &()> &main) {
  asMember([&] {
    while (agreeOnStep(kStopped)) {
      Replicas &empty = main();
      for (const plan::Port &feed : empty.first().function().feeds()) {
        if (feed.unused() || uses(feed.operand(), plan::BATCH)) continue;
        fail(
            "this trainer has stopped, and cannot take the job's remaining steps "
            "without a value for input '{}', which has no batch dimension",
            feed.name());
      }
      runStep(empty, {});
    }
  });
}

void Session::serve(Executable &main) {
  asMember([&] {
    Message message;
    Sizes sizes;
    while (true) {
      cluster_->receive(0, message);
      if (message.tag != kStepTag || message.parts.size() != 1 ||
          message.parts[0].size() != sizeof sizes.globalBatch) {
        fail("expected the start of a step from the first trainer, but it sent '{}'", message.tag);
      }
      std::memcpy(&sizes.globalBatch, message.parts[0].data(), sizeof sizes.globalBatch);
      if (sizes.globalBatch == kStopped) return;
      main.check({});
      countStep([&] {
        main.load({}, sizes, 0);
        main.run({.cluster = cluster_.get(), .group = &cluster_->group()});
      });
    }
  });
  finish();
}

}  // namespace fleet::runtime
