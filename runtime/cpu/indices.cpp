// The steps whose work depends on the values of indices.

#include <bit>

#include "runtime/communication/communication.h"
#include "runtime/core/host_functions.h"
#include "runtime/cpu/steps.h"
#include "runtime/tables/row_merger.h"
#include "runtime/tables/steps.h"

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

Action bindCheckIndices(const BoundStep &bound) {
  return [bound](const Peers &) {
    const plan::CheckIndices &check = bound.step.check_indices();
    const std::span<const std::int64_t> indices = bound.inputs[0].as<std::int64_t>();
    const std::span<std::int64_t> checked = bound.outputs[0].as<std::int64_t>();
    const std::int64_t limit = check.limit();
    const std::int64_t ignore = check.ignore();
    const bool ignores = check.has_ignore();
    for (std::size_t i = 0; i < indices.size(); ++i) {
      const bool ignored = ignores && indices[i] == ignore;
      if (!ignored && (indices[i] < 0 || indices[i] >= limit)) refuseIndex(bound, i);
      checked[i] = ignored ? -1 : indices[i];
    }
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
