#include "fleet/tensor.h"

#include <fmt/ranges.h>

#include <array>
#include <bit>
#include <cmath>

#include "runtime/base/fail.h"
#include "runtime/base/memory.h"
#include "runtime/base/storage.h"

namespace fleet {

namespace {

struct ElementType {
  std::string_view name;
  std::size_t size;
  DType widened;
};

const ElementType &describe(DType dtype) {
  using enum DType;
  static constexpr std::array<ElementType, 7> kTypes = {{{"float32", 4, Float32},
                                                         {"int32", 4, Int32},
                                                         {"int64", 8, Int64},
                                                         {"bool", 1, Bool},
                                                         {"bfloat16", 2, Float32},
                                                         {"float16", 2, Float32},
                                                         {"uint8", 1, Int32}}};
  if (static_cast<std::size_t>(dtype) >= kTypes.size())
    fail("unknown element type {}", static_cast<int>(dtype));
  return kTypes.at(static_cast<std::size_t>(dtype));
}

/// bfloat16 is the upper half of a float32.
struct Bfloat {
  explicit Bfloat(float value) {
    const auto all = std::bit_cast<std::uint32_t>(value);
    bits = std::isnan(value) ? 0x7FC0 : (all + 0x7FFF + (all >> 16 & 1)) >> 16;
  }
  explicit operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

  std::uint16_t bits;
};

template <typename Narrow, typename Wide>
void convertElements(const Tensor &narrow, const Tensor &wide, bool widens) {
  const std::span few(reinterpret_cast<Narrow *>(narrow.bytes().data()), narrow.numel());
  const std::span many = wide.values<Wide>();
  if (widens) {
    std::ranges::transform(few, many.begin(), [](Narrow x) { return static_cast<Wide>(x); });
  } else {
    std::ranges::transform(many, few.begin(), [](Wide x) { return static_cast<Narrow>(x); });
  }
}

}  // namespace

std::size_t size_of(DType dtype) { return describe(dtype).size; }
std::string_view to_string(DType dtype) { return describe(dtype).name; }
DType widened(DType dtype) { return describe(dtype).widened; }

Tensor Tensor::to(DType dtype) const {
  if (dtype == dtype_) return *this;
  const bool widens = dtype == widened(dtype_);
  if (!widens && widened(dtype) != dtype_)
    fail("cannot convert a tensor of {} to {}", to_string(dtype_), to_string(dtype));
  const Tensor result(dtype, shape_);
  const Tensor &narrow = widens ? *this : result;
  const Tensor &wide = widens ? result : *this;
  if (narrow.dtype() == DType::UInt8)
    convertElements<std::uint8_t, std::int32_t>(narrow, wide, widens);
  if (narrow.dtype() == DType::Float16) convertElements<_Float16, float>(narrow, wide, widens);
  if (narrow.dtype() == DType::BFloat16) convertElements<Bfloat, float>(narrow, wide, widens);
  return result;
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
