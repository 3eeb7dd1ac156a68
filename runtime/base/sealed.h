#pragma once

// The header that protects a stored file. A sealed file is a line with its kind and version, a line
// with the body's checksum, and the body.

#include <string>
#include <string_view>

namespace fleet::runtime {

struct Seal {
  std::string_view kind;  ///< The kind of file, such as "plan".
  int version;
  std::string_view hint;  ///< Text that ends the error about a file of another kind.

  [[nodiscard]] std::string close(std::string_view body) const;
  /// Returns the body. Throws if `contents`, which errors call `name`, are of another kind or
  /// version, or damaged.
  [[nodiscard]] std::string_view open(std::string_view contents, std::string_view name) const;
};

}  // namespace fleet::runtime
