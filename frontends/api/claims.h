#pragma once

// Programs number their layers and learning rates from 0, so two models in one scope can take the
// same variable by accident. A claim lets the first of them notice that before it runs again.

#include <map>
#include <memory>
#include <span>
#include <string>

#include "fleet/scope.h"

namespace fleet::frontend {

/// The variables of one program whose names the user did not choose. A copy shares its claims.
class Claims {
 public:
  /// Claims a parameter or buffer for the layer at `place`, a line of the user's.
  void addParameter(const std::string &name, std::string place);
  /// Claims the variable of a learning rate, whose settings `schedule` spells out.
  void addRate(const std::string &name, std::string place, std::string schedule, bool isConstant);
  void remove(const std::string &name) { claims_.erase(name); }
  /// Those of a clone for testing, which has no learning rate.
  [[nodiscard]] Claims forTest() const;

  /// Notes that one startup program has started these programs in `scope`, in this order. Only
  /// those that train take variables from each other: another is taken to read a model on purpose.
  static void noteStartup(std::span<const Claims> programs, Scope scope);
  /// Throws if another model has since started one of these variables in `scope`.
  void requireOwn(Scope scope) const;

 private:
  struct Claim;

  [[nodiscard]] bool trains() const;

  std::map<std::string, std::shared_ptr<Claim>> claims_;
};

}  // namespace fleet::frontend
