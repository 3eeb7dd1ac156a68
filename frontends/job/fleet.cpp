// The process's role and job, which Paddle's API keeps in globals.

#include "fleet/fleet.h"

#include <cmath>
#include <cstdlib>
#include <thread>

#include "fleet/meeting.h"
#include "frontends/job/member.h"
#include "runtime/base/fail.h"
#include "runtime/distributed/cluster/exchange.h"
#include "runtime/plan/mesh.h"

namespace fleet {
namespace {

struct Process {
  /// The environment's role, if the script has asked about its role before init().
  std::optional<RoleMaker> assumedRole;
  std::shared_ptr<frontend::Graph> graph;                  ///< That of the last `minimize`.
  std::vector<std::shared_ptr<frontend::Graph>> programs;  ///< Keeps all those of the job alive.
  std::shared_ptr<frontend::Member> member;
  bool waitsAtInit = true;
  std::unique_ptr<runtime::StepWatchdog> loneWatchdog;
};

/// Never destroyed, so that it is whole when the process leaves its job at exit.
Process &process() {
  static auto *const state = new Process();
  return *state;
}

const RoleMaker &role() {
  if (const std::optional<RoleMaker> &given = frontend::givenRole()) return *given;
  Process &own = process();
  return own.assumedRole ? *own.assumedRole : own.assumedRole.emplace(PaddleCloudRoleMaker());
}

bool isAloneInJob() { return worker_num() + server_num() == 1; }

/// Whether `graph`, which has just been minimized, is one more program of the present job.
bool extendsJob(frontend::Graph &graph) {
  const Process &own = process();
  if (!own.member || !own.member->isOpen() || !own.member->programs().sharesStartupWith(graph) ||
      own.member->role().to_string() != role().to_string())
    return false;
  // A process alone can run any programs side by side, so it has nothing to refuse.
  return !isAloneInJob() || (own.graph->site->engine.expired() &&
                             own.member->programs().size() < runtime::kMostPrograms &&
                             !frontend::JobPrograms::needsOwnJob(graph) &&
                             !frontend::JobPrograms::needsOwnJob(*own.graph));
}

void enterJob(const frontend::JobPrograms::Entry &entry) {
  Process &own = process();
  const std::shared_ptr<frontend::Graph> graph = entry.graph.lock();
  if (extendsJob(*graph)) {
    try {
      own.member->add(entry);
    } catch (const CompileError &error) {
      graph->member = std::make_shared<frontend::Member>(role(), entry);
      graph->member->refuseToRun(error.what());
      throw;
    }
  } else {
    if (own.member && !isAloneInJob()) {
      own.member->refuseToRun(fmt::format(
          "the program's job has been replaced by the minimize at {}; to be in one job, programs "
          "must share their startup program",
          entry.place));
    }
    own.member = std::make_shared<frontend::Member>(role(), entry);
  }
  own.graph = graph;
  own.programs = own.member->programs().all();
}

plan::Place placeInJob() {
  plan::Job job;
  job.set_trainers(role().worker_num());
  if (process().graph && process().graph->isDivided()) job = process().member->membership().job();
  return {job, role().is_server() ? 0 : role().worker_index()};
}

using frontend::jobGraph;
using frontend::jobMember;
using frontend::memberAs;

}  // namespace

const std::shared_ptr<frontend::Graph> &frontend::jobGraph() {
  if (!process().graph) fail("call distributed_optimizer(...).minimize() first");
  return process().graph;
}

const std::shared_ptr<frontend::Member> &frontend::jobMember() {
  std::ignore = jobGraph();
  return process().member;
}

bool frontend::isOfJob(const Graph &graph, const Scope &scope) {
  const Process &own = process();
  if (!own.graph || !own.graph->member || own.member->role().is_server() ||
      !own.member->trainsIn(scope))
    return false;
  return llvm::all_of(graph.source().getOps<ir::VarOp>(), [&](ir::VarOp var) {
    return llvm::any_of(own.programs, [&](const std::shared_ptr<Graph> &program) {
      return program->source().lookupSymbol(var.getName()) != nullptr;
    });
  });
}

frontend::Member &frontend::memberAs(Role expected, std::string_view call) {
  if (jobMember()->role().is_server() != (expected == Role::Server)) {
    fail("{}() is for {}s, and this process is not one", call,
         expected == Role::Server ? "server" : "trainer");
  }
  return *jobMember();
}

const RoleMaker &frontend::roleInJob() { return role(); }

void frontend::leaveJobAtExit() {
  // The exiting thread has already lost its thread-local variables, which MLIR and oneDNN need.
  const auto leave = [](int status, void *) {
    if (isForked()) return;
    std::thread([status] { process().member->leave(status); }).join();
  };
  if (!isForked()) on_exit(leave, nullptr);
}

void init(const RoleMaker &role_maker) {
  const auto placeOf = [](const RoleMaker &role) {
    return std::tuple(role.is_server(), role.worker_index(), role.worker_num());
  };
  const std::optional<RoleMaker> assumed = std::exchange(process().assumedRole, std::nullopt);
  if (assumed && placeOf(*assumed) != placeOf(role_maker)) {
    fail(
        "the script has already used the environment's role, as a loader does to choose its "
        "samples, but init() is given another; call init() first");
  }
  frontend::givenRole() = role_maker;
}

bool has_job() { return process().graph != nullptr; }

bool is_server() { return role().is_server(); }
bool is_worker() { return role().is_worker(); }
bool is_first_worker() { return role().is_first_worker(); }
int worker_index() { return role().worker_index(); }
int worker_num() { return role().worker_num(); }
int server_index() { return role().server_index(); }
int server_num() { return role().server_num(); }

DistributedOptimizer distributed_optimizer(Optimizer optimizer,
                                           const DistributedStrategy &strategy) {
  return {std::move(optimizer), strategy};
}

void DistributedOptimizer::minimize(const Variable &loss, Where where) const {
  if (!frontend::givenRole()) fail("call fleet::init() first");
  if (process().member && process().graph->member && process().member->isActive()) {
    fail(
        "this process is still in a job; minimize all its programs before the job begins, or call "
        "stop_worker() before starting another");
  }
  if (process().member && process().graph->member) process().member->release();
  const frontend::Distribution distribution{strategy, {worker_num(), server_num()}};
  frontend::minimize(optimizer, loss, distribution, where);
  enterJob({frontend::Access::graph(loss), distribution, frontend::placeOf(where)});
  process().waitsAtInit = strategy.a_sync_configs.launch_barrier;
  process().loneWatchdog = isAloneInJob() ? runtime::StepWatchdog::forLoneProgram() : nullptr;
  // A process alone has nobody to keep in step with, but may have a closing step to take.
  if (isAloneInJob() && !process().graph->runnable()->hasAttr(ir::kClosingStepAttr)) return;
  process().graph->member = process().member;
  frontend::leaveJobAtExit();
}

Program startup_program() {
  const Program program;
  const auto &starts = frontend::Access::state(program).starts = jobMember()->programs().all();
  const Program usual = default_startup_program();
  return frontend::Access::state(usual).starts == starts ? usual : program;
}

Program main_program() { return frontend::programOf(jobGraph()); }

void init_server() {
  memberAs(Role::Server, "init_server")
      .start(std::make_shared<frontend::Engine>(CPUPlace(), ExecutorOptions()));
  for (const std::shared_ptr<frontend::Graph> &graph : process().programs) {
    for (const auto &finish : graph->afterStartup) finish(*graph, global_scope());
  }
}

void run_server() { memberAs(Role::Server, "run_server").serve(); }

void init_worker() {
  frontend::Member &member = memberAs(Role::Worker, "init_worker");
  if (jobGraph()->member && process().waitsAtInit) member.join();
}

void stop_worker() {
  frontend::Member &member = memberAs(Role::Worker, "stop_worker");
  if (jobGraph()->member) member.stop();
  process().loneWatchdog.reset();
}

void barrier_worker() { frontend::meetTrainers("barrier_worker", {}); }

std::vector<std::int64_t> gather_from_workers(std::int64_t value) {
  std::vector all = {value};
  frontend::meetTrainers("gather_from_workers", [&](runtime::Group &trainers) {
    all = has_job() ? jobMember()->membership().poll(value) : runtime::gatherAll(trainers, value);
  });
  return all;
}

void flush_updates() {
  frontend::Member &member = memberAs(Role::Worker, "flush_updates");
  if (jobGraph()->member) member.session().closeWindow(member.main());
}

int replica_index() { return is_server() ? 0 : placeInJob().replica; }
int replica_num() { return placeInJob().replicas; }

Scope whole_model() {
  Scope scope = process().graph ? frontend::scopesOf(*jobGraph())[0] : global_scope();
  if (!process().graph || !jobGraph()->isDivided()) return scope;
  if (jobMember()->isActive()) jobMember()->meet();
  return jobMember()->joinModel(scope, runtime::WholeModel::Contents::Model).scope();
}

Executor on_whole_model(const Executor &executor) {
  if (!process().graph || !jobGraph()->isDivided()) return executor;
  Executor other = executor;
  frontend::Access::setEngine(other, frontend::Access::engine(executor)->inScope(whole_model()));
  return other;
}

Staleness get_staleness() {
  const runtime::Staleness staleness =
      memberAs(Role::Worker, "get_staleness").session().pace().staleness();
  return {staleness.mean(), staleness.most};
}

std::vector<std::filesystem::path> split_files(const std::vector<std::filesystem::path> &files) {
  const auto firstOf = [&](std::ptrdiff_t trainer) {
    const auto [each, rest] = std::div(std::ssize(files), std::ptrdiff_t{worker_num()});
    return files.begin() + trainer * each + std::min(trainer, rest);
  };
  if (is_server()) return {};
  return {firstOf(worker_index()), firstOf(worker_index() + 1)};
}

double metrics::auc(Auc own) {
  frontend::meetTrainers("metrics::auc", [&](runtime::Group &trainers) {
    runtime::sumCounts(trainers, own.counts());
  });
  if (std::isnan(own.eval()))
    fail("an AUC needs samples of both classes, which the trainers have not seen");
  return own.eval();
}

}  // namespace fleet
