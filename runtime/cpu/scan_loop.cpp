// Bound steps know their operands by address. So a scan that runs as a loop copies each position of
// its sequences to or from a window that stays in place.

#include "runtime/cpu/steps.h"

namespace fleet::runtime {
namespace {

class ScanLoop {
 public:
  ScanLoop(const plan::Scan &scan, const Placement &placement,
           const std::function<Action(const Placement &)> &bindBody)
      : count_(placement.sizes.of(scan.steps())),
        isReverse_(scan.reverse()),
        first_(bindBody(placeScan(scan, placement, 0))) {
    std::array later = {placeScan(scan, placement, 2), placeScan(scan, placement, 1)};
    for (const plan::Scan::Slice &slice : scan.slices()) {
      const std::span<std::byte> whole = placement.viewOf(slice.whole()).bytes;
      Tensor window(DType::UInt8, {std::ssize(whole) / count_});
      for (Placement &inner : later) inner.buffers[slice.window()] = window.bytes().data();
      (writes(scan.body(), slice.window()) ? outputs_ : inputs_).push_back({whole.data(), window});
    }
    std::ranges::transform(later, later_.begin(), bindBody);
  }

  void operator()(const Peers &peers) {
    first_(peers);
    for (std::int64_t done = 1; done < count_; ++done) {
      const std::int64_t position = isReverse_ ? count_ - 1 - done : done;
      for (Sequence &input : inputs_)
        std::ranges::copy(input.at(position), input.window.bytes().begin());
      later_[done % 2](peers);
      for (Sequence &output : outputs_)
        std::ranges::copy(output.window.bytes(), output.at(position).begin());
    }
  }

 private:
  struct Sequence {
    std::byte *whole;
    Tensor window;

    [[nodiscard]] std::span<std::byte> at(std::int64_t position) const {
      return {whole + position * window.bytes().size(), window.bytes().size()};
    }
  };

  std::int64_t count_;
  bool isReverse_;
  Action first_;
  std::array<Action, 2> later_;  ///< The carried values take turns in two places.
  std::vector<Sequence> inputs_, outputs_;
};

}  // namespace

Action bindScanAsLoop(const plan::Scan &scan, const Placement &placement,
                      const std::function<Action(const Placement &)> &bindBody) {
  return ScanLoop(scan, placement, bindBody);
}

}  // namespace fleet::runtime
