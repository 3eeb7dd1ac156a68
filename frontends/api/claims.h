#pragma once

// Programs number their layers and learning rates from 0, so two models in one scope can take the
// same variable by accident. A claim lets the first model notice the clash before it runs again.

#include <map>
#include <memory>
#include <span>
#include <string>

#include "fleet/scope.h"

namespace fleet::frontend {

/// The variables of one program whose names the user did not choose. A copy shares its claims.
class Claims {
 public:
  /// Claims a parameter or buffer for the layer at `place`, a line of the user's code.
  void addParameter(const std::string &name, std::string place);
  /// Claims the variable of a learning rate, whose settings `schedule` spells out.
  void addRate(const std::string &name, std::string place, std::string schedule, bool isConstant);
  void remove(const std::string &name) { claims_.erase(name); }
  /// Returns the claims of a clone for testing, which has no learning rate.
  [[nodiscard]] Claims forTest() const;

  /// Records that one startup program has initialised the variables of `programs` in `scope`, in
  /// this order. Only programs that train can clash: any other program is taken to read a model on
  /// purpose.
  static void noteStartup(std::span<const Claims> programs, Scope scope);
  /// Throws if another model has since initialised one of the claimed variables in `scope`.
  void requireOwn(Scope scope) const;

 private:
  struct Claim;

  [[nodiscard]] bool trains() const;

  std::map<std::string, std::shared_ptr<Claim>> claims_;
};

}  // namespace fleet::frontend
