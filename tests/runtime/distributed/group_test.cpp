#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <numeric>

#include "fleet/error.h"
#include "runtime/distributed/collectives/peer_connections.h"
#include "runtime/distributed/collectives/shared_buffers.h"
#include "tests/runtime/distributed/test_bytes.h"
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

struct Layout {
  Transport transport;
  /// A letter for each rank. The first ranks of the hosts are in the order of their letters.
  std::string hosts;
};

void PrintTo(const Layout &layout, std::ostream *out) {
  *out << testing::PrintToString(layout.transport) << '_' << layout.hosts;
}

class GroupTest : public testing::TestWithParam<Layout> {
 protected:
  static void run(const std::function<void(Group &)> &body) {
    const auto &[transport, hosts] = GetParam();
    TestJob job(0, static_cast<int>(hosts.size()), transport);
    job.placeOn(hosts);
    const auto member = [&](Cluster &cluster, const RoleMaker &) {
      EXPECT_EQ(cluster.group().transport(), GetParam().transport);
      body(cluster.group());
    };
    EXPECT_THAT(job.run(member), Each(""));
  }

  static float expectedSum(std::size_t i) {
    const auto &[transport, hosts] = GetParam();
    std::array<float, 3> byHost{};
    for (int rank = 0; rank < std::ssize(hosts); ++rank) {
      byHost.at(transport == Transport::Hierarchical ? hosts[rank] - 'a' : 0) += term(rank, i);
    }
    return byHost[0] + byHost[1] + byHost[2];
  }

  static void checkSum(Group &group, std::size_t count) {
    std::vector<float> values(count);
    std::vector<float> expected(count);
    for (std::size_t i = 0; i < count; ++i) {
      values[i] = term(group.rank(), i);
      expected[i] = expectedSum(i);
    }
    group.allReduce(values, Reduction::Sum);
    EXPECT_TRUE(values == expected) << count << " values on rank " << group.rank();
  }
};

const std::vector<Layout> kLayouts = {
    {Transport::None, "a"},
    {Transport::SharedMemory, "aa"},
    {Transport::SharedMemory, "aaa"},
    {Transport::SharedMemory, "aaaaa"},
    {Transport::Tcp, "aa"},
    {Transport::Tcp, "aaa"},
    {Transport::Tcp, "aabbb"},
    {Transport::Hierarchical, "abb"},
    {Transport::Hierarchical, "aaabb"},
    {Transport::Hierarchical, "abcbab"},
};
INSTANTIATE_TEST_SUITE_P(Layouts, GroupTest, testing::ValuesIn(kLayouts));

TEST_P(GroupTest, SumsInRankOrder) {
  run([](Group &group) {
    const int packet = PeerConnections::kPacketSize / sizeof(float);
    const int buffer = SharedBuffers::kBufferSize / sizeof(float);
    for (const int count : {0, 1, 1000, packet / 2, (packet / 2) + 1, packet, packet + 1,
                            (3 * packet) + 1, (5 * packet) + 1, buffer, buffer + 1, 300'007}) {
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
    for (const int size :
         {0, 5, int{PeerConnections::kPacketSize}, int{SharedBuffers::kBufferSize}, 3'000'001}) {
      std::string bytes = pattern(group.rank(), size);
      group.broadcast(writableBytesOf(bytes));
      EXPECT_TRUE(bytes == pattern(0, size));
    }
  });
}

TEST_P(GroupTest, GathersRaggedParts) {
  run([](Group &group) {
    for (const std::size_t unit : {0, 16, 300'003}) {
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

TEST_P(GroupTest, GathersInPlace) {
  run([](Group &group) {
    const std::size_t part = SharedBuffers::kBufferSize + 3;
    const std::vector<std::size_t> sizes(group.size(), part);
    const std::string expected = pattern(0, part * group.size());
    std::string all(expected.size(), '?');
    all.replace(part * group.rank(), part, expected, part * group.rank(), part);
    group.allGather(bytesOf(all).subspan(part * group.rank(), part), sizes, writableBytesOf(all));
    EXPECT_TRUE(all == expected);
  });
}

TEST_P(GroupTest, CollectivesInQuickSuccessionDoNotMix) {
  run([](Group &group) {
    for (int step = 0; step < 200; ++step) {
      checkSum(group, step);
      std::string bytes = pattern(step + group.rank(), step);
      group.broadcast(writableBytesOf(bytes));
      EXPECT_TRUE(bytes == pattern(step, step));
    }
  });
}

TEST_P(GroupTest, CountsThePayloadThatItSends) {
  run([](Group &group) {
    EXPECT_EQ(group.bytesSent(), 0);
    checkSum(group, 100);
    EXPECT_EQ(group.bytesSent(), 400);

    std::vector<std::size_t> sizes(group.size());
    std::iota(sizes.begin(), sizes.end(), 0);
    std::string all(std::reduce(sizes.begin(), sizes.end()), '?');
    group.allGather(bytesOf(pattern(0, group.rank())), sizes, writableBytesOf(all));
    EXPECT_EQ(group.bytesSent(), 400 + group.rank());

    std::string bytes(50, '?');
    group.broadcast(writableBytesOf(bytes));
    EXPECT_EQ(group.bytesSent(), group.rank() == 0 ? 450 : 400 + group.rank());
  });
}

}  // namespace
}  // namespace fleet::runtime
