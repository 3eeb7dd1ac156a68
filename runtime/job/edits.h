#pragma once

#include "fleet/scope.h"
#include "runtime/distributed/cluster/cluster.h"
#include "runtime/plan/holding.h"

namespace fleet::runtime {

/// What a program has changed by hand in a trainer's scope, with `Tensor::set` or `Table::set`.
class Edits {
 public:
  /// Watches those of the job's `holdings` that are in the scope, from now on.
  Edits(const plan::Job &job, int rank, plan::Holdings holdings, Scope scope);

  [[nodiscard]] const plan::Holdings &holdings() const { return holdings_; }
  [[nodiscard]] const Scope &scope() const { return scope_; }

  [[nodiscard]] bool any() const;
  /// The time of the last edit of a parameter or a buffer.
  [[nodiscard]] std::uint64_t lastOfModel() const;
  /// Runs a closing step, whose update belongs to the time before the parameters that have been
  /// set since noteStep(). Those parameters keep their values, as new edits.
  void keepThrough(const std::function<void()> &closingStep);
  void noteStep();
  /// The names of the edited variables, which then count as unedited.
  std::vector<std::string> take();
  /// Gives each edited variable's value to all trainers that hold it, and returns the names. All
  /// trainers call this at once. Throws if two trainers have given one variable different values.
  std::vector<std::string> share(Group &trainers);

 private:
  struct Watched {
    std::size_t holding;
    Tensor *variable;  ///< Null for a hash table.
    Table *table;
  };
  /// What a trainer tells the others about one of its edits.
  struct Notice {
    std::uint64_t holding, hash;
  };

  [[nodiscard]] bool isEdited(const Watched &watched) const;
  /// For each edited holding, the hash of its value on each trainer that has edited it.
  std::map<std::size_t, std::map<int, std::uint64_t>> gatherNotices(Group &trainers);
  void spread(Group &trainers, const plan::Holding &holding,
              const std::map<int, std::uint64_t> &editors);

  const plan::Job &job_;
  int rank_;
  plan::Holdings holdings_;
  Scope scope_;
  std::vector<Watched> watched_;
  std::uint64_t since_ = 0;
  std::uint64_t stepped_ = 0;
};

}  // namespace fleet::runtime
