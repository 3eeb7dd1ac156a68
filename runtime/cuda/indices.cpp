// The steps that sort. They give the same bits as the CPU's.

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

}  // namespace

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
