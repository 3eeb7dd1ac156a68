#include "runtime/cpu/packed_product.h"

#include "runtime/cpu/steps.h"

namespace fleet::runtime {

using x86::kLineFloats;
using x86::packed::Block;
using x86::packed::costOf;
using x86::packed::Index;
using x86::packed::Range;

PackedProduct::PackedProduct(const Operand &lhs, const Operand &rhs, const Windows &result,
                             ThreadTeam &team)
    : lhs(lhs),
      rhs(rhs),
      result(result),
      team_(&team),
      depth_(lhs.isTransposed ? lhs.matrix.rows() : lhs.matrix.columns()) {
  constexpr Index kCostOfThreads = 20'000;
  const Index threads = team.size();
  const Block whole{{0, result.rows()}, {0, result.columns()}, {0, depth_}};
  Index least = costOf(whole, false) - kCostOfThreads;
  for (Index deep = 1; deep <= std::min<Index>(threads, depth_ / kLineFloats); ++deep) {
    for (Index down = 1; down * deep <= threads; ++down) {
      const Index across = threads / deep / down;
      const Index cost = costOf({{0, divideUp(whole.rows.size(), down)},
                                 {0, divideUp(whole.columns.size(), across)},
                                 {0, divideUp(depth_, deep)}},
                                deep > 1);
      if (cost < least)
        std::tie(least, down_, across_, deep_) = std::tuple(cost, down, across, deep);
    }
  }
}

std::size_t PackedProduct::scratchBytes() const {
  return (down_ * across_ * deep_ * x86::packed::scratchFloats() +
          (deep_ - 1) * result.rows() * result.columns()) *
         sizeof(float);
}

void PackedProduct::run(std::byte *scratch) const {
  const Index parts = down_ * across_ * deep_;
  const Index rows = result.rows();
  const Index columns = result.columns();
  auto *memory = reinterpret_cast<float *>(scratch);
  float *terms = memory + parts * x86::packed::scratchFloats();
  team_->share(parts, [&](Index part) {
    const Index term = part % deep_;
    const Block own{
        Range{0, rows}.cut(part / deep_ / across_, down_, 1),
        Range{0, columns}.cut(part / deep_ % across_, across_, x86::packed::kTileColumns),
        Range{0, depth_}.cut(term, deep_, kLineFloats)};
    const Windows to =
        term == 0 ? result : Windows::of(terms + (term - 1) * rows * columns, rows, columns);
    x86::packed::multiply(lhs, rhs, to, own, memory + part * x86::packed::scratchFloats());
  });
  if (deep_ > 1) team_->share(parts, [&](Index part) { addTerms(terms, part); });
}

void PackedProduct::addTerms(const float *terms, std::int64_t part) const {
  const Range rows = Range{0, result.rows()}.cut(part, down_ * across_ * deep_, 1);
  const Index columns = result.columns();
  x86::packed::Cursor cursor(result, rows.begin);
  for (Index row = rows.begin; row < rows.end; ++row, cursor.advance()) {
    for (Index term = 0; term + 1 < deep_; ++term) {
      combine(plan::SUM, {cursor.start(), static_cast<std::size_t>(columns)},
              terms + (term * result.rows() + row) * columns);
    }
  }
}

}  // namespace fleet::runtime
