#pragma once

// Fleet's whole API, and the calls that make a process part of a job. examples/fit_a_line.cpp
// shows them in order.

#include "fleet/activation_layers.h"
#include "fleet/algebra_layers.h"
#include "fleet/auc.h"
#include "fleet/block.h"
#include "fleet/cell_layers.h"
#include "fleet/checkpoints.h"
#include "fleet/compile.h"
#include "fleet/compose.h"
#include "fleet/composite_layers.h"
#include "fleet/control_layers.h"
#include "fleet/counting_layers.h"
#include "fleet/creation_layers.h"
#include "fleet/data_loader.h"
#include "fleet/detection_layers.h"
#include "fleet/error.h"
#include "fleet/evaluation.h"
#include "fleet/executor.h"
#include "fleet/file_dataset.h"
#include "fleet/gradients.h"
#include "fleet/image_layers.h"
#include "fleet/indexing_layers.h"
#include "fleet/io.h"
#include "fleet/layers.h"
#include "fleet/list_layers.h"
#include "fleet/loss_layers.h"
#include "fleet/math_layers.h"
#include "fleet/moving_average.h"
#include "fleet/network_layers.h"
#include "fleet/onnx.h"
#include "fleet/optimizer.h"
#include "fleet/paddle.h"
#include "fleet/parallel.h"
#include "fleet/parameters.h"
#include "fleet/reader.h"
#include "fleet/role_maker.h"
#include "fleet/safetensors.h"
#include "fleet/saving.h"
#include "fleet/sequence_layers.h"
#include "fleet/statistics_layers.h"
#include "fleet/strategy.h"
#include "fleet/summary_writer.h"
#include "fleet/tensor_layers.h"
#include "fleet/training_loop.h"
#include "fleet/transpiler.h"
#include "fleet/tree.h"

namespace fleet {

/// Tells this process its role. By default the role comes from the environment, and an empty
/// environment means a job of one process.
void init(const RoleMaker &role_maker = PaddleCloudRoleMaker());

[[nodiscard]] bool is_server();
[[nodiscard]] bool is_worker();
[[nodiscard]] bool is_first_worker();
[[nodiscard]] int worker_index();
[[nodiscard]] int worker_num();
[[nodiscard]] int server_index();
[[nodiscard]] int server_num();

struct DistributedOptimizer {
  /// Splits the loss's program into one for each role, and checks them against each other. Every
  /// process of the job must build the same program.
  void minimize(const Variable &loss, Where where = Where::current()) const;

  Optimizer optimizer;
  DistributedStrategy strategy;
};

[[nodiscard]] DistributedOptimizer distributed_optimizer(Optimizer optimizer,
                                                         const DistributedStrategy &strategy = {});

/// The programs of this process's role, after `minimize`. They are the same programs that
/// `minimize` was called on.
[[nodiscard]] Program startup_program();
[[nodiscard]] Program main_program();

/// Initialises this server's variables in the global scope, where they can then be changed.
void init_server();
/// Initialises this server's variables, and then loads a saved model with its optimizer's state.
/// `model` is the file or its folder. The variables that trainers hold themselves get their saved
/// values when the trainers run their startup programs.
void init_server(const std::filesystem::path &model);
/// Serves until every trainer has stopped, and the first trainer, which may still save, has exited.
void run_server();

/// Waits for the job's other processes. Running the startup program also waits for them.
void init_worker();
/// Ends this trainer's steps, after taking empty steps while other trainers still have data. Models
/// saved since its last step are written again, with the final values, and later saves work too. If
/// a trainer exits without this call, exit status 0 has the same effect, and any other status fails
/// the job.
void stop_worker();
/// Waits until all trainers have called it. They then have the same parameters.
void barrier_worker();
/// Waits as barrier_worker() does, and returns each trainer's `value`.
[[nodiscard]] std::vector<std::int64_t> gather_from_workers(std::int64_t value);
/// Waits as barrier_worker() does, and then applies an open window of gradient merge. Under
/// LocalSGD, it also averages the trainers' parameters.
void flush_updates();

/// The trainers of one replica make one copy of the model, and must all be fed the same samples.
/// Without pipeline or tensor parallelism, or before `minimize`, each trainer is a replica.
[[nodiscard]] int replica_index();
[[nodiscard]] int replica_num();

/// Returns the model's variables, for an Executor that tests the model. If the trainers divide the
/// variables, all trainers must make this call, and get copies. Otherwise the result is the scope
/// that is trained.
[[nodiscard]] Scope whole_model();
/// Returns an executor with the place and options of `executor`, on the scope of whole_model().
[[nodiscard]] Executor on_whole_model(const Executor &executor);

struct Staleness {
  double mean = 0;
  std::int64_t max = 0;
};
/// Returns the staleness over this trainer's steps so far or, after stop_worker(), over the steps
/// of all trainers. docs/reference/servers.md defines staleness. It is zero in a synchronous job.
[[nodiscard]] Staleness get_staleness();

/// Returns this trainer's share of `files`. The shares are consecutive, and their lengths differ by
/// at most one.
[[nodiscard]] std::vector<std::filesystem::path> split_files(
    const std::vector<std::filesystem::path> &files);

namespace metrics {

/// The AUC of all trainers' samples. Every trainer must call it. Throws unless the samples have
/// both classes.
[[nodiscard]] double auc(Auc own);

}  // namespace metrics

}  // namespace fleet
