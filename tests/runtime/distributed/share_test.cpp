#include <gmock/gmock.h>

#include <thread>

#include "runtime/base/fail.h"
#include "tests/runtime/distributed/test_bytes.h"
#include "tests/runtime/distributed/test_job.h"

namespace fleet::runtime {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::string describe(const std::vector<Share> &shares) {
  std::string text;
  for (const Share &share : shares) text += fmt::format("{}={};", share.from.str(), share.value);
  return text;
}

TEST(Share, GivesItsAudienceTheSameList) {
  const auto body = [](Cluster &cluster, const RoleMaker &role) {
    const std::string mine = std::to_string(role.worker_index() + (role.is_server() ? 5 : 0));
    if (role.is_server()) {
      EXPECT_THAT([&] { cluster.share("a", Audience::Trainers, mine); },
                  ThrowsMessage<Error>(HasSubstr("cannot share 'a', which is for trainers")));
    } else {
      EXPECT_EQ(describe(cluster.share("a", Audience::Trainers, mine)), "trainer 0=0;trainer 1=1;");
    }
    EXPECT_EQ(describe(cluster.share("a", Audience::Everyone, mine)),
              "trainer 0=0;trainer 1=1;server 0=5;server 1=6;");
  };
  EXPECT_THAT(TestJob(2, 2).run(body), Each(""));
}

TEST(Share, WorksAlone) {
  const auto body = [](Cluster &cluster, const RoleMaker &) {
    EXPECT_EQ(describe(cluster.share("a", Audience::Everyone, "x")), "trainer 0=x;");
  };
  EXPECT_THAT(TestJob(0, 1).run(body), Each(""));
}

TEST(Share, ThreadsReuseTheirTopics) {
  const auto body = [](Cluster &cluster, const RoleMaker &) {
    const auto repeat = [&](const std::string &topic) {
      for (int round = 0; round < 50; ++round) {
        const std::string value = topic + std::to_string(round);
        EXPECT_EQ(describe(cluster.share(topic, Audience::Trainers, value, topic == "b")),
                  fmt::format("trainer 0={0};trainer 1={0};trainer 2={0};", value));
      }
    };
    const std::jthread other(repeat, "b");
    repeat("a");
  };
  EXPECT_THAT(TestJob(0, 3).run(body), Each(""));
}

TEST(Share, CarriesLargeValues) {
  const std::array values = {pattern(0, 20'000'001), std::string(), pattern(2, 1 << 20)};
  const auto body = [&](Cluster &cluster, const RoleMaker &role) {
    const auto shares = cluster.share("a", Audience::Trainers, values[role.worker_index()]);
    EXPECT_TRUE(std::ranges::equal(shares, values, {}, &Share::value));
  };
  EXPECT_THAT(TestJob(0, 3).run(body), Each(""));
}

TEST(Share, FailsTheJobIfAMemberHasFinished) {
  const auto body = [](Cluster &cluster, const RoleMaker &role) {
    if (role.worker_index() == 0) cluster.share("a", Audience::Trainers, "");
  };
  EXPECT_THAT(TestJob(0, 2).run(body),
              ElementsAre("trainer 1 has finished, but trainer 0 still waits for it", ""));
}

TEST(Interrupt, ReachesEveryoneAndStays) {
  for (const int servers : {0, 1}) {
    TestJob job(servers, 1 + servers);
    std::atomic<bool> flag = false;
    job.members.back().options.interrupt = &flag;
    const auto body = [&](Cluster &cluster, const RoleMaker &role) {
      EXPECT_FALSE(cluster.isInterrupted());
      cluster.share("before", Audience::Everyone, "");
      if (role.is_worker() && role.worker_index() == servers) {
        flag = true;
        EXPECT_TRUE(cluster.isInterrupted());
        flag = false;
      }
      cluster.share("after", Audience::Everyone, "");
      EXPECT_TRUE(cluster.isInterrupted());
    };
    EXPECT_THAT(job.run(body), Each(""));
  }
}

TEST(Interrupt, GetsOutOfAProcessThatNeverAsks) {
  TestJob job(0, 2);
  const std::atomic<bool> flag = true;
  job.members[1].options.interrupt = &flag;
  const auto body = [](Cluster &cluster, const RoleMaker &role) {
    while (role.worker_index() == 0 && !cluster.isInterrupted()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    cluster.share("end", Audience::Trainers, "");
  };
  EXPECT_THAT(job.run(body), Each(""));
}

}  // namespace
}  // namespace fleet::runtime
