#include "frontends/planner/forecast.h"

#include <fmt/format.h>

#include <deque>

#include "fleet/error.h"
#include "runtime/communication/communication.h"
#include "runtime/core/arena.h"
#include "runtime/core/micro_batches.h"
#include "runtime/plan/mesh.h"
#include "runtime/profile/steps.h"

namespace fleet::planner {
namespace {

using runtime::Sizes;

constexpr double kMebibyte = 0x1p20;
/// A message to or from a server exists as tensors, as a protobuf and in gRPC's buffers.
constexpr double kCopiesOfMessage = 2;
/// A function's steps exist in the plan and in the executable, which also binds them to memory.
constexpr double kCopiesOfSteps = 3;
/// What joining a job adds to a process: the code of gRPC and OpenSSL, and the shared buffers.
constexpr double kMemberBytes = 7 * kMebibyte;

double bytesIn(const runtime::Operands &operands, const Sizes &sizes) {
  double total = 0;
  for (const plan::Operand &operand : operands) {
    auto bytes = static_cast<double>(runtime::elementBytes(operand.dtype()));
    for (const std::int64_t extent : sizes.of(operand)) bytes *= static_cast<double>(extent);
    total += bytes;
  }
  return total;
}

/// What a process does next, and for how long.
struct Event {
  enum Kind : std::uint8_t {
    Busy,
    Beside,  ///< A collective that occupies the link until an Await waits for it.
    Await,
    Send,  ///< A message, which arrives `seconds` later.
    Receive,
    Meet,  ///< A collective of all stages.
  };
  Kind kind;
  double seconds = 0;
  int peer = 0;  ///< A role, in the order of the trainers' stages and then the servers.
};

/// Turns the plan of one role into events, and counts its memory.
class EventWriter {
 public:
  EventWriter(const plan::Function &function, const plan::Job &job, const proto::Cluster &cluster,
              int mergedSteps, Forecast::Role &role)
      : function_(function),
        job_(job),
        cluster_(cluster),
        device_(role.isServer ? cluster.server() : cluster.trainer()),
        stages_(plan::sizeOfAxis(job.mesh(), plan::kStagesAxis)),
        mergedSteps_(mergedSteps),
        role_(role) {}

  std::deque<Event> write(const Sizes &sizes) {
    // The trainers tell each other their batch sizes.
    if (!role_.isServer)
      add({Event::Busy, Neighbours(cluster_, job_.trainers(), 1).gatherSeconds(0)});
    add(function_.steps(), sizes, 1);
    role_.arenaBytes = static_cast<double>(runtime::layOutArena(function_, sizes).bytes);
    role_.peakBytes = role_.parameterBytes + role_.stateBytes + role_.arenaBytes +
                      (device_.gpu() ? 0 : scratchBytes_ + keptBytes_) + processBytes();
    return std::move(events_);
  }

 private:
  /// The memory beside the tensors. A figure that the description gives stands for all of it.
  [[nodiscard]] double processBytes() const {
    const double described = device_.process_mib() * kMebibyte;
    if (device_.has_process_mib() || device_.gpu()) return described;
    return described + kCopiesOfSteps * static_cast<double>(function_.SpaceUsedLong()) +
           (job_.trainers() + job_.servers() > 1 ? kMemberBytes : 0);
  }

  void add(Event event) {
    if (event.kind == Event::Busy && !events_.empty() && events_.back().kind == Event::Busy) {
      events_.back().seconds += event.seconds;
    } else {
      events_.push_back(event);
    }
  }

  void compute(double seconds) {
    role_.computeSeconds += seconds;
    add({Event::Busy, seconds});
  }

  /// Adds the events of `steps`, which run `times` times on average.
  void add(const runtime::Steps &steps, const Sizes &sizes, double times) {
    for (const plan::Step &step : steps) {
      if (const plan::MicroBatches &parts = step.micro_batches(); step.has_micro_batches()) {
        runtime::forEachPass(parts, sizes.batch,
                             [&](const runtime::Steps &pass, std::int64_t index) {
                               add(pass, runtime::sizesOfMicroBatch(parts, sizes, index), times);
                             });
      } else if (step.has_scan()) {
        add(step.scan().body(), sizes, times * static_cast<double>(sizes.of(step.scan().steps())));
      } else if (step.has_loop()) {
        add(step.loop().body(), sizes, times);  // Only the data says how often it runs.
      } else if (step.has_branch()) {
        const bool isUpdate = step.branch().else_steps().empty();
        add(step.branch().then_steps(), sizes, isUpdate ? times / mergedSteps_ : times);
      } else if (step.has_await()) {
        add({Event::Await});
      } else if (step.has_hand_over()) {
        addHandOver(step, sizes);
      } else if (step.has_send() || step.has_recv()) {
        addMessage(step, sizes, times);
      } else if (runtime::communicates(step)) {
        addCollective(step, sizes, times);
      } else {
        compute(times * computeSeconds(step, sizes, device_));
        if (step.has_lookup() && !role_.isServer && job_.servers() > 0) {
          const double bytes = bytesIn(step.outputs(), sizes) * job_.trainers() / job_.servers();
          add({Event::Busy, messageSeconds(cluster_.to_servers(), 0) +
                                messageSeconds(cluster_.to_servers(), bytes)});
        }
      }
    }
  }

