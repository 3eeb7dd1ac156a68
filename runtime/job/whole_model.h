#pragma once

#include "runtime/job/trainer_session.h"

namespace fleet::runtime {

/// The variables of a job that has a mesh, joined in the host's memory, for testing, saving and
/// loading. What no trainer divides is shared with the trainer's own scope.
class WholeModel {
 public:
  using Contents = JobVariables::Contents;

  /// All trainers make their WholeModel at once, after their steps with `main`. Only trainers that
  /// `keep` the result need the memory for more than one variable.
  WholeModel(TrainerSession &session, const MainFunction &main, const plan::Holdings &holdings,
             Scope own, Contents contents, bool keep, Scope whole = {});
  /// For trainers that have met already.
  WholeModel(const plan::Job &job, Group &trainers, const plan::Holdings &holdings, Scope own,
             Contents contents, bool keep);

  [[nodiscard]] const Scope &scope() const { return whole_; }
  /// The holdings as a process alone would have them.
  [[nodiscard]] plan::Holdings holdings() const;

  /// Gives this trainer its parts of what scope() has now.
  void giveBack();

 private:
  void choose(const plan::Holdings &holdings, Contents contents);
  void gather(Group &trainers, const plan::Holding &holding, bool keep);

  const plan::Job &job_;
  int rank_;
  plan::Holdings parts_;
  Scope own_, whole_;
};

}  // namespace fleet::runtime
