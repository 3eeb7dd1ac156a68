#include "fleet/auc.h"

#include <cmath>

#include "tests/runtime/data/fixture.h"

namespace fleet {
namespace {

Tensor labels(const std::vector<std::int64_t> &values) { return {{std::ssize(values), 1}, values}; }

TEST(Auc, IsTheShareOfOrderedPairsWithHalfForTies) {
  metrics::Auc auc;
  auc.update(Tensor({2, 1}, std::vector{0.F, 0.4F}), labels({0, 0}));
  EXPECT_TRUE(std::isnan(auc.eval()));
  auc.update(Tensor({3, 2}, std::vector{0.6F, 0.4F, 0.9F, 0.1F, 0.F, 1.F}), labels({1, 1, 1}));
  EXPECT_DOUBLE_EQ(auc.eval(), 4.5 / 6);
}

TEST(Auc, RefusesWhatIsNoProbabilityOrLabel) {
  for (const auto &[score, label] : {std::pair(1.5F, 0), {NAN, 0}, {0.5F, 2}}) {
    const Tensor scores({1, 1}, std::vector{score});
    const Tensor classes = labels({label});
    EXPECT_THAT(errorOf([&] { metrics::Auc().update(scores, classes); }),
                testing::HasSubstr("sample 0 has"));
  }
}

}  // namespace
}  // namespace fleet
