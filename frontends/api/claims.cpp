#include "frontends/api/claims.h"

#include <algorithm>
#include <mutex>
#include <optional>

#include "runtime/base/fail.h"
#include "runtime/base/storage.h"

namespace fleet::frontend {

struct Claims::Claim {
  std::string place;
  std::optional<std::string> schedule;  ///< The schedule's settings, if this is a learning rate.
  bool isConstant = false;              ///< Whether this is a learning rate without a step counter.
  /// The memory of the variable that the program last initialised.
  std::weak_ptr<runtime::Storage> storage;
  /// The place of another claim that has initialised the variable since.
  std::optional<std::string> rival;

  /// Whether both claims can use one variable: as equal constants, or in a model that is built
  /// twice.
  [[nodiscard]] bool agreesWith(const Claim &other, bool sharesStartup) const {
    return schedule == other.schedule && (isConstant || (sharesStartup && place == other.place));
  }

  [[nodiscard]] bool isOf(const Tensor *variable) const {
    return variable != nullptr && storage.lock() == runtime::Storage::of(*variable);
  }

  /// Guards the claims of all programs.
  static inline std::mutex mutex;
};

void Claims::addParameter(const std::string &name, std::string place) {
  claims_[name] = std::make_shared<Claim>(Claim{.place = std::move(place)});
}

void Claims::addRate(const std::string &name, std::string place, std::string schedule,
                     bool isConstant) {
  claims_[name] = std::make_shared<Claim>(Claim{std::move(place), std::move(schedule), isConstant});
}

Claims Claims::forTest() const {
  Claims copy = *this;
  std::erase_if(copy.claims_, [](const auto &entry) { return entry.second->schedule.has_value(); });
  return copy;
}

bool Claims::trains() const {
  return std::ranges::any_of(claims_,
                             [](const auto &entry) { return entry.second->schedule.has_value(); });
}

void Claims::noteStartup(std::span<const Claims> programs, Scope scope) {
  static std::map<std::string, std::vector<std::weak_ptr<Claim>>> startedByName;
  const std::scoped_lock lock(Claim::mutex);
  const auto isStartedHere = [&](const std::string &name, const std::shared_ptr<Claim> &claim) {
    return std::ranges::any_of(programs, [&](const Claims &program) {
      return program.claims_.contains(name) && program.claims_.at(name) == claim;
    });
  };
  for (const Claims &program : programs) {
    if (!program.trains()) continue;
    for (const auto &[name, claim] : program.claims_) {
      const Tensor *variable = scope.find_var(name);
      if (variable == nullptr) continue;
      std::vector<std::weak_ptr<Claim>> &started = startedByName[name];
      std::erase_if(started, [&](const auto &old) { return old.expired() || old.lock() == claim; });
      for (const std::weak_ptr<Claim> &old : started) {
        const std::shared_ptr<Claim> other = old.lock();
        if (other && other->isOf(variable) &&
            !other->agreesWith(*claim, isStartedHere(name, other)))
          other->rival = claim->place;
      }
      claim->storage = runtime::Storage::of(*variable);
      claim->rival.reset();
      started.push_back(claim);
    }
  }
}

void Claims::requireOwn(Scope scope) const {
  const std::scoped_lock lock(Claim::mutex);
  for (const auto &[name, claim] : claims_) {
    if (!claim->rival || !claim->isOf(scope.find_var(name))) continue;
    if (claim->schedule) {
      fail(
          "{}: the optimizer at {} also keeps its learning rate in '{}' of this scope; "
          "give each model its own Scope, or each optimizer a LearningRate::numbered, which Python "
          "does for those under one unique_name.guard",
          claim->place, *claim->rival, name);
    }
    fail(
        "{}: another model, built at {}, also numbered a variable '{}', and its startup program "
        "has overwritten that in this scope; give each model its own Scope, or build both under "
        "one unique_name::Guard; to share a parameter, name it in its ParamAttr",
        claim->place, *claim->rival, name);
  }
}

}  // namespace fleet::frontend
