#include "frontends/planner/search.h"

#include <fmt/ranges.h>

#include "fleet/error.h"

namespace fleet::planner {
namespace {

constexpr double kGibibyte = 0x1p30;
/// Simulations compile about this many ops of the forward pass in all.
constexpr std::int64_t kOpsToSimulate = 20'000;
constexpr std::int64_t kFewestSimulated = 8;
constexpr std::int64_t kMostSimulated = 32;
constexpr int kWidestTensorAxis = 8;
constexpr int kMostStages = 16;
/// Of two candidates whose times are this close, the simpler wins.
constexpr double kTie = 0.02;

struct Layout {
  enum Servers : std::uint8_t { None, All, Tables };
  Servers servers = None;
  int pipeline = 1, microBatches = 1, tensor = 1, sharding = 1, stage = 0, merged = 1;
  bool recompute = false, amp = false, halves = false, localBatchNorm = false;
  double seconds = 0, bytes = 0;  ///< Rough estimates of the time and the memory.

  [[nodiscard]] std::vector<std::string> parts() const {
    std::vector<std::string> all;
    if (servers != None) all.emplace_back(servers == All ? "servers" : "hybrid: tables on servers");
    if (pipeline > 1)
      all.push_back(fmt::format("pipeline of {} with {} micro-batches", pipeline, microBatches));
    if (tensor > 1) all.push_back(fmt::format("tensor over {}", tensor));
    if (sharding > 1) all.push_back(fmt::format("sharding stage {} over {}", stage, sharding));
    if (merged > 1) all.push_back(fmt::format("merge of {}", merged));
    for (const auto &[isOn, name] : {std::pair(recompute, "recompute"), std::pair(amp, "amp"),
                                     std::pair(halves, "fp16_allreduce")}) {
      if (isOn) all.emplace_back(name);
    }
    return all;
  }

  [[nodiscard]] DistributedStrategy addTo(DistributedStrategy strategy) const {
    strategy.hybrid |= servers == Tables;
    strategy.hybrid_configs = {
        .mp_degree = tensor, .pp_degree = pipeline, .sharding_degree = sharding};
    if (pipeline > 1) strategy.pipeline_configs.accumulate_steps = microBatches;
    if (localBatchNorm) strategy.sync_batch_norm = false;
    if (sharding > 1) strategy.sharding_configs.stage = stage;
    if (merged > 1) strategy.gradient_merge_configs.k_steps = merged;
    strategy.gradient_merge |= merged > 1;
    strategy.recompute |= recompute;
    strategy.amp |= amp;
    strategy.fp16_allreduce |= halves;
    return strategy;
  }
};

/// Adds to `layouts` the variants that `vary` makes of each layout.
void extend(std::vector<Layout> &layouts,
            const std::function<void(Layout, std::vector<Layout> &)> &vary) {
  for (const Layout &layout : std::vector(layouts)) vary(layout, layouts);
}

class Search {
 public:
  Search(const frontend::Graph &source, const proto::Cluster &cluster, const Request &request)
      : source_(source), cluster_(cluster), request_(request) {
    source.source().walk([&](mlir::Operation *op) {
      ++ops_;
      auto lookup = llvm::dyn_cast<ir::GatherOp>(op);
      hasTables_ = hasTables_ || (lookup && lookup.getSparse());
      if (auto var = llvm::dyn_cast<ir::VarOp>(op); var && var.getTable())
        hasTables_ = hasHashTables_ = true;
      auto norm = llvm::dyn_cast<ir::BatchNormOp>(op);
      hasBatchNorm_ = hasBatchNorm_ || (norm && !norm.getIsTest());
    });
    // Batch norm's statistics would change with the samples that are computed together.
    keepsBatch_ = hasBatchNorm_ && !request.allowsLossy;
    alone_ = forecast(source, {request.base, {}}, cluster, request.workload).roles[0];
  }

  Ranking run() {
    std::vector<Layout> layouts = enumerate();
    for (Layout &layout : layouts) estimate(layout);
    Ranking ranking{.considered = layouts.size()};
    const auto budget = std::clamp(kOpsToSimulate / ops_, kFewestSimulated, kMostSimulated);
    // A simulation that does not fit shows by how much the estimates of memory fall short.
    double shortfall = 1;
    std::int64_t fitting = 0;
    for (std::int64_t tried = 0; !layouts.empty() && tried < (fitting > 0 ? 1 : 2) * budget;
         ++tried) {
      const auto promise = [&](const Layout &layout) {
        const double lack =
            std::max(layout.bytes * shortfall - cluster_.trainer().memory_gib() * kGibibyte, 0.0);
        return std::tuple(layout.servers == Layout::None, lack,
                          weighed(layout.seconds, layout.parts().size()));
      };
      const auto next = std::ranges::min_element(layouts, {}, promise);
      const Layout layout = *next;
      layouts.erase(next);
      const Candidate &candidate = ranking.simulated.emplace_back(simulate(layout));
      fitting += candidate.fits() ? 1 : 0;
      if (candidate.forecast && !candidate.fits() && layout.servers == Layout::None)
        shortfall = std::max(shortfall, candidate.forecast->peakOfTrainers() / layout.bytes);
      if (!candidate.forecast) dropAlike(layouts, layout);
    }
    std::ranges::stable_sort(ranking.simulated, {}, [](const Candidate &each) {
      return std::tuple(
          each.forecast ? each.forecast->excessBytes : INFINITY,
          weighed(each.seconds(),
                  each.summary == kPlain ? 0 : std::ranges::count(each.summary, '+') + 1));
    });
    return ranking;
  }

