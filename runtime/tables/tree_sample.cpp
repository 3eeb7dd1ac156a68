#include "runtime/base/fail.h"
#include "runtime/base/random.h"
#include "runtime/tables/steps.h"

namespace fleet::runtime {
namespace {

/// Where `node` is in its layer. Layers are mostly numbered in order.
std::int64_t positionOf(std::int64_t node, Ids layer) {
  const std::int64_t guess = node - layer.front();
  if (guess >= 0 && guess < std::ssize(layer) && layer[guess] == node) return guess;
  return std::ranges::find(layer, node) - layer.begin();
}

/// Floyd's algorithm, among the nodes of `layer` but the one at `own`.
void drawOthers(Ids layer, std::int64_t own, std::uint64_t key, std::uint64_t counter,
                std::span<std::int64_t> drawn) {
  std::uint64_t choices = layer.size() - drawn.size();
  for (std::size_t i = 0; i < drawn.size(); ++i, ++choices) {
    const auto pick = static_cast<std::int64_t>(randomWord(key, counter + i) * choices >> 32);
    const bool isTaken = std::ranges::count(drawn.first(i), pick) > 0;
    drawn[i] = isTaken ? static_cast<std::int64_t>(choices) - 1 : pick;
  }
  for (std::int64_t &pick : drawn) pick = layer[pick + (pick >= own ? 1 : 0)];
}

}  // namespace

Action bindTreeSample(const BoundStep &bound) {
  return [bound](const Peers &) {
    const plan::TreeSample &tree = bound.step.tree_sample();
    const Ids paths = bound.inputs[0].as<std::int64_t>();
    const std::uint64_t key = bound.inputs[2].as<std::uint64_t>()[0];
    const std::span<std::int64_t> result = bound.outputs[0].as<std::int64_t>();
    const std::uint64_t first = bound.sizes.batchOffset * bound.outputs[0].shape[1];
    std::ranges::fill(result, 0);
    Ids rest;
    for (std::size_t entry = 0, filled = 0; entry < paths.size(); ++entry) {
      const int depth = static_cast<int>(entry % tree.sizes_size());
      if (depth == 0) rest = bound.inputs[1].as<std::int64_t>();
      const Ids layer = rest.first(tree.sizes(depth));
      rest = rest.subspan(layer.size());
      if (paths[entry] != 0) {
        const std::int64_t own = positionOf(paths[entry], layer);
        if (paths[entry] < 0 || own == std::ssize(layer)) {
          fail(
              "a path has node {} at layer {}, which does not list it; set the tree's variables "
              "in the scope after the startup program ({})",
              paths[entry], depth, bound.step.source());
        }
        result[filled] = paths[entry];
        drawOthers(layer, own, key, first + filled, result.subspan(filled + 1, tree.others(depth)));
      }
      filled += 1 + tree.others(depth);
    }
  };
}

}  // namespace fleet::runtime
