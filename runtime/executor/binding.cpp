#include "runtime/executor/binding.h"

#include "runtime/fail.h"

namespace fleet::runtime {

std::int64_t Sizes::of(const plan::Extent &extent) const {
  std::int64_t total = 0;
  for (const plan::Extent::Term &term : extent.terms()) {
    std::int64_t value = term.factor();
    bool overflows = false;
    for (const int dim : term.dims()) {
      const std::int64_t global = dim == plan::GLOBAL_BATCH ? globalBatch : batchOffset;
      overflows |= __builtin_mul_overflow(value, dim == plan::BATCH ? batch : global, &value);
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

DType toDType(plan::DType dtype) {
  if (dtype == plan::FLOAT32) return DType::Float32;
  if (dtype == plan::INT32) return DType::Int32;
  return dtype == plan::INT64 ? DType::Int64 : DType::Bool;
}

std::size_t elementBytes(plan::DType dtype) {
  return dtype == plan::BFLOAT16 || dtype == plan::FLOAT16 ? 2 : size_of(toDType(dtype));
}

bool uses(const plan::Extent &extent, plan::Dim dim) {
  return std::ranges::any_of(extent.terms(), [&](const plan::Extent::Term &term) {
    return std::ranges::count(term.dims(), dim) > 0;
  });
}

bool uses(const plan::Operand &operand, plan::Dim dim) {
  return std::ranges::any_of(operand.shape(),
                             [&](const plan::Extent &extent) { return uses(extent, dim); });
}

bool writes(const Steps &steps, std::uint32_t buffer) {
  return std::ranges::any_of(steps, [&](const plan::Step &step) {
    return std::ranges::count(step.outputs(), buffer, &plan::Operand::buffer) > 0 ||
           writes(step.branch().then_steps(), buffer) || writes(step.branch().else_steps(), buffer);
  });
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

void Scratch::reserve(std::size_t bytes) {
  if (bytes <= memory_.bytes().size()) return;
  memory_ = Tensor(DType::Bool, {static_cast<std::int64_t>(bytes)});
}

}  // namespace fleet::runtime
