// Passes over data sets in one process.

#include <numeric>

#include "tests/support/fixture.h"

namespace fleet {
namespace {

using testing::HasSubstr;

/// Fits y = 2x to 200 rows in two files.
class DatasetTest : public testing::Test {
 protected:
  DatasetTest() {
    std::array<std::string, 2> texts;
    for (int row = 0; row < kRows; ++row)
      texts.at(row < 150 ? 0 : 1) +=
          "1 " + std::to_string(row / 256.0) + " 1 " + std::to_string(row / 128.0) + "\n";
    files_ = {folder_.write("a", texts[0]), folder_.write("b", texts[1])};
    optimizer::SGD(0.4).minimize(loss_);
    bench_.start();
  }

  template <typename Kind>
  Kind make() {
    Kind dataset;
    dataset.set_use_var({x_, y_});
    dataset.set_filelist(files_);
    dataset.set_batch_size(8);
    return dataset;
  }

  /// The rows' numbers, in the order in which steps got them.
  std::vector<int> infer(const DatasetBase &dataset, int threads = 0) {
    std::vector<int> rows;
    const auto note = [&](const std::vector<Tensor> &results) {
      for (const float x : results[0].values<float>())
        rows.push_back(static_cast<int>(std::lround(x * 256)));
    };
    bench_.executor.infer_from_dataset(
        bench_.main, dataset,
        {.thread = threads, .fetch_list = {x_}, .print_period = 0, .fetch_handler = note});
    return rows;
  }

  static std::vector<int> inOrder() {
    std::vector<int> rows(kRows);
    std::iota(rows.begin(), rows.end(), 0);
    return rows;
  }

  static constexpr int kRows = 200;
  Fixture bench_;
  Folder folder_;
  std::vector<std::filesystem::path> files_;
  Variable x_ = layers::data("x", {1});
  Variable y_ = layers::data("y", {1});
  Variable loss_ = layers::mean(layers::square_error_cost(layers::fc(x_, 1), y_));
};

TEST_F(DatasetTest, MemoryAndStreamGiveTheSameRowsAndInferringChangesNothing) {
  const Tensors before = bench_.snapshot();
  auto memory = make<InMemoryDataset>();
  memory.load_into_memory();
  EXPECT_EQ(memory.get_memory_data_size(), kRows);
  EXPECT_EQ(infer(memory), inOrder());
  EXPECT_EQ(infer(make<QueueDataset>()), inOrder());
  EXPECT_TRUE(areClose(bench_.snapshot(), before, 0));
}

TEST_F(DatasetTest, ShufflesAndThreadsKeepEveryRow) {
  auto memory = make<InMemoryDataset>();
  memory.load_into_memory();
  memory.local_shuffle();
  const std::vector<int> first = infer(memory);
  memory.global_shuffle();
  EXPECT_NE(first, inOrder());
  EXPECT_NE(first, infer(memory));
  EXPECT_THAT(infer(memory, 4), testing::UnorderedElementsAreArray(inOrder()));
  EXPECT_THAT(infer(make<QueueDataset>(), 4), testing::UnorderedElementsAreArray(inOrder()));
}

TEST_F(DatasetTest, HogwildThreadsLearn) {
  auto memory = make<InMemoryDataset>();
  memory.set_thread(3);
  memory.load_into_memory();
  for (int pass = 0; pass < 30; ++pass) {
    memory.local_shuffle();
    ASSERT_EQ(bench_.executor.train_from_dataset(bench_.main, memory), kRows);
  }
  EXPECT_NEAR(bench_.var("fc_0.w_0").item(), 2, 0.01);
}

TEST_F(DatasetTest, PrintsFetchesAndTimes) {
  testing::internal::CaptureStdout();
  bench_.executor.train_from_dataset(bench_.main, make<QueueDataset>(),
                                     {.debug = true,
                                      .fetch_list = {loss_, y_},
                                      .fetch_info = {"cost", "targets"},
                                      .print_period = 10});
  EXPECT_THAT(testing::internal::GetCapturedStdout(),
              testing::MatchesRegex(
                  "step 10: cost [0-9.e-]+ targets \\[0.5625, [^\n]*\\]\nstep 20: [^\n]*\n"
                  "thread 0: 25 steps, [0-9.]+ s reading, [0-9.]+ s in steps\n"));
}

TEST_F(DatasetTest, RefusesWhatCannotWork) {
  const auto errorIn = [&](const DatasetBase &dataset, const PassOptions &options = {}) {
    return errorOf([&] { bench_.executor.train_from_dataset(bench_.main, dataset, options); });
  };
  EXPECT_THAT(errorIn(QueueDataset()), HasSubstr("call set_use_var() first"));
  EXPECT_THAT(errorIn(make<InMemoryDataset>()), HasSubstr("call load_into_memory() first"));
  auto dataset = make<QueueDataset>();
  EXPECT_THAT(errorIn(dataset, {.fetch_info = {"loss"}}),
              HasSubstr("fetch_info has 1 names for the 0"));
  EXPECT_THAT(errorOf([&] { dataset.set_use_var({loss_}); }), HasSubstr("is computed"));
  dataset.set_pipe_command("exit 3");
  EXPECT_THAT(errorIn(dataset, {.thread = 2}), HasSubstr("'exit 3' exited with status 3"));
  dataset.set_pipe_command("head -0");
  EXPECT_THAT(errorIn(dataset), HasSubstr("the epoch has no rows"));
  dataset.set_use_var({x_});
  EXPECT_THAT(errorIn(dataset), HasSubstr("input 'y' needs"));
}

}  // namespace
}  // namespace fleet
