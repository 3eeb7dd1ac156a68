// How a tensor's type holds its extents.

#include <functional>

#include "ir/extent.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "mlir/IR/BuiltinAttributes.h"

namespace fleet::ir {
namespace {

/// A tensor may have this many elements for each sample, which keeps all size arithmetic in range.
constexpr int64_t kMaxElements = int64_t{1} << 40;

/// The extents in a type's encoding. A program has few such texts, and asks for them all the time.
struct Spelling {
  explicit Spelling(llvm::StringRef text) {
    const std::optional<Extents> parsed = parseExtents(text);
    isValid = parsed.has_value();
    extents = parsed.value_or(Extents());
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
                      [](const auto &term) { return std::abs(term.second) <= kMaxElements; });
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
