#include "runtime/core/binding.h"

#include <cmath>
#include <ranges>

#include "runtime/base/fail.h"
#include "runtime/core/micro_batches.h"

namespace fleet::runtime {

static_assert(static_cast<int>(DType::UInt8) == plan::UINT8, "both list the types in one order");

std::int64_t OpenSizes::of(plan::Dim dim) const {
  const int index = dim - plan::FIRST_OPEN;
  return index < std::ssize(sizes_) ? sizes_[index] : usual_;
}

void OpenSizes::set(plan::Dim dim, std::int64_t size) {
  const int index = dim - plan::FIRST_OPEN;
  if (index >= std::ssize(sizes_)) sizes_.resize(index + 1, usual_);
  sizes_[index] = size;
}

std::int64_t Sizes::of(plan::Dim dim) const {
  if (dim == plan::RANK) return rank;
  if (dim >= plan::FIRST_OPEN) return open.of(dim);
  if (dim == plan::BATCH) return batch;
  return dim == plan::GLOBAL_BATCH ? globalBatch : batchOffset;
}

std::int64_t Sizes::of(const plan::Extent &extent) const {
  std::int64_t total = 0;
  for (const plan::Extent::Term &term : extent.terms()) {
    std::int64_t value = term.factor();
    bool overflows = false;
    for (const int dim : term.dims()) {
      overflows |= __builtin_mul_overflow(value, of(static_cast<plan::Dim>(dim)), &value);
    }
    for (const plan::Extent::Derived &derived : term.derived()) {
      const std::int64_t first = of(derived.first());
      const std::int64_t divisor = derived.divisor();
      const std::int64_t own = divisor == 0 ? std::min(first, of(derived.second()))
                                            : first / divisor - (first % divisor < 0 ? 1 : 0);
      overflows |= __builtin_mul_overflow(value, own, &value);
    }
    if (overflows || __builtin_add_overflow(total, value, &total)) {
      fail("a batch of {} samples is too large for this program", batch);
    }
  }
  return total;
}

Shape Sizes::of(const plan::Operand &operand) const {
  Shape shape;
  for (const plan::Extent &extent : operand.shape()) shape.push_back(of(extent));
  return shape;
}

DType toDType(plan::DType dtype) { return static_cast<DType>(dtype); }

std::size_t elementBytes(plan::DType dtype) { return size_of(toDType(dtype)); }

bool uses(const plan::Extent &extent, plan::Dim dim) {
  const auto derivesFromIt = [&](const plan::Extent::Derived &derived) {
    return uses(derived.first(), dim) || uses(derived.second(), dim);
  };
  return std::ranges::any_of(extent.terms(), [&](const plan::Extent::Term &term) {
    return std::ranges::count(term.dims(), dim) > 0 ||
           std::ranges::any_of(term.derived(), derivesFromIt);
  });
}

std::optional<plan::Dim> openSizeOf(const plan::Extent &extent) {
  if (extent.terms_size() != 1 || extent.terms(0).dims_size() != 1) return std::nullopt;
  const plan::Dim dim = extent.terms(0).dims(0);
  return dim >= plan::FIRST_OPEN ? std::optional(dim) : std::nullopt;
}

bool uses(const plan::Operand &operand, plan::Dim dim) {
  return std::ranges::any_of(operand.shape(),
                             [&](const plan::Extent &extent) { return uses(extent, dim); });
}

bool anyStep(const Steps &steps, const std::function<bool(const plan::Step &)> &test) {
  return std::ranges::any_of(steps, [&](const plan::Step &step) {
    const auto inner = {&step.branch().then_steps(), &step.branch().else_steps(),
                        &step.loop().body(), &step.micro_batches().forward(),
                        &step.micro_batches().backward()};
    return test(step) ||
           std::ranges::any_of(inner, [&](const Steps *each) { return anyStep(*each, test); });
  });
}

bool communicates(const plan::Step &step) {
  return step.has_all_reduce() || step.has_open_ring() || step.has_barrier() ||
         step.has_reduce_scatter() || step.has_broadcast() || step.has_all_gather() ||
         step.has_all_stack() || step.has_send() || step.has_recv() || step.has_hand_over() ||
         anyStep(step.micro_batches().forward(), communicates) ||
         anyStep(step.micro_batches().backward(), communicates) ||
         std::ranges::any_of(step.loop().body(), communicates) ||
         std::ranges::any_of(step.branch().then_steps(), communicates) ||
         std::ranges::any_of(step.branch().else_steps(), communicates);
}

bool runsLoops(const plan::Function &function, const Sizes &sizes) {
  return sizes.globalBatch > 0 ||
         std::ranges::none_of(function.feeds(), [](const plan::Port &feed) {
           return !feed.unused() && uses(feed.operand(), plan::BATCH);
         });
}

bool writes(const Steps &steps, std::uint32_t buffer) {
  return anyStep(steps, [&](const plan::Step &step) {
    return std::ranges::count(step.outputs(), buffer, &plan::Operand::buffer) > 0;
  });
}

AroundDim View::around(std::size_t dim) const {
  AroundDim sizes{.count = shape[dim]};
  for (std::size_t other = 0; other < shape.size(); ++other) {
    if (other != dim) (other < dim ? sizes.outer : sizes.inner) *= shape[other];
  }
  return sizes;
}

View Placement::viewOf(const plan::Operand &operand) const {
  Shape shape = sizes.of(operand);
  std::size_t bytes = elementBytes(operand.dtype());
  for (const std::int64_t extent : shape) bytes *= extent;
  return {{buffers[operand.buffer()] + operand.offset(), bytes}, std::move(shape)};
}

std::vector<View> Placement::viewsOf(const Operands &operands) const {
  std::vector<View> views;
  for (const plan::Operand &operand : operands) views.push_back(viewOf(operand));
  return views;
}

Placement placeScan(const plan::Scan &scan, const Placement &placement, std::int64_t done) {
  const std::int64_t count = placement.sizes.of(scan.steps());
  const auto start = [&](const plan::Operand &operand) {
    return placement.buffers[operand.buffer()] + operand.offset();
  };
  Placement inner = placement;
  for (const plan::Scan::Carry &carry : scan.carries()) {
    const bool givesResult = (count - done) % 2 == 1;
    const plan::Operand &earlier = givesResult ? carry.spare() : carry.result();
    inner.buffers[carry.before()] = start(done == 0 ? carry.initial() : earlier);
    inner.buffers[carry.after()] = start(givesResult ? carry.result() : carry.spare());
  }
  for (const plan::Scan::Slice &slice : scan.slices()) {
    const std::span<std::byte> whole = placement.viewOf(slice.whole()).bytes;
    inner.buffers[slice.window()] =
        whole.data() + whole.size() / count * (scan.reverse() ? count - 1 - done : done);
  }
  return inner;
}

std::vector<Placed> unroll(Steps::const_iterator begin, Steps::const_iterator end,
                           const Placement &placement, std::int64_t mostPositions) {
  const auto shared = std::make_shared<const Placement>(placement);
  std::vector<Placed> steps;
  for (const plan::Step &step : std::ranges::subrange(begin, end)) {
    const plan::Scan &scan = step.scan();
    const std::int64_t count = placement.sizes.of(scan.steps());
    if (step.has_micro_batches()) {
      std::ranges::move(unrollMicroBatches(step.micro_batches(), placement, mostPositions),
                        std::back_inserter(steps));
    } else if (!step.has_scan() || count > mostPositions) {
      steps.push_back({&step, shared});
    } else {
      for (std::int64_t done = 0; done < count; ++done) {
        std::ranges::move(unroll(scan.body().begin(), scan.body().end(),
                                 placeScan(scan, placement, done), mostPositions),
                          std::back_inserter(steps));
      }
    }
  }
  return steps;
}

AttentionTask describeAttention(const plan::Attention &attention, const Sizes &sizes,
                                std::span<const View> inputs, std::span<const View> outputs) {
  const auto floats = [](const View &view) { return view.as<float>().data(); };
  const bool backward = attention.gradient();
  const std::span<const View> results = backward ? inputs.subspan(5) : outputs;
  const std::int64_t samples = inputs[0].shape[0];
  const std::int64_t width = inputs[0].shape[2] / attention.heads();
  const bool isPart = attention.parts() > 0;
  const std::int64_t allHeads = isPart ? attention.all_heads() : attention.heads();
  return {
      .queries = floats(inputs[0]),
      .keys = floats(inputs[1]),
      .values = floats(inputs[2]),
      .mask = inputs[3].as<bool>().data(),
      .randomKey = inputs[4].as<std::uint64_t>().data(),
      .output = floats(results[0]),
      .totals = floats(results[1]),
      .gradient = backward ? floats(results[2]) : nullptr,
      .queriesGrad = backward ? floats(outputs[0]) : nullptr,
      .keysGrad = backward ? floats(outputs[1]) : nullptr,
      .valuesGrad = backward ? floats(outputs[2]) : nullptr,
      .samples = samples,
      .heads = attention.heads(),
      .queryCount = inputs[0].shape[1],
      .keyCount = inputs[1].shape[1],
      .width = width,
      .firstHead = samples / std::max<std::int64_t>(sizes.batch, 1) * sizes.batchOffset * allHeads +
                   (isPart ? sizes.rank % attention.parts() * attention.heads() : 0),
      .allHeads = allHeads,
      .scale = 1 / std::sqrt(static_cast<float>(width)),
      .dropout = attention.dropout(),
      .causal = attention.causal()};
}

void Scratch::reserve(std::size_t bytes) {
  if (bytes <= memory_.bytes().size()) return;
  memory_ = Tensor(DType::Bool, {static_cast<std::int64_t>(bytes)});
}

}  // namespace fleet::runtime
