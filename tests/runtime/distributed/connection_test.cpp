#include <gmock/gmock.h>

#include <future>
#include <latch>
#include <thread>

#include "runtime/base/fail.h"
#include "runtime/distributed/connections/network.h"
#include "tests/runtime/distributed/test_bytes.h"
#include "tests/runtime/distributed/test_job.h"
#include "tests/runtime/distributed/test_proxy.h"

namespace fleet::runtime {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

auto isCutOff(const std::string &name) {
  return AllOf(StartsWith(name), HasSubstr("died or was cut off"));
}

TEST(Drop, EachMessageArrivesOnceAndInOrder) {
  constexpr int kCount = 40;
  TestJob job(1, 1);
  TestProxy proxy(job.endpoints[0], /*lifetime=*/1'500'000);
  job.members[1].options.proxies[job.endpoints[0]] = proxy.endpoint();
  const auto partOf = [](int i) { return pattern(i, i % 4 == 0 ? 700'000 : i); };
  const auto body = [&](Cluster &cluster, const RoleMaker &) {
    for (int i = 0; i < kCount; ++i) sendParts(cluster, 0, std::to_string(i), {partOf(i)});
    Message message;
    for (int i = 0; i < kCount; ++i) {
      cluster.receive(0, message);
      EXPECT_EQ(message.header.operands().tag(), std::to_string(i));
      EXPECT_TRUE(message.parts == std::vector{partOf(i)});
    }
    cluster.share("done", Audience::Everyone, "");
    EXPECT_EQ(cluster.poll([](int, std::size_t, const Message &) { return true; }, message),
              std::nullopt);
  };
  EXPECT_THAT(job.run(body), Each(""));
  EXPECT_GT(proxy.connections(), 5);
}

TEST(Drop, TheControlServiceGoesOn) {
  TestJob job(0, 2);
  TestProxy proxy(job.endpoints[0], /*lifetime=*/1'500'000);
  job.members[1].options.proxies[job.endpoints[0]] = proxy.endpoint();
  const std::array values = {pattern(0, 10), pattern(1, 3'000'000)};
  const auto body = [&](Cluster &cluster, const RoleMaker &role) {
    const auto shares = cluster.share("a", Audience::Trainers, values[role.worker_index()]);
    EXPECT_TRUE(std::ranges::equal(shares, values, {}, &Share::value));
  };
  EXPECT_THAT(job.run(body), Each(""));
  EXPECT_GT(proxy.connections(), 2);
}

TEST(Drop, ABlankServerIsNotTakenForTheDeadOne) {
  const TestJob spare(1, 1);
  Network blank(Endpoint::parse(spare.endpoints[0]), std::nullopt, {.self = {.server = true}});
  blank.connector().onCall([](Service, ProcessId, const auto &) -> Stream::Handler {
    ADD_FAILURE() << "the blank server got a stream";
    fail("no");
  });
  blank.start([] {});

  TestJob job(1, 1);
  TestProxy proxy(job.endpoints[0]);
  job.members[1].options.proxies[job.endpoints[0]] = proxy.endpoint();
  const auto body = [&](Cluster &cluster, const RoleMaker &role) {
    if (role.is_worker()) proxy.redirect(spare.endpoints[0]);
    Message message;
    cluster.receive(0, message);
  };
  EXPECT_THAT(job.run(body), ElementsAre(isCutOff("trainer 0"), isCutOff("server 0")));
  EXPECT_GT(proxy.connections(), 0);
}

/// A job that may outlive its trainers, the last of which can be cut off.
class LostTrainer : public testing::Test {
 protected:
  LostTrainer() {
    job.members[0].options.maxLostTrainers = 1;
    job.members[2].options.proxies[job.endpoints[0]] = proxy.endpoint();
  }

  /// Trainer 1 is cut off once all have come here. The server waits to hear of that.
  void lose(Cluster &cluster, const RoleMaker &role) {
    ready.arrive_and_wait();
    if (role.is_worker() && role.worker_index() == 0) return;
    if (role.is_worker()) proxy.redirect("");
    Message message;
    cluster.receive(role.is_server() ? 1 : 0, message);
    EXPECT_TRUE(message.header.has_lost());
    sendParts(cluster, 1, "dropped", {});
  }

  TestJob job{1, 2};
  TestProxy proxy{job.endpoints[0]};
  std::latch ready{3};
};

TEST_F(LostTrainer, IsLeftOut) {
  const auto body = [&](Cluster &cluster, const RoleMaker &role) {
    if (role.is_worker()) cluster.tolerateLoss(true);
    lose(cluster, role);
    EXPECT_EQ(cluster.share("rest", Audience::Everyone, "").size(), 2);
  };
  EXPECT_THAT(job.run(body), ElementsAre("", "", isCutOff("server 0")));
}

TEST_F(LostTrainer, FailsAJobThatNeedsIt) {
  const auto body = [&](Cluster &cluster, const RoleMaker &role) {
    lose(cluster, role);
    cluster.share("rest", Audience::Everyone, "");
  };
  EXPECT_THAT(job.run(body),
              ElementsAre(isCutOff("trainer 1"), isCutOff("trainer 1"), isCutOff("server 0")));
}

TEST_F(LostTrainer, FailsAJobThatComesToNeedIt) {
  const auto body = [&](Cluster &cluster, const RoleMaker &role) {
    if (role.is_worker()) cluster.tolerateLoss(true);
    lose(cluster, role);
    cluster.share("rest", Audience::Everyone, "");
    if (role.is_worker()) cluster.tolerateLoss(false);
  };
  EXPECT_THAT(job.run(body),
              ElementsAre(isCutOff("trainer 1"), isCutOff("trainer 1"), isCutOff("server 0")));
}

TEST(Restart, AnEarlyProcessWaitsForTheLastAttemptToEnd) {
  const TestJob job(0, 2);
  const auto restart = [&](int index) {
    ClusterOptions options = job.members[index].options;
    options.restartCount = 1;
    joinCluster(job.members[index].role, options)->finish();
  };
  std::future<void> early;
  const auto body = [&](Cluster &, const RoleMaker &role) {
    if (role.worker_index() == 0) return;
    early = std::async(std::launch::async, restart, 1);
    EXPECT_EQ(early.wait_for(std::chrono::seconds(1)), std::future_status::timeout);
  };
  EXPECT_THAT(job.run(body), Each(""));
  EXPECT_NO_THROW(restart(0));
  EXPECT_NO_THROW(early.get());
}

TEST(Stall, EndsAJobInWhichAllWait) {
  TestJob job(1, 1);
  job.members[0].options.silenceTimeout = std::chrono::seconds(5);
  const auto body = [](Cluster &cluster, const RoleMaker &) {
    Message message;
    cluster.receive(0, message);
  };
  EXPECT_THAT(job.run(body),
              Each(AllOf(StartsWith("the job is stuck: every process has waited for 5 s"),
                         HasSubstr("trainer 0 waits for a message from server 0, "
                                   "server 0 waits for a message from trainer 0"))));
}

}  // namespace
}  // namespace fleet::runtime