 private:
  static constexpr std::string_view kPlain = "all-reduce";

  static double weighed(double seconds, std::size_t parts) {
    return seconds * (1 + kTie * static_cast<double>(parts));
  }

  /// Drops the layouts that only add to `refused`, since the model would refuse them too.
  static void dropAlike(std::vector<Layout> &layouts, const Layout &refused) {
    std::erase_if(layouts, [&](const Layout &other) {
      return other.servers == refused.servers && other.pipeline >= refused.pipeline &&
             (other.tensor > 1 || refused.tensor == 1) &&
             (other.sharding > 1 || refused.sharding == 1) &&
             (other.merged > 1 || refused.merged == 1);
    });
  }

  [[nodiscard]] std::vector<Layout> enumerate() const {
    const int trainers = cluster_.trainers();
    const std::int64_t batch = request_.workload.batchSize;
    std::vector<Layout> layouts;
    // A hash table's rows are not counted, so a copy on each trainer would seem to be free.
    if (cluster_.servers() == 0 || !(request_.isJobFixed || hasHashTables_ || request_.base.hybrid))
      layouts.emplace_back();
    extend(layouts, [&](Layout layout, std::vector<Layout> &all) {
      for (layout.tensor = 2; layout.tensor <= kWidestTensorAxis; ++layout.tensor) {
        if (trainers % layout.tensor == 0) all.push_back(layout);
      }
    });
    extend(layouts, [&](Layout layout, std::vector<Layout> &all) {
      layout.localBatchNorm = hasBatchNorm_;
      for (layout.pipeline = 2; !keepsBatch_ && layout.pipeline <= kMostStages; ++layout.pipeline) {
        const std::int64_t samples = batch * layout.tensor * layout.pipeline;
        layout.microBatches =
            static_cast<int>(std::min<std::int64_t>(4 * layout.pipeline, samples));
        if (trainers / layout.tensor % layout.pipeline == 0) all.push_back(layout);
      }
    });
    extend(layouts, [&](Layout layout, std::vector<Layout> &all) {
      const int replicas = trainers / layout.tensor / layout.pipeline;
      for (layout.sharding = 2; layout.sharding <= replicas; ++layout.sharding) {
        for (layout.stage = 1; replicas % layout.sharding == 0 && layout.stage <= 3; ++layout.stage)
          all.push_back(layout);
      }
    });
    const auto addOption = [&](bool isOpen, bool Layout::*option) {
      extend(layouts, [&](Layout layout, std::vector<Layout> &all) {
        layout.*option = true;
        if (isOpen && !(layout.halves && (layout.sharding > 1 || trainers == 1)))
          all.push_back(layout);
      });
    };
    addOption(request_.allowsLossy && !request_.base.fp16_allreduce, &Layout::halves);
    addOption(!request_.base.recompute, &Layout::recompute);
    extend(layouts, [&](Layout layout, std::vector<Layout> &all) {
      if (keepsBatch_ || request_.isJobFixed || request_.base.gradient_merge || layout.pipeline > 1)
        return;
      for (layout.merged = 2; batch % layout.merged == 0; layout.merged *= 2) all.push_back(layout);
    });
    if (cluster_.servers() > 0 && !request_.base.hybrid)
      layouts.push_back({.servers = Layout::All});
    if (cluster_.servers() > 0 && (hasTables_ || request_.base.hybrid))
      layouts.push_back({.servers = Layout::Tables});
    addOption(request_.allowsLossy && !request_.base.amp, &Layout::amp);
    return layouts;
  }

