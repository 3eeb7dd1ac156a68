#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace fleet {

namespace runtime {
class Storage;
}  // namespace runtime

/// The last three are for storage: arithmetic on them is in float32 or int32.
enum class DType : std::uint8_t { Float32, Int32, Int64, Bool, BFloat16, Float16, UInt8 };

/// Sizes, outermost first. In a program, -1 stands for the batch size.
using Shape = std::vector<std::int64_t>;

[[nodiscard]] std::size_t size_of(DType dtype);
[[nodiscard]] std::string_view to_string(DType dtype);    ///< As in "float32".
[[nodiscard]] std::string to_string(const Shape &shape);  ///< As in "[2, 3]".

/// The type in which arithmetic on `dtype` is done.
[[nodiscard]] DType widened(DType dtype);

template <typename T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, float>) {
    return DType::Float32;
  } else if constexpr (std::is_same_v<T, std::int32_t>) {
    return DType::Int32;
  } else if constexpr (std::is_same_v<T, std::int64_t>) {
    return DType::Int64;
  } else if constexpr (std::is_same_v<T, std::uint8_t>) {
    return DType::UInt8;
  } else {
    static_assert(std::is_same_v<T, bool>, "elements are float, int32_t, int64_t, uint8_t or bool");
    return DType::Bool;
  }
}

/// A dense, row-major array in host memory. Copies share their elements; clone() does not.
///
/// A variable that a GPU has changed is copied to the host when its elements are asked for, and
/// back to the GPU at the next step. So call values() again after each step, rather than keep a
/// span.
class Tensor {
 public:
  /// An empty float32 tensor of shape [0].
  Tensor() : Tensor(DType::Float32, {0}) {}

  /// Makes a tensor of zeros. This constructor is a template so that the `{}` in
  /// `Tensor({}, values)` can only be a shape.
  template <std::same_as<DType> Type>
  Tensor(Type dtype, Shape shape) : dtype_(dtype), shape_(std::move(shape)) {
    allocate();
  }

  /// Copies `values`, which must fill `shape`.
  ///
  ///   Tensor x({2, 2}, std::vector{1.F, 2.F, 3.F, 4.F});
  template <typename T>
  Tensor(Shape shape, const std::vector<T> &values) : Tensor(dtype_of<T>(), std::move(shape)) {
    set(values);
  }

  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] const Shape &shape() const { return shape_; }
  [[nodiscard]] std::int64_t numel() const { return numel_; }

  /// The elements. Throws unless T is the tensor's type.
  template <typename T>
  [[nodiscard]] std::span<T> values() const {
    expect(dtype_of<T>(), numel_);
    return {reinterpret_cast<T *>(bytes().data()), static_cast<std::size_t>(numel_)};
  }

  [[nodiscard]] std::span<std::byte> bytes() const;

  /// Returns the only element. Throws unless the tensor has exactly one.
  template <typename T = float>
  [[nodiscard]] T item() const {
    expect(dtype_of<T>(), 1);
    return values<T>()[0];
  }

  /// Overwrites the elements in place. Throws unless the type and the count match.
  template <typename T = float>
  void set(const std::vector<T> &values) {
    expect(dtype_of<T>(), static_cast<std::int64_t>(values.size()));
    std::copy(values.begin(), values.end(), this->values<T>().begin());
    noteEdit();
  }

  /// Overwrites the elements in place. Throws unless the type and the shape match.
  void set(const Tensor &other);

  [[nodiscard]] Tensor clone() const;
  /// Converts between a type and its widened() one, which is how half floats are read and made.
  /// Floats round to the nearest. A tensor that has the type already is returned as it is.
  [[nodiscard]] Tensor to(DType dtype) const;

  /// The first `rows` entries along dimension 0, sharing this tensor's elements.
  [[nodiscard]] Tensor head(std::int64_t rows) const;

 private:
  friend runtime::Storage;

  void allocate();
  void noteEdit();
  void expect(DType dtype, std::int64_t numel) const;

  DType dtype_;
  Shape shape_;
  std::int64_t numel_ = 1;
  std::shared_ptr<runtime::Storage> storage_;
};

}  // namespace fleet
