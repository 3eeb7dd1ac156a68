// Killed and stopped peers need real processes: see tests/tools/test_fleetrun.py.

#include <gmock/gmock.h>

#include <latch>
#include <thread>

#include "runtime/base/fail.h"
#include "tests/runtime/distributed/test_job.h"

namespace fleet::runtime {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

void sum(Cluster &cluster, std::size_t count = 1) {
  std::vector<float> values(count);
  cluster.group().allReduce(values, Reduction::Sum);
}

/// Waits for something that never comes: a trainer for its group, a server for trainer 0.
void block(Cluster &cluster, const RoleMaker &role) {
  Message message;
  if (role.is_server()) cluster.receive(0, message);
  sum(cluster);
}

TEST(Handshake, RefusesAnotherProgram) {
  TestJob job(2, 2);
  job.members[3].options.fingerprint = "xyz";
  EXPECT_THAT(job.run(), Each("the processes were built from different programs: trainer 1 has "
                              "fingerprint 'xyz', but server 0 has 'abc'"));
}

TEST(Handshake, RefusesAnotherJobSize) {
  TestJob job(1, 1);
  job.members[1].role = UserDefinedRoleMaker({.server_endpoints = job.endpoints, .worker_num = 2});
  EXPECT_THAT(job.run(), Each(HasSubstr("trainer 0 has 2 trainers and 1 server, but server 0 has "
                                        "1 trainer and 1 server")));
}

TEST(Handshake, RefusesEndpointsInAnotherOrder) {
  TestJob job(0, 3);
  const std::vector<std::string> &e = job.endpoints;
  job.members[2].role =
      UserDefinedRoleMaker({.current_id = 2, .worker_endpoints = {e[0], e[2], e[1]}});
  EXPECT_THAT(job.run(), Each(HasSubstr("disagree on the endpoints: trainer 2 has")));
}

TEST(Handshake, RefusesADuplicateId) {
  TestJob job(0, 3);
  job.members[2] = job.members[1];
  EXPECT_THAT(job.run(), Each(HasSubstr("two processes claim to be trainer 1: pid")));
}

TEST(Handshake, AStrayProcessLeavesARunningJobAlone) {
  const TestJob job(0, 2);
  const auto body = [&](Cluster &cluster, const RoleMaker &role) {
    if (role.worker_index() == 1) {
      EXPECT_THAT([&] { return joinCluster(role, job.members[1].options); },
                  testing::ThrowsMessage<Error>(HasSubstr("two processes claim")));
    }
    sum(cluster);
  };
  EXPECT_THAT(job.run(body), Each(""));
}

TEST(Start, NamesAnAbsentPeer) {
  TestJob job(2, 1);
  job.members.erase(job.members.begin() + 1);
  job.members[0].options.startTimeout = std::chrono::seconds(2);
  EXPECT_THAT(job.run(), Each("server 1 at " + job.endpoints[1] + " did not start within 2 s"));
}

TEST(Start, NamesAnAbsentHostAndSaysThatItWaits) {
  TestJob job(1, 1);
  job.members.erase(job.members.begin());
  job.members[0].options.startTimeout = std::chrono::milliseconds(3500);
  const std::string host = "server 0 at " + job.endpoints[0];
  testing::internal::CaptureStderr();
  EXPECT_THAT(job.run(), Each(host + " did not start within 3.5 s"));
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            "fleet: trainer 0 is waiting for " + host + "\n");
}

