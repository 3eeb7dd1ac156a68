#include <gmock/gmock.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "fleet/error.h"
#include "runtime/distributed/collectives/segment.h"
#include "tests/runtime/distributed/test_job.h"

namespace fleet::runtime {
namespace {

using testing::Each;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

constexpr std::size_t kSize = 10'000;

void expectTransport(const TestJob &job, Transport transport) {
  const auto body = [&](Cluster &cluster, const RoleMaker &) {
    Group &group = cluster.group();
    EXPECT_EQ(group.transport(), transport);
    float value = 1;
    group.allReduce({&value, 1}, Reduction::Sum);
    EXPECT_EQ(value, group.size());
  };
  EXPECT_THAT(job.run(body), Each(""));
}

/// This process's mappings and open files that are segments.
std::vector<std::string> heldSegments() {
  std::vector<std::string> held;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) held.push_back(line);
  for (const auto &entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code closed;
    held.push_back(std::filesystem::read_symlink(entry, closed));
  }
  std::erase_if(held,
                [](const std::string &name) { return !Value(name, HasSubstr("fleet-group")); });
  return held;
}

TEST(Choice, OneHostSharesMemory) {
  expectTransport(TestJob(0, 3), Transport::SharedMemory);
  TestJob job(0, 3, Transport::Hierarchical);
  job.placeOn("aaa");
  expectTransport(job, Transport::SharedMemory);
}

TEST(Choice, SeveralHostsUseTcp) {
  TestJob job(0, 4);
  job.placeOn("aabb");
  expectTransport(job, Transport::Tcp);
}

TEST(Choice, OneMemberCanRefuseSharedMemory) {
  for (const Transport wish : {Transport::SharedMemory, Transport::Hierarchical}) {
    TestJob job(0, 3, wish);
    job.members[1].options.sharedMemory = false;
    expectTransport(job, Transport::Tcp);
  }
}

TEST(Choice, AHierarchyNeedsEveryMemberToAsk) {
  TestJob job(0, 3, Transport::Hierarchical);
  expectTransport(job, Transport::Hierarchical);
  job.members[2].options.hierarchical = false;
  expectTransport(job, Transport::Tcp);
}

TEST(Choice, AHierarchyNeedsNeighbours) {
  TestJob job(0, 3, Transport::Hierarchical);
  job.placeOn("abc");
  expectTransport(job, Transport::Tcp);
}

TEST(Segment, HasNoNameAndEndsWithItsJob) {
  for (const bool fails : {false, true}) {
    const auto body = [&](Cluster &cluster, const RoleMaker &) {
      EXPECT_THAT(heldSegments(), AllOf(Not(IsEmpty()), Each(HasSubstr("/memfd:"))));
      if (fails) cluster.abort("no");
    };
    EXPECT_EQ(TestJob(0, 2).run(body).front().empty(), !fails);
    EXPECT_THAT(heldSegments(), IsEmpty());
  }
}

TEST(Segment, IsSharedThroughAMailbox) {
  Mailbox mailbox;
  const std::unique_ptr<Segment> first = Segment::create(kSize);
  first->sendTo(mailbox.address());
  const std::unique_ptr<Segment> second = mailbox.collect(kSize);
  first->data()[kSize - 1] = std::byte{7};
  EXPECT_EQ(second->data()[kSize - 1], std::byte{7});
}

TEST(Segment, CannotBeSentToAMailboxOutOfReach) {
  const std::string address = Mailbox().address();
  for (const std::string &to : {address, std::string()}) {
    EXPECT_THROW(Segment::create(kSize)->sendTo(to), Error);
  }
}

TEST(Mailbox, RefusesASegmentOfAnotherSize) {
  Mailbox mailbox;
  Segment::create(kSize)->sendTo(mailbox.address());
  EXPECT_THAT([&] { return mailbox.collect(2 * kSize); },
              ThrowsMessage<Error>(HasSubstr("has 10000 bytes instead of 20000")));
}

TEST(Mailbox, IgnoresASenderWithoutTheSecret) {
  Mailbox mailbox;
  std::string wrong = mailbox.address();
  wrong.back() = '?';
  Segment::create(kSize)->sendTo(wrong);
  EXPECT_THAT([&] { return mailbox.collect(kSize); },
              ThrowsMessage<Error>(HasSubstr("cannot receive a segment")));

  Segment::create(1)->sendTo(wrong);
  Segment::create(kSize)->sendTo(mailbox.address());
  EXPECT_NE(mailbox.collect(kSize), nullptr);
}

}  // namespace
}  // namespace fleet::runtime
