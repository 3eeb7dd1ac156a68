#include "runtime/job/pace.h"

namespace fleet::runtime {

Pace::Pace(JobMembership &membership, JobVariables &variables, bool sharesEdits)
    : membership_(membership),
      variables_(variables),
      status_(membership, variables, sharesEdits),
      hasFinalStep_(membership.job().closing_step()) {}

Replicas &Pace::withoutData(const MainFunction &main) {
  Replicas &replicas = main();
  for (const plan::Port &feed : replicas.first().function().feeds()) {
    if (feed.unused() || uses(feed.operand(), plan::BATCH)) continue;
    fail(
        "this trainer has stopped, and cannot take the job's remaining steps "
        "without a value for input '{}', which has no batch dimension",
        feed.name());
  }
  return replicas;
}

Peers Pace::peersWith(Messenger *messenger) const {
  Cluster &cluster = membership_.cluster();
  return {.cluster = &cluster, .group = &cluster.group(), .messenger = messenger};
}

void Pace::resumeAt(std::int64_t step) {
  steps_.resumeAt(step);
  noteStepWithSamples();
}

void Pace::noteStepWithSamples() {
  mayHavePending_ = true;
  ++changes_;
  if (Edits *edits = variables_.edits()) edits->noteStep();
}

void Pace::runClosingStep(const std::function<void()> &step) {
  if (Edits *edits = variables_.edits()) {
    edits->keepThrough(step);
  } else {
    step();
  }
  if (std::exchange(mayHavePending_, false)) ++changes_;
}

}  // namespace fleet::runtime
