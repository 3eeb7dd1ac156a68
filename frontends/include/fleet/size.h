#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace fleet {

namespace frontend {
struct Access;
}  // namespace frontend

/// The size of a dimension: a number, or an expression in the batch and the other sizes that only a
/// step knows, such as `2*batch` or `length0 - 1`.
class Size {
 public:
  Size(std::int64_t number = 0) : number_(number) {}

  /// Whether the size is the same number in every step.
  [[nodiscard]] bool is_fixed() const { return expression_.empty(); }
  /// That number. Throws a CompileError if the size is not fixed.
  [[nodiscard]] std::int64_t fixed() const;

  friend Size operator+(const Size &x, const Size &y);
  friend Size operator-(const Size &x, const Size &y);
  friend Size operator*(const Size &x, const Size &y);
  /// Rounds down. `y` is a fixed positive number, or else divides `x` in every step.
  friend Size operator/(const Size &x, const Size &y);
  /// Whether the two are equal in every step.
  friend bool operator==(const Size &x, const Size &y) = default;
  friend std::string to_string(const Size &size);

 private:
  friend frontend::Access;

  std::int64_t number_;
  std::string expression_;
};

/// The sizes of a tensor's dimensions, outermost first.
using SizeList = std::vector<Size>;

[[nodiscard]] Size product(const SizeList &sizes);
[[nodiscard]] std::string to_string(const SizeList &sizes);  ///< As in "[batch, 3]".

}  // namespace fleet
