#include "tools/fleet-check/rehearsal.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <future>

#include "runtime/base/descriptor.h"
#include "runtime/base/fail.h"
#include "runtime/cpu/executable.h"
#include "runtime/job/whole_model.h"
#include "runtime/plan/mesh.h"
#include "tools/fleet-train/compile.h"
#include "tools/training/batches.h"
#include "tools/training/data.h"
#include "tools/training/startup.h"

namespace fleet::checking {
namespace {

using runtime::Session;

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
      tensor = whole.readRows(variable.name(),
                              whole.tell(variable.name(), runtime::Shelf::Verb::ListRows));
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

class Troupe {
 public:
  Troupe(frontend::Graph &graph, const Rehearsal &rehearsal)
      : rehearsal_(rehearsal),
        job_(passes::describeJob(graph.runnable())),
        holdings_(passes::describeHoldings(graph.onDevices(rehearsal.devices).runnable())) {
    for (ir::RoleOp role : graph.runnable().getOps<ir::RoleOp>()) {
      const bool serves = role.getGroup() == ir::kServers;
      const auto functions = std::make_shared<const plan::Role>(training::compileRole(
          graph, graph.onDevices(serves ? 1 : rehearsal.devices), role.getName().str(), {}, {}));
      for (auto rank = static_cast<int>(role.getBegin()); std::cmp_less(rank, role.getEnd());
           ++rank)
        roles_[{serves, rank}] = functions;
    }
  }

  History play() {
    RoleDescription description{.worker_num = job_.trainers()};
    const std::vector<Port> ports(job_.servers() > 0 ? job_.servers() : job_.trainers());
    for (const Port &port : ports)
      (job_.servers() > 0 ? description.server_endpoints : description.worker_endpoints)
          .push_back(port.endpoint());
    history_.assign(rehearsal_.run.iterations() + 2, std::vector<State>(job_.trainers()));
    std::vector<std::future<void>> members;
    for (const auto &[member, functions] : roles_) {
      description.role = member.first ? Role::Server : Role::Worker;
      description.current_id = member.second;
      members.push_back(std::async(std::launch::async, &Troupe::act, this,
                                   UserDefinedRoleMaker(description), std::cref(*functions)));
    }
    for (std::future<void> &member : members) member.get();
    return std::move(history_);
  }

 private:
  void act(const RoleMaker &role, const plan::Role &functions) {
    Session session(role, job_);
    const Scope scope;
    session.asMember([&] {
      training::runStartup(session, functions.startup(), scope, 1);
      if (role.is_worker()) return train(session, functions.main(), scope);
      runtime::CpuExecutable main(functions.main(), scope, 1);
      session.serve(main);
    });
  }

  void train(Session &session, const plan::Function &function, const Scope &scope) {
    const plan::Run &run = rehearsal_.run;
    const int rank = session.self().index;
    const plan::Place place(job_, rank);
    runtime::Replicas main(function, std::make_shared<runtime::Devices>(scope, rehearsal_.devices),
                           1);
    const Session::Main idle = [&]() -> runtime::Replicas & { return main; };
    training::setTree(run, scope);
    const std::int64_t samples = run.iterations() * run.batch_size() - run.batch_size() / 2;
    training::Batches batches(
        training::Data(run, function, 1, 1).reader().open_fake(samples, run.seed()),
        {.batch_size = run.batch_size() / place.replicas,
         .worker_index = place.replica,
         .worker_num = place.replicas});
    const auto note = [&](std::int64_t steps) {
      State &state = history_[steps][rank];
      if (job_.has_mesh()) {
        const runtime::WholeModel model(session, idle, holdings_, scope,
                                        runtime::WholeModel::Contents::ModelAndState,
                                        /*keep=*/true);
        state =
            readAll(session.wholeState(model.holdings(), model.scope(), /*reachesServers=*/false));
        return;
      }
      session.meet(idle, [&](runtime::Group &) {
        state = readAll(session.wholeState(holdings_, scope, /*reachesServers=*/rank == 0));
      });
      session.meet(idle);
    };
    note(0);
    for (std::int64_t step = 0; step < run.iterations(); ++step) {
      session.step(main, batches.of(step));
      note(step + 1);
    }
    // As the closing step does, this applies what is pending.
    if (job_.closing_step()) {
      std::vector<Tensor> none;
      std::vector<const Tensor *> feeds;
      for (const Tensor *feed : batches.of(0)) none.push_back(feed->head(0));
      feeds.reserve(none.size());
      for (const Tensor &feed : none) feeds.push_back(&feed);
      session.step(main, feeds);
    }
    note(run.iterations() + 1);
    session.drain(idle);
    session.finish();
  }

  const Rehearsal &rehearsal_;
  plan::Job job_;
  plan::Holdings holdings_;
  /// By whether it is a server, and its rank.
  std::map<std::pair<bool, int>, std::shared_ptr<const plan::Role>> roles_;
  History history_;
};

}  // namespace

History rehearse(frontend::Graph &graph, const Rehearsal &rehearsal) {
  return Troupe(graph, rehearsal).play();
}

}  // namespace fleet::checking
