#include "tools/training/train.h"

#include "runtime/cpu/executable.h"
#include "runtime/cpu/threads.h"
#include "runtime/distributed/join.h"
#include "runtime/plan/mesh.h"
#include "runtime/saving/model_file.h"
#include "tools/training/startup.h"
#include "tools/training/trace.h"
#include "tools/training/trainer.h"

namespace fleet::training {
namespace {

using runtime::TrainerSession;

void infer(plan::Plan &plan, const RunFlags &flags, TrainerSession &session, int threads) {
  const Scope scope;
  const auto devices = devicesFor(plan.test(), 1, flags, scope);
  Data data(plan.run(), plan.test(), 1, threads, flags.unlabelled);
  Tester tester(plan, devices->load(0, plan.test(), threads), data, flags.predictions);
  Report report(flags);
  runStartup(session, std::move(*plan.mutable_trainer()->mutable_startup()), scope, threads);
  if (const std::string summary = loadWeights(plan, scope); !summary.empty()) report.say(summary);
  setTree(plan.run(), scope);
  report.begin(0, 0, 0);
  report.endPass(0, tester.run());
  report.finish(0, {}, data.badLines());
  session.finish();
}

/// Returns false if the job has stopped early.
bool serve(plan::Plan &plan, const RunFlags &flags, int server, runtime::JobMembership &membership,
           int threads) {
  const Scope scope;
  plan::Role &functions = *plan.mutable_servers(server);
  const std::unique_ptr<runtime::Executable> main = std::make_unique<runtime::CpuExecutable>(
      std::move(*functions.mutable_main()), scope, threads);
  std::optional<profile::Profiler> profiler;
  if (flags.profile)
    profiler.emplace(plan, membership.self(), std::span(&main, 1), flags.skippedSteps());
  std::optional<checkpoint::Checkpoints> checkpoints;
  openCheckpoints(checkpoints, plan, flags, membership, scope);
  runtime::ServerSession session(membership);
  runStartup(membership, session, std::move(*functions.mutable_startup()), scope, threads,
             [&] { loadServerWeights(plan, scope, server); });
  session.serve(*main, profiler ? &*profiler : nullptr);
  return !membership.hasSavedToStop();
}

}  // namespace

int runPlan(const RoleMaker &role, const RunFlags &flags,
            const std::function<plan::Plan()> &makePlan) {
  std::optional<runtime::JobMembership> membership;
  std::optional<TrainerSession> session;
  try {
    if (!flags.saveDir.empty() && role.is_first_worker()) runtime::requireSavable(flags.saveDir);
    if (flags.profile && role.is_first_worker()) requireTraceable(flags.traceFile());
    plan::Plan plan = makePlan();
    flags.requireEffect(plan);
    if (!flags.saveDir.empty() && role.is_first_worker())
      Architecture::from_json(plan.architecture()).require_savable(flags.saveDir);
    membership.emplace(role, plan.job(), runtime::clusterOptionsFromEnvironment());
    if (role.is_worker()) session.emplace(*membership);
    std::optional<runtime::StepWatchdog> watchdog;
    if (membership->isAlone()) watchdog.emplace();
    const auto threads = static_cast<int>(flags.threads.value_or(runtime::threadShare(role)));
    bool isComplete = true;
    if (role.is_server()) {
      isComplete = serve(plan, flags, role.server_index(), *membership, threads);
    } else if (plan.run().infer_only()) {
      infer(plan, flags, *session, threads);
    } else {
      if (const int stage = plan::Place(plan.job(), role.worker_index()).stage; stage > 0)
        plan.mutable_trainer()->Swap(plan.mutable_later_stages(stage - 1));
      isComplete = Trainer(plan, role, flags, *session, threads).run();
    }
    return isComplete ? EXIT_SUCCESS : runtime::kStoppedStatus;
  } catch (const std::exception &error) {
    if (membership) {
      membership->abort(error.what());
    } else {
      runtime::declineCluster(role, error.what());
    }
    throw;
  }
}

}  // namespace fleet::training
