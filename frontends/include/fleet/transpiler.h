#pragma once

// Paddle 1.x's ways to choose a parameter-server mode. Each converts to a DistributedStrategy,
// whose defaults it shares. The conversion throws if the settings contradict each other.

#include "fleet/job_mode.h"
#include "fleet/strategy.h"

namespace fleet {

struct DistributeTranspilerConfig {
  bool slice_var_up = DistributedStrategy().slice_var_up;
  std::string split_method = DistributedStrategy().split_method;
  std::int64_t min_block_size = DistributedStrategy().min_block_size;
  bool enable_dc_asgd = AsyncConfig().enable_dc_asgd;
  bool wait_port = AsyncConfig().launch_barrier;
  /// With none of the modes below, the job is async if `runtime_split_send_recv` is set, and
  /// otherwise half_async. `runtime_split_send_recv` cannot be set beside `sync_mode`.
  bool sync_mode = true;
  bool runtime_split_send_recv = false;
  /// Chooses the synchronous mode as `sync_mode` does, but allows `runtime_split_send_recv`.
  bool completely_not_async = false;
  bool half_async = false;
  bool geo_sgd_mode = false;
  int geo_sgd_need_push_nums = 100;  ///< The number of steps between two exchanges in geo mode.
  bool use_hierarchical_allreduce = DistributedStrategy().use_hierarchical_allreduce;

  operator DistributedStrategy() const;
};

/// The communicator's settings, as AsyncConfig describes them.
struct TrainerRuntimeConfig {
  int communicator_max_merge_var_num = AsyncConfig().max_merge_var_num;
  int communicator_send_queue_size = AsyncConfig().send_queue_size;
  int max_staleness = AsyncConfig().max_staleness;
};

/// Each setting has the meaning of the field of DistributedStrategy with the same name.
struct BuildStrategy {
  bool fuse_all_reduce_ops = DistributedStrategy().fuse_all_reduce_ops;
  std::optional<bool> sync_batch_norm;
  int nccl_comm_num = DistributedStrategy().nccl_comm_num;
};

/// A mode and its settings.
///
///   TranspilerStrategy strategy = StrategyFactory::create_geo_strategy(400);
///   strategy.get_program_config().split_method = "HashName";
///   distributed_optimizer(optimizer::SGD(0.1), strategy).minimize(loss);
class TranspilerStrategy {
 public:
  [[nodiscard]] DistributeTranspilerConfig &get_program_config() { return program_; }
  void set_program_config(const DistributeTranspilerConfig &config) { program_ = config; }
  [[nodiscard]] TrainerRuntimeConfig &get_trainer_runtime_config() { return runtime_; }
  void set_trainer_runtime_config(const TrainerRuntimeConfig &config) { runtime_ = config; }
  [[nodiscard]] BuildStrategy &get_build_strategy() { return build_; }
  void set_build_strategy(const BuildStrategy &strategy) { build_ = strategy; }

  /// Throws if the program's configuration has another mode than the strategy was created with.
  operator DistributedStrategy() const;

 private:
  friend struct StrategyFactory;
  explicit TranspilerStrategy(DistributeTranspilerConfig program);

  DistributeTranspilerConfig program_;
  JobMode mode_;
  TrainerRuntimeConfig runtime_;
  BuildStrategy build_;
};

struct StrategyFactory {
  [[nodiscard]] static TranspilerStrategy create_sync_strategy();
  [[nodiscard]] static TranspilerStrategy create_half_async_strategy();
  [[nodiscard]] static TranspilerStrategy create_async_strategy();
  [[nodiscard]] static TranspilerStrategy create_geo_strategy(int update_frequency = 100);

  /// Creates the strategy of a mode by its name: "sync", "half_async", "async", or "geo", which is
  /// also spelt "geo_async".
  [[nodiscard]] static TranspilerStrategy create_strategy(std::string_view mode);
};

}  // namespace fleet
