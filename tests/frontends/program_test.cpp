// Programs, scopes and executors: how they are copied, stored and changed.

#include <thread>

#include "tests/support/fixture.h"

namespace fleet {
namespace {

using namespace layers;     // NOLINT(google-build-using-namespace)
using namespace optimizer;  // NOLINT(google-build-using-namespace)
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

/// A model with parameters, running statistics and a mask. Returns its loss.
Variable buildModel(Fixture &fixture) {
  // Without the tanh, the bias's gradient would be rounding alone, which Adam magnifies.
  Variable x =
      conv2d(fixture.input("x", uniform({4, 2, 4, 4}, 1)), 3, 3, {.padding = 1, .act = Act::Tanh});
  x = pool2d(batch_norm(x, {.act = Act::Relu}), {.pool_size = 2, .pool_stride = 2});
  const Variable scores = fc(dropout(x, 0.25), 4, {.act = Act::Softmax});
  return mean(cross_entropy(scores, fixture.input("label", countTo(4))));
}

Tensors takeSteps(Fixture &fixture, int steps) {
  fixture.start();
  for (int step = 0; step < steps; ++step) fixture.run();
  return fixture.snapshot();
}

Tensor one(float value) { return {{1}, std::vector{value}}; }

TEST(Variable, HasPaddlesNameAndAShape) {
  const Fixture fixture;
  const Variable ids = data("ids", {-1, 3}, DType::Int64);
  const Variable y = fc(fc(embedding(ids, {9, 2}), 5, {.num_flatten_dims = 2}), 7);
  EXPECT_EQ(ids.dtype(), DType::Int64);
  EXPECT_EQ(y.name(), "fc_1.tmp_0");
  EXPECT_THAT(y.shape(), ElementsAre(-1, 7));
  EXPECT_THAT(fixture.main.var("fc_0.tmp_0").shape(), ElementsAre(-1, 3, 5));
  EXPECT_THAT(reshape(ids, {-1}).shape(), ElementsAre(-1));
  EXPECT_THAT(mean(y).shape(), ElementsAre());
  EXPECT_THAT(errorOf([&] { static_cast<void>(fixture.main.var("z")); }), HasSubstr("'z'"));
}

TEST(Scope, ChangesTakeEffectAtTheNextStep) {
  Fixture fixture;
  const Variable w = fixture.parameter("w", one(10));
  SGD(0.5).minimize(w * 2);
  fixture.start();
  EXPECT_EQ(fixture.scope.find_var("no_such_name"), nullptr);
  EXPECT_EQ(fixture.scope.find_var("learning_rate_0")->item(), 0.5);
  EXPECT_EQ(fixture.run({w})[0].item(), 10) << "a fetch sees the value before the update";
  EXPECT_EQ(fixture.var("w").item(), 9);

  fixture.scope.find_var("learning_rate_0")->set({2.F});
  fixture.run({w});
  EXPECT_EQ(fixture.var("w").item(), 5);
  fixture.var("w") = one(100);
  fixture.run({w});
  EXPECT_EQ(fixture.var("w").item(), 96);

  Scope other;
  Executor(CPUPlace(), {.scope = other}).run(fixture.startup);
  EXPECT_EQ(other.find_var("learning_rate_0")->item(), 0.5);
  EXPECT_EQ(fixture.var("learning_rate_0").item(), 2);
}

TEST(Executor, FetchesAreCopiesInTheOrderAsked) {
  Fixture fixture;
  const Variable x = fixture.input("x", one(3));
  const Variable twice = x * 2;
  const std::vector<Fetch> fetches = {twice, x, twice, fill_constant({}, 7), reshape(x, {-1, 1})};
  const std::vector<Tensor> results = fixture.run(fetches);
  fixture.feed["x"].set({4.F});
  EXPECT_EQ(fixture.run(fetches)[0].item(), 8);
  std::vector<float> values;
  std::ranges::transform(results, std::back_inserter(values), &Tensor::item<float>);
  EXPECT_THAT(values, ElementsAre(6, 3, 6, 7, 3));
}

TEST(Executor, TakesAnyBatchSizeInAnyOrder) {
  Fixture fixture;
  const Tensor all = uniform({300, 19}, 1);
  const Variable y = softmax(fc(fixture.input("x", all), 21, {.act = Act::Tanh}));
  const std::vector<Fetch> fetches = {y, reduce_sum(y)};
  fixture.start();
  const Tensor expected = fixture.executor.run(fixture.main.clone(), fixture.feed, fetches)[0];
  // There are more sizes than an executor keeps bound.
  for (int step = 0; step < 100; ++step) {
    const int batch = step * 7 % 50 * 6 + step % 2;
    fixture.feed["x"] = all.head(batch);
    const std::vector<Tensor> results = fixture.run(fetches);
    ASSERT_THAT(results[0].shape(), ElementsAre(batch, 21));
    ASSERT_TRUE(isClose(results[0], expected.head(batch)));
    ASSERT_NEAR(results[1].item(), batch, 1e-2);
  }
}

TEST(Executor, AnEmptyBatchTrainsNothing) {
  Fixture fixture;
  SGD(1).minimize(buildModel(fixture));
  Tensors expected = takeSteps(fixture, 1);
  expected["dropout_0.step_0"].set<std::int64_t>({2});
  for (auto &[name, tensor] : fixture.feed) tensor = tensor.head(0);
  fixture.run();
  EXPECT_TRUE(areClose(fixture.snapshot(), expected, 0));
}

TEST(Program, ClonesForTestChangeNoVariable) {
  Fixture fixture;
  const Variable loss = buildModel(fixture);
  const Program early = fixture.main.clone(true);
  Adam(exponential_decay(0.1, 1, 0.5)).minimize(loss);
  const Program late = fixture.main.clone(true);
  const Tensors trained = takeSteps(fixture, 2);

  const float tested = fixture.executor.run(early, fixture.feed, {loss})[0].item();
  EXPECT_EQ(fixture.executor.run(late, fixture.feed, {loss})[0].item(), tested);
  EXPECT_EQ(fixture.executor.run(late.clone(), fixture.feed, {loss})[0].item(), tested);
  // In test mode, a sample's scores do not depend on the other samples, and need no label.
  const Tensor &x = fixture.feed.at("x");
  EXPECT_TRUE(isClose(fixture.executor.run(late, {{"x", x.head(1)}}, {"fc_0.tmp_0"})[0],
                      fixture.executor.run(late, {{"x", x}}, {"fc_0.tmp_0"})[0].head(1)));
  EXPECT_TRUE(areClose(fixture.snapshot(), trained, 0));
  EXPECT_NE(fixture.run({loss})[0].item(), tested);
}

TEST(Program, ClonesGoTheirOwnWay) {
  Fixture fixture;
  const Variable w = fixture.parameter("w", one(3));
  const Program copy = fixture.main.clone();
  {
    const ProgramGuard guard(copy, fixture.startup);
    SGD(1).minimize(square(w));
  }
  fixture.start();
  fixture.run({w});
  EXPECT_EQ(fixture.var("w").item(), 3);
  fixture.executor.run(copy);
  EXPECT_EQ(fixture.var("w").item(), -3);
  EXPECT_THAT(fixture.main.to_string(), Not(HasSubstr("square")));
}

TEST(Program, TakesLayersAfterMinimize) {
  Fixture fixture;
  const Variable w = fixture.parameter("w", one(3));
  SGD(1).minimize(w * 2);
  fixture.start();
  fixture.run();
  const Variable again = create_parameter({1}, {.name = "w"});
  EXPECT_EQ(fixture.run({w * 10 + again})[0].item(), 11) << "they see the value before the update";
  EXPECT_EQ(fixture.var("w").item(), -1);
}

TEST(ProgramGuard, NestsAndBelongsToOneThread) {
  const Program main;
  const Program startup;
  const Program test;
  startup.set_random_seed(5);
  const ProgramGuard guard(main, startup);
  const auto build = [] { return fc(data("x", {2}), 1); };
  const Variable y = build();
  {
    const ProgramGuard inner(test, startup);
    EXPECT_EQ(build().name(), y.name());
    exp(test.var("x"));
  }
  std::thread([&] { EXPECT_EQ(build().name(), y.name()); }).join();
  EXPECT_EQ(default_main_program().to_string(), main.to_string());
  EXPECT_THAT(main.to_string(), Not(HasSubstr("fleet.exp ")));
  EXPECT_EQ(test.random_seed(), 5);

  // Both programs use the same variables.
  Executor executor(CPUPlace(), {.scope = Scope()});
  executor.run(default_startup_program());
  const Feed feed = {{"x", uniform({1, 2}, 1)}};
  EXPECT_EQ(executor.run(test, feed, {y})[0].item(), executor.run(main, feed, {y})[0].item());
  EXPECT_THAT(errorOf([&] { ProgramGuard(startup, main); }), HasSubstr("both a main and"));
}

/// A model that is trained in the scope of `fixture`, and whose loss is its weight.
struct Line {
  Line(Fixture &fixture, const Program &startup, const ParamAttr &attr = {},
       const LearningRate &rate = 1, Where where = Where::current())
      : executor(fixture.executor), startup(startup) {
    const ProgramGuard guard(main, startup);
    const Variable weight = create_parameter({1}, attr, where);
    test = main.clone(/*for_test=*/true);
    SGD(rate).minimize(weight, where);
  }

