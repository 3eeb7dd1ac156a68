// How a trainer's Session moves variables between its scope and the servers, outside the steps.

#include "runtime/base/storage.h"
#include "runtime/job/session.h"
#include "runtime/server/communicator.h"

namespace fleet::runtime {

void Session::watchEdits(plan::Holdings holdings, Scope scope) {
  edits_.emplace(job_, role_.worker_index(), std::move(holdings), std::move(scope));
}

void Session::forgetEdits() {
  if (edits_) edits_->take();
}

void Session::sendToServers(std::span<const std::string> names) {
  if (!communicator_) return;
  Scope scope = edits_->scope();
  plan::Holdings served;
  std::ranges::copy_if(edits_->holdings(), std::back_inserter(served), [&](const auto &holding) {
    return holding.has_server() && std::ranges::count(names, holding.name()) > 0;
  });
  if (served.empty()) return;
  // Settling overwrites an asynchronous trainer's copies.
  std::map<std::string, Tensor> values;
  WholeState servers = wholeState(served, scope, /*reachesServers=*/true);
  for (const plan::Holding &variable : servers.variables()) {
    const Tensor &own = variableIn(scope, variable.name());
    values[variable.name()] = relay_ ? own.clone() : own;
  }
  settle();
  for (const auto &[name, value] : values) servers.set(name, value);
  settle();
}

void Session::sendEditsFreely() {
  if (hasEdits()) sendToServers(edits_->take());
}

WholeState Session::wholeState(const plan::Holdings &holdings, Scope scope, bool reachesServers) {
  const bool hasServers = reachesServers && role_.is_worker() && role_.server_num() > 0;
  if (hasServers && ended_) fail("this process has already left its job");
  if (hasServers && !started_) fail("this trainer has not run the startup program");
  return {holdings, self(), std::move(scope), shelf_,
          hasServers ? communicator_->client().get() : nullptr};
}

WholeState Session::serversBlocks(Scope scope) {
  plan::Holdings blocks;
  for (const plan::Block &block : job_.blocks()) {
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

void Session::takeServersValues(Scope scope) {
  if (!communicator_) return;
  WholeState served = serversBlocks(scope);
  for (const plan::Holding &variable : served.variables()) {
    const Tensor &own = variableIn(scope, variable.name());
    served.read(variable.name(), 0, own);
    Storage::of(own)->noteEdit();
  }
  settle();
  forgetEdits();
}

Scope Session::withServersValues(Scope scope) {
  if (!relay_ || isRetired_) return scope;
  sendEditsFreely();
  communicator_->flush();
  Scope copy = scope.with_new_variables();
  for (const std::string &name : scope.var_names()) {
    const Tensor &own = variableIn(scope, name);
    copy.var(name, own.dtype(), own.shape()) = own;
  }
  WholeState served = serversBlocks(scope);
  for (const plan::Holding &variable : served.variables()) {
    Tensor &value = *copy.find_var(variable.name());
    value = Tensor(value.dtype(), value.shape());
    served.read(variable.name(), 0, value);
  }
  return copy;
}

}  // namespace fleet::runtime
