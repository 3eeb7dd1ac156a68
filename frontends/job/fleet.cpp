// The process's role and job, which Paddle's API keeps in globals.

#include "fleet/fleet.h"

#include <cmath>
#include <cstdlib>
#include <thread>

#include "frontends/job/member.h"
#include "runtime/base/fail.h"
#include "runtime/plan/mesh.h"

namespace fleet {
namespace {

struct Process {
  std::optional<RoleMaker> role;
  std::shared_ptr<frontend::Graph> graph;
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
  if (!process().role) fail("call fleet::init() first");
  return *process().role;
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
    return own.graph->source().lookupSymbol(var.getName()) != nullptr;
  });
}

frontend::Member &frontend::memberAs(Role expected, std::string_view call) {
  if (jobMember()->role().is_server() != (expected == Role::Server)) {
    fail("{}() is for {}s, and this process is not one", call,
         expected == Role::Server ? "server" : "trainer");
  }
  return *jobMember();
}

RoleMaker frontend::currentRole() { return process().role.value_or(RoleMaker()); }

void frontend::meetTrainers(std::string_view call,
                            const std::function<void(runtime::Group &)> &together) {
  if (process().role && worker_num() + server_num() > 1)
    memberAs(Role::Worker, call).meet(together);
}

void frontend::leaveJobAtExit() {
  // The exiting thread has already lost its thread-local variables, which MLIR and oneDNN need.
  const auto leave = [](int status, void *) {
    if (isForked()) return;
    std::thread([status] { process().member->leave(status); }).join();
  };
  if (!isForked()) on_exit(leave, nullptr);
}

void init(const RoleMaker &role_maker) { process().role = role_maker; }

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
  if (process().member && process().graph->member && process().member->isActive()) {
    fail("this process is still in a job; call stop_worker() before starting another");
  }
  if (process().member && process().graph->member) process().member->release();
  frontend::minimize(optimizer, loss, {strategy, {worker_num(), server_num()}}, where);
  process().graph = frontend::Access::graph(loss);
  process().member = std::make_shared<frontend::Member>(role(), process().graph);
  process().waitsAtInit = strategy.a_sync_configs.launch_barrier;
  process().loneWatchdog =
      worker_num() + server_num() == 1 ? runtime::StepWatchdog::forLoneProgram() : nullptr;
  // A process alone has nobody to keep in step with, but may have a closing step to take.
  if (worker_num() + server_num() == 1 &&
      !process().graph->runnable()->hasAttr(ir::kClosingStepAttr))
    return;
  process().graph->member = process().member;
  frontend::leaveJobAtExit();
}

Program startup_program() {
  const Program program;
  frontend::Access::state(program).starts = {jobGraph()};
  return program;
}

Program main_program() { return frontend::programOf(jobGraph()); }

void init_server() {
  memberAs(Role::Server, "init_server")
      .start(std::make_shared<frontend::Engine>(CPUPlace(), ExecutorOptions()));
  for (const auto &finish : jobGraph()->afterStartup) finish(*jobGraph(), global_scope());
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
  frontend::meetTrainers("gather_from_workers",
                         [&](runtime::Group &) { all = jobMember()->membership().poll(value); });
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