  void start() { executor.run(startup); }
  void step() { executor.run(main); }

  Executor executor;
  Program startup, main, test;
};

TEST(TwoModels, DoNotShareANumberedParameterByAccident) {
  for (const bool sharesStartup : {false, true}) {
    Fixture fixture;
    Line first(fixture, fixture.startup);
    Line second(fixture, sharesStartup ? fixture.startup : Program());
    first.start();
    second.start();
    second.step();
    EXPECT_THAT(errorOf([&] { first.step(); }), HasSubstr("variable 'create_parameter_0.w_0'"));
    EXPECT_THAT(errorOf([&] { fixture.executor.run(first.test); }),
                HasSubstr("unique_name::Guard"));
  }
}

TEST(TwoModels, MayFollowEachOtherInAScope) {
  Fixture fixture;
  const ParamAttr zero{.initializer = initializer::Constant()};
  std::vector<Line> lines;
  for (const double rate : {1, 2}) lines.emplace_back(fixture, Program(), zero, rate);
  for (const int turn : {0, 0, 1, 0}) {
    lines[turn].start();
    lines[turn].step();
    EXPECT_EQ(fixture.var("create_parameter_0.w_0").item(), -1 - turn);
  }
  EXPECT_THAT(errorOf([&] { lines[1].step(); }), HasSubstr("another model"));
}

TEST(TwoModels, ShareAScopeUnderAGuardWithRatesOfTheirOwn) {
  const unique_name::Guard names;
  const ParamAttr zero{.initializer = initializer::Constant()};
  Fixture fixture;
  Line first(fixture, Program(), zero, 1);
  Line second(fixture, Program(), zero, LearningRate(2).numbered(1));
  Line third(fixture, Program(), zero, 3);
  first.start();
  second.start();
  first.step();
  second.step();
  EXPECT_EQ(fixture.var("create_parameter_0.w_0").item(), -1);
  EXPECT_EQ(fixture.var("create_parameter_1.w_0").item(), -2);
  third.start();
  EXPECT_THAT(errorOf([&] { first.step(); }), HasSubstr("LearningRate::numbered"));
}

TEST(TwoModels, ShareAParameterThatTheyName) {
  const ParamAttr shared{.name = "w", .initializer = initializer::Constant()};
  Fixture fixture;
  Line first(fixture, Program(), shared);
  Line second(fixture, Program(), shared);
  first.start();
  second.start();
  first.step();
  second.step();
  EXPECT_EQ(fixture.var("w").item(), -2);
}

TEST(Program, TextLoadsAndTrainsAlike) {
  const Folder folder;
  Fixture fixture;
  fixture.main.set_random_seed(~0UL);
  const Variable loss = buildModel(fixture);
  const Optimizer adam = Adam(piecewise_decay({1}, {0.1, 1.0 / 30}));
  const auto forward = folder.write("forward.mlir", fixture.main.to_string());
  adam.minimize(loss);
  const auto whole = folder.write("whole.mlir", fixture.main.to_string());
  const Tensors expected = takeSteps(fixture, 2);
  const float tested =
      fixture.executor.run(fixture.main.clone(true), fixture.feed, {loss})[0].item();

  for (const auto &file : {forward, whole}) {
    SCOPED_TRACE(file);
    Fixture loaded;
    loaded.feed = fixture.feed;
    loaded.main = Program::load(file, loaded.startup);
    if (file == forward) adam.minimize(loaded.main.var(loss.name()));
    EXPECT_EQ(std::ranges::count(loaded.main.to_string(), '\n'),
              std::ranges::count(fixture.main.to_string(), '\n'));
    EXPECT_TRUE(areClose(takeSteps(loaded, 2), expected, 0));
    EXPECT_EQ(loaded.executor.run(loaded.main.clone(true), fixture.feed, {loss})[0].item(), tested);

    const ProgramGuard guard(loaded.main, loaded.startup);
    const auto extend = [&] { return fc(loaded.main.var("fc_0.tmp_0"), 2); };
    if (file == forward) {
      EXPECT_EQ(extend().name(), "fc_1.tmp_0");
    } else {
      EXPECT_THAT(errorOf(extend), HasSubstr("takes no layers"));
    }
  }
}

TEST(Program, LoadNamesTheFileAtFault) {
  const Folder folder;
  const auto errorIn = [](const std::filesystem::path &file) {
    return errorOf([&] { static_cast<void>(Program::load(file, Program())); });
  };
  EXPECT_THAT(errorIn(folder.path() / "absent.mlir"), HasSubstr("absent.mlir"));
  EXPECT_THAT(errorIn(folder.path()), HasSubstr(folder.path()));
  EXPECT_THAT(errorIn(folder.write("empty.mlir", "")), HasSubstr("empty.mlir is not a program"));
  EXPECT_THAT(errorIn(folder.write("cut.mlir", "module {\n  fleet.var")), HasSubstr("cut.mlir:2:"));
}

TEST(Fleet, AJobOfOneProcessTrainsAsMinimizeDoes) {
  Fixture alone;
  Momentum(0.1, 0.9).minimize(buildModel(alone));
  const Tensors expected = takeSteps(alone, 2);

  Fixture fixture;
  const Variable loss = buildModel(fixture);
  init(RoleMaker());
  EXPECT_TRUE(is_worker() && is_first_worker() && !is_server());
  EXPECT_THAT(errorOf([&] { distributed_optimizer(SGD(1), {.lars = true}).minimize(loss); }),
              HasSubstr("lars"));
  distributed_optimizer(Momentum(0.1, 0.9)).minimize(loss);
  EXPECT_THAT(errorOf(run_server), HasSubstr("is for servers"));
  fixture.main = main_program();
  fixture.startup = startup_program();
  init_worker();
  EXPECT_TRUE(areClose(takeSteps(fixture, 2), expected, 0));
  stop_worker();
}

}  // namespace
}  // namespace fleet
