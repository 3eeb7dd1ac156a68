#include "fleet/text_metrics.h"

#include <cmath>

#include "tests/runtime/data/fixture.h"

namespace fleet::metrics {
namespace {

using Rows = std::vector<std::vector<std::int64_t>>;

Tensor padded(const Rows &rows, std::int64_t length = 10) {
  std::vector<std::int64_t> ids;
  for (std::vector<std::int64_t> row : rows) {
    row.resize(length, -1);
    ids.insert(ids.end(), row.begin(), row.end());
  }
  return {{std::ssize(rows), length}, ids};
}

double bleuOf(const Rows &hypotheses, const Rows &references) {
  Bleu bleu(0, 1);
  for (std::size_t i = 0; i < hypotheses.size(); ++i)
    bleu.update(padded({hypotheses[i]}), padded({references[i]}, 8));
  return bleu.eval();
}

// The values are those of sacrebleu 2.6.0, with tokenize="none" and smooth_method="none".
TEST(Bleu, AgreesWithSacrebleu) {
  const Rows shorter{{2, 3, 4, 5, 6, 7, 8}, {2, 2, 2, 2, 9, 10, 11, 12}, {13, 14, 0, 15}, {}};
  const Rows longer{{2, 3, 4, 5, 9, 7, 8, 10}, {2, 2, 9, 10, 11, 12, 13}, {13, 14, 15, 16}, {5, 0}};
  EXPECT_NEAR(bleuOf(shorter, longer), 51.51000342351437, 1e-9);
  EXPECT_NEAR(bleuOf(longer, shorter), 53.31034421473966, 1e-9);
  EXPECT_NEAR(bleuOf(longer, longer), 100, 1e-9);
}

TEST(Bleu, NeverMatchesTheUnknownToken) {
  const Rows rows{{2, 3, 4, 5, 1, 6, 7}};
  EXPECT_NEAR(bleuOf(rows, rows), 48.892302243490086, 1e-9);
}

TEST(Bleu, IsZeroWithoutAMatchOfFour) {
  EXPECT_EQ(bleuOf({{2, 3, 4}}, {{2, 3, 4}}), 0);
  EXPECT_EQ(bleuOf({}, {}), 0);
}

TEST(ErrorRate, DividesAllEditsByAllReferenceTokens) {
  ErrorRate rate;
  EXPECT_TRUE(std::isnan(rate.eval()));
  rate.update(padded({{'k', 'i', 't', 't', 'e', 'n'}, {}}),
              padded({{'s', 'i', 't', 't', 'i', 'n', 'g'}, {0, 1}}, 7));
  rate.update(padded({{4}}), padded({{}}));
  EXPECT_DOUBLE_EQ(rate.eval(), (3 + 2 + 1) / 9.0);
  EXPECT_THAT(errorOf([&] { rate.update(padded({{1}}), padded({{1}, {2}})); }),
              testing::HasSubstr("int64 [1, 10] and int64 [2, 10]"));
}

}  // namespace
}  // namespace fleet::metrics
