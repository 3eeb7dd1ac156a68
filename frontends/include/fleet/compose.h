#pragma once

// Making one layer out of others.
//
//   Variable softsign(const Variable &x, Where where) {
//     return compose("softsign", where, [&] { return x / (1 + abs(x)); });
//   }

#include <string>
#include <vector>

#include "fleet/program.h"

namespace fleet::layers {

/// While a Composition lives, the layers that this thread calls are parts of one layer. Their ops
/// and errors have its `kind` and its line, and their results have no names. Unless `finish` is
/// called, what they have added is taken out again. Compositions may nest.
class Composition {
 public:
  Composition(const char *kind, const Where &where);
  ~Composition();
  Composition(const Composition &) = delete;
  Composition &operator=(const Composition &) = delete;

  /// Names the results, like `softsign_0.tmp_0`. The other results of the parts cease to exist.
  Variable finish(const Variable &result);
  std::vector<Variable> finish(const std::vector<Variable> &results);

  struct State;

 private:
  std::unique_ptr<State> state_;
};

/// Calls `build`, which returns a Variable or a vector of them, as one layer.
template <typename Build>
auto compose(const char *kind, const Where &where, const Build &build) {
  Composition composition(kind, where);
  return composition.finish(build());
}

/// Throws a CompileError that begins with the line and the kind of the layer being composed.
[[noreturn]] void refuse(const std::string &why);
/// Does the same with a DTypeError.
[[noreturn]] void refuse_dtype(const std::string &why);

/// The number from 0 of the dimension `axis`, which counts from the end if it is negative. Refuses
/// an axis that `rank` dimensions do not have.
[[nodiscard]] int axis_in(int axis, int rank);

}  // namespace fleet::layers
