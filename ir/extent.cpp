#include "ir/extent.h"

#include <algorithm>
#include <array>
#include <iterator>

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MathExtras.h"
#include "mlir/IR/BuiltinAttributes.h"

namespace fleet::ir {
namespace {

constexpr std::array<llvm::StringRef, 7> kDimNames = {
    "batch", "global_batch", "batch_offset", "length0", "length1", "length2", "length3"};

/// A tensor may have this many elements for each sample, which keeps all size arithmetic in range.
constexpr int64_t kMaxElements = int64_t{1} << 40;

/// Arithmetic on factors stops here, rather than overflow. No valid extent reaches it.
constexpr int64_t kHugeFactor = int64_t{1} << 61;

std::optional<Extents> decode(mlir::RankedTensorType type) {
  llvm::SmallVector<llvm::StringRef> spelled(type.getNumDynamicDims(), kDimNames[0]);
  if (const auto encoding = llvm::dyn_cast_if_present<mlir::StringAttr>(type.getEncoding())) {
    spelled.clear();
    encoding.getValue().split(spelled, ',');
    if (spelled.size() != type.getNumDynamicDims()) return std::nullopt;
  }
  Extents shape;
  const llvm::StringRef *next = spelled.begin();
  for (const int64_t size : type.getShape()) {
    std::optional<Extent> extent =
        mlir::ShapedType::isDynamic(size) ? Extent::parse(*next++) : size;
    if (!extent) return std::nullopt;
    shape.push_back(*extent);
  }
  return shape;
}

}  // namespace

Extent::Extent(int64_t constant) { addTerm({}, constant); }
Extent::Extent(Dim dim) { addTerm({dim}, 1); }

void Extent::addTerm(std::vector<Dim> dims, int64_t factor) {
  llvm::sort(dims);
  int64_t &sum = terms_[dims];
  sum = std::min(sum + std::min(factor, kHugeFactor), kHugeFactor);
  if (sum == 0) terms_.erase(dims);
}

std::optional<Extent> Extent::parse(llvm::StringRef text) {
  Extent sum;
  for (const llvm::StringRef termText : llvm::split(text, '+')) {
    Extent term = 1;
    for (const llvm::StringRef word : llvm::split(termText, '*')) {
      int64_t number = 0;
      if (const auto *name = llvm::find(kDimNames, word.trim()); name != kDimNames.end()) {
        term = term * static_cast<Dim>(name - kDimNames.begin());
      } else if (!word.trim().getAsInteger(10, number) && number >= 0) {
        term = term * number;
      } else {
        return std::nullopt;
      }
    }
    sum = sum + term;
  }
  if (llvm::is_contained(llvm::make_second_range(sum.terms_), kHugeFactor)) return std::nullopt;
  return sum;
}

std::string Extent::str() const {
  llvm::SmallVector<std::string> parts;
  for (const auto &[dims, factor] : llvm::reverse(terms_)) {
    llvm::SmallVector<std::string> words;
    if (factor != 1 || dims.empty()) words.push_back(std::to_string(factor));
    for (const Dim dim : dims) words.emplace_back(kDimNames[static_cast<size_t>(dim)]);
    parts.push_back(llvm::join(words, "*"));
  }
  return parts.empty() ? "0" : llvm::join(parts, " + ");
}

bool Extent::isStatic() const { return *this == constant(); }

int64_t Extent::constant() const {
  const auto found = terms_.find({});
  return found == terms_.end() ? 0 : found->second;
}

bool Extent::uses(Dim dim) const {
  return llvm::any_of(terms_,
                      [&](const auto &term) { return llvm::is_contained(term.first, dim); });
}

bool Extent::usesLength() const {
  return llvm::any_of(kLengths, [&](Dim length) { return uses(length); });
}

bool Extent::isLength() const {
  return llvm::any_of(kLengths, [&](Dim length) { return *this == length; });
}

Extent Extent::replace(Dim from, Dim to) const {
  Extent result;
  for (const auto &[dims, factor] : terms_) {
    std::vector<Dim> replaced = dims;
    std::ranges::replace(replaced, from, to);
    result.addTerm(replaced, factor);
  }
  return result;
}

std::optional<Extent> Extent::divide(const Extent &divisor) const {
  if (divisor.terms_.size() != 1) return std::nullopt;
  const auto &[byDims, byFactor] = *divisor.terms_.begin();
  Extent result;
  for (const auto &[dims, factor] : terms_) {
    if (factor % byFactor != 0 || !std::ranges::includes(dims, byDims)) return std::nullopt;
    std::vector<Dim> rest;
    std::ranges::set_difference(dims, byDims, std::back_inserter(rest));
    result.addTerm(rest, factor / byFactor);
  }
  return result;
}

Extent operator+(Extent lhs, const Extent &rhs) {
  for (const auto &[dims, factor] : rhs.terms_) lhs.addTerm(dims, factor);
  return lhs;
}

Extent operator*(const Extent &lhs, const Extent &rhs) {
  Extent result;
  for (const auto &[leftDims, leftFactor] : lhs.terms_) {
    for (const auto &[rightDims, rightFactor] : rhs.terms_) {
      std::vector<Dim> dims = leftDims;
      llvm::append_range(dims, rightDims);
      int64_t factor = 0;
      if (llvm::MulOverflow(leftFactor, rightFactor, factor)) factor = kHugeFactor;
      result.addTerm(dims, factor);
    }
  }
  return result;
}

mlir::RankedTensorType tensorType(llvm::ArrayRef<Extent> shape, mlir::Type element) {
  llvm::SmallVector<int64_t> sizes;
  llvm::SmallVector<std::string> spelled;
  for (const Extent &extent : shape) {
    sizes.push_back(extent.isStatic() ? extent.constant() : mlir::ShapedType::kDynamic);
    if (!extent.isStatic()) spelled.push_back(extent.str());
  }
  mlir::Attribute encoding;
  if (llvm::any_of(spelled, [](llvm::StringRef text) { return text != kDimNames[0]; })) {
    encoding = mlir::StringAttr::get(element.getContext(), llvm::join(spelled, ", "));
  }
  return mlir::RankedTensorType::get(sizes, element, encoding);
}

mlir::RankedTensorType stackedType(mlir::Type one, const Extent &count) {
  Extents shape = shapeOf(one);
  shape.insert(shape.begin(), count);
  return tensorType(shape, llvm::cast<mlir::RankedTensorType>(one).getElementType());
}

bool hasValidExtents(mlir::Type type) {
  const auto tensor = llvm::cast<mlir::RankedTensorType>(type);
  const std::optional<Extents> shape = decode(tensor);
  if (!shape || tensorType(*shape, tensor.getElementType()) != tensor) return false;
  const Extent elements = product(*shape);
  return elements != 0 && llvm::all_of(elements.terms(), [](const auto &term) {
           return term.second <= kMaxElements;
         });
}

Extents shapeOf(mlir::Type type) {
  return decode(llvm::cast<mlir::RankedTensorType>(type)).value_or(Extents());
}

Extent product(llvm::ArrayRef<Extent> shape) {
  Extent result = 1;
  for (const Extent &extent : shape) result = result * extent;
  return result;
}

std::string describe(llvm::ArrayRef<Extent> shape) {
  const auto words = llvm::map_range(shape, [](const Extent &extent) { return extent.str(); });
  return "[" + llvm::join(words, ", ") + "]";
}

}  // namespace fleet::ir
