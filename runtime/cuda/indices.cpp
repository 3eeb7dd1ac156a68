// The steps that sort, and running sums. Their results do not depend on the order of threads.

#include <numeric>

#include "runtime/cuda/steps.h"
#include "runtime/kernels/convention.h"

namespace fleet::runtime::cuda {
namespace {

/// Launches of kernels.cu in a row, each with the list to be sorted as its first argument. That
/// list lies at the start of the scratch memory.
class Sorter {
 public:
  explicit Sorter(Gpu &gpu) : gpu_(gpu) {}

  /// The length to which a list of `count` entries is padded for sorting.
  static std::uint64_t padded(std::uint64_t count) {
    return std::bit_ceil(std::max<std::uint64_t>(count, kSortedPerBlock));
  }

  /// Appends a launch. If `after` is given, the kernel's second argument points that many bytes
  /// into the scratch memory.
  void add(const std::string &kernel, std::uint64_t threads, std::vector<std::uint64_t> arguments,
           std::optional<std::size_t> after = {}) {
    calls_.push_back(
        {gpu_.builtin(kernel), divideUp(threads, kThreadsPerBlock), std::move(arguments), after});
  }

  void sort(std::uint64_t entries) {
    const std::uint64_t threads = entries / kSortedPerBlock * kThreadsPerBlock;
    add("sort_near", threads, {2, kSortedPerBlock});
    for (std::uint64_t run = 2 * kSortedPerBlock; run <= entries; run *= 2) {
      for (std::uint64_t distance = run / 2; distance >= kSortedPerBlock; distance /= 2)
        add("sort_far", entries / 2, {distance, run});
      add("sort_near", threads, {run, run});
    }
  }

  Work finish(std::size_t scratchBytes) {
    const auto enqueue = [calls = std::move(calls_)](const StreamResources &resources) {
      for (const Call &call : calls) {
        std::vector arguments = {addressOf(resources.scratch)};
        if (call.after) arguments.push_back(addressOf(resources.scratch + *call.after));
        arguments.insert(arguments.end(), call.arguments.begin(), call.arguments.end());
        launch(call.kernel, {call.blocks}, arguments, resources.stream);
      }
    };
    return {enqueue, scratchBytes};
  }

 private:
  struct Call {
    CUfunction kernel;
    std::int64_t blocks;
    std::vector<std::uint64_t> arguments;
    std::optional<std::size_t> after;
  };

