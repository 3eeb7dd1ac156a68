// Ragged lists, trees' layers, and sparse gradients and tables against dense ones.

#include <bit>
#include <cmath>
#include <numbers>
#include <set>

#include "tests/support/fixture.h"

namespace fleet {
namespace {

using namespace layers;  // NOLINT(google-build-using-namespace)
using testing::ElementsAre;
using testing::HasSubstr;
using Ids = std::vector<std::int64_t>;

Ids idsOf(const Tensor &tensor) {
  return {tensor.values<std::int64_t>().begin(), tensor.values<std::int64_t>().end()};
}

TEST(SequencePool, PoolsEachListAndPassesGradientsToItsRowsAlone) {
  const float two = std::numbers::sqrt2_v<float> / 2;
  const float three = std::numbers::inv_sqrt3_v<float>;
  // The table is [1, -2, -4], and the lists are {0, 1, 0}, {} and {2, 1}.
  const std::map<SequencePool, std::pair<std::vector<float>, std::vector<float>>> cases = {
      {SequencePool::Sum, {{0, 0, -6}, {2, 2, 1}}},
      {SequencePool::Average, {{0, 0, -3}, {2.0F / 3, 1.0F / 3 + 0.5F, 0.5F}}},
      {SequencePool::Sqrt, {{0, 0, -6 * two}, {2 * three, three + two, two}}},
      {SequencePool::First, {{1, 0, -4}, {1, 0, 1}}},
      {SequencePool::Last, {{1, 0, -2}, {1, 1, 0}}}};
  for (const auto &[type, expected] : cases) {
    Fixture fixture;
    fixture.feed["ids"] = Tensor({3, 3}, Ids{0, 1, 0, -1, -1, -1, 2, 1, -1});
    const ParamAttr table = fixture.given("emb", Tensor({3, 1}, std::vector{1.F, -2.F, -4.F}));
    const Variable pooled =
        sequence_pool(embedding(ragged_data("ids", 3), {3, 1}, {.param_attr = table}), type);
    optimizer::SGD(0.1).minimize(reduce_sum(pooled));
    fixture.start();
    const std::vector<Tensor> results = fixture.run({pooled, "emb@GRAD"});
    EXPECT_TRUE(isClose(results[0], Tensor({3}, expected.first))) << static_cast<int>(type);
    EXPECT_TRUE(isClose(results[1], Tensor({3}, expected.second))) << static_cast<int>(type);
  }
}

TEST(SequencePool, LeavesPaddingOutAfterOtherLayers) {
  Fixture fixture;
  fixture.feed["ids"] = Tensor({2, 3}, Ids{2, 0, -1, -1, -1, -1});
  const ParamAttr table = fixture.given("emb", Tensor({3, 1}, std::vector{-1.F, 5.F, -4.F}));
  const Variable rows = embedding(ragged_data("ids", 3), {3, 1}, {.param_attr = table});
  const Variable most = sequence_pool(rows, SequencePool::Max);
  const Variable shifted = sequence_pool(rows + 10, SequencePool::Sum);
  fixture.start();
  const std::vector<Tensor> results = fixture.run({most, shifted});
  EXPECT_THAT(valuesOf(results[0]), ElementsAre(-1, 0));
  EXPECT_THAT(valuesOf(results[1]), ElementsAre(15, 0));
  EXPECT_THAT(errorOf([&] { sequence_pool(most, SequencePool::Sum); }),
              HasSubstr("must come from one ragged_data"));
}

/// Item 0 is node 3, and item 2 is a leaf of the first layer.
Tree smallTree() {
  return {.travel = Tensor({3, 2}, Ids{1, 3, 1, 4, 2, 0}),
          .layers = column({1, 2, 3, 4}),
          .info = Tensor({5, 5}, Ids{0, 0, 0, 1, 2, 0, 1, 0, 3, 4, 2, 1, 0,
                                     0, 0, 0, 2, 1, 0, 0, 1, 2, 1, 0, 0}),
          .layer_sizes = {2, 2}};
}

TEST(TdmLayers, FollowPathsAndChildren) {
  Fixture fixture;
  const Variable items = fixture.input("items", column({0, 2}));
  const TdmSamples all = tdm_sampler(items, {1, 1}, {2, 2}, 3);
  const TdmSamples others = tdm_sampler(items, {0, 1}, {2, 2}, 3, /*output_positive=*/false);
  const TdmChildren below =
      tdm_child(fixture.input("nodes", Tensor({2, 2}, Ids{0, 1, 2, 4})), 5, 2);
  fixture.start();
  EXPECT_THAT(errorOf([&] { fixture.run({all.nodes}); }), HasSubstr("set the tree's variables"));
  smallTree().set_in(fixture.scope);
  const std::vector<Tensor> results = fixture.run({all.nodes, all.labels, all.mask, others.nodes,
                                                   others.labels, below.children, below.leaf_mask});
  EXPECT_THAT(idsOf(results[0]), ElementsAre(1, 2, 3, 4, 2, 1, 0, 0));
  EXPECT_THAT(idsOf(results[1]), ElementsAre(1, 0, 1, 0, 1, 0, 0, 0));
  EXPECT_THAT(idsOf(results[2]), ElementsAre(1, 1, 1, 1, 1, 1, 0, 0));
  EXPECT_THAT(idsOf(results[3]), ElementsAre(4, 0));
  EXPECT_THAT(idsOf(results[4]), ElementsAre(0, 0));
  EXPECT_THAT(idsOf(results[5]), ElementsAre(0, 0, 3, 4, 0, 0, 0, 0));
  EXPECT_THAT(idsOf(results[6]), ElementsAre(0, 0, 1, 1, 0, 0, 0, 0));
  EXPECT_THAT(errorOf([&] { tdm_sampler(items, {2, 1}, {2, 2}, 3); }),
              HasSubstr("cannot draw [2, 1]"));
}

TEST(TdmLayers, DrawDistinctNodesUniformly) {
  constexpr int kSamples = 3500;
  const Tree tree = build_tree(uniform({8, 2}, 1), 8);
  Fixture fixture;
  const TdmSamples drawn =
      tdm_sampler(fixture.input("items", column(Ids(kSamples, 5))), {3}, tree.layer_sizes, 8);
  fixture.start();
  tree.set_in(fixture.scope);
  const Ids nodes = idsOf(fixture.run({drawn.nodes})[0]);
  for (auto row = nodes.begin(); row != nodes.end(); row += 4)
    ASSERT_EQ(std::set(row, row + 4).size(), 4);
  for (std::int64_t node = 1; node <= 8; ++node)
    EXPECT_NEAR(std::ranges::count(nodes, node), node == idsOf(tree.travel)[5] ? kSamples : 1500,
                120);
  EXPECT_NE(idsOf(fixture.run({drawn.nodes})[0]), nodes);
}

enum class Kind : std::uint8_t { Dense, Sparse, Hashed };

/// The table after some steps with repeated ids, none of which is 5.
Tensor trained(Kind kind, const Optimizer &optimizer, const DistributedStrategy &strategy = {}) {
  Fixture fixture;
  const EmbeddingOptions options{.is_sparse = kind == Kind::Sparse,
                                 .is_distributed = kind == Kind::Hashed,
                                 .padding_idx = 4,
                                 .param_attr = {.name = "emb"}};
  const Variable rows = concat({embedding(data("a", {2}, DType::Int64), {6, 8}, options),
                                embedding(data("b", {2}, DType::Int64), {6, 8}, options)},
                               1);
  init(RoleMaker());
  distributed_optimizer(optimizer, strategy).minimize(mean(square(fc(rows, 3) - 1)));
  fixture.start();
  for (std::int64_t step = 0; step < 6; ++step) {
    const Tensor ids({3, 2}, Ids{0, 0, step / 2 + 1, 0, 4, step / 2 + 1});
    fixture.executor.run(fixture.main, {{"a", ids}, {"b", ids}});
  }
  stop_worker();
  return kind == Kind::Hashed ? fixture.scope.find_table("emb")->get(Ids{0, 1, 2, 3, 4, 5})
                              : fixture.var("emb").clone();
}

const DistributedStrategy kMerge{.gradient_merge = true, .gradient_merge_configs = {.k_steps = 2}};

TEST(SparseGradients, EqualDenseOnesUnderClippingAmpAndMerge) {
  const Tensor plain = trained(Kind::Dense, optimizer::SGD(0.5));
  for (const GradientClip &limit : {clip::GradientClipByValue(0.05), clip::GradientClipByNorm(0.1),
                                    clip::GradientClipByGlobalNorm(0.1)}) {
    const Optimizer sgd = optimizer::SGD(0.5, {.grad_clip = limit});
    for (const DistributedStrategy &strategy : {DistributedStrategy(), {.amp = true}, kMerge}) {
      const Tensor dense = trained(Kind::Dense, sgd, strategy);
      EXPECT_FALSE(isClose(dense, plain, 0.01));
      EXPECT_TRUE(isClose(trained(Kind::Sparse, sgd, strategy), dense)) << limit.rule.kind;
      if (strategy.gradient_merge) continue;
      EXPECT_TRUE(isClose(trained(Kind::Hashed, sgd, strategy), dense)) << limit.rule.kind;
    }
  }
}

TEST(SparseGradients, AddUpRareAndFrequentRowsOfAnyWidth) {
  constexpr std::int64_t kSamples = 100;
  std::vector<std::int64_t> ids(kSamples);
  for (std::int64_t sample = 0; sample < kSamples; ++sample)
    ids[sample] = std::countr_zero(sample + 1UL);
  for (const std::int64_t width : {1, 10, 15, 32, 47}) {
    Fixture fixture;
    const Tensor slopes = uniform({kSamples, width}, 1);
    const Variable rows = embedding(
        fixture.input("ids", column(ids)), {8, width},
        {.is_sparse = true, .param_attr = {.name = "t", .initializer = initializer::Constant()}});
    optimizer::SGD(1).minimize(reduce_sum(rows * fixture.input("slopes", slopes)));
    fixture.start();
    fixture.run();
    std::vector<float> expected(8 * width);
    for (std::int64_t i = 0; i < slopes.numel(); ++i)
      expected[ids[i / width] * width + i % width] -= slopes.values<float>()[i];
    EXPECT_TRUE(isClose(fixture.var("t"), Tensor({8, width}, expected))) << width;
  }
}

TEST(SparseGradients, StayLazyUnderMerge) {
  const Optimizer lazy = optimizer::Adam(0.1, {.lazy_mode = true});
  const auto rowOne = [](const Tensor &table) {
    return std::vector(&table.values<float>()[8], &table.values<float>()[16]);
  };
  // Row 1 is in the first window alone, so it moves by one step of the rate.
  const std::vector<float> before = rowOne(trained(Kind::Dense, optimizer::SGD(0)));
  const std::vector<float> after = rowOne(trained(Kind::Sparse, lazy, kMerge));
  for (std::size_t i = 0; i < before.size(); ++i)
    EXPECT_NEAR(std::abs(after[i] - before[i]), 0.1, 1e-4);
  EXPECT_THAT(errorOf([&] { trained(Kind::Hashed, lazy, kMerge); }),
              HasSubstr("gradient_merge cannot be combined with is_distributed"));
}

TEST(HashedTable, UsesTheChosenOptimizerOnTouchedRows) {
  for (const Optimizer &each : {optimizer::Adam(0.1, {.lazy_mode = true}),
                                optimizer::Adagrad(0.1, {.initial_accumulator_value = 0.5})})
    EXPECT_TRUE(isClose(trained(Kind::Hashed, each), trained(Kind::Sparse, each)))
        << each.rule.kind;
}

TEST(Regularizer, ReachesUntouchedRowsUnlessTheTableIsHashed) {
  const auto lastOf = [](Kind kind, double coeff) {
    return valuesOf(
               trained(kind, optimizer::SGD(0.5, {.regularization = regularizer::L2Decay(coeff)})))
        .back();
  };
  const float first = lastOf(Kind::Dense, 0);
  EXPECT_NEAR(lastOf(Kind::Sparse, 0.2), first * std::pow(0.9, 6), 1e-6);
  EXPECT_NEAR(lastOf(Kind::Hashed, 0.2), first, 1e-6);
}

/// A table of width 1 whose looked-up rows all have the gradient 1.
class Counting {
 public:
  Counting(EmbeddingOptions options, const Optimizer &optimizer) {
    options.is_distributed = true;
    options.param_attr = {.name = "emb", .initializer = initializer::Constant(10)};
    optimizer.minimize(reduce_sum(embedding(data("ids", {1}, DType::Int64), {1, 1}, options)));
    bench_.start();
  }

