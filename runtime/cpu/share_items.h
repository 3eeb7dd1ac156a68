#pragma once

#include <algorithm>

#include "runtime/core/binding.h"
#include "runtime/cpu/thread_team.h"

namespace fleet::runtime {

/// The fewest elements that pay for another thread.
constexpr std::int64_t kElementsPerPart = 8 << 10;

/// Shares `items` among the step's threads, if it has any. `work` takes a range of them, and
/// `scratchBytes` of its own. It must not throw.
template <typename Work>
Action shareItems(const BoundStep &bound, std::int64_t items, std::size_t scratchBytes, Work work) {
  if (items == 0) return [](const Peers &) {};
  const auto elements = static_cast<std::int64_t>(
      std::max(bound.inputs[0].bytes.size(), bound.outputs[0].bytes.size()) / sizeof(float));
  const std::int64_t threads = bound.team == nullptr ? 1 : bound.team->size();
  const auto parts =
      std::clamp<std::int64_t>(elements / kElementsPerPart, 1, std::min(items, threads));
  const std::size_t bytes = Scratch::align(scratchBytes);
  bound.scratch.reserve(bytes * parts);
  return [=, team = bound.team, &scratch = bound.scratch](const Peers &) {
    if (parts == 1) return work(0, items, scratch.data());
    team->share(parts, [&](std::int64_t part) {
      work(items * part / parts, items * (part + 1) / parts, scratch.data() + part * bytes);
    });
  };
}

}  // namespace fleet::runtime
