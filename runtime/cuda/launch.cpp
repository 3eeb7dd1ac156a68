// Gives a generated kernel its blocks and its arguments.

#include "runtime/base/fail.h"
#include "runtime/cuda/steps.h"

namespace fleet::runtime::cuda {
namespace {

constexpr std::int64_t kMostBlocks = std::numeric_limits<std::int32_t>::max();

void appendArguments(const PlacedStep &placed, std::vector<std::uint64_t> &arguments) {
  for (const View &input : placed.inputs) arguments.push_back(addressOf(input.bytes.data()));
  for (const View &output : placed.outputs) arguments.push_back(addressOf(output.bytes.data()));
  for (const plan::Extent &size : placed.step.launch().sizes())
    arguments.push_back(placed.sizes.of(size));
}

}  // namespace

PlacedStep::PlacedStep(const Placed &placed)
    : step(*placed.step),
      placement(placed.placement),
      sizes(placement->sizes),
      inputs(placement->viewsOf(step.inputs())),
      outputs(placement->viewsOf(step.outputs())) {}

Footprint PlacedStep::footprint() const {
  if (directsSteps(step)) return Footprint::everything();
  Footprint touched;
  for (const View &input : inputs) touched.add(input.bytes, /*writes=*/false);
  for (const View &output : outputs) touched.add(output.bytes, /*writes=*/true);
  return touched;
}

Work bindLaunch(Gpu &gpu, std::span<const PlacedStep> tensors, CUfunction kernel) {
  const PlacedStep &first = tensors.front();
  const plan::Grid &grid = first.step.launch().grid();
  const std::int64_t items = first.sizes.of(first.step.launch().range());
  const std::int64_t terms = first.sizes.of(first.step.launch().work());
  if (items == 0) return {};
  Blocks blocks{.x = divideUp(items, grid.items_per_block()), .z = std::ssize(tensors)};
  if (blocks.x > kMostBlocks || (grid.limit() > 0 && std::max(items, terms) > grid.limit())) {
    fail(
        "a step on {} samples makes a tensor at {} too large for its GPU kernel; lower the batch "
        "size and merge gradients",
        first.sizes.batch, first.step.source());
  }
  // How a sum is cut depends on the sizes alone, so any GPU gives the same bits.
  if (grid.terms_per_block() > 0) {
    blocks.y = std::max<std::int64_t>(
        std::min(divideUp(terms, grid.terms_per_block()), StreamResources::kCounters / blocks.x),
        1);
  }

  std::vector<std::uint64_t> arguments;
  for (const PlacedStep &tensor : tensors) appendArguments(tensor, arguments);
  Memory table;
  if (grid.multi_tensor()) {
    table = gpu.upload(std::as_bytes(std::span(arguments)), "a table of tensors");
    arguments = {addressOf(table.get())};
  }
  const auto enqueue = [kernel, blocks, arguments, table,
                        shared = grid.shared_bytes()](const StreamResources &resources) {
    std::vector<std::uint64_t> all = arguments;
    all.insert(all.end(), {addressOf(resources.scratch), addressOf(resources.counters)});
    launch(kernel, blocks, all, resources.stream, shared);
  };
  return {enqueue,
          static_cast<std::size_t>(blocks.y > 1 ? blocks.x * blocks.y * grid.partial_bytes() : 0)};
}

}  // namespace fleet::runtime::cuda
