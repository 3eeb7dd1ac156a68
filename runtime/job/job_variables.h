#pragma once

#include "runtime/job/edits.h"
#include "runtime/job/job_membership.h"
#include "runtime/saving/whole_state.h"

namespace fleet::runtime {

/// A trainer's access to the job's variables outside the steps, wherever the variables are, and the
/// edits that the user's program has made to them.
class JobVariables {
 public:
  /// Which of the variables that a mesh divides are to be joined.
  enum class Contents : std::uint8_t { Model, ModelAndState };
  /// A trainer's share of joining the divided variables. With `keep`, the result is for it.
  using Joiner = std::function<void(Group &trainers, Contents, bool keep)>;
  using Values = std::map<std::string, Tensor>;

  explicit JobVariables(const JobMembership &membership) : membership_(membership) {}

  /// Without `reachesServers`, or without servers, the result has only what this process holds.
  [[nodiscard]] WholeState wholeState(const plan::Holdings &holdings, Scope scope,
                                      bool reachesServers);

  /// From now on, what the program sets in `scope` reaches the whole job at its next step.
  void watchEdits(plan::Holdings holdings, Scope scope);
  /// For values that every process has loaded by itself.
  void forgetEdits();
  /// When the program last set a parameter or a buffer, on the clock of Storage::editTime().
  [[nodiscard]] std::uint64_t lastEdit() const { return edits_ ? edits_->lastOfModel() : 0; }

  /// Says what TrainerSession::requestJoin() has each trainer do.
  void setJoiner(Joiner joiner) { joiner_ = std::move(joiner); }

  // The rest is for the session and its pace.

  void connect(std::shared_ptr<ServerClient> client) { client_ = std::move(client); }
  /// Null without servers, and before the startup program.
  [[nodiscard]] ServerClient *client() const { return client_.get(); }
  /// Null before watchEdits().
  [[nodiscard]] Edits *edits() { return edits_ ? &*edits_ : nullptr; }
  [[nodiscard]] bool hasEdits() const { return edits_ && edits_->any(); }
  [[nodiscard]] const Joiner &joiner() const { return joiner_; }

  /// The trainer's copies of those of the named, watched variables that servers hold.
  [[nodiscard]] Values servedAmong(std::span<const std::string> names);
  /// Gives the servers the values of such variables.
  void assignOnServers(const Values &values);
  /// Overwrites the trainer's copies of the servers' dense parameters with the servers' values.
  void readFromServers(Scope scope);
  /// A scope that shares the variables of `scope`, but has the servers' values of those parameters.
  [[nodiscard]] Scope copyWithServerValues(Scope scope);

 private:
  [[nodiscard]] WholeState editedOnServers(const std::function<bool(const std::string &)> &isNamed);
  [[nodiscard]] WholeState denseBlocks(Scope scope);

  const JobMembership &membership_;
  std::shared_ptr<ServerClient> client_;
  VariableStore store_;
  std::optional<Edits> edits_;
  Joiner joiner_;
};

}  // namespace fleet::runtime
