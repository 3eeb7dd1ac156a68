#include "frontends/checker/check.h"

#include "frontends/api/measures.h"
#include "frontends/checker/blame.h"
#include "frontends/checker/compare.h"
#include "frontends/job/compile.h"
#include "frontends/planner/search.h"
#include "ir/optimizers/parameter_update.h"
#include "runtime/base/fail.h"

namespace fleet::checking {
namespace {

using frontend::Graph;
using GraphPointer = std::shared_ptr<Graph>;

constexpr std::int64_t kMostMembers = 64;

/// What a strategy means in one process.
DistributedStrategy forOneProcess(const DistributedStrategy &job) {
  DistributedStrategy alone{.amp = job.amp,
                            .amp_configs = job.amp_configs,
                            .gradient_merge = job.gradient_merge,
                            .gradient_merge_configs = job.gradient_merge_configs,
                            .lars = job.lars,
                            .lars_configs = job.lars_configs,
                            .lamb = job.lamb,
                            .lamb_configs = job.lamb_configs,
                            .passes = job.passes};
  alone.passes.after_allreduce.clear();
  alone.passes.after_split.clear();
  return alone;
}

class Check {
 public:
  Check(GraphPointer source, const CheckOptions &options)
      : source_(std::move(source)), strategy_(options.strategy), size_(options.size) {
    if (ir::stageOf(source_->source()) > ir::Stage::Optimized)
      fail("--program needs a program for one process; give its roles to --job");
    frontend::nameLoss(*source_);
    if (!options.job.empty()) {
      edited_ = std::make_shared<Graph>(options.job);
      if (ir::stageOf(edited_->source()) != ir::Stage::Split)
        fail("{} is not split into roles", options.job.string());
      const plan::Job job = passes::describeJob(edited_->runnable());
      size_ = {job.trainers(), job.servers()};
    }
    requireCheckable();
    local_.devices = options.devices;
    plan::Run &run = local_.run = frontend::generatedRun(*source_, options.run);
    run.set_batch_size(options.run.batch_size.value_or(3) * size_.trainers * local_.devices);
    run.set_iterations(options.run.iterations.value_or(
        std::int64_t{3} *
        (strategy_.gradient_merge ? strategy_.gradient_merge_configs.k_steps : 1)));
    tolerance_.absolute = options.tolerance.value_or(tolerance_.absolute);
    if (!std::isgreaterequal(tolerance_.absolute, 0)) fail("--tolerance cannot be negative");
    tolerance_.hasHalves = strategy_.amp;
    tolerance_.dividesByGradient = dividesByGradient();
  }

  bool run() {
    const GraphPointer job = edited_ ? edited_ : distribute(strategy_, size_);
    const std::optional<Difference> found = differenceOf(*job, strategy_);
    if (!found) {
      fmt::print("{} trainer(s) and {} server(s) agree with one process over {} steps\n",
                 size_.trainers, size_.servers, local_.run.iterations());
      return true;
    }
    const std::string when = found->step == 0 ? "the startup"
                             : found->step > local_.run.iterations()
                                 ? "the closing step"
                                 : fmt::format("step {}", found->step);
    fmt::print("after {}, '{}' differs on trainer {}: {}\n", when, found->variable, found->trainer,
               found->how);
    fmt::print("  {}\n", writerOf(job->runnable(), found->variable, found->step == 0));
    if (!(edited_ && blame("the edit", *edited_, strategy_)) && !blameOwnPasses()) blameStrategy();
    return false;
  }

 private:
  void requireCheckable() const {
    for (const auto &[name, isOn] :
         {std::pair("a_sync", strategy_.a_sync), std::pair("dgc", strategy_.dgc),
          std::pair("localsgd", strategy_.localsgd),
          std::pair("adaptive_localsgd", strategy_.adaptive_localsgd),
          std::pair("fp16_allreduce", strategy_.fp16_allreduce)}) {
      if (isOn) fail("{} is not meant to compute what one process does", name);
    }
    if (size_.trainers + size_.servers > kMostMembers)
      fail("a check has up to {} trainers and servers; a smaller job has the same ops",
           kMostMembers);
  }

