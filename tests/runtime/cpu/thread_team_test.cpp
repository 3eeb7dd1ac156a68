#include "runtime/cpu/thread_team.h"

#include <gmock/gmock.h>

#include <stdexcept>

namespace fleet::runtime {
namespace {

TEST(ThreadTeam, RunsEachPartOnce) {
  ThreadTeam team(5);
  std::vector<std::atomic<int>> runs(5);
  const auto count = [&](std::int64_t part) { ++runs[part]; };
  team.share(5, count);
  team.lead([&] {
    for (int round = 0; round < 100; ++round) team.share(1 + round % 5, count);
  });
  EXPECT_THAT(std::vector<int>(runs.begin(), runs.end()),
              testing::ElementsAre(101, 81, 61, 41, 21));
}

TEST(ThreadTeam, PassesTheLeadersErrorOnAndStaysUsable) {
  ThreadTeam team(3);
  EXPECT_THROW(team.lead([] { throw std::range_error("an index"); }), std::range_error);
  std::atomic<std::int64_t> sum = 0;
  team.share(3, [&](std::int64_t part) { sum += part + 1; });
  EXPECT_EQ(sum, 6);
}

}  // namespace
}  // namespace fleet::runtime
