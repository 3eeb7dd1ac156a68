#include "ir/extent.h"

#include <algorithm>
#include <array>
#include <functional>
#include <iterator>

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/MathExtras.h"
#include "mlir/IR/BuiltinAttributes.h"

namespace fleet::ir {
namespace {

constexpr std::array<llvm::StringRef, 8> kDimNames = {
    "batch", "global_batch", "batch_offset", "length0", "length1", "length2", "length3", "rank"};

/// A tensor may have this many elements for each sample, which keeps all size arithmetic in range.
constexpr int64_t kMaxElements = int64_t{1} << 40;

/// Arithmetic on factors stops here, rather than overflow. No valid extent reaches it.
constexpr int64_t kHugeFactor = int64_t{1} << 61;

/// The extents in a type's encoding. A program has few such texts, and asks for them all the time.
struct Spelling {
  explicit Spelling(llvm::StringRef text) {
    for (const llvm::StringRef part : llvm::split(text, ',')) {
      const std::optional<Extent> extent = Extent::parse(part);
      isValid = isValid && extent.has_value();
      extents.push_back(extent.value_or(0));
    }
    isCanonical = llvm::none_of(extents, std::mem_fn(&Extent::isStatic)) && spell(extents) == text;
  }

  static const Spelling &of(mlir::StringAttr encoding) {
    thread_local llvm::StringMap<Spelling> known;
    return known.try_emplace(encoding.getValue(), encoding.getValue()).first->second;
  }

  /// Empty if `batch` is the only extent that is not static.
  static std::string spell(llvm::ArrayRef<Extent> shape) {
    const auto isPlain = [](const Extent &each) { return each.isStatic() || each == Dim::Batch; };
    if (llvm::all_of(shape, isPlain)) return {};
    std::string text;
    for (const Extent &extent : shape) {
      if (!extent.isStatic()) text += (text.empty() ? "" : ", ") + extent.str();
    }
    return text;
  }

  Extents extents;
  bool isValid = true;
  bool isCanonical = false;
};

std::optional<Extents> decode(mlir::RankedTensorType type) {
  const Extent *next = nullptr;
  if (const auto encoding = llvm::dyn_cast_if_present<mlir::StringAttr>(type.getEncoding())) {
    const Spelling &spelling = Spelling::of(encoding);
    if (!spelling.isValid || spelling.extents.size() != type.getNumDynamicDims())
      return std::nullopt;
    next = spelling.extents.begin();
  }
  Extents shape;
  for (const int64_t size : type.getShape()) {
    if (mlir::ShapedType::isStatic(size)) {
      shape.emplace_back(size);
    } else {
      shape.push_back(next != nullptr ? *next++ : Dim::Batch);
    }
  }
  return shape;
}

}  // namespace

Extent::Extent(int64_t constant) { addTerm({}, constant); }
Extent::Extent(Dim dim) { addTerm({dim}, 1); }

void Extent::addTerm(Dims dims, int64_t factor) {
  llvm::sort(dims);
  auto *term = llvm::partition_point(terms_, [&](const auto &each) { return each.first < dims; });
  if (term == terms_.end() || term->first != dims) term = terms_.insert(term, {std::move(dims), 0});
  term->second = std::min(term->second + std::min(factor, kHugeFactor), kHugeFactor);
  if (term->second == 0) terms_.erase(term);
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

bool Extent::isStatic() const { return terms_.empty() || terms_.back().first.empty(); }

int64_t Extent::constant() const {
  return !terms_.empty() && terms_.front().first.empty() ? terms_.front().second : 0;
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
    Dims replaced = dims;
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
    Dims rest;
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
      Extent::Dims dims = leftDims;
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
  for (const Extent &extent : shape)
    sizes.push_back(extent.isStatic() ? extent.constant() : mlir::ShapedType::kDynamic);
  const std::string text = Spelling::spell(shape);
  const auto encoding = text.empty() ? nullptr : mlir::StringAttr::get(element.getContext(), text);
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
  const auto text = llvm::dyn_cast_if_present<mlir::StringAttr>(tensor.getEncoding());
  if (!shape || (tensor.getEncoding() && !(text && Spelling::of(text).isCanonical))) return false;
  const Extent elements = product(*shape);
  return elements != 0 && !elements.uses(Dim::Rank) &&
         llvm::all_of(elements.terms(),
                      [](const auto &term) { return term.second <= kMaxElements; });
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
