#include "fleet/transpiler.h"

#include <fmt/ranges.h>

#include "runtime/base/fail.h"

namespace fleet {
namespace {

/// The mode that Paddle 1's flags choose. Throws if they contradict each other.
JobMode modeOf(const DistributeTranspilerConfig &config) {
  if (config.sync_mode && config.runtime_split_send_recv)
    fail("runtime_split_send_recv cannot be combined with sync_mode, which is on by default");
  std::vector<std::string_view> given;
  if (config.sync_mode || config.completely_not_async)
    given.emplace_back(config.sync_mode ? "sync_mode" : "completely_not_async");
  if (config.half_async) given.emplace_back("half_async");
  if (config.geo_sgd_mode) given.emplace_back("geo_sgd_mode");
  if (given.size() > 1) fail("a job has one mode, but {} are set", fmt::join(given, " and "));
  if (config.sync_mode || config.completely_not_async) return JobMode::Sync;
  if (config.geo_sgd_mode) return JobMode::Geo;
  return config.half_async || !config.runtime_split_send_recv ? JobMode::HalfAsync : JobMode::Async;
}

}  // namespace

DistributeTranspilerConfig::operator DistributedStrategy() const {
  const JobMode mode = modeOf(*this);
  if (geo_sgd_need_push_nums < 1)
    fail("geo_sgd_need_push_nums must be 1 or more, not {}", geo_sgd_need_push_nums);
  if (mode != JobMode::Geo &&
      geo_sgd_need_push_nums != DistributeTranspilerConfig().geo_sgd_need_push_nums)
    fail("geo_sgd_need_push_nums is set, but the mode is {}", to_string(mode));
  if (mode == JobMode::Sync && enable_dc_asgd) fail("enable_dc_asgd is set, but the mode is sync");
  return {.a_sync = mode != JobMode::Sync,
          .a_sync_configs = {.k_steps = mode == JobMode::Geo ? geo_sgd_need_push_nums : 0,
                             .half_async = mode == JobMode::HalfAsync,
                             .enable_dc_asgd = enable_dc_asgd,
                             .launch_barrier = wait_port},
          .use_hierarchical_allreduce = use_hierarchical_allreduce,
          .slice_var_up = slice_var_up,
          .min_block_size = min_block_size,
          .split_method = split_method};
}

TranspilerStrategy::TranspilerStrategy(DistributeTranspilerConfig program)
    : program_(std::move(program)) {
  program_.sync_mode = false;
  program_.runtime_split_send_recv = true;
  mode_ = modeOf(program_);
}

TranspilerStrategy::operator DistributedStrategy() const {
  if (const JobMode mode = modeOf(program_); mode != mode_)
    fail("the strategy was created for {}, but its program config says {}", to_string(mode_),
         to_string(mode));
  DistributedStrategy strategy = program_;
  strategy.a_sync_configs.max_merge_var_num = runtime_.communicator_max_merge_var_num;
  strategy.a_sync_configs.send_queue_size = runtime_.communicator_send_queue_size;
  strategy.a_sync_configs.max_staleness = runtime_.max_staleness;
  strategy.fuse_all_reduce_ops = build_.fuse_all_reduce_ops;
  strategy.sync_batch_norm = build_.sync_batch_norm;
  strategy.nccl_comm_num = build_.nccl_comm_num;
  return strategy;
}

TranspilerStrategy StrategyFactory::create_sync_strategy() {
  return TranspilerStrategy({.completely_not_async = true});
}

TranspilerStrategy StrategyFactory::create_half_async_strategy() {
  return TranspilerStrategy({.half_async = true});
}

TranspilerStrategy StrategyFactory::create_async_strategy() {
  return TranspilerStrategy(DistributeTranspilerConfig());
}

TranspilerStrategy StrategyFactory::create_geo_strategy(int update_frequency) {
  return TranspilerStrategy({.geo_sgd_mode = true, .geo_sgd_need_push_nums = update_frequency});
}

TranspilerStrategy StrategyFactory::create_strategy(std::string_view mode) {
  if (mode == "sync") return create_sync_strategy();
  if (mode == "half_async") return create_half_async_strategy();
  if (mode == "async") return create_async_strategy();
  if (mode == "geo" || mode == "geo_async") return create_geo_strategy();
  fail("the mode must be sync, half_async, async or geo, not '{}'", mode);
}

}  // namespace fleet
