#pragma once

// Fleet's whole API, and the calls that make a process part of a job. examples/fit_a_line.cpp
// shows them in order.

#include "fleet/block.h"
#include "fleet/data_loader.h"
#include "fleet/error.h"
#include "fleet/executor.h"
#include "fleet/layers.h"
#include "fleet/optimizer.h"
#include "fleet/parallel.h"
#include "fleet/role_maker.h"
#include "fleet/safetensors.h"
#include "fleet/strategy.h"

namespace fleet {

/// Tells this process its role. By default the environment does, and an empty one means a job of
/// one process.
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

/// This role's programs, after `minimize`. The programs that it was called on are the same ones.
[[nodiscard]] Program startup_program();
[[nodiscard]] Program main_program();

/// Initialises this server's variables in the global scope, where they can then be changed.
void init_server();
/// Serves until every trainer has stopped.
void run_server();

/// Waits for the job's other processes. Running the startup program does so too.
void init_worker();
/// Ends this trainer's part, after taking empty steps while others still have data. A trainer that
/// exits without it does the same if its status is 0, and otherwise fails the job.
void stop_worker();

}  // namespace fleet
