// Spreads a generated kernel, which is a serial function over a range, over the threads.

#include <optional>

#include "runtime/cpu/steps.h"

namespace fleet::runtime {
namespace {

/// The least work, in elements, that pays for waking another thread.
constexpr std::int64_t kWorkPerPart = 16 << 10;
/// A long range is cut at multiples of this, so that parts share neither vectors nor cache lines.
constexpr std::int64_t kGrain = 16;
constexpr std::int64_t kLongRange = 1024;

class Launch {
 public:
  Launch(const BoundStep &bound, KernelFunction kernel)
      : kernel_(kernel),
        team_(*bound.team),
        scratch_(bound.scratch),
        callLimit_(bound.step.launch().call_limit()) {
    const plan::Launch &launch = bound.step.launch();
    for (const plan::Extent &size : launch.sizes()) sizes_.push_back(bound.sizes.of(size));
    std::vector<void *> buffers;
    buffers.reserve(bound.inputs.size() + bound.outputs.size());
    for (const View &input : bound.inputs) buffers.push_back(input.bytes.data());
    for (const View &output : bound.outputs) buffers.push_back(output.bytes.data());

    const std::int64_t range = bound.sizes.of(launch.range());
    // The result depends on the number of parts, and not on who runs them.
    const std::int64_t count = std::clamp<std::int64_t>(
        std::min(range, bound.sizes.of(launch.work()) / kWorkPerPart), 1, team_.size());
    for (std::int64_t part = 0; part < count; ++part) {
      parts_.push_back(
          {startOfPart(range, part, count), startOfPart(range, part + 1, count), buffers});
    }

    std::size_t scratchBytes = 0;
    const auto setAside = [&](std::size_t bytes) {
      return std::exchange(scratchBytes, scratchBytes + Scratch::align(bytes));
    };
    for (Part &part : parts_) {
      for (const plan::Launch::Partial &planned : launch.partials()) {
        const auto output = static_cast<int>(planned.output());
        Partial &partial = part.partials.emplace_back(
            Partial{bound.inputs.size() + output, bound.outputs[output].bytes.size(),
                    planned.reduction(), bound.step.outputs(output).dtype()});
        if (&part != parts_.data()) partial.copy = setAside(partial.bytes);
        if (isLong(part) && partial.reduction == plan::SUM && partial.dtype == plan::FLOAT32)
          partial.totals = setAside(partial.bytes / sizeof(float) * sizeof(double));
      }
    }
    scratch_.reserve(scratchBytes);
  }

  void operator()(const Peers & /*peers*/) {
    if (parts_.size() == 1) return runPart(parts_[0]);
    team_.share(std::ssize(parts_), [this](std::int64_t part) { runPart(parts_[part]); });

    // The parts meet as a balanced tree, so the error grows only with its depth.
    for (std::size_t apart = 1; apart < parts_.size(); apart *= 2) {
      for (std::size_t left = 0; left + apart < parts_.size(); left += 2 * apart) {
        for (const Partial &partial : parts_[left].partials) {
          combine(partial.reduction, partial.dtype, parts_[left].viewOf(partial).bytes,
                  parts_[left + apart].viewOf(partial).bytes.data());
        }
      }
    }
  }

 private:
  /// An output that a part adds into.
  struct Partial {
    std::size_t buffer, bytes;
    plan::Reduction reduction;
    plan::DType dtype;
    // Places in the scratch memory.
    std::optional<std::size_t> copy;    ///< Of the output, which only the first part uses itself.
    std::optional<std::size_t> totals;  ///< In f64, if it is a sum of floats over several calls.
  };

  struct Part {
    std::int64_t begin, end;
    std::vector<void *> buffers;
    std::vector<Partial> partials;

    [[nodiscard]] View viewOf(const Partial &partial) const {
      return {{static_cast<std::byte *>(buffers[partial.buffer]), partial.bytes}};
    }
  };

  [[nodiscard]] bool isLong(const Part &part) const {
    return callLimit_ > 0 && part.end - part.begin > callLimit_;
  }

  void runPart(Part &part) {
    for (const Partial &partial : part.partials) {
      if (partial.copy) part.buffers[partial.buffer] = scratch_.data() + *partial.copy;
      fillWithIdentity(partial.reduction, partial.dtype, part.viewOf(partial).bytes);
    }
    if (!isLong(part)) return kernel_(part.buffers.data(), sizes_.data(), part.begin, part.end);

    const auto forEachLongSum = [&](auto action) {
      for (const Partial &partial : part.partials) {
        if (!partial.totals) continue;
        action(part.viewOf(partial).as<float>(),
               reinterpret_cast<double *>(scratch_.data() + *partial.totals));
      }
    };
    forEachLongSum(
        [](std::span<float> run, double *totals) { std::fill_n(totals, run.size(), 0); });
    for (std::int64_t begin = part.begin; begin < part.end; begin += callLimit_) {
      const std::int64_t end = std::min(begin + callLimit_, part.end);
      kernel_(part.buffers.data(), sizes_.data(), begin, end);
      forEachLongSum(end < part.end ? moveRunToTotals : addTotalsToRun);
    }
  }

  KernelFunction kernel_;
  ThreadTeam &team_;
  Scratch &scratch_;
  std::int64_t callLimit_;
  std::vector<std::int64_t> sizes_;
  std::vector<Part> parts_;
};

}  // namespace

std::int64_t startOfPart(std::int64_t range, std::int64_t part, std::int64_t parts) {
  const std::int64_t grain = range >= kLongRange ? kGrain : 1;
  return part == parts ? range : range * part / parts / grain * grain;
}

Action bindLaunch(const BoundStep &bound, KernelFunction kernel) { return Launch(bound, kernel); }

}  // namespace fleet::runtime
