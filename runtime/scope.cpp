#include "fleet/scope.h"

#include "runtime/fail.h"

namespace fleet {

Tensor *Scope::find_var(std::string_view name) {
  const auto found = variables_->find(name);
  return found == variables_->end() ? nullptr : &found->second;
}

Tensor &Scope::var(const std::string &name, DType dtype, const Shape &shape) {
  Tensor &tensor = variables_->try_emplace(name, dtype, shape).first->second;
  if (tensor.dtype() != dtype || tensor.shape() != shape) {
    fail("variable '{}' is {} {} in the scope, but the program needs {} {}; use a new Scope", name,
         to_string(tensor.dtype()), to_string(tensor.shape()), to_string(dtype), to_string(shape));
  }
  return tensor;
}

std::vector<std::string> Scope::var_names() const {
  std::vector<std::string> names;
  names.reserve(variables_->size());
  for (const auto &[name, tensor] : *variables_) names.push_back(name);
  return names;
}

}  // namespace fleet
