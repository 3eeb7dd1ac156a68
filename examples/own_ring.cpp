// Edits a program by hand: the first and the last trainer sum a number on a ring of their own.
//
//   fleetrun --nproc_per_node 3 own_ring

#include <algorithm>
#include <iostream>

#include "fleet/fleet.h"

namespace {

constexpr std::int64_t kRing = 7;

/// Makes the startup program connect the trainers at these endpoints.
void openRing(const fleet::RoleMaker &role, const std::vector<std::string> &endpoints) {
  const std::vector<std::string> &all = role.get_trainer_endpoints();
  std::vector<std::int64_t> ranks;
  ranks.reserve(endpoints.size());
  for (const std::string &endpoint : endpoints)
    ranks.push_back(std::ranges::find(all, endpoint) - all.begin());
  fleet::startup_program().global_block().append_op({.type = "open_ring",
                                                     .attrs = {{"ring", kRing}, {"ranks", ranks}},
                                                     .role = fleet::OpRole::Rpc});
}

}  // namespace

int main() try {
  namespace layers = fleet::layers;
  const fleet::PaddleCloudRoleMaker role(/*is_collective=*/true);
  if (role.worker_num() < 2) throw fleet::Error("start this with fleetrun --nproc_per_node 3");
  fleet::init(role);
  const auto loss = layers::mean(layers::fc(layers::data("x", {1}), 1));
  fleet::distributed_optimizer(fleet::optimizer::SGD(0.1)).minimize(loss);

  openRing(role, {role.get_trainer_endpoints().front(), role.get_trainer_endpoints().back()});
  const std::string tally = fleet::unique_name::generate("tally");
  const fleet::Block block = fleet::main_program().global_block();
  block.create_var(tally, {1});
  block.append_op({.type = "all_reduce",
                   .inputs = {tally},
                   .outputs = {tally},
                   .attrs = {{"kind", "sum"}, {"ring", kRing}},
                   .role = fleet::OpRole::Rpc});

  fleet::Executor executor;
  executor.run(fleet::startup_program());
  fleet::Tensor &value = *fleet::global_scope().find_var(tally);
  value.set({static_cast<float>(10 + fleet::worker_index())});
  executor.run(fleet::main_program(), {{"x", {{1, 1}, std::vector{1.F}}}});
  fleet::stop_worker();
  std::cout << "trainer " << fleet::worker_index() << " has " << value.item() << '\n';
} catch (const std::exception &error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