  void addHandOver(const plan::Step &step, const Sizes &sizes) {
    const plan::HandOver &way = step.hand_over();
    if (step.inputs().empty()) {
      scratchBytes_ = std::max(scratchBytes_, bytesIn(step.outputs(), sizes));
      return add({Event::Receive, 0, way.source()});
    }
    const double bytes = bytesIn(step.inputs(), sizes);
    const Neighbours pair(cluster_, 2,
                          std::abs(way.target() - way.source()) * job_.trainers() / stages_);
    keptBytes_ += bytes;
    role_.sent["stage" + std::to_string(way.target())] += bytes;
    add({Event::Send, pair.handOverSeconds(bytes), way.target()});
  }

  /// A server's link carries the messages of all trainers, one after another.
  void addMessage(const plan::Step &step, const Sizes &sizes, double times) {
    const plan::Exchange &exchange = step.has_send() ? step.send() : step.recv();
    const int peer = role_.isServer ? 0 : stages_ + exchange.begin();
    double bytes = bytesIn(step.has_send() ? step.inputs() : step.outputs(), sizes);
    for (const plan::Sparse &sparse : exchange.sparse()) {
      if (!step.has_send() || sparse.table().empty()) continue;
      const auto first = step.inputs().begin() + sparse.rows();
      bytes -= bytesIn({first, first + 2}, sizes) * (job_.servers() - 1) / job_.servers();
    }
    keptBytes_ += kCopiesOfMessage * bytes * (role_.isServer ? job_.trainers() : 1);
    if (step.has_recv()) return add({Event::Receive, 0, peer});
    role_.sent[role_.isServer ? "trainer" : "server" + std::to_string(exchange.begin())] +=
        times * bytes;
    add({Event::Send, times * messageSeconds(cluster_.to_servers(), bytes * job_.trainers()),
         peer});
  }

  void addCollective(const plan::Step &step, const Sizes &sizes, double times) {
    if (role_.isServer)
      return add({Event::Busy, times * messageSeconds(cluster_.between_hosts(), 0)});
    const int size = step.has_axis() ? step.axis().size() : job_.trainers();
    const int stride = step.has_axis() ? step.axis().stride() : 1;
    const Neighbours group(cluster_, size, stride);
    const double bytes = std::max(bytesIn(step.inputs(), sizes), bytesIn(step.outputs(), sizes)) /
                         (step.all_reduce().half() ? 2 : 1);
    // Only an all-reduce packs its tensors into one message.
    double seconds = group.gatherSeconds(bytes) + (step.inputs_size() - 1) * group.gatherSeconds(0);
    if (step.has_reduce_scatter()) seconds = group.scatterSeconds(bytes);
    const bool isBeside =
        step.all_reduce().ring() != 0 || (step.has_all_stack() && step.has_axis());
    if (step.has_all_reduce()) {
      seconds = group.allReduceSeconds(bytes);
      if (!device_.gpu()) compute(times * 4 * bytes / (device_.memory_gb_per_s() * 1e9));
      scratchBytes_ = std::max(scratchBytes_, isBeside ? 0 : bytes);
      keptBytes_ += isBeside ? bytes : 0;
    }
    role_.collectives[fmt::format("{} among {}", profile::nameOf(step, function_), size)] +=
        times * bytes;
    if (stages_ > 1 && size == stages_ && stride * size == job_.trainers())
      return add({Event::Meet, times * seconds});
    // Shared memory is copied by the cores that would compute.
    add({isBeside && (device_.gpu() || !group.shareHost()) ? Event::Beside : Event::Busy,
         times * seconds});
  }

