// The steps whose work depends on the values of indices.

#include <bit>
#include <numeric>

#include "runtime/cpu/steps.h"
#include "runtime/executor/communication.h"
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

/// A row, and the entry that gives its values.
struct Entry {
  std::uint64_t row;
  std::size_t position;
};

/// A stable radix sort, on the bits in which rows differ.
void sortByRow(std::vector<Entry> &entries, std::vector<Entry> &spare) {
  constexpr int kBits = 11;
  constexpr std::uint64_t kMask = (1 << kBits) - 1;
  std::uint64_t varying = 0;
  for (const Entry &entry : entries) varying |= entry.row ^ entries[0].row;
  spare.resize(entries.size());
  while (varying != 0) {
    const int shift = std::countr_zero(varying);
    varying &= ~(kMask << shift);
    std::array<std::size_t, kMask + 1> starts{};
    for (const Entry &entry : entries) ++starts[entry.row >> shift & kMask];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), std::size_t{0});
    for (const Entry &entry : entries) spare[starts[entry.row >> shift & kMask]++] = entry;
    entries.swap(spare);
  }
}

Action bindMergeRows(const BoundStep &bound) {
  return
      [bound, entries = std::vector<Entry>(), spare = std::vector<Entry>()](const Peers &) mutable {
        const Ids rows = bound.inputs[0].as<std::int64_t>();
        const std::span<const float> values = bound.inputs[1].as<float>();
        const std::span<std::int64_t> mergedRows = bound.outputs[0].as<std::int64_t>();
        const std::span<float> merged = bound.outputs[1].as<float>();
        const std::size_t width = rows.empty() ? 0 : values.size() / rows.size();

        entries.clear();
        for (std::size_t position = 0; position < rows.size(); ++position) {
          if (rows[position] != kNoId)
            entries.push_back({static_cast<std::uint64_t>(rows[position]), position});
        }
        sortByRow(entries, spare);
        std::ranges::fill(mergedRows, kNoId);
        std::ranges::fill(merged, 0.0F);
        std::size_t count = 0;
        for (const Entry &entry : entries) {
          const auto row = static_cast<std::int64_t>(entry.row);
          count += count == 0 || mergedRows[count - 1] != row ? 1 : 0;
          mergedRows[count - 1] = row;
          float *sum = &merged[(count - 1) * width];
          for (std::size_t i = 0; i < width; ++i) sum[i] += values[entry.position * width + i];
        }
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
  if (bound.step.has_check_indices()) return bindCheckIndices(bound);
  if (bound.step.has_merge_rows()) return bindMergeRows(bound);
  if (bound.step.has_make_table()) return bindMakeTable(bound);
  if (bound.step.has_lookup()) return bindLookup(bound);
  if (bound.step.has_store()) return bindStore(bound);
  if (bound.step.has_tree_sample()) return bindTreeSample(bound);
  return bound.step.has_top_k() ? bindTopK(bound) : bindCommunication(bound);
}

}  // namespace fleet::runtime
