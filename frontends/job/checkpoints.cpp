#include "fleet/checkpoints.h"

#include "fleet/fleet.h"
#include "frontends/job/job_checkpoints.h"
#include "runtime/base/fail.h"

namespace fleet {
namespace frontend {

JobCheckpoints::JobCheckpoints(checkpoint::Checkpoints::Options options) {
  plan::Holdings holdings = member_->programs().holdings();
  const std::vector scopes = {global_scope()};
  if (member_->role().is_server()) {
    all_ = std::make_unique<checkpoint::Checkpoints>(std::move(options), member_->membership(),
                                                     std::move(holdings), scopes);
  } else {
    all_ = std::make_unique<checkpoint::Checkpoints>(std::move(options), member_->session(),
                                                     std::move(holdings), scopes, member_->main());
  }
  leaveJobAtExit();
}

JobCheckpoints::~JobCheckpoints() {
  try {
    wait();
  } catch (const std::exception &error) {
    std::fprintf(stderr, "fleet: error: %s\n", error.what());
    member_->failAtExit();
  }
}

checkpoint::Checkpoints &JobCheckpoints::forTrainer(std::string_view call) {
  if (&memberAs(Role::Worker, call) != member_.get())
    fail("these checkpoints' job has been replaced by a later minimize");
  std::vector<Scope> scopes = scopesOf(*graph_);
  plan::Holdings holdings = member_->programs().holdings(static_cast<int>(scopes.size()));
  all_->setDevices(std::move(holdings), std::move(scopes));
  return *all_;
}

checkpoint::Checkpoints::Restored JobCheckpoints::restore() {
  member_->keepSaves();
  checkpoint::Checkpoints::Restored restored = forTrainer("restore").restore();
  if (!restored.summary.empty()) member_->noteLoad({});
  if (restored.position) member_->session().resumeAt(restored.position->step());
  return restored;
}

}  // namespace frontend

Checkpoints::Checkpoints(std::string folder, const CheckpointOptions &options) {
  if (folder.empty() && options.warm_start.empty())
    fail("checkpoints need a folder or a warm start");
  if (!options.fresh.empty() && options.warm_start.empty())
    fail("`fresh` has no effect without a warm start");
  job_ = std::make_unique<frontend::JobCheckpoints>(checkpoint::Checkpoints::Options{
      .folder = std::move(folder),
      .warmStart = options.warm_start,
      .keep = options.keep,
      .fresh = {options.fresh, get_architecture(main_program()).head}});
}

Checkpoints::~Checkpoints() = default;

std::int64_t Checkpoints::restore() {
  const auto [position, summary, files] = job_->restore();
  if (!summary.empty() && job_->member().role().is_first_worker()) fmt::print("{}\n", summary);
  return position ? position->step() : 0;
}

bool Checkpoints::save(std::int64_t step) {
  checkpoint::Position position;
  position.set_step(step);
  position.set_counts_steps(step == job_->member().session().pace().steps());
  return job_->forTrainer("save").save(position, /*isDone=*/false) ==
         checkpoint::Checkpoints::Next::GoOn;
}

void Checkpoints::wait() { job_->wait(); }

bool Checkpoints::interrupted() const {
  frontend::Member &member = job_->member();
  return member.membership().hasSavedToStop() ||
         (member.role().is_worker() && member.session().pace().isInterrupted());
}

}  // namespace fleet