  void step(const Ids &ids) { bench_.executor.run(bench_.main, {{"ids", column(ids)}}); }
  Table &table() { return *bench_.scope.find_table("emb"); }
  float row(std::int64_t id) { return table().get({&id, 1}).item(); }

 private:
  Fixture bench_;
};

TEST(HashedTable, RegularizesTheRowsOfAStep) {
  Counting counting({}, optimizer::SGD(1, {.regularization = regularizer::L2Decay(0.1)}));
  counting.step({3, 3});
  counting.step({4});
  EXPECT_FLOAT_EQ(counting.row(3), 7);
}

TEST(HashedTable, KeepsAdadeltasAveragesForEachRow) {
  Counting counting({}, optimizer::Adadelta(2, {.epsilon = 0.5, .rho = 0.5}));
  for (const std::int64_t id : {3, 4, 3}) counting.step({id});
  // The averages of the squares of gradients and steps are 0.5 and 0.25 after a row's first step.
  const double first = std::sqrt((0 + 0.5) / (0.5 + 0.5));
  const double second = std::sqrt((0.25 + 0.5) / (0.75 + 0.5));
  EXPECT_FLOAT_EQ(counting.row(4), 10 - 2 * first);
  EXPECT_FLOAT_EQ(counting.row(3), 10 - 2 * (first + second));
}

TEST(HashedTable, AdmitsAnIdAtItsNthUpdate) {
  Counting counting({.admit_after = 3}, optimizer::SGD(1));
  counting.step({7, 7, 7, 8});
  counting.step({7});
  EXPECT_EQ(counting.table().size(), 0);
  EXPECT_EQ(counting.row(7), 0);
  counting.step({7, 8});
  EXPECT_THAT(counting.table().ids(), ElementsAre(7));
  EXPECT_EQ(counting.row(7), 9);
}

TEST(HashedTable, EvictsColdRowsWithTheirState) {
  constexpr std::int64_t kCap = 4000;
  Counting counting({.admit_after = 2, .max_bytes = kCap}, optimizer::Momentum(1, 0.5));
  const auto admit = [&](const Ids &ids) {
    counting.step(ids);
    counting.step(ids);
  };
  admit({1});
  counting.step({1});
  EXPECT_EQ(counting.row(1), 7.5);
  for (std::int64_t id = 100; id < 1000; id += 3) {
    admit({2, id, id + 1, id + 2});
    ASSERT_LE(counting.table().size() * (8 + 2 * 4), kCap);
  }
  EXPECT_GT(counting.table().size(), 90);
  EXPECT_LT(counting.row(2), -1000);
  admit({1});
  EXPECT_EQ(counting.row(1), 9);
}

}  // namespace
}  // namespace fleet
