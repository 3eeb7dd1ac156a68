#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Value.h"

namespace fleet::ir {

/// The sizes that are known only when a step runs. The plan numbers them in this order.
enum class Dim : std::uint8_t {
  Batch,        ///< "batch": this trainer's samples.
  GlobalBatch,  ///< "global_batch": the samples of all trainers.
  BatchOffset,  ///< "batch_offset": the samples of the trainers of lower rank.
  // "length0" to "length3": how long this trainer's sequences are, with their padding.
  Length0,
  Length1,
  Length2,
  Length3,
  Rank,  ///< "rank": this process's number among the trainers.
};

inline constexpr std::array kLengths = {Dim::Length0, Dim::Length1, Dim::Length2, Dim::Length3};
/// Random numbers are drawn as if every sequence were this long, so padding does not change them.
constexpr int64_t kLongest = int64_t{1} << 20;

/// A size: a polynomial in the run-time dimensions, such as `10` or `26*batch + 4`.
class Extent {
 public:
  using Dims = llvm::SmallVector<Dim, 8>;
  /// The factor of each product of dimensions, in the order of those. None is zero.
  using Terms = llvm::SmallVector<std::pair<Dims, int64_t>, 1>;

  Extent(int64_t constant = 0);
  Extent(Dim dim);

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
  /// Whether it is one of the lengths, and nothing more.
  bool isLength() const;
  Extent replace(Dim from, Dim to) const;
  /// Null unless `divisor` is a single term that divides exactly.
  std::optional<Extent> divide(const Extent &divisor) const;

  friend Extent operator+(Extent lhs, const Extent &rhs);
  friend Extent operator*(const Extent &lhs, const Extent &rhs);
  friend bool operator==(const Extent &, const Extent &) = default;

 private:
  void addTerm(Dims dims, int64_t factor);

  Terms terms_;
};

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

Extent product(llvm::ArrayRef<Extent> shape);

/// "[batch, 10]"
std::string describe(llvm::ArrayRef<Extent> shape);

}  // namespace fleet::ir
