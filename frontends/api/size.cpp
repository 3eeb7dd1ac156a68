#include "fleet/size.h"

#include "fleet/compose.h"
#include "frontends/api/graph.h"

namespace fleet {

Size frontend::Access::size(const Extent &extent) {
  Size size(extent.isStatic() ? extent.constant() : 0);
  if (!extent.isStatic()) size.expression_ = extent.str();
  return size;
}

ir::Extent frontend::Access::extent(const Size &size) {
  return size.is_fixed() ? Extent(size.number_) : Extent::of(size.expression_);
}

SizeList frontend::sizesOf(ArrayRef<Extent> extents) {
  const auto sizes = llvm::map_range(extents, Access::size);
  return {sizes.begin(), sizes.end()};
}

ir::Extents frontend::extentsOf(const SizeList &sizes) {
  return Extents(llvm::map_range(sizes, Access::extent));
}

using frontend::Access;

std::int64_t Size::fixed() const {
  if (!is_fixed()) layers::refuse("it needs a fixed size, but this one is " + expression_);
  return number_;
}

Size operator+(const Size &x, const Size &y) {
  return Access::size(Access::extent(x) + Access::extent(y));
}
Size operator-(const Size &x, const Size &y) {
  return Access::size(Access::extent(x) - Access::extent(y));
}
Size operator*(const Size &x, const Size &y) {
  return Access::size(Access::extent(x) * Access::extent(y));
}

Size operator/(const Size &x, const Size &y) {
  if (y.is_fixed() && y.fixed() > 0) return Access::size(Access::extent(x).floorDivide(y.fixed()));
  const std::optional<ir::Extent> quotient = Access::extent(x).divide(Access::extent(y));
  if (!quotient) layers::refuse("cannot divide a size of " + to_string(x) + " by " + to_string(y));
  return Access::size(*quotient);
}

std::string to_string(const Size &size) { return Access::extent(size).str(); }

Size product(const SizeList &sizes) {
  return Access::size(ir::product(frontend::extentsOf(sizes)));
}

std::string to_string(const SizeList &sizes) { return ir::describe(frontend::extentsOf(sizes)); }

}  // namespace fleet