  const plan::Function &function_;
  const plan::Job &job_;
  const proto::Cluster &cluster_;
  const proto::Device &device_;
  int stages_, mergedSteps_;
  Forecast::Role &role_;
  std::deque<Event> events_;
  double scratchBytes_ = 0;  ///< The scratch memory that steps use in turn.
  double keptBytes_ = 0;     ///< The memory that steps keep for themselves.
};

/// Plays the roles' events, and returns the time at which the last role ends. The roles have been
/// verified, so none waits for ever.
double simulate(std::vector<std::deque<Event>> timelines, int stages) {
  const int roles = static_cast<int>(timelines.size());
  std::vector<double> clocks(roles);
  std::vector<double> links(roles);  // When each role's link is free again.
  std::map<std::pair<int, int>, std::deque<double>> arrivals;
  const auto meets = [](const std::deque<Event> &timeline) {
    return !timeline.empty() && timeline.front().kind == Event::Meet;
  };
  const auto advance = [&](int role) {
    const Event event = timelines[role].front();
    double &now = clocks[role];
    if (event.kind == Event::Meet) {
      if (!std::all_of(timelines.begin(), timelines.begin() + stages, meets)) return false;
      std::fill_n(clocks.begin(), stages, *std::ranges::max_element(clocks) + event.seconds);
      for (int stage = 0; stage < stages; ++stage) timelines[stage].pop_front();
      return true;
    }
    if (event.kind == Event::Receive) {
      std::deque<double> &times = arrivals[{event.peer, role}];
      if (times.empty()) return false;
      now = std::max(now, times.front());
      times.pop_front();
    }
    if (event.kind == Event::Send) arrivals[{role, event.peer}].push_back(now + event.seconds);
    if (event.kind == Event::Beside) links[role] = std::max(links[role], now) + event.seconds;
    if (event.kind == Event::Await) now = std::max(now, links[role]);
    if (event.kind == Event::Busy) now += event.seconds;
    timelines[role].pop_front();
    return true;
  };
  for (bool moved = true; std::exchange(moved, false);) {
    for (int role = 0; role < roles; ++role) {
      while (!timelines[role].empty() && advance(role)) moved = true;
    }
  }
  return std::ranges::max(clocks);
}

}  // namespace

double Forecast::peakOfTrainers() const {
  double peak = 0;
  for (const Role &role : roles) peak = std::max(peak, role.isServer ? 0 : role.peakBytes);
  return peak;
}

Forecast forecast(const frontend::Graph &source, const frontend::Distribution &distribution,
                  const proto::Cluster &cluster, const Workload &workload) {
  const DistributedStrategy &strategy = distribution.strategy;
  if (strategy.a_sync || strategy.dgc || strategy.localsgd || strategy.adaptive_localsgd)
    throw CompileError(
        "a_sync, dgc and LocalSGD have no one time for a step, and cannot be predicted");
  const std::shared_ptr<frontend::Graph> graph = source.clone(/*forTest=*/false);
  graph->printsWarnings = false;  // The user has not chosen this strategy yet.
  graph->distribute(distribution);
  const plan::Job job = passes::describeJob(graph->runnable());
  Sizes sizes{.globalBatch = workload.batchSize * job.trainers(), .open = workload.lengths};

  Forecast result;
  std::vector<std::deque<Event>> timelines;
  for (ir::RoleOp each : graph->runnable().getOps<ir::RoleOp>()) {
    Forecast::Role &role = result.roles.emplace_back(
        Forecast::Role{.name = each.getName().str(),
                       .isServer = each.getGroup() == ir::kServers,
                       .first = static_cast<int>(each.getBegin()),
                       .count = static_cast<int>(each.getEnd() - each.getBegin())});
    const proto::Device &device = role.isServer ? cluster.server() : cluster.trainer();
    for (ir::VarOp var : each.getOps<ir::VarOp>()) {
      if (var.getTable() && var.getTableAttr().getRemote()) continue;
      (var.getKind() == ir::VarKind::State ? role.stateBytes : role.parameterBytes) +=
          static_cast<double>(var.getType().getNumElements() *
                              size_of(frontend::dtypeOf(var.getType())));
    }
    passes::LoweringOptions lowering{.withoutCode = true};
    if (device.gpu() && !role.isServer) lowering.target.gpu.emplace();
    const plan::Function function = graph->compile({.role = role.name}, lowering);
    sizes.batch = role.isServer ? 0 : sizes.globalBatch / plan::Place(job, 0).replicas;
    const int merged = strategy.gradient_merge ? strategy.gradient_merge_configs.k_steps : 1;
    timelines.push_back(EventWriter(function, job, cluster, merged, role).write(sizes));
    result.excessBytes =
        std::max(result.excessBytes, role.peakBytes - device.memory_gib() * 0x1p30);
  }
  result.stepSeconds =
      simulate(std::move(timelines), plan::sizeOfAxis(job.mesh(), plan::kStagesAxis));
  return result;
}

}  // namespace fleet::planner
