#include "tests/runtime/data/text_fixture.h"

namespace fleet {
namespace {

using testing::ElementsAre;

class RealText : public testing::Test {
 protected:
  void SetUp() override {
    const char *folder = std::getenv("FLEET_TEST_DATA");
    if (folder == nullptr) GTEST_SKIP() << "FLEET_TEST_DATA is not set";
    data_ = folder;
  }

  std::filesystem::path data_;
};

TEST_F(RealText, Criteo) {
  const auto train = readAll(*open_text(data_ / "criteo/train.tsv.gz", criteoOptions(1000)));
  EXPECT_EQ(train[2].numel(), 24'087);
  EXPECT_EQ(std::ranges::count(train[2].values<std::int64_t>(), 1), 5476);
  EXPECT_EQ(std::ranges::max(train[1].values<std::int64_t>()), 999);
  EXPECT_EQ(open_text(data_ / "criteo/test.tsv.gz", criteoOptions())->size(), 9030);
  EXPECT_EQ(open_text(data_ / "criteo/paddlerec_raw.tsv", criteoOptions())->size(), 100);
}

TEST_F(RealText, SlotValue) {
  const TextOptions options{TextFormat::SlotValue,
                            {{"dense_feature", DType::Float32, {13}}, {"26", DType::Int64, {1}}}};
  const auto batch = readAll(*open_text(data_ / "criteo/paddlerec_slots.txt", options));
  ASSERT_EQ(batch[1].numel(), 80);
  EXPECT_EQ(batch[0].values<float>()[1], 0.00497512437811F);
  EXPECT_EQ(batch[1].values<std::int64_t>()[0], 306163);
}

TEST_F(RealText, MultiSlot) {
  const TextOptions options{.slots = std::vector(102, TextSlot{"ids", DType::Int64, {15}, true})};
  const auto batch = readAll(*open_text(data_ / "multislot", options));
  ASSERT_EQ(batch[2].shape(), (Shape{100, 15}));
  EXPECT_THAT(batch[2].values<std::int64_t>().first(3),
              ElementsAre(100000000000026, 100000000000321, -1));
}

TEST_F(RealText, PennTreebank) {
  const auto words = data_ / "ptb/ptb.train.txt.gz";
  const auto train = readAll(*open_ngrams(words, words, 1, 20'000));
  EXPECT_EQ(train[1].numel(), 929'589);
  EXPECT_EQ(std::ranges::count(train[1].values<std::int64_t>(), 0), 42'068);
  EXPECT_EQ(std::ranges::max(train[1].values<std::int64_t>()), 9999);
  EXPECT_EQ(open_ngrams(data_ / "ptb/ptb.valid.txt.gz", words, 4, 2000)->size(), 73'760);
}

TEST_F(RealText, TdmTree) {
  const Tensor travel = load_npy(data_ / "tdm/tree/travel_list.npy");
  ASSERT_EQ(travel.shape(), (Shape{13, 4}));
  EXPECT_THAT(travel.values<std::int64_t>().first(4), ElementsAre(1, 3, 7, 14));
  EXPECT_EQ(load_npy(data_ / "tdm/tree/tree_info.npy").shape(), (Shape{26, 5}));
  EXPECT_EQ(load_npy(data_ / "tdm/tree/tree_emb.npy").values<float>().size(), 26 * 64);
}

}  // namespace
}  // namespace fleet
