#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <thread>

#include "fleet/error.h"
#include "runtime/distributed/mesh.h"
#include "tests/runtime/distributed/test_job.h"

namespace fleet::runtime {
namespace {

using testing::Each;
using testing::HasSubstr;
using testing::ThrowsMessage;

/// Values of very different sizes, whose sum depends on the order of the terms.
float term(int rank, std::size_t i) {
  return std::ldexp(std::sin(static_cast<float>((i * 7) + rank)),
                    static_cast<int>((i + (std::size_t{11} * rank)) % 24));
}

std::string pattern(int seed, std::size_t size) {
  std::string bytes(size, '\0');
  for (std::size_t i = 0; i < size; ++i) bytes[i] = static_cast<char>((i + seed) % 251);
  return bytes;
}

std::span<const std::byte> bytesOf(const std::string &text) {
  return std::as_bytes(std::span(text));
}

std::span<std::byte> writableBytesOf(std::string &text) {
  return std::as_writable_bytes(std::span(text));
}

void send(Cluster &cluster, int peer, std::string_view tag, const std::vector<std::string> &parts) {
  std::vector<std::span<const std::byte>> spans;
  spans.reserve(parts.size());
  for (const std::string &part : parts) spans.push_back(bytesOf(part));
  cluster.send(peer, tag, spans);
}

void checkSum(Group &group, std::size_t count) {
  std::vector<float> values(count);
  std::vector<float> expected(count);
  for (std::size_t i = 0; i < count; ++i) {
    values[i] = term(group.rank(), i);
    for (int rank = 0; rank < group.size(); ++rank) expected[i] += term(rank, i);
  }
  group.allReduce(values, Reduction::Sum);
  EXPECT_TRUE(values == expected) << count << " values on rank " << group.rank();
}

class GroupTest : public testing::TestWithParam<int> {
 protected:
  static void run(const std::function<void(Group &)> &body) {
    const TestJob job(0, GetParam());
    EXPECT_THAT(job.run([&](Cluster &cluster, const RoleMaker &) { body(cluster.group()); }),
                Each(""));
  }
};

INSTANTIATE_TEST_SUITE_P(Sizes, GroupTest, testing::Values(1, 2, 3, 5));

TEST_P(GroupTest, SumsInRankOrder) {
  run([](Group &group) {
    const int packet = Mesh::kPacketSize / sizeof(float);
    for (const int count : {0, 1, packet / 2, (packet / 2) + 1, packet, packet + 1,
                            (3 * packet) + 1, (5 * packet) + 1, 300'007}) {
      checkSum(group, count);
    }
  });
}

TEST_P(GroupTest, MaximumKeepsNaN) {
  run([](Group &group) {
    const auto rank = static_cast<float>(group.rank());
    const float nan = std::numeric_limits<float>::quiet_NaN();
    std::vector<float> values = {rank, -rank - 1, group.rank() == 0 ? nan : rank,
                                 group.rank() == group.size() - 1 ? nan : rank};
    group.allReduce(values, Reduction::Max);
    EXPECT_THAT(values,
                testing::ElementsAre(group.size() - 1, -1, testing::IsNan(), testing::IsNan()));
  });
}

TEST_P(GroupTest, BroadcastsFromRankZero) {
  run([](Group &group) {
    for (const int size : {0, 5, int{Mesh::kPacketSize}, 3'000'001}) {
      std::string bytes = pattern(group.rank(), size);
      group.broadcast(writableBytesOf(bytes));
      EXPECT_TRUE(bytes == pattern(0, size));
    }
  });
}

TEST_P(GroupTest, GathersRaggedParts) {
  run([](Group &group) {
    for (const std::size_t unit : {0, 16, 100'003}) {
      std::vector<std::size_t> sizes;
      std::string expected;
      for (int rank = 0; rank < group.size(); ++rank) {
        sizes.push_back(unit * ((rank + 2) % 3));
        expected += pattern(rank, sizes.back());
      }
      std::string all(expected.size(), '?');
      group.allGather(bytesOf(pattern(group.rank(), sizes[group.rank()])), sizes,
                      writableBytesOf(all));
      EXPECT_TRUE(all == expected);
    }
  });
}

TEST_P(GroupTest, RefusesGatherSizesThatDoNotAddUp) {
  run([](Group &group) {
    const std::vector<std::size_t> sizes(group.size(), 1);
    EXPECT_THAT([&] { group.allGather(bytesOf("x"), sizes, {}); },
                ThrowsMessage<Error>(HasSubstr("all-gather sizes")));
  });
}

TEST(Cluster, TrainersAndServersFormTwoGroups) {
  const auto body = [](Cluster &cluster, const RoleMaker &role) {
    EXPECT_EQ(cluster.group().rank(), role.worker_index());
    EXPECT_EQ(cluster.group().size(), role.is_server() ? 2 : 3);
    checkSum(cluster.group(), 100);
  };
  EXPECT_THAT(TestJob(2, 3).run(body), Each(""));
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
        send(cluster, peer, std::to_string(parts.size()), parts);
      }
    }
    Message message;
    for (int peer = 0; peer < 2; ++peer) {
      for (const auto &parts : partsOf((10 * peer) + role.worker_index())) {
        cluster.receive(peer, message);
        EXPECT_EQ(message.tag, std::to_string(parts.size()));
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
        send(cluster, 0, "last", {pattern(1, 5'000'000)});
        return;
      }
      Message message;
      cluster.receive(0, message);
      EXPECT_TRUE(message.parts.at(0) == pattern(1, 5'000'000));
      EXPECT_THAT([&] { cluster.receive(0, message); },
                  ThrowsMessage<Error>(HasSubstr("0 has finished")));
      EXPECT_THAT([&] { cluster.send(0, "late", {}); },
                  ThrowsMessage<Error>(HasSubstr("0 has finished")));
    };
    EXPECT_THAT(TestJob(1, 1).run(body), Each(""));
  }
}

TEST(Cluster, ASlowPeerIsAwaited) {
  TestJob job(0, 2);
  for (TestJob::Member &member : job.members) {
    member.options.silenceTimeout = std::chrono::seconds(2);
  }
  const auto body = [](Cluster &cluster, const RoleMaker &role) {
    if (role.worker_index() == 1) std::this_thread::sleep_for(std::chrono::seconds(3));
    checkSum(cluster.group(), 10);
  };
  EXPECT_THAT(job.run(body), Each(""));
}

TEST(Cluster, TheHostOutlastsItsPeers) {
  const auto body = [](Cluster &cluster, const RoleMaker &role) {
    if (role.is_server()) return;
    Message message;
    EXPECT_THROW(cluster.receive(0, message), Error);
    checkSum(cluster.group(), 10);
  };
  EXPECT_THAT(TestJob(1, 2).run(body), Each(""));
}

TEST(Cluster, RunsAgainOnTheSamePorts) {
  const TestJob job(2, 2);
  for (int i = 0; i < 3; ++i) EXPECT_THAT(job.run(), Each(""));
}

TEST(Cluster, RefusesAnUnknownPeer) {
  const auto body = [](Cluster &cluster, const RoleMaker &) {
    EXPECT_THAT([&] { cluster.send(1, "", {}); },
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

}  // namespace
}  // namespace fleet::runtime
