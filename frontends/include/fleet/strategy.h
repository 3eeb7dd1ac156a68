#pragma once

// docs/reference/strategies.md gives each strategy's rule, and which of them compose.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace fleet {

struct AmpConfig {
  std::string dtype = "bfloat16";  ///< Or "float16".
  double init_loss_scaling = 32768;
  bool use_dynamic_loss_scaling = true;
  int incr_every_n_steps = 1000;
  int decr_every_n_nan_or_inf = 2;
  double incr_ratio = 2;
  double decr_ratio = 0.8;
  std::vector<std::string> custom_white_list;
  std::vector<std::string> custom_black_list;
  std::vector<std::string> custom_black_varnames;

  bool operator==(const AmpConfig &) const = default;
};

struct RecomputeConfig {
  std::vector<std::string> checkpoints;  ///< Variables' names. If empty, the compiler chooses.

  bool operator==(const RecomputeConfig &) const = default;
};

struct GradientMergeConfig {
  int k_steps = 1;
  bool avg = true;

  bool operator==(const GradientMergeConfig &) const = default;
};

struct LarsConfig {
  double lars_coeff = 0.001;
  double lars_weight_decay = 0.0005;
  double epsilon = 0;
  std::vector<std::string> exclude_from_weight_decay;  ///< Parts of parameters' names.

  bool operator==(const LarsConfig &) const = default;
};

struct LambConfig {
  double lamb_weight_decay = 0.01;
  std::vector<std::string> exclude_from_weight_decay;  ///< Ends of parameters' names.

  bool operator==(const LambConfig &) const = default;
};

struct DgcConfig {
  int rampup_begin_step = 0;
  int rampup_step = 1;
  std::vector<double> sparsity;  ///< Empty means 0.999.

  bool operator==(const DgcConfig &) const = default;
};

struct LocalSgdConfig {
  int k_steps = 1;
  int begin_step = 1;

  bool operator==(const LocalSgdConfig &) const = default;
};

struct AdaptiveLocalSgdConfig {
  int init_k_steps = 1;
  int begin_step = 1;

  bool operator==(const AdaptiveLocalSgdConfig &) const = default;
};

// docs/reference/parallelism.md describes these four.

struct ShardingConfig {
  int sharding_degree = 8;
  int stage =
      1;  ///< 1 divides the optimizer's state, 2 also the gradients, and 3 also the parameters.
  double segment_broadcast_MB = 32;  ///< How much stage 3 gathers at once.
  int mp_degree = 1;                 ///< These are those of a HybridConfig.
  int pp_degree = 1;
  int dp_degree = 1;

  bool operator==(const ShardingConfig &) const = default;
};

struct PipelineConfig {
  int accumulate_steps = 1;            ///< The micro-batches that a step's batch is cut into.
  std::string schedule_mode = "1F1B";  ///< Or "F-then-B".
  /// The name of the last variable of each stage but the last. If empty, the compiler chooses.
  std::vector<std::string> stage_ends;
  int micro_batch_size = 0;  ///< If positive, a batch whose parts would be larger is refused.

  bool operator==(const PipelineConfig &) const = default;
};

struct TensorParallelConfig {
  int tensor_parallel_degree = 1;
  std::vector<std::string> parameters;  ///< Those to divide. If empty, the compiler chooses.

  bool operator==(const TensorParallelConfig &) const = default;
};

/// A degree above 1 switches its strategy on.
struct HybridConfig {
  int dp_degree = -1;  ///< By default, what the others leave.
  int mp_degree = 1;
  int pp_degree = 1;
  int sharding_degree = 1;

  bool operator==(const HybridConfig &) const = default;
};

/// What the compiler goes by when it chooses a strategy. docs/reference/planning.md says how.
struct AutoConfig {
  std::string cluster;  ///< The file that describes it. If empty, one host of common CPUs.
  int batch_size = 32;  ///< Of each trainer.
  int seq_len = 128;
  bool allow_lossy = false;

  bool operator==(const AutoConfig &) const = default;
};

