#include "runtime/train/run_plan.h"

#include "runtime/cpu/executable.h"
#include "runtime/cpu/threads.h"
#include "runtime/distributed/join.h"
#include "runtime/job/server_session.h"
#include "runtime/plan/mesh.h"
#include "runtime/plan/plan_file.h"
#include "runtime/profile/trace.h"
#include "runtime/saving/model_file.h"
#include "runtime/train/plan_trainer.h"
#include "runtime/train/startup.h"

namespace fleet {
namespace training {
namespace {

RunResult infer(plan::Plan &plan, const RunOptions &options, runtime::TrainerSession &session,
                int threads) {
  const Scope scope;
  const auto devices = devicesFor(plan.test(), 1, options, scope);
  Data data(plan.run(), plan.test(), 1, threads, options.unlabelled);
  data.use(options.data, options.test_data);
  PlanTester tester(plan, devices->load(0, plan.test(), threads), data, options.predictions);
  Report report(options.loop, /*isFirstTrainer=*/true);
  session.start(
      *loadStartup(std::move(*plan.mutable_trainer()->mutable_startup()), scope, 0, threads),
      plan.trainer().async());
  report.say(loadWeights(plan, scope));
  setTree(plan.run(), scope);
  report.begin(0, 0, 0);
  report.endEpoch(0, tester.run());
  RunResult result = report.finish({.badLines = data.badLines()});
  session.finish();
  return result;
}

RunResult serve(plan::Plan &plan, const RunOptions &options, runtime::JobMembership &membership,
                int threads) {
  const Scope scope;
  const int server = membership.self().index;
  const plan::Holdings holdings(plan.holdings().begin(), plan.holdings().end());
  plan::Role &functions = *plan.mutable_servers(server);
  const std::unique_ptr<runtime::Executable> main = std::make_unique<runtime::CpuExecutable>(
      std::move(*functions.mutable_main()), scope, threads);
  std::optional<profile::Profiler> profiler;
  if (options.profile) {
    profiler.emplace(membership.self(), options.loop.skip_batch_num.value_or(kUntimedSteps));
    profiler->watch({&main, 1}, plan.job(), holdings);
  }
  std::optional<checkpoint::Checkpoints> checkpoints;
  if (auto own = checkpointOptionsOf(options.loop, plan))
    checkpoints.emplace(*std::move(own), membership, holdings, std::vector{scope});
  runtime::ServerSession session(membership);
  auto startup = loadStartup(std::move(*functions.mutable_startup()), scope, server, threads);
  // The weights are loaded before any value has left the process.
  startup->runAlone();
  loadServerWeights(plan, scope, server);
  session.start(*std::exchange(startup, nullptr));
  session.serve(*main, functions.async(), profiler ? &*profiler : nullptr);
  return {.stopped = membership.hasSavedToStop()};
}

/// Gives the trace its file. FLEET_PROFILE asks for a profile of any run that trains.
void chooseTraceFile(RunOptions &options, const plan::Plan &plan) {
  if (!options.profile && !plan.run().infer_only()) {
    options.profile_path = profile::fileFromEnvironment();
    options.profile = !options.profile_path.empty();
  }
  if (options.profile && options.profile_path.empty()) options.profile_path = "fleet-trace.json";
}

}  // namespace

RunResult runPlan(const RoleMaker &role, RunOptions options,
                  const std::function<Plan()> &makePlan) {
  std::optional<runtime::JobMembership> membership;
  std::optional<runtime::TrainerSession> session;
  try {
    const bool saves = !options.save_dir.empty() && role.is_first_worker();
    if (saves) runtime::requireSavable(options.save_dir);
    plan::Plan plan = makePlan().message();
    const std::string self = runtime::ProcessId{role.is_server(), role.worker_index()}.str();
    if (!plan.only_for().empty() && plan.only_for() != self)
      fail("the plan was compiled only for {}, and this process is {}", plan.only_for(), self);
    applyTo(*plan.mutable_run(), options);
    requireEffect(options, plan);
    chooseTraceFile(options, plan);
    if (options.profile && role.is_first_worker()) profile::requireTraceable(options.profile_path);
    if (saves) Architecture::from_json(plan.architecture()).require_savable(options.save_dir);
    membership.emplace(role, plan.job(), runtime::clusterOptionsFromEnvironment());
    std::optional<runtime::StepWatchdog> watchdog;
    if (membership->isAlone()) watchdog.emplace();
    const auto threads = static_cast<int>(options.threads.value_or(runtime::threadShare(role)));
    if (role.is_server()) return serve(plan, options, *membership, threads);
    session.emplace(*membership);
    if (plan.run().with_test() && role.is_first_worker() && !plan.has_test())
      fail("the plan was compiled for one process, and without its test");
    if (plan.run().infer_only()) return infer(plan, options, *session, threads);
    if (const int stage = plan::Place(plan.job(), role.worker_index()).stage; stage > 0)
      plan.mutable_trainer()->Swap(plan.mutable_later_stages(stage - 1));
    return PlanTrainer(plan, role, options, *session, threads).run();
  } catch (const std::exception &error) {
    if (membership) {
      membership->abort(error.what());
    } else {
      runtime::declineCluster(role, error.what());
    }
    throw;
  }
}

int exitStatusOf(const RunResult &result) {
  return result.stopped ? runtime::kStoppedStatus : EXIT_SUCCESS;
}

}  // namespace training

Plan Plan::load(const std::filesystem::path &file) {
  return Plan(std::make_shared<plan::Plan>(runtime::loadPlan(file)));
}

void Plan::save(const std::filesystem::path &file) const {
  if (!message_->only_for().empty())
    fail("only a plan for all processes can be saved; compile it without only_for");
  runtime::savePlan(*message_, file);
}

int Plan::trainers() const { return message_->job().trainers(); }
int Plan::servers() const { return message_->job().servers(); }

RunResult Plan::run(const RunOptions &options, const std::optional<RoleMaker> &role) const {
  if (options.seq_len) fail("seq_len has no effect on a plan; give it to compile");
  return training::runPlan(role ? *role : training::roleOf(options), options,
                           [&] { return *this; });
}

}  // namespace fleet
