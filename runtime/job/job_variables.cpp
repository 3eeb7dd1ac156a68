#include "runtime/job/job_variables.h"

#include "runtime/base/storage.h"
#include "runtime/tables/shards.h"

namespace fleet::runtime {

WholeState JobVariables::wholeState(const plan::Holdings &holdings, Scope scope,
                                    bool reachesServers) {
  const ProcessId self = membership_.self();
  const bool hasServers = reachesServers && !self.server && membership_.job().servers() > 0;
  if (hasServers) membership_.requireNotLeft();
  if (hasServers && !client_) fail("this trainer has not run the startup program");
  return {holdings, self, std::move(scope), store_, hasServers ? client_.get() : nullptr};
}

void JobVariables::watchEdits(plan::Holdings holdings, Scope scope) {
  edits_.emplace(membership_.job(), membership_.self().index, std::move(holdings),
                 std::move(scope));
}

void JobVariables::forgetEdits() {
  if (edits_) edits_->take();
}

WholeState JobVariables::editedOnServers(const std::function<bool(const std::string &)> &isNamed) {
  plan::Holdings served;
  std::ranges::copy_if(edits_->holdings(), std::back_inserter(served), [&](const auto &holding) {
    return holding.has_server() && isNamed(holding.name());
  });
  return wholeState(served, edits_->scope(), /*reachesServers=*/true);
}

JobVariables::Values JobVariables::servedAmong(std::span<const std::string> names) {
  const WholeState served =
      editedOnServers([&](const std::string &name) { return std::ranges::count(names, name) > 0; });
  Scope scope = edits_->scope();
  Values values;
  for (const plan::Holding &variable : served.variables())
    values[variable.name()] = variableIn(scope, variable.name());
  return values;
}

void JobVariables::assignOnServers(const Values &values) {
  WholeState served =
      editedOnServers([&](const std::string &name) { return values.contains(name); });
  for (const auto &[name, value] : values) served.assign(name, value);
}

WholeState JobVariables::denseBlocks(Scope scope) {
  plan::Holdings blocks;
  for (const plan::Block &block : membership_.job().blocks()) {
    if (block.kind() != plan::Block::DENSE) continue;
    plan::Holding &held = blocks.emplace_back();
    held.set_name(block.variable());
    held.set_local(block.name());
    held.set_server(block.server());
    held.set_first(block.begin() * block.width());
    held.set_count((block.end() - block.begin()) * block.width());
  }
  return wholeState(blocks, std::move(scope), /*reachesServers=*/true);
}

void JobVariables::readFromServers(Scope scope) {
  WholeState served = denseBlocks(scope);
  for (const plan::Holding &variable : served.variables()) {
    const Tensor &own = variableIn(scope, variable.name());
    served.read(variable.name(), 0, own);
    Storage::of(own)->noteEdit();
  }
}

Scope JobVariables::copyWithServerValues(Scope scope) {
  Scope copy = scope.with_new_variables();
  for (const std::string &name : scope.var_names()) {
    const Tensor &own = variableIn(scope, name);
    copy.var(name, own.dtype(), own.shape()) = own;
  }
  WholeState served = denseBlocks(scope);
  for (const plan::Holding &variable : served.variables()) {
    Tensor &value = *copy.find_var(variable.name());
    value = Tensor(value.dtype(), value.shape());
    served.read(variable.name(), 0, value);
  }
  return copy;
}

}  // namespace fleet::runtime
