// Paddle 1.x's ways to choose a mode.

#include "tests/support/fixture.h"

namespace fleet {
namespace {

using testing::HasSubstr;

void expectStrategy(const DistributedStrategy &actual, bool isAsync, const AsyncConfig &config) {
  EXPECT_TRUE(actual == (DistributedStrategy{.a_sync = isAsync, .a_sync_configs = config}));
}

std::string refusalOf(const auto &given) {
  return errorOf([&] { static_cast<void>(DistributedStrategy(given)); });
}

TEST(Transpiler, FactoriesAndConfigsChooseTheFourModes) {
  using Config = DistributeTranspilerConfig;
  expectStrategy(StrategyFactory::create_sync_strategy(), false, {.k_steps = 0});
  expectStrategy(Config(), false, {.k_steps = 0});
  expectStrategy(StrategyFactory::create_half_async_strategy(), true,
                 {.k_steps = 0, .half_async = true});
  expectStrategy(Config{.sync_mode = false}, true, {.k_steps = 0, .half_async = true});
  expectStrategy(StrategyFactory::create_async_strategy(), true, {.k_steps = 0});
  expectStrategy(Config{.sync_mode = false, .runtime_split_send_recv = true}, true, {.k_steps = 0});
  expectStrategy(StrategyFactory::create_geo_strategy(5), true, {.k_steps = 5});
  expectStrategy(StrategyFactory::create_strategy("geo_async"), true, {.k_steps = 100});
  expectStrategy(Config{.sync_mode = false, .geo_sgd_mode = true}, true, {.k_steps = 100});
}

TEST(Transpiler, CarriesEverySetting) {
  TranspilerStrategy given = StrategyFactory::create_async_strategy();
  DistributeTranspilerConfig config = given.get_program_config();
  config.slice_var_up = config.wait_port = false;
  config.enable_dc_asgd = config.use_hierarchical_allreduce = true;
  config.split_method = "HashName";
  config.min_block_size = 9000;
  given.set_program_config(config);
  given.set_trainer_runtime_config({2, 3, 4});
  given.set_build_strategy({false, true, 5});
  const DistributedStrategy expected{.sync_batch_norm = true,
                                     .a_sync = true,
                                     .a_sync_configs = {0, false, 4, 2, 3, true, false},
                                     .fuse_all_reduce_ops = false,
                                     .nccl_comm_num = 5,
                                     .use_hierarchical_allreduce = true,
                                     .slice_var_up = false,
                                     .min_block_size = 9000,
                                     .split_method = "HashName"};
  EXPECT_TRUE(DistributedStrategy(given) == expected);
}

TEST(Transpiler, RefusesContradictions) {
  using Config = DistributeTranspilerConfig;
  EXPECT_THAT(refusalOf(Config{.runtime_split_send_recv = true}),
              HasSubstr("cannot be combined with sync_mode"));
  EXPECT_THAT(refusalOf(Config{.geo_sgd_mode = true}),
              HasSubstr("sync_mode and geo_sgd_mode are set"));
  EXPECT_THAT(refusalOf(Config{.enable_dc_asgd = true}), HasSubstr("the mode is sync"));
  EXPECT_THAT(refusalOf(Config{.geo_sgd_need_push_nums = 4}), HasSubstr("the mode is sync"));
  EXPECT_THAT(refusalOf(StrategyFactory::create_geo_strategy(0)), HasSubstr("1 or more"));
  TranspilerStrategy given = StrategyFactory::create_async_strategy();
  given.set_program_config({});
  EXPECT_THAT(refusalOf(given), HasSubstr("created for async, but its program config says sync"));
}

}  // namespace
}  // namespace fleet
