// The steps whose work depends on the values of indices.

#include <bit>

#include "runtime/communication/communication.h"
#include "runtime/core/host_functions.h"
#include "runtime/cpu/share_items.h"
#include "runtime/cpu/steps.h"
#include "runtime/tables/row_merger.h"
#include "runtime/tables/steps.h"
#include "runtime/x86/clones.h"

namespace fleet::runtime {
namespace {

[[noreturn]] void refuseIndex(const BoundStep &bound, std::size_t position) {
  const View &input = bound.inputs[0];
  const std::span<const std::int64_t> indices = input.as<std::int64_t>();
  const plan::CheckIndices &check = bound.step.check_indices();
  const std::size_t sample = input.shape.empty() ? 0 : position / (indices.size() / input.shape[0]);
  const std::string &source = bound.step.source();
  fail("{} {} of sample {} in the batch is out of range: it must be from 0 to {}{}", check.what(),
       indices[position], sample, check.limit() - 1, source.empty() ? "" : " (" + source + ")");
}

/// The indices that a check lets pass.
struct Allowed {
  std::uint64_t limit;
  std::int64_t ignored;  ///< Zero if there is none.

  [[nodiscard]] bool operator()(std::int64_t index) const {
    return static_cast<std::uint64_t>(index) < limit || (index == ignored && ignored != 0);
  }
};

FLEET_VECTORIZED bool allowsAll(Allowed allowed, Ids indices) {
  std::int64_t refused = 0;
  for (const std::int64_t index : indices) refused += allowed(index) ? 0 : 1;
  return refused == 0;
}

/// The result may be the operand, so nothing is written until all indices have passed.
Action bindCheckIndices(const BoundStep &bound) {
  const plan::CheckIndices &check = bound.step.check_indices();
  const Ids indices = bound.inputs[0].as<std::int64_t>();
  std::int64_t *checked = bound.outputs[0].as<std::int64_t>().data();
  const Allowed allowed{static_cast<std::uint64_t>(check.limit()), check.ignore()};
  const auto failed = std::make_shared<std::atomic<bool>>();
  const auto inParts = [&](const auto &work) {
    return shareItems(bound, std::ssize(indices), 0,
                      [=](std::int64_t begin, std::int64_t end, std::byte *) {
                        work(indices.subspan(begin, end - begin), checked + begin);
                      });
  };
  const Action test = inParts([=](Ids part, std::int64_t *) {
    if (!allowsAll(allowed, part)) *failed = true;
  });
  const std::int64_t marked = check.has_ignore() ? check.ignore() : -1;
  const Action write = inParts(
      [=](Ids part, std::int64_t *result) { std::ranges::replace_copy(part, result, marked, -1); });
  return [=, changes = marked != -1 || checked != indices.data()](const Peers &peers) {
    test(peers);
    if (failed->exchange(false))
      refuseIndex(bound, std::ranges::find_if_not(indices, allowed) - indices.begin());
    if (changes) write(peers);
  };
}

Action bindMergeRows(const BoundStep &bound) {
  return [bound, merger = RowMerger()](const Peers &) mutable {
    const Ids rows = bound.inputs[0].as<std::int64_t>();
    const std::span<std::int64_t> mergedRows = bound.outputs[0].as<std::int64_t>();
    const std::span<float> merged = bound.outputs[1].as<float>();
    const std::span<const float> sums = merger.addUp(rows, bound.inputs[1].as<float>(), merged,
                                                     [](std::int64_t id) { return id != kNoId; });
    std::ranges::fill(merged.subspan(sums.size()), 0.0F);
    std::fill(std::ranges::copy(merger.ids(), mergedRows.begin()).out, mergedRows.end(), kNoId);
  };
}

Action bindTopK(const BoundStep &bound) {
  bound.scratch.reserve(bound.inputs[0].bytes.size());
  return [bound](const Peers &) {
    const std::span<const float> input = bound.inputs[0].as<float>();
    const std::span<std::int64_t> indices = bound.outputs[0].as<std::int64_t>();
    const std::span<float> values = bound.outputs[1].as<float>();
    // Without the sign, the bits of floats are in the order of their magnitudes, with NaN last.
    const auto magnitude = [](float value) { return std::bit_cast<std::uint32_t>(value) << 1; };
    const std::span sorted(reinterpret_cast<std::uint32_t *>(bound.scratch.data()), input.size());
    std::ranges::transform(input, sorted.begin(), magnitude);
    const std::span largest = sorted.first(values.size());
    std::ranges::nth_element(sorted, largest.end() - 1, std::greater());
    const std::uint32_t least = largest.back();
    auto ties = std::ranges::count(largest, least);
    for (std::size_t index = 0, taken = 0; taken < values.size(); ++index) {
      const std::uint32_t own = magnitude(input[index]);
      if (own < least || (own == least && ties-- <= 0)) continue;
      indices[taken] = static_cast<std::int64_t>(index);
      values[taken++] = input[index];
    }
  };
}

}  // namespace

Action bindOnHost(const BoundStep &bound) {
  if (bound.step.has_call()) return bindCall(bound);
  if (bound.step.has_check_indices()) return bindCheckIndices(bound);
  if (bound.step.has_merge_rows()) return bindMergeRows(bound);
  if (bound.step.has_make_table()) return bindMakeTable(bound);
  if (bound.step.has_lookup()) return bindLookup(bound);
  if (bound.step.has_store()) return bindStore(bound);
  if (bound.step.has_tree_sample()) return bindTreeSample(bound);
  return bound.step.has_top_k() ? bindTopK(bound) : bindCommunication(bound);
}

}  // namespace fleet::runtime
