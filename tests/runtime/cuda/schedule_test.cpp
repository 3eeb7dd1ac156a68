#include "runtime/cuda/schedule.h"

#include <gmock/gmock.h>

#include <array>
#include <random>

namespace fleet::runtime::cuda {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr std::size_t kCell = 16;
const std::array<std::byte, 64 * kCell> kMemory{};

Task touching(const std::vector<int> &reads, const std::vector<int> &writes) {
  Task task;
  for (const int cell : reads) task.footprint.add({&kMemory.at(cell * kCell), kCell}, false);
  for (const int cell : writes) task.footprint.add({&kMemory.at(cell * kCell), kCell}, true);
  return task;
}

/// Ranges overlap in part, as those of an arena do.
std::vector<Task> randomTasks(int seed) {
  std::mt19937 random(seed);
  std::vector<Task> tasks(150);
  for (Task &task : tasks) {
    if (random() % 50 == 0) task.footprint = Footprint::everything();
    for (const bool writes : {false, false, true}) {
      const std::size_t bytes = random() % kCell;
      task.footprint.add({&kMemory.at(random() % (kMemory.size() - kCell)), bytes}, writes);
    }
  }
  return tasks;
}

TEST(Schedule, RunsTheReadersOfAResultSideBySide) {
  const std::vector tasks = {touching({}, {0}), touching({0}, {1}), touching({0}, {2}),
                             touching({1, 2}, {3})};
  const std::vector<Assignment> assignments = schedule(tasks, 4);
  EXPECT_EQ(assignments[1].stream, assignments[0].stream);
  EXPECT_THAT(assignments[1].waits, IsEmpty());
  EXPECT_NE(assignments[2].stream, assignments[0].stream);
  EXPECT_THAT(assignments[2].waits, ElementsAre(0));
  EXPECT_EQ(assignments[3].stream, assignments[2].stream);
  EXPECT_THAT(assignments[3].waits, ElementsAre(1));
}

TEST(Schedule, MakesAWriterWaitForAnEarlierReader) {
  std::vector tasks = {touching({0}, {1}), touching({}, {0})};
  tasks[0].stream = 0;
  tasks[1].stream = 1;
  EXPECT_THAT(schedule(tasks, 2)[1].waits, ElementsAre(0));
}

TEST(Schedule, OrdersAllConflictsAndNeedsEachOfItsEvents) {
  int events = 0;
  for (const int streams : {1, 2, 3, 8}) {
    const std::vector<Task> tasks = randomTasks(streams);
    const std::vector<Assignment> assignments = schedule(tasks, streams);
    EXPECT_EQ(findRace(tasks, assignments), std::nullopt);
    for (int task = 0; task < std::ssize(assignments); ++task) {
      for (const int awaited : assignments[task].waits) {
        std::vector<Assignment> fewer = assignments;
        std::erase(fewer[task].waits, awaited);
        EXPECT_NE(findRace(tasks, fewer), std::nullopt) << task << " waits for " << awaited;
        ++events;
      }
    }
  }
  EXPECT_GT(events, 100);
}

}  // namespace
}  // namespace fleet::runtime::cuda