  [[nodiscard]] bool dividesByGradient() const {
    const auto stop = [](mlir::Operation *op) {
      const ir::OptimizerDefinition *optimizer = ir::optimizerOf(op);
      return mlir::WalkResult(mlir::failure(optimizer && optimizer->dividesByGradient));
    };
    return distribute(forOneProcess(strategy_), {})->runnable().walk(stop).wasInterrupted();
  }

  [[nodiscard]] GraphPointer distribute(const DistributedStrategy &strategy,
                                        passes::JobSize size) const {
    const GraphPointer graph = source_->clone(/*forTest=*/false);
    planner::distribute(*graph, {strategy, size});
    return graph;
  }

  [[nodiscard]] std::optional<Difference> differenceOf(Graph &job,
                                                       const DistributedStrategy &strategy) const {
    const History alone = runLocally(*distribute(forOneProcess(strategy), {}), {local_.run});
    return compare(runLocally(job, local_), alone, tolerance_);
  }

  /// Names `culprit` if the job is sound without it, as `strategy` is.
  bool blame(const std::string &culprit, Graph &faulty, const DistributedStrategy &strategy) const {
    const GraphPointer sound = distribute(strategy, size_);
    if (differenceOf(*sound, strategy)) return false;
    fmt::print("  {} introduces the difference\n", culprit);
    if (const std::string op = firstChange(faulty.runnable(), sound->runnable()); !op.empty())
      fmt::print("  {}\n", op);
    return true;
  }

  /// Takes the user's passes away, the last one first.
  bool blameOwnPasses() {
    UserPasses &own = strategy_.passes;
    for (std::vector<std::string> *stage :
         {&own.after_split, &own.after_allreduce, &own.after_optimizer, &own.after_autodiff,
          &own.before_autodiff}) {
      while (!stage->empty()) {
        const GraphPointer faulty = distribute(strategy_, size_);
        const std::string culprit = fmt::format("the pass '{}'", stage->back());
        stage->pop_back();
        if (blame(culprit, *faulty, strategy_)) return true;
      }
    }
    return false;
  }

  void blameStrategy() const {
    const auto isBatchNorm = [](ir::BatchNormOp) { return mlir::WalkResult::interrupt(); };
    const GraphPointer faulty = distribute(strategy_, size_);
    if (strategy_.sync_batch_norm == false &&
        faulty->runnable().walk(isBatchNorm).wasInterrupted()) {
      fmt::print("  without sync_batch_norm, batch norm sees only a part of the samples\n");
      return;
    }
    using S = DistributedStrategy;
    const auto without = [&](bool S::*flag, auto S::*configs, int HybridConfig::*degree = nullptr) {
      S rest = strategy_;
      rest.*flag = false;
      rest.*configs = {};
      if (degree != nullptr) rest.hybrid_configs.*degree = 1;
      return rest;
    };
    for (auto [pass, rest] : std::initializer_list<std::pair<std::string, S>>{
             {"sharding",
              without(&S::sharding, &S::sharding_configs, &HybridConfig::sharding_degree)},
             {"split-stages",
              without(&S::pipeline, &S::pipeline_configs, &HybridConfig::pp_degree)},
             {"tensor-parallel",
              without(&S::tensor_parallel, &S::tensor_parallel_configs, &HybridConfig::mp_degree)},
             {"recompute", without(&S::recompute, &S::recompute_configs)},
             {"gradient-merge", without(&S::gradient_merge, &S::gradient_merge_configs)},
             {"amp", without(&S::amp, &S::amp_configs)}}) {
      if (rest == strategy_) continue;
      rest.hybrid_configs.dp_degree = HybridConfig().dp_degree;
      if (blame("the pass 'fleet-" + pass + "'", *faulty, rest)) return;
    }
    fmt::print(
        "  no single pass introduces it; rounding can tip a ReLU or a maximum, so try another "
        "--seed\n");
  }

  GraphPointer source_, edited_;
  DistributedStrategy strategy_;
  passes::JobSize size_;
  LocalRun local_;
  Tolerance tolerance_;
};

}  // namespace

bool check(GraphPointer source, const CheckOptions &options) {
  return Check(std::move(source), options).run();
}

}  // namespace fleet::checking
