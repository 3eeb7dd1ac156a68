#include <numeric>

#include "tests/runtime/data/fixture.h"

namespace fleet {
namespace {

using testing::AllOf;
using testing::AnyOf;
using testing::Contains;
using testing::Each;
using testing::HasSubstr;

std::unique_ptr<Dataset> fake(std::int64_t size, std::uint64_t seed) {
  return make_fake_dataset(
      {{DType::Float32, {2, 3}}, {DType::Int64, {1}}, {DType::Int32, {}}, {DType::Bool, {2}}}, size,
      seed);
}

TEST(FakeDataset, CoversItsRanges) {
  std::vector<std::int64_t> samples(300);
  std::iota(samples.begin(), samples.end(), 0);
  const auto batch = readSamples(*fake(300, 0), samples);
  EXPECT_THAT(valuesOf<float>(batch[0]),
              AllOf(Each(AllOf(testing::Ge(-1), testing::Lt(1))), Contains(testing::Lt(-0.9)),
                    Contains(testing::Gt(0.9))));
  const auto bits = AllOf(Each(AnyOf(0, 1)), Contains(0), Contains(1));
  EXPECT_THAT(valuesOf<std::int64_t>(batch[1]), bits);
  EXPECT_THAT(valuesOf<std::int32_t>(batch[2]), bits);
}

TEST(FakeDataset, ValuesDependOnSeedAndIndexOnly) {
  const auto sample = [](std::int64_t size, std::uint64_t seed, std::int64_t index) {
    return valuesOf<float>(readSamples(*fake(size, seed), {index})[0]);
  };
  EXPECT_EQ(sample(10, 1, 7), sample(std::int64_t{1} << 60, 1, 7));
  EXPECT_NE(sample(10, 1, 7), sample(10, 2, 7));
  EXPECT_NE(sample(10, 1, 7), sample(10, 1, 8));
  EXPECT_EQ(sample(10, 1, 7), valuesOf<float>(readSamples(*fake(10, 1), {7, 3})[0].head(1)));
}

TEST(FakeDataset, RefusesWrongArguments) {
  const auto dataset = fake(10, 0);
  auto batch = readSamples(*dataset, {0});
  const auto errorFor = [&](const std::vector<std::int64_t> &samples) {
    return errorOf([&] { dataset->read(samples, batch); });
  };
  EXPECT_EQ(errorFor({10}), "no sample 10 in a data set of 10");
  EXPECT_THAT(errorFor({0, 1}), HasSubstr("into a float32 [1, 2, 3] tensor"));
  batch.pop_back();
  EXPECT_THAT(errorFor({0}), HasSubstr("4 slots, but the batch has 3"));
  EXPECT_THAT(errorOf([] { return fake(-1, 0); }), HasSubstr("-1 samples"));
}

}  // namespace
}  // namespace fleet
