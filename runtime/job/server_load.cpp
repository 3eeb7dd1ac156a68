#include "runtime/job/server_load.h"

#include "runtime/base/storage.h"
#include "runtime/core/binding.h"
#include "runtime/tables/shards.h"
#include "runtime/tables/steps.h"

namespace fleet::runtime {
namespace {

/// On the first server, a flag for each holding: whether it is kept, under this name and its own. A
/// last flag says whether the server has loaded anything.
constexpr const char *kForTrainers = "@FOR_TRAINERS@";

Tensor &flagsIn(Scope &scope, const plan::Holdings &holdings) {
  return scope.var(kForTrainers, DType::Int32, {std::ssize(holdings) + 1});
}

}  // namespace

void offerLoadedVariables(const plan::Holdings &holdings, Scope scope) { flagsIn(scope, holdings); }

void loadOnServer(const SavedFiles &files, const plan::Holdings &holdings, int server,
                  Scope scope) {
  VariableStore store;
  WholeState own(holdings, {.server = true, .index = server}, scope, store, nullptr);
  loadSaved(files, own);
  if (server != 0) return;

  Scope trainer;
  WholeState kept(holdings, {}, trainer, store, nullptr);
  for (const plan::Holding &variable : kept.variables()) {
    if (isHashed(variable)) {
      fail(
          "the trainers hold the frozen table '{}', which a server cannot load for them; have them "
          "call load_persistables(), and give init_server() no path",
          variable.name());
    }
    trainer.var(variable.name(), toDType(variable.dtype()),
                {variable.shape().begin(), variable.shape().end()});
  }
  const std::span flags = flagsIn(scope, holdings).values<std::int32_t>();
  flags.back() = 1;
  for (const std::string &name : loadSaved(files, kept).names) {
    const Tensor &value = variableIn(trainer, name);
    scope.var(kForTrainers + name, value.dtype(), value.shape()) = value;
    const auto isOfTrainers = [&](const plan::Holding &holding) {
      return holding.name() == name && !holding.has_server();
    };
    flags[std::ranges::find_if(holdings, isOfTrainers) - holdings.begin()] = 1;
  }
}

bool takeLoadedOnServer(JobVariables &variables, const plan::Holdings &holdings, Scope scope) {
  const auto fetch = [&](const std::string &name, const Tensor &value) {
    plan::Holding kept;
    kept.set_name(name);
    kept.set_local(name);
    kept.set_server(0);
    kept.set_count(value.numel());
    variables.wholeState({kept}, scope, /*reachesServers=*/true).read(name, 0, value);
  };
  const Tensor flags(DType::Int32, {std::ssize(holdings) + 1});
  fetch(kForTrainers, flags);
  for (std::size_t index = 0; index < holdings.size(); ++index) {
    if (flags.values<std::int32_t>()[index] == 0) continue;
    const Tensor &variable = variableIn(scope, holdings[index].name());
    fetch(kForTrainers + holdings[index].name(), variable);
    Storage::of(variable)->noteEdit();
  }
  return flags.values<std::int32_t>().back() != 0;
}

}  // namespace fleet::runtime