/// docs/reference/servers.md gives each mode's rule.
struct AsyncConfig {
  /// Above 0, the mode is geo: trainers update their own copies, and exchange the changes after
  /// this many steps.
  int k_steps = -1;
  /// A step ends only when the servers have applied its gradients, and sent their parameters.
  bool half_async = false;
  /// Above 0, a trainer waits while its parameters lack more steps than this of any trainer.
  int max_staleness = 0;
  int max_merge_var_num = 1;  ///< The most queued steps whose gradients are summed into one update.
  int send_queue_size = 16;   ///< The most queued steps for a server. A trainer then waits.
  bool enable_dc_asgd = false;  ///< Servers compensate dense gradients for their delay.
  bool launch_barrier = true;   ///< If false, `init_worker` does not wait for the other processes.

  bool operator==(const AsyncConfig &) const = default;
};

/// One's own MLIR passes, by the names that they are registered under, as in "my-pass{option=1}".
/// They run after Fleet's passes of the same stage. examples/meta_optimizer has one.
struct UserPasses {
  std::vector<std::string> before_autodiff;
  std::vector<std::string> after_autodiff;   ///< Each gradient is a `fleet.grad`.
  std::vector<std::string> after_optimizer;  ///< The program is whole, for one process.
  std::vector<std::string> after_allreduce;
  std::vector<std::string> after_split;  ///< The roles are verified afterwards.

  bool operator==(const UserPasses &) const = default;
};

/// How to distribute training. The role maker decides between all-reduce and parameter servers.
///
///   DistributedStrategy strategy{.amp = true, .gradient_merge = true,
///                                .gradient_merge_configs = {.k_steps = 4}};
struct DistributedStrategy {
  bool amp = false;
  AmpConfig amp_configs;
  bool recompute = false;
  RecomputeConfig recompute_configs;
  bool gradient_merge = false;
  GradientMergeConfig gradient_merge_configs;
  bool lars = false;
  LarsConfig lars_configs;
  bool lamb = false;
  LambConfig lamb_configs;
  bool dgc = false;
  DgcConfig dgc_configs;
  bool localsgd = false;
  LocalSgdConfig localsgd_configs;
  bool adaptive_localsgd = false;
  AdaptiveLocalSgdConfig adaptive_localsgd_configs;
  /// Whether batch norm takes its statistics over the samples of all trainers. Unless this is set,
  /// it does so in every synchronous job.
  std::optional<bool> sync_batch_norm;
  /// Gradients travel and add up as float16.
  bool fp16_allreduce = false;

  /// Trainers do not wait for each other. It needs servers.
  bool a_sync = false;
  AsyncConfig a_sync_configs;
  /// Servers hold only the sparse embeddings, and the trainers all-reduce the rest.
  bool hybrid = false;
  /// Merge the all-reduces of a step into buckets of about `fuse_grad_size_in_MB`.
  bool fuse_all_reduce_ops = true;
  int fuse_grad_size_in_MB = 32;
  /// The rings that those buckets take in turn.
  int nccl_comm_num = 1;
  /// Sum inside each host first, and then among hosts.
  bool use_hierarchical_allreduce = false;
  /// Cut large parameters into blocks of rows, at most one for each server.
  bool slice_var_up = true;
  /// The fewest elements worth a block.
  std::int64_t min_block_size = 8192;
  /// Blocks go to the servers in turn or, with "HashName", by a hash of their parameter's name.
  std::string split_method = "RoundRobin";

  UserPasses passes;

  /// Choose cuDNN's algorithms by timing them. Runs then need not repeat bit for bit.
  bool cudnn_exhaustive_search = false;
  /// The most scratch memory for one convolution on a GPU, in MiB.
  int conv_workspace_size_limit = 512;

  bool sharding = false;
  ShardingConfig sharding_configs;
  /// Without a `pp_degree`, there are as many stages as the other degrees leave trainers for.
  bool pipeline = false;
  PipelineConfig pipeline_configs;
  bool tensor_parallel = false;
  TensorParallelConfig tensor_parallel_configs;
  HybridConfig hybrid_configs;
  /// `auto` in the text form. The compiler adds what makes the job fastest and fit its memory.
  bool auto_plan = false;
  AutoConfig auto_configs;

  /// Sets the fields that a file of protobuf text gives, and adds to the lists. An Error names the
  /// line at fault, or a field of Paddle's that Fleet does not support.
  void load_from_prototxt(const std::filesystem::path &file);
  void save_to_prototxt(const std::filesystem::path &file) const;

  bool operator==(const DistributedStrategy &) const = default;
};

}  // namespace fleet
