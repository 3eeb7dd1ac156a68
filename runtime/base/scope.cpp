#include "fleet/scope.h"

#include "runtime/base/fail.h"
#include "runtime/base/memory.h"

namespace fleet {
namespace {

std::vector<std::string> keysOf(const auto &map) {
  std::vector<std::string> names;
  names.reserve(map.size());
  for (const auto &[name, value] : map) names.push_back(name);
  return names;
}

}  // namespace

Tensor *Scope::find_var(std::string_view name) {
  const auto found = variables_->find(name);
  return found == variables_->end() ? nullptr : &found->second;
}

Tensor &Scope::var(const std::string &name, DType dtype, const Shape &shape) try {
  Tensor &tensor = variables_->try_emplace(name, dtype, shape).first->second;
  if (tensor.dtype() != dtype || tensor.shape() != shape) {
    fail("variable '{}' is {} {} in the scope, but the program needs {} {}; use a new Scope", name,
         to_string(tensor.dtype()), to_string(tensor.shape()), to_string(dtype), to_string(shape));
  }
  return tensor;
} catch (...) {
  rethrowNamingMemory(fmt::format("variable '{}'", name));
}

std::vector<std::string> Scope::var_names() const { return keysOf(*variables_); }

Table *Scope::find_table(std::string_view name) {
  const auto found = tables_->find(name);
  return found == tables_->end() ? nullptr : found->second.get();
}

void Scope::set_table(const std::string &name, std::shared_ptr<Table> table) {
  (*tables_)[name] = std::move(table);
}

std::vector<std::string> Scope::table_names() const { return keysOf(*tables_); }

Scope Scope::with_new_variables() const {
  Scope other;
  other.tables_ = tables_;
  return other;
}

}  // namespace fleet
