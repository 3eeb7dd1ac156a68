#include "fleet/tensor.h"

#include <fmt/ranges.h>

#include "runtime/base/fail.h"
#include "runtime/base/memory.h"
#include "runtime/base/storage.h"

namespace fleet {

std::size_t size_of(DType dtype) {
  switch (dtype) {
    case DType::Float32:
    case DType::Int32:
      return 4;
    case DType::Int64:
      return 8;
    case DType::Bool:
      return 1;
  }
  fail("unknown element type {}", static_cast<int>(dtype));
}

std::string_view to_string(DType dtype) {
  switch (dtype) {
    case DType::Float32:
      return "float32";
    case DType::Int32:
      return "int32";
    case DType::Int64:
      return "int64";
    case DType::Bool:
      return "bool";
  }
  fail("unknown element type {}", static_cast<int>(dtype));
}

std::string to_string(const Shape &shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

void Tensor::allocate() {
  std::size_t size = size_of(dtype_);
  for (const std::int64_t extent : shape_) {
    if (extent < 0 || __builtin_mul_overflow(size, extent, &size)) {
      fail("a tensor cannot have shape {}", to_string(shape_));
    }
  }
  numel_ = static_cast<std::int64_t>(size / size_of(dtype_));
  const auto describe = [&] {
    return fmt::format("a tensor of {} {}", to_string(dtype_), to_string(shape_));
  };
  // Smaller tensors may be made at every step, and are not worth a look at the system's memory.
  constexpr std::size_t kLeastChecked = std::size_t{64} << 20;
  if (size >= kLeastChecked) requireMemory(describe(), size);
  try {
    storage_ = std::make_shared<runtime::Storage>(size);
  } catch (const std::bad_alloc &) {
    failAllocation(describe(), size);
  }
}

std::span<std::byte> Tensor::bytes() const {
  return {storage_->onHost(), static_cast<std::size_t>(numel_) * size_of(dtype_)};
}

void Tensor::set(const Tensor &other) {
  if (other.dtype_ != dtype_ || other.shape_ != shape_) {
    fail("cannot set a {} {} tensor from a {} {} one", to_string(dtype_), to_string(shape_),
         to_string(other.dtype_), to_string(other.shape_));
  }
  std::ranges::copy(other.bytes(), bytes().begin());
  noteEdit();
}

void Tensor::noteEdit() {
  if (storage_) storage_->noteEdit();
}

Tensor Tensor::clone() const {
  Tensor copy(dtype_, shape_);
  copy.set(*this);
  return copy;
}

Tensor Tensor::head(std::int64_t rows) const {
  if (shape_.empty() || rows < 0 || rows > shape_[0]) {
    fail("a tensor of shape {} does not have {} rows", to_string(shape_), rows);
  }
  Tensor view = *this;
  view.numel_ = rows == 0 ? 0 : numel_ / shape_[0] * rows;
  view.shape_[0] = rows;
  return view;
}

void Tensor::expect(DType dtype, std::int64_t numel) const {
  if (dtype != dtype_) fail("the tensor holds {}, not {}", to_string(dtype_), to_string(dtype));
  if (numel != numel_) {
    fail("a tensor of shape {} has {} elements, not {}", to_string(shape_), numel_, numel);
  }
}

}  // namespace fleet
