// A DistributedStrategy as text, and in a process alone.

#include "tests/support/fixture.h"

namespace fleet {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// Every field differs from its default, but for `a_sync`, which must not.
DistributedStrategy changedStrategy() {
  return {.amp = true,
          .amp_configs = {.dtype = "float16",
                          .init_loss_scaling = 0.1,
                          .use_dynamic_loss_scaling = false,
                          .incr_every_n_steps = 3,
                          .decr_every_n_nan_or_inf = 4,
                          .incr_ratio = 4.0 / 3,
                          .decr_ratio = 1.0 / 3,
                          .custom_white_list = {"exp", "log"},
                          .custom_black_list = {"mul"},
                          .custom_black_varnames = {"a \"name\"\n# with \\ marks"}},
          .recompute = true,
          .recompute_configs = {.checkpoints = {"second", "first"}},
          .gradient_merge = true,
          .gradient_merge_configs = {.k_steps = 5, .avg = false},
          .lars = true,
          .lars_configs = {.lars_coeff = 0.02,
                           .lars_weight_decay = 0.03,
                           .epsilon = 1e-9,
                           .exclude_from_weight_decay = {"batch_norm"}},
          .lamb = true,
          .lamb_configs = {.lamb_weight_decay = 0.04, .exclude_from_weight_decay = {".b_0"}},
          .dgc = true,
          .dgc_configs = {.rampup_begin_step = 6, .rampup_step = 7, .sparsity = {0.75, 0.999}},
          .localsgd = true,
          .localsgd_configs = {.k_steps = 8, .begin_step = 9},
          .adaptive_localsgd = true,
          .adaptive_localsgd_configs = {.init_k_steps = 10, .begin_step = 11},
          .sync_batch_norm = true,
          .fp16_allreduce = true,
          .fuse_all_reduce_ops = false,
          .fuse_grad_size_in_MB = 12,
          .nccl_comm_num = 2,
          .use_hierarchical_allreduce = true,
          .slice_var_up = false,
          .min_block_size = std::int64_t{1} << 40};
}

TEST(Strategy, RoundTripsThroughItsText) {
  const Folder folder;
  const auto file = folder.path() / "strategy.prototxt";
  for (const DistributedStrategy &saved : {DistributedStrategy(), changedStrategy()}) {
    saved.save_to_prototxt(file);
    DistributedStrategy loaded;
    loaded.load_from_prototxt(file);
    EXPECT_EQ(loaded, saved);
  }
}

TEST(Strategy, LoadingKeepsOtherFieldsAndAddsToLists) {
  const Folder folder;
  DistributedStrategy strategy = changedStrategy();
  strategy.load_from_prototxt(folder.write("part", "amp: false dgc_configs { sparsity: 0.5 }"));
  DistributedStrategy expected = changedStrategy();
  expected.amp = false;
  expected.dgc_configs.sparsity.push_back(0.5);
  EXPECT_EQ(strategy, expected);
}

TEST(Strategy, ABadFileChangesNothing) {
  const Folder folder;
  DistributedStrategy strategy;
  const auto errorIn = [&](const std::filesystem::path &file) {
    return errorOf([&] { strategy.load_from_prototxt(file); });
  };
  const auto bad = folder.write("bad", "min_block_size: 5\nno_such_field: 1");
  EXPECT_THAT(errorIn(bad), HasSubstr("bad:2:"));
  EXPECT_THAT(errorIn(folder.write("other", "amp: true asp: true")), HasSubstr("asp: true"));
  EXPECT_THAT(errorIn(bad / "x"), HasSubstr("cannot read"));
  EXPECT_EQ(strategy, DistributedStrategy());
  EXPECT_THAT(errorOf([&] { strategy.save_to_prototxt(bad / "x"); }), HasSubstr(bad));
}

TEST(Strategy, StopWorkerAppliesAPartialWindowInAProcessAlone) {
  Fixture fixture;
  const Variable x = fixture.input("x", {{2, 1}, std::vector{1.0F, 3.0F}});
  const Variable loss =
      layers::mean(layers::matmul(x, fixture.parameter("w", {{1, 1}, std::vector{8.0F}})));
  init(RoleMaker());
  distributed_optimizer(optimizer::SGD(0.5),
                        {.gradient_merge = true, .gradient_merge_configs = {.k_steps = 4}})
      .minimize(loss);
  fixture.main = main_program();
  fixture.startup = startup_program();
  init_worker();
  fixture.start();

  // The gradient is 2 at every step, so each update subtracts 1.
  std::vector<float> seen;
  for (int step = 0; step < 6; ++step) {
    fixture.run();
    seen.push_back(fixture.var("w").item());
  }
  EXPECT_THAT(seen, ElementsAre(8, 8, 8, 7, 7, 7));
  stop_worker();
  EXPECT_EQ(fixture.var("w").item(), 6);
}

}  // namespace
}  // namespace fleet