TEST(Start, NamesAPortInUse) {
  TestJob job(1, 1);
  job.members.pop_back();
  job.occupyFirstPort();
  testing::internal::CaptureStderr();
  EXPECT_THAT(job.run(), Each("cannot listen on " + job.endpoints[0] + ": the port is in use"));
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST(Start, RefusesServersOnOneEndpoint) {
  TestJob job(1, 1);
  const std::string &endpoint = job.endpoints[0];
  job.members = {
      {.role = UserDefinedRoleMaker({.server_endpoints = {endpoint, endpoint}, .worker_num = 1})}};
  EXPECT_THAT(job.run(), Each("servers 0 and 1 have the same endpoint " + endpoint));
}

using GroupFailure = testing::TestWithParam<Transport>;
INSTANTIATE_TEST_SUITE_P(Transports, GroupFailure, testing::ValuesIn(kTransports));

TEST_P(GroupFailure, AnAbortReachesEveryone) {
  const auto body = [](Cluster &cluster, const RoleMaker &role) {
    if (role.is_worker() && role.worker_index() == 2) cluster.abort("label \xff is out of range");
    block(cluster, role);
  };
  EXPECT_THAT(TestJob(2, 3, GetParam()).run(body),
              Each("trainer 2 failed: label \xff is out of range"));
}

TEST(Failure, AnotherThreadCanAbort) {
  const auto body = [](Cluster &cluster, const RoleMaker &role) {
    const std::jthread other([&] {
      if (role.is_server()) cluster.abort("enough");
    });
    Message message;
    cluster.receive(0, message);
  };
  EXPECT_THAT(TestJob(1, 1).run(body), Each("server 0 failed: enough"));
}

TEST_P(GroupFailure, AnExceptionFailsTheJob) {
  for (const int culprit : {0, 1, 2}) {
    const auto body = [&](Cluster &cluster, const RoleMaker &role) {
      if (role.worker_index() == culprit) fail("oops");
      sum(cluster, 1 << 20);
    };
    std::vector<std::string> expected(
        3, fmt::format("trainer {} failed: it left the job without finishing", culprit));
    expected[culprit] = "oops";
    EXPECT_EQ(TestJob(0, 3, GetParam()).run(body), expected);
  }
}

TEST_P(GroupFailure, FinishingEarlyFailsThoseInACollective) {
  for (const int early : {0, 1, 2}) {
    const auto body = [&](Cluster &cluster, const RoleMaker &role) {
      if (role.worker_index() != early) sum(cluster, 1 << 20);
    };
    std::vector<std::string> errors = TestJob(0, 3, GetParam()).run(body);
    errors.erase(errors.begin() + early);
    EXPECT_THAT(errors, Each(HasSubstr(fmt::format("trainer {} has finished, but", early))));
  }
}

TEST_P(GroupFailure, MembersThatAreOutOfStepFindOut) {
  for (const int odd : {0, 1, 2}) {
    const auto body = [&](Cluster &cluster, const RoleMaker &role) {
      sum(cluster, role.worker_index() == odd ? 2 : 1);
    };
    EXPECT_THAT(TestJob(0, 3, GetParam()).run(body),
                Each(AllOf(HasSubstr("failed: it is in collective 1, "),
                           HasSubstr("all-reduce (sum) of 4 bytes"),
                           HasSubstr("all-reduce (sum) of 8 bytes"))));
  }
}

TEST_P(GroupFailure, MembersInDifferentCollectivesFindOut) {
  for (const int odd : {0, 1, 2}) {
    const auto body = [&](Cluster &cluster, const RoleMaker &role) {
      sum(cluster);
      std::array<std::byte, 4> bytes{};
      if (role.worker_index() == odd) cluster.group().broadcast(bytes);
      sum(cluster);
    };
    // Over TCP, the source of a broadcast is already in its next collective when it finds out.
    EXPECT_THAT(TestJob(0, 3, GetParam()).run(body),
                Each(AllOf(HasSubstr("failed: it is in collective "),
                           HasSubstr("collective 2, all-reduce (sum) of 4 bytes"))));
  }
}

TEST_P(GroupFailure, AnotherThreadCanEndAWait) {
  std::latch aborted(1);
  const auto body = [&](Cluster &cluster, const RoleMaker &role) {
    if (role.worker_index() == 2) {
      aborted.wait();
    } else if (role.worker_index() == 0) {
      std::jthread other([&] {
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
        cluster.abort("enough");
      });
      EXPECT_THROW(sum(cluster), Error);
      other.join();
      aborted.count_down();
    }
    sum(cluster);
  };
  EXPECT_THAT(TestJob(0, 3, GetParam()).run(body), Each("trainer 0 failed: enough"));
}

TEST(Failure, ALoneProcessCanAbort) {
  const auto body = [](Cluster &cluster, const RoleMaker &) {
    cluster.abort("no");
    sum(cluster);
  };
  EXPECT_THAT(TestJob(0, 1).run(body), ElementsAre("trainer 0 failed: no"));
}

}  // namespace
}  // namespace fleet::runtime