  /// Estimates a layout's time and memory by scaling the needs of one process. Only the order of
  /// the simulations depends on the estimate.
  void estimate(Layout &layout) const {
    constexpr double kRecomputedTime = 1.3, kRecomputedMemory = 0.3, kHalfMemory = 0.6;
    // The share of the activations that tensor parallelism all-reduces.
    constexpr double kCombinedShare = 0.15;
    const proto::Device &device = cluster_.trainer();
    const double model = layout.pipeline * layout.tensor;
    const double weights = alone_.parameterBytes / model;
    const double activations =
        std::max(alone_.arenaBytes - alone_.parameterBytes, alone_.arenaBytes / 4);
    const bool scattersEarly = layout.stage > 1 && layout.pipeline == 1;
    const double gradients = weights / (scattersEarly ? layout.sharding : 1);
    const double inFlight = std::min(layout.pipeline, layout.microBatches);
    layout.bytes = device.process_mib() * 0x1p20 + alone_.stateBytes / model / layout.sharding +
                   weights / (layout.stage == 3 && layout.pipeline == 1 ? layout.sharding : 1) +
                   gradients * (layout.merged > 1 ? 2 : 1) +
                   activations / layout.merged * inFlight / layout.microBatches *
                       (layout.recompute ? kRecomputedMemory : 1) * (layout.amp ? kHalfMemory : 1);

    const int replicas = cluster_.trainers() / layout.pipeline / layout.tensor;
    const Neighbours shards(cluster_, layout.sharding, layout.tensor);
    const Neighbours copies(cluster_, replicas / layout.sharding, layout.tensor * layout.sharding);
    const double speedUp = layout.amp && device.has_half_product_gflops()
                               ? std::sqrt(device.half_product_gflops() / device.product_gflops())
                               : 1;
    const double repeats = scattersEarly ? layout.merged : 1;
    const double rereading =
        4 * weights * (layout.merged * layout.microBatches - 1) / (device.memory_gb_per_s() * 1e9);
    layout.seconds = alone_.computeSeconds / speedUp * (layout.recompute ? kRecomputedTime : 1) *
                         (1 + (layout.pipeline - 1.0) / layout.microBatches) +
                     rereading + repeats * shards.scatterSeconds(weights) +
                     (layout.stage == 3 ? 2 * repeats : 1) * shards.gatherSeconds(weights) +
                     copies.allReduceSeconds(weights / layout.sharding / (layout.halves ? 2 : 1)) +
                     Neighbours(cluster_, layout.tensor, 1)
                         .allReduceSeconds(kCombinedShare * activations * layout.tensor);
  }

  [[nodiscard]] Candidate simulate(const Layout &layout) const {
    const std::vector<std::string> parts = layout.parts();
    Candidate candidate{
        .summary = parts.empty() ? std::string(kPlain) : fmt::format("{}", fmt::join(parts, " + ")),
        .distribution = {layout.addTo(request_.base),
                         {cluster_.trainers(),
                          layout.servers == Layout::None ? 0 : cluster_.servers()}},
        .mergedSteps = layout.merged};
    try {
      candidate.forecast =
          forecast(source_, candidate.distribution, cluster_,
                   {request_.workload.batchSize / layout.merged, request_.workload.lengths});
    } catch (const CompileError &error) {
      candidate.refusal = error.what();
    }
    return candidate;
  }

  const frontend::Graph &source_;
  const proto::Cluster &cluster_;
  const Request &request_;
  std::int64_t ops_ = 0;
  bool hasTables_ = false, hasHashTables_ = false, hasBatchNorm_ = false, keepsBatch_ = false;
  Forecast::Role alone_;
};

}  // namespace

Ranking search(const frontend::Graph &source, const proto::Cluster &cluster,
               const Request &request) {
  const DistributedStrategy &base = request.base;
  if (base.sharding || base.pipeline || base.tensor_parallel ||
      base.hybrid_configs != HybridConfig())
    throw CompileError(
        "the planner chooses how to divide the model, so its strategy cannot say that");
  return Search(source, cluster, request).run();
}

const Candidate &bestOf(const Ranking &ranking) {
  const Candidate &best = ranking.simulated.front();
  if (!best.forecast) throw CompileError(best.refusal);
  if (best.fits()) return best;
  throw CompileError(fmt::format(
      "no strategy fits: the smallest, {}, needs {:.0f} MiB more in one process; lower the batch "
      "size or add trainers",
      best.summary, std::ceil(best.forecast->excessBytes / 0x1p20)));
}

void distribute(frontend::Graph &graph, frontend::Distribution distribution) {
  if (!distribution.strategy.auto_plan) return graph.distribute(distribution);
  Request request{.base = distribution.strategy, .isJobFixed = true};
  const AutoConfig &config = distribution.strategy.auto_configs;
  if (config.batch_size < 1 || config.seq_len < 1)
    throw CompileError("auto_configs needs a positive batch_size and seq_len");
  request.base.auto_plan = false;
  request.base.auto_configs = {};
  request.workload.batchSize = config.batch_size;
  request.workload.lengths = runtime::OpenSizes(config.seq_len);
  request.allowsLossy = config.allow_lossy;
  proto::Cluster cluster = readCluster(config.cluster);
  cluster.set_trainers(distribution.size.trainers);
  cluster.set_servers(distribution.size.servers);
  const Ranking ranking = search(graph, cluster, request);
  distribution.strategy = bestOf(ranking).distribution.strategy;
  graph.distribute(distribution);
}

}  // namespace fleet::planner
