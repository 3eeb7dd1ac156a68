#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Value.h"

namespace fleet::ir {

/// A size that is known only when a step runs. Beside those named here, there are any number of
/// lengths and open sizes, which the plan numbers as lengthDim() and sizeDim() do, and the sizes
/// that are derived from others.
enum class Dim : std::uint32_t {
  Batch,        ///< "batch": this trainer's samples.
  GlobalBatch,  ///< "global_batch": the samples of all trainers.
  BatchOffset,  ///< "batch_offset": the samples of the trainers of lower rank.
  Rank,         ///< "rank": this process's number among the trainers.
};
/// An order that is the same in every process.
bool operator<(Dim lhs, Dim rhs);

/// "length0", "length1" and so on: how long this trainer's sequences are, with their padding.
inline Dim lengthDim(unsigned number) { return static_cast<Dim>(4 + 2 * number); }
/// "size0", "size1" and so on: a size of an input that has no padding, such as an image's height.
inline Dim sizeDim(unsigned number) { return static_cast<Dim>(5 + 2 * number); }

/// Random numbers are drawn as if every sequence were this long, so padding does not change them.
constexpr int64_t kLongest = int64_t{1} << 20;

struct Derived;

/// A size: a polynomial in the run-time dimensions, such as `10`, `26*batch + 4` or
/// `2*floor(size0/2) - 1`.
class Extent {
 public:
  using Dims = llvm::SmallVector<Dim, 8>;
  /// The factor of each product of dimensions, in the order of those. None is zero.
  using Terms = llvm::SmallVector<std::pair<Dims, int64_t>, 1>;

  Extent(int64_t constant = 0);
  Extent(Dim dim);

  /// Null unless `dim` is a quotient or a minimum.
  static const Derived *derivationOf(Dim dim);

  static std::optional<Extent> parse(llvm::StringRef text);
  /// The extent in an attribute that a verifier has accepted.
  static Extent of(llvm::StringRef text) { return parse(text).value_or(0); }
  std::string str() const;

  const Terms &terms() const { return terms_; }
  bool isStatic() const;
  /// The constant term: the whole value of a static extent.
  int64_t constant() const;
  bool uses(Dim dim) const;
  bool usesLength() const;
  /// Whether it uses a length or an open size.
  bool usesOpen() const;
  /// Whether it is one of the lengths, and nothing more.
  bool isLength() const;
  /// Whether it is a length or an open size, and nothing more.
  bool isOpen() const;
  /// Whether it is sure to be at least `least` in every step.
  bool isAtLeast(int64_t least) const;
  Extent replace(Dim from, Dim to) const;
  /// Its value if every length is kLongest.
  Extent atLongest() const;
  /// Its value if each dimension has the value that `valueOf` gives.
  Extent substitute(llvm::function_ref<Extent(Dim)> valueOf) const;
  /// Rounds down. `divisor` is positive.
  Extent floorDivide(int64_t divisor) const;
  /// Null unless `divisor` divides it exactly.
  std::optional<Extent> divide(const Extent &divisor) const;

  friend Extent operator+(Extent lhs, const Extent &rhs);
  friend Extent operator-(const Extent &lhs, const Extent &rhs) { return lhs + rhs * -1; }
  friend Extent lesser(const Extent &lhs, const Extent &rhs);
  friend Extent operator*(const Extent &lhs, const Extent &rhs);
  friend bool operator==(const Extent &, const Extent &) = default;

 private:
  void addTerm(Dims dims, int64_t factor);
  bool usesAny(llvm::function_ref<bool(Dim)> test) const;

  Terms terms_;
};

/// `first` over `divisor`, rounded down. Or, if `divisor` is 0, the lesser of `first` and `second`.
struct Derived {
  Extent first, second;
  int64_t divisor = 0;
  std::string text;
};

Extent lesser(const Extent &lhs, const Extent &rhs);
/// The extents in a text such as "26*batch, length0". Null if it holds anything else.
std::optional<llvm::SmallVector<Extent, 4>> parseExtents(llvm::StringRef text);

using Extents = llvm::SmallVector<Extent, 4>;

/// In a tensor type, `?` means `batch`. Other extents are spelled in the encoding, one for each
/// `?`, as in `tensor<?x8xf32, "26*batch">`. So equal types have equal shapes in every step.
mlir::RankedTensorType tensorType(llvm::ArrayRef<Extent> shape, mlir::Type element);
/// The type of `count` tensors of type `one`, along a new first dimension.
mlir::RankedTensorType stackedType(mlir::Type one, const Extent &count);
bool hasValidExtents(mlir::Type type);
Extents shapeOf(mlir::Type type);
inline Extents shapeOf(mlir::Value value) { return shapeOf(value.getType()); }

inline mlir::RankedTensorType typeOf(mlir::Value value) {
  return llvm::cast<mlir::RankedTensorType>(value.getType());
}

inline bool isHalf(mlir::Value value) {
  const auto tensor = llvm::dyn_cast<mlir::RankedTensorType>(value.getType());
  return tensor && llvm::isa<mlir::BFloat16Type, mlir::Float16Type>(tensor.getElementType());
}

/// Whether its elements are half floats or bytes, on which there is no arithmetic.
inline bool isNarrow(mlir::Value value) {
  const auto tensor = llvm::dyn_cast<mlir::RankedTensorType>(value.getType());
  return isHalf(value) || (tensor && tensor.getElementType().isInteger(8));
}

Extent product(llvm::ArrayRef<Extent> shape);

/// "[batch, 10]"
std::string describe(llvm::ArrayRef<Extent> shape);

}  // namespace fleet::ir
