#include "tests/support/fixture.h"

namespace fleet {
namespace {

using testing::HasSubstr;

constexpr int kSamples = 7;

struct Outcome {
  Tensors variables;
  Tensor prediction, loss;
};

/// A classifier with a sparse table and dropout. Returns its prediction and its loss.
std::vector<Fetch> build(Fixture &fixture) {
  const Variable ids = fixture.input("ids", column({3, 1, 3, 0, 4, 4, 2}));
  const Variable label = fixture.input("label", column({0, 1, 2, 0, 1, 2, 0}));
  const Variable hidden = layers::dropout(layers::embedding(ids, {5, 4}, {.is_sparse = true}), 0.3);
  const Variable prediction = layers::fc(hidden, 3, {.act = Act::Softmax});
  const Variable loss = layers::mean(layers::cross_entropy(prediction, label));
  optimizer::Momentum(0.1, 0.9).minimize(loss);
  fixture.start();
  return {prediction, loss};
}

Outcome train(int places) {
  Fixture fixture;
  const std::vector<Fetch> fetches = build(fixture);
  ParallelExecutor executor(
      {.main_program = fixture.main, .places = places, .scope = fixture.scope});
  executor.run({}, fixture.feed);
  fixture.var("learning_rate_0").set({0.5F});
  executor.run(fetches, fixture.feed);
  const std::vector<Tensor> results = executor.run(fetches, fixture.feed);
  return {fixture.snapshot(), results[0], results[1]};
}

TEST(Parallel, DevicesComputeWhatOneDoes) {
  const Outcome one = train(1);
  for (const int places : {2, 3, kSamples + 1}) {
    const Outcome several = train(places);
    EXPECT_TRUE(areClose(several.variables, one.variables, 1e-5)) << places;
    EXPECT_EQ(several.prediction.shape(), one.prediction.shape()) << places;
    EXPECT_TRUE(isClose(several.prediction, one.prediction)) << places;
    EXPECT_TRUE(isClose(several.loss, one.loss)) << places;
  }
}

TEST(Parallel, AnErrorOnAnyDeviceEndsTheStepOnAll) {
  Fixture fixture;
  build(fixture);
  const CompiledProgram parallel = CompiledProgram(fixture.main).with_data_parallel(3);
  for (const int sample : {0, 3, kSamples - 1}) {
    Feed feed = fixture.feed;
    feed["label"] = feed["label"].clone();
    feed["label"].values<std::int64_t>()[sample] = 9;
    EXPECT_THAT(errorOf([&] { fixture.executor.run(parallel, feed); }),
                HasSubstr("label 9 of sample"));
  }
  const Tensor before = fixture.var("fc_0.w_0").clone();
  fixture.executor.run(parallel, fixture.feed);
  EXPECT_FALSE(isClose(fixture.var("fc_0.w_0"), before));
}

TEST(Parallel, OneProgramTrainsWhatAnotherOnlyReads) {
  const auto trainInTurns = [](int places) {
    Fixture fixture;
    const Feed feed = {{"x", uniform({4, 8}, 1)}};
    std::vector<CompiledProgram> programs;
    for (const bool trainsFirst : {false, true}) {
      const Program main;
      const ProgramGuard guard(main, fixture.startup);
      const Variable hidden =
          layers::fc(layers::data("x", {8}), 8, {.param_attr = {.trainable = trainsFirst}});
      optimizer::SGD(0.1).minimize(layers::mean(layers::square(layers::fc(hidden, 1))));
      programs.push_back(CompiledProgram(main).with_data_parallel(places));
    }
    fixture.start();
    for (int step = 0; step < 4; ++step) fixture.executor.run(programs[step % 2], feed);
    return fixture.snapshot();
  };
  EXPECT_TRUE(areClose(trainInTurns(2), trainInTurns(1), 1e-5));
}

TEST(Parallel, NeedsAMinimizedMainProgram) {
  Fixture fixture;
  build(fixture);
  const auto run = [&](const Program &program) {
    return errorOf([&] {
      fixture.executor.run(CompiledProgram(program).with_data_parallel(2), fixture.feed);
    });
  };
  EXPECT_THAT(run(fixture.startup), HasSubstr("needs a main program"));
  EXPECT_THAT(run(fixture.main.clone(true)), HasSubstr("need a program that is minimized"));
}

}  // namespace
}  // namespace fleet
