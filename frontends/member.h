#pragma once

#include "frontends/engine.h"
#include "runtime/cpu/executable.h"
#include "runtime/executor/whole_model.h"

namespace fleet::frontend {

/// This process as a member of the job that a graph was split for.
class Member {
 public:
  Member(RoleMaker role, const std::shared_ptr<Graph> &graph)
      : role_(std::move(role)), graph_(graph) {}

  [[nodiscard]] const RoleMaker &role() const { return role_; }

  [[nodiscard]] bool isActive() const { return session_ && session_->isActive(); }
  void join() { session().join(); }
  /// Runs the startup program. A server sends its values when it begins to serve.
  void start(const std::shared_ptr<Engine> &engine);
  /// Says where empty steps will run. A null `engine` leaves that as it is.
  void use(const std::shared_ptr<Engine> &engine, int devices);
  /// `main` comes from `graph`, which may be a clone.
  void step(Graph &graph, runtime::Replicas &main, std::span<const Tensor *const> feeds);
  /// Waits for all trainers, who then run `together`.
  void meet(const std::function<void(runtime::Group &)> &together = {});
  /// For the steps that this trainer takes while it waits.
  [[nodiscard]] runtime::Session::Main main();
  /// For a job with a mesh. All trainers call it.
  runtime::WholeModel joinModel(const Scope &own, runtime::WholeModel::Contents contents,
                                bool keep);
  /// Has `change` work on the whole model, and gives `own` its parts of the result.
  void changeModel(const Scope &own, const std::function<void(const Scope &)> &change);
  void serve();
  void stop();
  /// With status 0, stops the job if this process is in it. Any other status fails the job, unless
  /// this process has ended its part.
  void leave(int exitStatus) noexcept;

  runtime::Session &session();
  /// Throws unless a step of `graph` is one of this job.
  void requireSameProgram(Graph &graph);

 private:
  runtime::Replicas &prepare(StringRef function, int devices = 1);
  runtime::CpuExecutable &prepareStartup();

  RoleMaker role_;
  std::weak_ptr<Graph> graph_;
  std::shared_ptr<Engine> engine_;  ///< The one that last ran the program.
  int devices_ = 1;
  std::optional<runtime::Session> session_;
  std::string fingerprint_;
  std::pair<const Graph *, std::int64_t> checked_;  ///< The last revision with that fingerprint.
};

/// The role that `fleet::init` was given, or that of a process alone.
[[nodiscard]] RoleMaker currentRole();
/// The program of the last distributed `minimize`, and this process in its job. Both throw if there
/// has been none.
[[nodiscard]] const std::shared_ptr<Graph> &jobGraph();
[[nodiscard]] const std::shared_ptr<Member> &jobMember();
/// Throws also if the process has the other role. `call` is the name of the user's call.
Member &memberAs(Role expected, std::string_view call);
/// Waits for the job's other trainers, if there are any, and runs `together` with them.
void meetTrainers(std::string_view call, const std::function<void(runtime::Group &)> &together);
/// Makes the process's exit end its part in its job. Call it again whenever more libraries
/// have come into use: their own exit handlers then run later.
void leaveJobAtExit();

}  // namespace fleet::frontend
