#include <gmock/gmock.h>

#include <fstream>
#include <thread>

#include "fleet/error.h"
#include "tests/runtime/distributed/test_bytes.h"
#include "tests/runtime/distributed/test_job.h"

namespace fleet::runtime {
namespace {

using testing::Each;
using testing::HasSubstr;
using testing::ThrowsMessage;

void checkSum(Group &group) {
  std::vector<float> values = {1, static_cast<float>(group.rank())};
  group.allReduce(values, Reduction::Sum);
  EXPECT_THAT(values, testing::ElementsAre(group.size(), group.size() * (group.size() - 1) / 2));
}

using Groups = testing::TestWithParam<Transport>;
INSTANTIATE_TEST_SUITE_P(Transports, Groups, testing::ValuesIn(kTransports));

TEST_P(Groups, TrainersAndServersFormTwo) {
  const auto body = [](Cluster &cluster, const RoleMaker &role) {
    EXPECT_EQ(cluster.group().rank(), role.worker_index());
    EXPECT_EQ(cluster.group().size(), role.is_server() ? 3 : 4);
    EXPECT_EQ(cluster.group().transport(), GetParam());
    checkSum(cluster.group());
  };
  EXPECT_THAT(TestJob(3, 4, GetParam()).run(body), Each(""));
}

TEST(Cluster, MessagesArriveWholeAndInOrder) {
  const auto partsOf = [](int seed) -> std::vector<std::vector<std::string>> {
    return {{},
            {"", "a", ""},
            {pattern(seed, 9'000'001), "", pattern(seed + 1, 7), pattern(seed + 2, 1 << 20)},
            {pattern(seed, 512 << 10), ""},
            {pattern(seed, 3)}};
  };
  const auto body = [&](Cluster &cluster, const RoleMaker &role) {
    // Everyone sends everything before anyone receives.
    for (int peer = 0; peer < 2; ++peer) {
      for (const auto &parts : partsOf((10 * role.worker_index()) + peer)) {
        sendParts(cluster, peer, std::to_string(parts.size()), parts);
      }
    }
    Message message;
    for (int peer = 0; peer < 2; ++peer) {
      for (const auto &parts : partsOf((10 * peer) + role.worker_index())) {
        cluster.receive(peer, message);
        EXPECT_EQ(message.header.operands().tag(), std::to_string(parts.size()));
        EXPECT_TRUE(message.parts == parts);
      }
    }
  };
  EXPECT_THAT(TestJob(2, 2).run(body), Each(""));
}

TEST(Cluster, MessagesOutliveTheirSender) {
  for (const bool serverSends : {false, true}) {
    const auto body = [&](Cluster &cluster, const RoleMaker &role) {
      if (role.is_server() == serverSends) {
        sendParts(cluster, 0, "last", {pattern(1, 5'000'000)});
        return;
      }
      Message message;
      cluster.receive(0, message);
      EXPECT_TRUE(message.parts.at(0) == pattern(1, 5'000'000));
      EXPECT_THAT([&] { cluster.receive(0, message); },
                  ThrowsMessage<Error>(HasSubstr("0 has finished")));
      EXPECT_THAT([&] { sendParts(cluster, 0, "late", {}); },
                  ThrowsMessage<Error>(HasSubstr("0 has finished")));
    };
    EXPECT_THAT(TestJob(1, 1).run(body), Each(""));
  }
}

TEST_P(Groups, ASlowPeerIsAwaitedAndLogged) {
  TestJob job(0, 3, GetParam());
  for (TestJob::Member &member : job.members) {
    member.options.silenceTimeout = std::chrono::seconds(2);
  }
  const auto body = [](Cluster &cluster, const RoleMaker &role) {
    // The second line comes after twice the timeout.
    const std::string line = "trainer 0 is waiting for trainer 1, which is alive but has been busy";
    for (std::string log; role.worker_index() == 1 && log.find(line) == log.rfind(line);) {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      cluster.check();
      std::getline(std::ifstream("/proc/self/fd/2"), log, '\0');
    }
    checkSum(cluster.group());
  };
  testing::internal::CaptureStderr();
  EXPECT_THAT(job.run(body), Each(""));
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("alive but has been busy for "));
}

TEST_P(Groups, TheHostOutlastsItsPeers) {
  const auto body = [](Cluster &cluster, const RoleMaker &role) {
    if (role.is_server()) return;
    Message message;
    EXPECT_THROW(cluster.receive(0, message), Error);
    checkSum(cluster.group());
  };
  EXPECT_THAT(TestJob(1, 3, GetParam()).run(body), Each(""));
}

TEST_P(Groups, RunAgainOnTheSamePorts) {
  const TestJob job(2, 3, GetParam());
  for (int i = 0; i < 3; ++i) EXPECT_THAT(job.run(), Each(""));
}

TEST(Cluster, RefusesAnUnknownPeer) {
  const auto body = [](Cluster &cluster, const RoleMaker &) {
    EXPECT_THAT([&] { sendParts(cluster, 1, "", {}); },
                ThrowsMessage<Error>(HasSubstr("the job has no")));
  };
  EXPECT_THAT(TestJob(1, 1).run(body), Each(""));
  EXPECT_THAT(TestJob(0, 1).run(body), Each(""));
}

TEST(ClusterOptions, ComeFromTheEnvironment) {
  EXPECT_EQ(clusterOptionsFromEnvironment({}).startTimeout.count(), 60'000);
  const ClusterOptions options = clusterOptionsFromEnvironment(
      {{"FLEET_START_TIMEOUT", "5"}, {"FLEET_SILENCE_TIMEOUT", "1.5"}});
  EXPECT_EQ(options.startTimeout.count(), 5000);
  EXPECT_EQ(options.silenceTimeout.count(), 1500);
  for (const std::string value : {"soon", "0", "-1", "nan", "5s", "1e99"}) {
    const Environment environment = {{"FLEET_START_TIMEOUT", value}};
    EXPECT_THAT([&] { return clusterOptionsFromEnvironment(environment); },
                ThrowsMessage<Error>(HasSubstr("FLEET_START_TIMEOUT='" + value + "'")));
  }
}

TEST(ClusterOptions, LetNoTrainerBeLostOrStuckForOverHalfAnHour) {
  EXPECT_EQ(clusterOptionsFromEnvironment({}).stepTimeout, std::chrono::minutes(30));
  EXPECT_EQ(clusterOptionsFromEnvironment({}).maxLostTrainers, 0);
}

TEST(ClusterOptions, RefuseAShortToken) {
  const auto withToken = [](std::size_t length) {
    return clusterOptionsFromEnvironment({{"FLEET_JOB_TOKEN", std::string(length, 'x')}});
  };
  EXPECT_EQ(withToken(16).access.token.size(), 16);
  EXPECT_THAT([&] { withToken(15); }, ThrowsMessage<Error>(HasSubstr("at least 16 characters")));
}

TEST(ClusterOptions, SharedMemoryCanBeTurnedOff) {
  const auto allowed = [](const std::string &value) {
    return clusterOptionsFromEnvironment({{"FLEET_SHARED_MEMORY", value}}).sharedMemory;
  };
  EXPECT_TRUE(allowed(""));
  EXPECT_TRUE(allowed("1"));
  EXPECT_FALSE(allowed("0"));
  EXPECT_THAT([&] { allowed("no"); }, ThrowsMessage<Error>(HasSubstr("FLEET_SHARED_MEMORY='no'")));
}

}  // namespace
}  // namespace fleet::runtime
