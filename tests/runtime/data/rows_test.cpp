#include "runtime/data/tabular/rows.h"

#include <barrier>

#include "runtime/distributed/cluster/cluster.h"
#include "tests/runtime/data/text_fixture.h"

namespace fleet::runtime {
namespace {

using testing::HasSubstr;

struct Meeting {
  explicit Meeting(int size) : barrier(size), parts(size) {}

  std::barrier<> barrier;
  std::vector<std::span<const std::byte>> parts;
  std::size_t largestGather = 0;
};

class ThreadGroup final : public Group {
 public:
  ThreadGroup(Meeting &meeting, int rank) : meeting_(meeting), rank_(rank) {}

  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(meeting_.parts.size()); }
  Transport transport() const override { return Transport::SharedMemory; }
  std::int64_t bytesSent() const override { return 0; }
  void allReduce(std::span<float>, Reduction) override { FAIL(); }
  void broadcast(std::span<std::byte>) override { FAIL(); }

  void allGather(std::span<const std::byte> mine, std::span<const std::size_t> sizes,
                 std::span<std::byte> all) override {
    meeting_.parts[rank_] = mine;
    if (rank_ == 0) meeting_.largestGather = std::max(meeting_.largestGather, all.size());
    meeting_.barrier.arrive_and_wait();
    auto out = all.begin();
    for (int r = 0; r < size(); ++r) {
      EXPECT_EQ(meeting_.parts[r].size(), sizes[r]);
      out = std::ranges::copy(meeting_.parts[r], out).out;
    }
    EXPECT_TRUE(out == all.end());
    meeting_.barrier.arrive_and_wait();
  }

 private:
  Meeting &meeting_;
  int rank_;
};

Ids idsOf(const Rows &rows) { return valuesOf<std::int64_t>(readAll(rows)[0]); }

class RowsTest : public TextTest {
 protected:
  /// Trainer r starts with the ids from bounds[r] to bounds[r + 1], and has a seed of its own.
  std::vector<Ids> shuffleAmong(const Ids &bounds, std::uint64_t seed) {
    const int size = static_cast<int>(bounds.size()) - 1;
    Meeting meeting(size);
    std::vector<Ids> shares(size);
    std::vector<std::jthread> trainers(size);
    for (int r = 0; r < size; ++r) {
      trainers[r] = std::jthread([&, r] {
        const auto file = write(std::to_string(r), numberedRows(bounds[r], bounds[r + 1]));
        Rows rows = Rows::load({file}, idOptions(), 1);
        ThreadGroup group(meeting, r);
        rows.shuffleAmong(group, seed + r);
        shares[r] = idsOf(rows);
      });
    }
    trainers.clear();
    EXPECT_LE(meeting.largestGather, 4 << 20);
    return shares;
  }
};

TEST_F(RowsTest, LoadsInFileOrderWhateverTheThreads) {
  const std::vector files{write("a.gz", numberedRows(0, 5000)), write("b", ""),
                          write("c", numberedRows(5000, 300'000))};
  for (const int threads : {1, 4}) {
    EXPECT_EQ(idsOf(Rows::load(files, idOptions(), threads)), idsBelow(300'000));
  }
  EXPECT_THAT(errorOf([&] { return Rows::load(files, idOptions(), 0); }), HasSubstr("one thread"));
}

TEST_F(RowsTest, ReportsTheFirstErrorWhateverTheThreads) {
  std::string text = numberedRows(0, 1023);
  for (int i = 0; i < 9000; ++i) text += "1 x\n";
  const auto file = write("a", text);
  EXPECT_THAT(errorOf([&] { return Rows::load({file}, idOptions(), 4); }), HasSubstr("line 1024:"));
}

TEST_F(RowsTest, GivesEachRowOnceInAPass) {
  const Rows rows = Rows::load({write("a", numberedRows(0, 10'001))}, idOptions(), 1);
  EXPECT_EQ(drain(*rows.batches()), idsBelow(10'001));
  EXPECT_EQ(sorted(drain(*rows.batches(), 7, 4)), idsBelow(10'001));
  EXPECT_EQ(drain(*Rows::load({}, idOptions(), 2).batches()), Ids());
}

TEST_F(RowsTest, ShufflesWholeRowsByTheSeed) {
  std::string text;
  for (int i = 0; i < 1000; ++i) text += fmt::format("1 {0} 1 {0}\n", i);
  const auto shuffled = [&](std::uint64_t seed) {
    Rows rows = Rows::load({write("a", text)}, {.slots = {{"i", DType::Int64}, {"f"}}}, 1);
    rows.shuffle(seed);
    const auto batch = readAll(rows);
    EXPECT_TRUE(std::ranges::equal(valuesOf<std::int64_t>(batch[0]), valuesOf<float>(batch[1])));
    return idsOf(rows);
  };
  EXPECT_EQ(sorted(shuffled(1)), idsBelow(1000));
  EXPECT_EQ(shuffled(1), shuffled(1));
  EXPECT_NE(shuffled(1), shuffled(1 + (1ULL << 32)));
}

TEST_F(RowsTest, DealsEveryRowToOneTrainerEvenly) {
  for (const Ids &bounds :
       {Ids{0, 0, 600'000, 600'011}, Ids{0, 2, 2, 2, 2}, Ids{0, 0, 0}, Ids{0, 9}}) {
    const std::vector<Ids> shares = shuffleAmong(bounds, 7);
    Ids all;
    for (const Ids &share : shares) {
      EXPECT_THAT(std::ssize(share) - bounds.back() / std::ssize(shares), testing::AnyOf(0, 1));
      all.insert(all.end(), share.begin(), share.end());
    }
    EXPECT_EQ(sorted(all), idsBelow(bounds.back()));
  }
}

TEST_F(RowsTest, MixesTheTrainersRows) {
  const Ids bounds{0, 4000, 8000};
  const std::vector<Ids> shares = shuffleAmong(bounds, 7);
  for (const Ids &share : shares) {
    const auto start = std::span(share).first(1000);
    EXPECT_NEAR(std::ranges::count_if(start, [](auto id) { return id < 4000; }), 500, 80);
    EXPECT_NEAR(std::ranges::count_if(start, [](auto id) { return id % 2 == 0; }), 500, 80);
  }
  EXPECT_EQ(shuffleAmong(bounds, 7), shares);
  EXPECT_NE(sorted(shuffleAmong(bounds, 8)[0]), sorted(shares[0]));
}

TEST_F(RowsTest, RefusesTrainersWithOtherSlots) {
  Meeting meeting(2);
  const auto trainer = [&](int rank) {
    Rows rows = Rows::load({}, {.slots = {{"a", DType::Int64, {1 + rank}}}}, 1);
    ThreadGroup group(meeting, rank);
    EXPECT_THAT(errorOf([&] { rows.shuffleAmong(group, 0); }),
                HasSubstr("8 bytes on trainer 0 and 16 on trainer 1"));
  };
  const std::jthread other(trainer, 1);
  trainer(0);
}

}  // namespace
}  // namespace fleet::runtime
