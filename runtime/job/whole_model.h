#pragma once

#include "runtime/job/session.h"

namespace fleet::runtime {

/// The variables of a job that has a mesh, joined in the host's memory, for testing, saving and
/// loading. What no trainer divides is shared with the trainer's own scope.
class WholeModel {
 public:
  using Contents = Session::Contents;

  /// All trainers make theirs at once, after their steps with `main`. Only those that `keep` the
  /// variables need the memory for more than one.
  WholeModel(Session &session, const Session::Main &main, const plan::Holdings &holdings, Scope own,
             Contents contents, bool keep, Scope whole = {});
  /// The same for trainers that have met already.
  WholeModel(const plan::Job &job, Group &trainers, const plan::Holdings &holdings, Scope own,
             Contents contents, bool keep);

  [[nodiscard]] const Scope &scope() const { return whole_; }
  /// As a process alone would have them.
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
