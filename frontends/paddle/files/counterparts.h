#pragma once

// What each op of Paddle 3 is in Paddle 2, whose operands and results have names.

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace fleet::paddle {

struct Counterpart {
  /// An operand becomes the attribute if it is a constant, and otherwise the input. Either name may
  /// be empty. An operand with neither name has no effect on the results.
  struct Operand {
    std::string input, attribute;
  };

  std::string type;
  std::vector<Operand> operands;
  std::vector<std::string> results;
  std::map<std::string, std::string> renamed;  ///< The attributes that have other names.
  std::vector<std::string> flags;              ///< Further attributes, which are true.
};

/// Null for an op that Fleet does not know. `name` is like `conv2d`.
[[nodiscard]] const Counterpart *counterpartOf(std::string_view name);

}  // namespace fleet::paddle