  Gpu &gpu_;
  std::vector<Call> calls_;
};

std::uint64_t at(const View &view) { return addressOf(view.bytes.data()); }

/// The end of the names of the kernels for the step's element type.
std::string typeSuffix(const PlacedStep &placed) {
  return placed.step.inputs(0).dtype() == plan::FLOAT32 ? "_floats" : "_integers";
}

std::uint64_t countOf(const View &view) {
  return std::accumulate(view.shape.begin(), view.shape.end(), std::uint64_t{1}, std::multiplies());
}

/// All elements are sorted together, and then by their rows and their ranks in that order.
Work bindSort(Gpu &gpu, const PlacedStep &placed) {
  const std::uint64_t total = countOf(placed.inputs[0]);
  const std::uint64_t count = placed.inputs[0].shape.back();
  const std::uint64_t wanted = placed.outputs[0].shape.back();
  const std::uint64_t entries = Sorter::padded(total);
  Sorter sorter(gpu);
  sorter.add("list_elements" + typeSuffix(placed), entries,
             {at(placed.inputs[0]), total, placed.step.sort().descending() ? ~0UL : 0});
  sorter.sort(entries);
  if (total > count) {
    sorter.add("list_ranks", entries, {total, count});
    sorter.sort(entries);
  }
  sorter.add("take_positions", countOf(placed.outputs[0]),
             {at(placed.outputs[0]), countOf(placed.outputs[0]), count, wanted});
  return sorter.finish(entries * sizeof(SortEntry));
}

/// The terms are sorted by their places, and each element of the result then finds its run.
Work bindSegment(Gpu &gpu, const PlacedStep &placed) {
  const View &positions = placed.inputs[1];
  const AroundDim result = placed.outputs[0].around(positions.shape.size() - 1);
  const std::uint64_t terms = countOf(positions);
  const std::uint64_t entries = Sorter::padded(terms);
  const Cumulation kind =
      placed.step.segment().reduction() == plan::MAX ? Cumulation::Max : Cumulation::Sum;
  Sorter sorter(gpu);
  sorter.add("list_places", entries,
             {at(positions), terms, static_cast<std::uint64_t>(positions.shape.back()),
              static_cast<std::uint64_t>(result.count)});
  sorter.sort(entries);
  sorter.add("combine_runs" + typeSuffix(placed), countOf(placed.outputs[0]),
             {at(placed.inputs[0]), at(placed.outputs[0]), terms, countOf(placed.outputs[0]),
              static_cast<std::uint64_t>(result.inner), static_cast<std::uint64_t>(kind)});
  return sorter.finish(entries * sizeof(SortEntry));
}

Work bindCumulate(Gpu &gpu, const PlacedStep &placed) {
  const plan::Cumulate &settings = placed.step.cumulate();
  const AroundDim sizes = placed.inputs[0].around(settings.dim());
  const std::int64_t lines = sizes.outer * sizes.inner;
  const std::vector<std::uint64_t> arguments = {at(placed.inputs[0]),
                                                at(placed.outputs[0]),
                                                static_cast<std::uint64_t>(lines),
                                                static_cast<std::uint64_t>(sizes.count),
                                                static_cast<std::uint64_t>(sizes.inner),
                                                static_cast<std::uint64_t>(settings.kind()),
                                                settings.reverse() ? 1U : 0U};
  return {
      [=, kernel = gpu.builtin("cumulate" + typeSuffix(placed))](const StreamResources &resources) {
        launch(kernel, {divideUp(lines, kThreadsPerBlock)}, arguments, resources.stream);
      }};
}

}  // namespace

Work bindAlongAxis(Gpu &gpu, const PlacedStep &placed) {
  if (placed.outputs[0].bytes.empty()) return {};
  if (placed.step.has_sort()) return bindSort(gpu, placed);
  return placed.step.has_segment() ? bindSegment(gpu, placed) : bindCumulate(gpu, placed);
}

Work bindMergeRows(Gpu &gpu, const PlacedStep &placed) {
  const std::uint64_t count = placed.inputs[0].as<std::int64_t>().size();
  if (count == 0) return {};
  const std::uint64_t elements = placed.inputs[1].as<float>().size();
  const std::uint64_t entries = Sorter::padded(count);
  const std::size_t starts = entries * sizeof(SortEntry);
  Sorter sorter(gpu);
  sorter.add("list_rows", entries, {at(placed.inputs[0]), count});
  sorter.sort(entries);
  sorter.add("find_runs", kThreadsPerBlock, {count}, starts);
  sorter.add(
      "sum_runs", elements,
      {at(placed.inputs[1]), at(placed.outputs[0]), at(placed.outputs[1]), count, elements / count},
      starts);
  return sorter.finish(starts + (count + 1) * sizeof(std::int64_t));
}

Work bindTopK(Gpu &gpu, const PlacedStep &placed) {
  const std::uint64_t count = placed.inputs[0].as<float>().size();
  const std::uint64_t kept = placed.outputs[1].as<float>().size();
  Sorter sorter(gpu);
  sorter.add("list_magnitudes", Sorter::padded(count), {at(placed.inputs[0]), count});
  sorter.sort(Sorter::padded(count));
  sorter.add("list_indices", Sorter::padded(kept), {kept});
  sorter.sort(Sorter::padded(kept));
  sorter.add("take_listed", kept,
             {at(placed.inputs[0]), at(placed.outputs[0]), at(placed.outputs[1]), kept});
  return sorter.finish(Sorter::padded(count) * sizeof(SortEntry));
}

}  // namespace fleet::runtime::cuda
