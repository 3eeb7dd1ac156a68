#include "fleet/checkpoints.h"

#include "fleet/fleet.h"
#include "frontends/job/member.h"
#include "runtime/base/fail.h"
#include "runtime/checkpoint/checkpoints.h"

namespace fleet {

struct Checkpoints::State {
  explicit State(checkpoint::Checkpoints::Options options)
      : all(std::move(options), member->session(), passes::describeHoldings(graph->runnable()),
            {global_scope()}, member->main()) {}

  /// Ready for a call of a trainer, on the devices that it now uses.
  checkpoint::Checkpoints &forTrainer(std::string_view call) {
    if (&frontend::memberAs(Role::Worker, call) != member.get())
      fail("these checkpoints' job has been replaced by a later minimize");
    std::vector<Scope> scopes = frontend::scopesOf(*graph);
    const ir::ModuleOp program = graph->onDevices(static_cast<int>(scopes.size())).runnable();
    all.setDevices(passes::describeHoldings(program), std::move(scopes));
    return all;
  }

  std::shared_ptr<frontend::Graph> graph = frontend::jobGraph();
  std::shared_ptr<frontend::Member> member = frontend::jobMember();
  checkpoint::Checkpoints all;
};

Checkpoints::Checkpoints(std::string folder, const CheckpointOptions &options) {
  if (folder.empty() && options.warm_start.empty())
    fail("checkpoints need a folder or a warm start");
  if (!options.fresh.empty() && options.warm_start.empty())
    fail("`fresh` has no effect without a warm start");
  state_ = std::make_unique<State>(
      checkpoint::Checkpoints::Options{std::move(folder),
                                       options.warm_start,
                                       options.keep,
                                       {},
                                       {options.fresh, get_architecture(main_program()).head}});
  frontend::leaveJobAtExit();
}

Checkpoints::~Checkpoints() {
  try {
    wait();
  } catch (const std::exception &error) {
    std::fprintf(stderr, "fleet: error: %s\n", error.what());
    state_->member->failAtExit();
  }
}

std::int64_t Checkpoints::restore() {
  state_->member->keepSaves();
  const auto [position, summary, files] = state_->forTrainer("restore").restore();
  if (!summary.empty()) state_->member->noteLoad({});
  if (!summary.empty() && state_->member->role().is_first_worker()) fmt::print("{}\n", summary);
  if (position) state_->member->session().resumeAt(position->step());
  return position ? position->step() : 0;
}

bool Checkpoints::save(std::int64_t step) {
  checkpoint::Position position;
  position.set_step(step);
  position.set_counts_steps(step == state_->member->session().pace().steps());
  return state_->forTrainer("save").save(position, /*isDone=*/false) ==
         checkpoint::Checkpoints::Next::GoOn;
}

void Checkpoints::wait() { state_->all.wait(); }

bool Checkpoints::interrupted() const {
  return state_->member->membership().hasSavedToStop() ||
         state_->member->session().pace().isInterrupted();
}

}  // namespace fleet
