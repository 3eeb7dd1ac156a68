#pragma once

#include "runtime/executor/session.h"

namespace fleet::runtime {

/// The variables of a job that has a mesh, joined in the host's memory, for testing, saving and
/// loading. What no trainer divides is shared with the trainer's own scope.
class WholeModel {
 public:
  enum class Contents : std::uint8_t { Model, ModelAndState };

  /// All trainers make theirs at once, after their steps with `main`. Only those that `keep` the
  /// variables need the memory for more than one.
  WholeModel(Session &session, const Session::Main &main, const plan::Holdings &holdings, Scope own,
             Contents contents, bool keep, Scope whole = {});

  [[nodiscard]] const Scope &scope() const { return whole_; }
  /// As a process alone would have them.
  [[nodiscard]] plan::Holdings holdings() const;

  /// Gives this trainer its parts of what scope() has now.
  void giveBack();

 private:
  void gather(Group &trainers, const plan::Holding &holding, bool keep);

  const plan::Job &job_;
  int rank_;
  plan::Holdings parts_;
  Scope own_, whole_;
};

}  // namespace fleet::runtime
