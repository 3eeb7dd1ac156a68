#include "frontends/checker/local_job.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <future>

#include "frontends/job/compile.h"
#include "runtime/base/descriptor.h"
#include "runtime/base/fail.h"
#include "runtime/cpu/executable.h"
#include "runtime/distributed/join.h"
#include "runtime/job/server_session.h"
#include "runtime/job/whole_model.h"
#include "runtime/plan/mesh.h"
#include "runtime/train/data.h"
#include "runtime/train/loop.h"
#include "runtime/train/startup.h"

namespace fleet::checking {
namespace {

/// A port on loopback that the job can listen on, and that the system gives to nobody else.
class Port {
 public:
  Port() : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    auto *generic = reinterpret_cast<sockaddr *>(&address_);
    socklen_t size = sizeof address_;
    const int on = 1;
    if (setsockopt(socket_.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        bind(socket_.get(), generic, size) != 0 || getsockname(socket_.get(), generic, &size) != 0)
      fail("cannot reserve a port on loopback: {}", std::strerror(errno));
  }

  [[nodiscard]] std::string endpoint() const {
    return fmt::format("127.0.0.1:{}", ntohs(address_.sin_port));
  }

 private:
  runtime::Descriptor socket_;
  sockaddr_in address_{.sin_family = AF_INET, .sin_addr = {.s_addr = htonl(INADDR_LOOPBACK)}};
};

State readAll(runtime::WholeState whole) {
  State state;
  for (const plan::Holding &variable : whole.variables()) {
    if (isOfWindow(variable)) continue;
    Tensor tensor;
    if (isHashed(variable)) {
      tensor = whole.readRows(variable.name(), whole.listRows(variable.name()));
    } else {
      tensor = Tensor(runtime::toDType(variable.dtype()),
                      {variable.shape().begin(), variable.shape().end()});
      whole.read(variable.name(), 0, tensor);
    }
    state.emplace_back(variable.name(), Value{tensor, variable.kind() == plan::Holding::PARAMETER,
                                              variable.parameter()});
  }
  return state;
}

class LocalJob {
 public:
  LocalJob(frontend::Graph &graph, const LocalRun &local)
      : local_(local),
        job_(passes::describeJob(graph.runnable())),
        holdings_(passes::describeHoldings(graph.onDevices(local.devices).runnable())) {
    for (ir::RoleOp role : graph.runnable().getOps<ir::RoleOp>()) {
      const bool serves = role.getGroup() == ir::kServers;
      const auto functions = std::make_shared<const plan::Role>(frontend::compileRole(
          graph, graph.onDevices(serves ? 1 : local.devices), role.getName().str(), {}, {}));
      for (auto rank = static_cast<int>(role.getBegin()); std::cmp_less(rank, role.getEnd());
           ++rank)
        roles_[{serves, rank}] = functions;
    }
  }

  History run() {
    RoleDescription description{.worker_num = job_.trainers()};
    const std::vector<Port> ports(job_.servers() > 0 ? job_.servers() : job_.trainers());
    for (const Port &port : ports)
      (job_.servers() > 0 ? description.server_endpoints : description.worker_endpoints)
          .push_back(port.endpoint());
    history_.assign(local_.run.iterations() + 2, std::vector<State>(job_.trainers()));
    std::vector<std::future<void>> members;
    for (const auto &[member, functions] : roles_) {
      description.role = member.first ? Role::Server : Role::Worker;
      description.current_id = member.second;
      members.push_back(std::async(std::launch::async, &LocalJob::runMember, this,
                                   UserDefinedRoleMaker(description), std::cref(*functions)));
    }
    for (std::future<void> &member : members) member.get();
    return std::move(history_);
  }

 private:
  void runMember(const RoleMaker &role, const plan::Role &functions) {
    runtime::JobMembership membership(role, job_, runtime::clusterOptionsFromEnvironment());
    const Scope scope;
    membership.asMember([&] {
      const auto startup =
          training::loadStartup(functions.startup(), scope, role.worker_index(), 1);
      if (role.is_worker()) {
        runtime::TrainerSession session(membership);
        session.start(*startup, functions.async());
        return train(session, functions.main(), scope);
      }
      runtime::ServerSession session(membership);
      session.start(*startup);
      runtime::CpuExecutable main(functions.main(), scope, 1);
      session.serve(main, functions.async());
    });
  }

  void train(runtime::TrainerSession &session, const plan::Function &function, const Scope &scope) {
    const plan::Run &run = local_.run;
    const int rank = session.membership().self().index;
    const plan::Place place(job_, rank);
    runtime::Replicas main(function, std::make_shared<runtime::Devices>(scope, local_.devices), 1);
    const runtime::MainFunction idle = [&]() -> runtime::Replicas & { return main; };
    training::setTree(run, scope);
    const std::int64_t samples = run.iterations() * run.batch_size() - run.batch_size() / 2;
    DataLoader loader(training::Data(run, function, 1, 1).reader().open_fake(samples, run.seed()),
                      {.batch_size = run.batch_size() / place.replicas,
                       .worker_index = place.replica,
                       .worker_num = place.replicas});
    const auto note = [&](std::int64_t steps) {
      State &state = history_[steps][rank];
      if (job_.has_mesh()) {
        const runtime::WholeModel model(session, idle, holdings_, scope,
                                        runtime::WholeModel::Contents::ModelAndState,
                                        /*keep=*/true);
        state = readAll(session.variables().wholeState(model.holdings(), model.scope(),
                                                       /*reachesServers=*/false));
        return;
      }
      session.meet(idle, [&](runtime::Group &) {
        state =
            readAll(session.variables().wholeState(holdings_, scope, /*reachesServers=*/rank == 0));
      });
      session.meet(idle);
    };
    note(0);
    training::LoaderBatches batches(loader, run.batch_size());
    training::Trainer trainer{
        .session = session,
        .idle = idle,
        .threads = {&main},
        .step = [&](runtime::Replicas &own,
                    training::Feeds feeds) { return session.step(own, feeds); },
        .afterStep = [&](runtime::Replicas &, std::int64_t step) { note(step); }};
    training::Loop loop({.quiet = true}, rank == 0);
    loop.begin(trainer, batches, {.steps = run.iterations()});
    std::ignore = loop.run();
    session.closeWindow(idle);
    note(run.iterations() + 1);
    session.drain(idle);
    session.finish();
  }

  const LocalRun &local_;
  plan::Job job_;
  plan::Holdings holdings_;
  /// By whether it is a server, and its rank.
  std::map<std::pair<bool, int>, std::shared_ptr<const plan::Role>> roles_;
  History history_;
};

}  // namespace

History runLocally(frontend::Graph &graph, const LocalRun &local) {
  return LocalJob(graph, local).run();
}

}  // namespace fleet::checking
