// The process's role and job, which Paddle's API keeps in globals.

#include "fleet/fleet.h"

#include <cstdlib>
#include <thread>

#include "frontends/member.h"
#include "runtime/fail.h"

namespace fleet {
namespace {

struct Process {
  std::optional<RoleMaker> role;
  std::shared_ptr<frontend::Graph> graph;
  std::shared_ptr<frontend::Member> member;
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

const std::shared_ptr<frontend::Graph> &graph() {
  if (!process().graph) fail("call distributed_optimizer(...).minimize() first");
  return process().graph;
}

frontend::Member &memberAs(Role expected, std::string_view call) {
  graph();
  if (process().member->role().is_server() != (expected == Role::Server)) {
    fail("{}() is for {}s, and this process is not one", call,
         expected == Role::Server ? "server" : "trainer");
  }
  return *process().member;
}

}  // namespace

RoleMaker frontend::currentRole() { return process().role.value_or(RoleMaker()); }

void frontend::leaveJobAtExit() {
  // The exiting thread has already lost its thread-local variables, which MLIR and oneDNN need.
  const auto leave = [](int status, void *) {
    std::thread([status] { process().member->leave(status); }).join();
  };
  on_exit(leave, nullptr);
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
  if (process().member && process().member->isActive()) {
    fail("this process is still in a job; call stop_worker() before starting another");
  }
  frontend::minimize(optimizer, loss, {strategy, worker_num(), server_num()}, where);
  process().graph = frontend::Access::graph(loss);
  process().member = std::make_shared<frontend::Member>(role(), process().graph);
  // A process alone has nobody to keep in step with, but may have a closing step to take.
  if (worker_num() + server_num() == 1 &&
      !process().graph->runnable()->hasAttr(ir::kClosingStepAttr))
    return;
  process().graph->member = process().member;
  frontend::leaveJobAtExit();
}

Program startup_program() {
  const Program program;
  frontend::Access::state(program).starts = {graph()};
  return program;
}

Program main_program() {
  const Program program;
  frontend::Access::state(program).graph = graph();
  return program;
}

void init_server() {
  memberAs(Role::Server, "init_server")
      .start(std::make_shared<frontend::Engine>(CPUPlace(), ExecutorOptions()));
}

void run_server() { memberAs(Role::Server, "run_server").serve(); }

void init_worker() {
  frontend::Member &member = memberAs(Role::Worker, "init_worker");
  if (graph()->member) member.join();
}

void stop_worker() {
  frontend::Member &member = memberAs(Role::Worker, "stop_worker");
  if (graph()->member) member.stop();
}

}  // namespace fleet
